//! On RoCE, a pause is the local interface being down. The service brings no interface up.

use crate::config::Config;
use crate::engine::Survey;
use crate::host::{self, network::Network, rdma::RdmaDevice};
use crate::state::pauses::{Pause, Place};
use crate::sys::Root;
use crate::sys::netlink::link;
use crate::sys::netlink::route::{self, Route};
use crate::types::{Context, Error, Progress, Result};

fn own_link(target: &str) -> Error {
    Error::failed(format!(
        "{target} is this host's own InfiniBand link, which it may not be able to bring back"
    ))
    .hint("run `rdma-agent port pause HOST` on another host of the fabric")
}

fn main_routes(interface: u32) -> Result<Vec<Route>> {
    let mut routes = Vec::new();
    for family in [route::ANY_V4, route::ANY_V6] {
        routes.extend(
            route::table(family, route::MAIN_TABLE)
                .cannot("read the routes")?
                .into_iter()
                .filter(|route| route.interface == interface),
        );
    }
    Ok(routes)
}

/// `None` if the target is no interface or RDMA device of this host.
pub fn plan(config: &Config, target: &str) -> Result<Option<Pause>> {
    let root = Root::live();
    if RdmaDevice::all(&root)
        .iter()
        .any(|device| device.name == target && device.ports.iter().all(|port| port.is_infiniband()))
    {
        return Err(own_link(target));
    }
    let survey = Survey::take(&root, config)?;

    let Some(nic) = survey
        .all_nics()
        .find(|nic| nic.names.iter().any(|name| name == target))
    else {
        return Ok(None);
    };
    // A bond's member may be paused on its own.
    let link = survey.network.named(target).unwrap_or(&nic.link);
    let (name, management) = (&link.name, survey.management());
    let is_managed = survey.is_managed(nic);
    let (cause, hint) = match () {
        () if link.infiniband => return Err(own_link(target)),
        () if management.carries(nic) => (
            "is on the management path",
            "pause a rail instead; `rdma-agent plan` lists them",
        ),
        () if !nic.is_roce() && !is_managed => (
            "carries no RDMA device",
            "`rdma-agent detect` lists those that do",
        ),
        () if !is_managed && !management.is_certain => (
            "may be the management path, as there is no default route to tell by",
            "name the rails in [nics] include",
        ),
        () if !link.up => ("is down already", "there is nothing to pause"),
        () => {
            let place = Place::Roce {
                netdev: name.clone(),
                boot_id: host::boot_id(&root),
                routes: main_routes(link.index)?,
            };
            return Ok(Some(super::new_pause(
                name,
                if *link == nic.link {
                    nic.names.clone()
                } else {
                    Vec::new()
                },
                place,
            )));
        }
    };
    Err(Error::failed(format!("{name} {cause}")).hint(hint))
}

/// Returns the interface's index, or `None` if it is gone.
fn switch(netdev: &str, up: bool) -> Result<Option<u32>> {
    let find = || Network::observe(&Root::live()).map(|network| network.named(netdev).cloned());
    let Some(found) = find()? else {
        return Ok(None);
    };
    link::set_up(found.index, up).cannot(format_args!("switch {netdev}"))?;
    if find()?.is_some_and(|link| link.up == up) {
        Ok(Some(found.index))
    } else {
        Err(Error::failed(format!(
            "something switched {netdev} back at once"
        )))
    }
}

pub fn take_down(netdev: &str) -> Result<()> {
    switch(netdev, false).map(drop)
}

pub fn bring_up(netdev: &str, routes: &[Route], progress: &dyn Progress) -> Result<()> {
    let Some(interface) = switch(netdev, true)? else {
        progress.warn(&format!("{netdev} is gone"));
        return Ok(());
    };
    // The kernel puts back a subnet's route by itself, and a network manager may put back the rest.
    let present = main_routes(interface)?;
    let lost = routes
        .iter()
        .filter(|route| route.gateway.is_some())
        .map(|route| Route {
            interface,
            ..route.clone()
        });
    for route in lost.filter(|route| !present.contains(route)) {
        route.replace().unwrap_or_else(|error| {
            progress.warn(&format!("cannot put back the route {route}: {error}"))
        });
    }
    Ok(())
}
