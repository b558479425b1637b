//! Pauses a RoCE port by taking its interface down, and brings back what the kernel drops then.
//!
//! The service never brings an interface up, so the pause lasts.

use super::request::new_pause;
use crate::agent::config::Config;
use crate::agent::engine::Survey;
use crate::agent::pauses::{Pause, PausedPort};
use crate::host::{self, network::Network, rdma::RdmaDevice};
use crate::sys::Root;
use crate::sys::netlink::link::{self, Link};
use crate::sys::netlink::route::{self, Family, MAIN_TABLE, Route};
use crate::sys::netlink::saved::{self, Saved};
use crate::types::{Context, Error, Progress, Result};

fn own_link(target: &str) -> Error {
    Error::failed(format!(
        "{target} is this host's own InfiniBand link, which it may not be able to bring back"
    ))
    .hint("run `rdma-agent port pause HOST` on another host of the fabric")
}

fn main_routes(interface: u32) -> Result<Vec<Route>> {
    let mut routes = Vec::new();
    for family in Family::BOTH {
        routes.extend(route::of_table(family, MAIN_TABLE, usize::MAX).cannot("read the routes")?);
    }
    routes.retain(|route| route.interface == interface);
    Ok(routes)
}

/// The interface's VLANs go down with it.
fn save(network: &Network, link: &Link) -> Result<Saved> {
    let mut interfaces = vec![link.index];
    for upper in network.with_upper_devices(link) {
        if upper.lower.is_some_and(|lower| interfaces.contains(&lower)) {
            interfaces.push(upper.index);
        }
    }
    Saved::take(interfaces).cannot("save the addresses and routes")
}

/// Returns `None` if the target is no interface or RDMA device of this host.
pub fn plan(config: &Config, target: &str) -> Result<Option<Pause>> {
    let root = Root::live();
    let is_infiniband = |device: &RdmaDevice| device.ports.iter().all(|port| port.is_infiniband());
    if RdmaDevice::all(&root)
        .iter()
        .any(|device| device.name == target && is_infiniband(device))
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
    let refuse = |cause, hint| Err(Error::failed(format!("{} {cause}", link.name)).hint(hint));
    if link.infiniband {
        return Err(own_link(target));
    }
    if survey.management().carries(nic) {
        return refuse(
            "is on the management path",
            "pause a rail instead; `rdma-agent plan` lists them",
        );
    }
    if !survey.is_managed(nic) && !nic.is_rdma_over_ethernet() {
        return refuse(
            "carries no RDMA device",
            "run `rdma-agent detect` to list the interfaces that have an RDMA device",
        );
    }
    if !survey.is_managed(nic) && !survey.management().is_known() {
        let cause = "may be the management path, as there is no default route to tell by";
        return refuse(cause, "name the rails in [nics] include");
    }
    if !link.up {
        return refuse("is down already", "there is nothing to pause");
    }
    let place = PausedPort::Roce {
        netdev: link.name.clone(),
        boot_id: host::boot_id(&root),
        routes: Vec::new(),
        saved: save(&survey.network, link)?,
    };
    let aliases = if *link == nic.link {
        nic.names.clone()
    } else {
        Vec::new()
    };
    Ok(Some(new_pause(&link.name, aliases, place)))
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Up,
    Down,
}

/// Returns the interface's index, or `None` if it is gone.
fn switch(netdev: &str, state: State) -> Result<Option<u32>> {
    let find = || Network::observe(&Root::live()).map(|network| network.named(netdev).cloned());
    let Some(found) = find()? else {
        return Ok(None);
    };
    let up = state == State::Up;
    crate::agent::flaps::excusing(jiff::SignedDuration::ZERO, || link::set_up(found.index, up))
        .cannot(format_args!("switch {netdev}"))?;
    if find()?.is_none_or(|link| link.up != up) {
        return Err(Error::failed(format!(
            "something switched {netdev} back at once"
        )));
    }
    Ok(Some(found.index))
}

pub fn take_down(netdev: &str) -> Result<()> {
    switch(netdev, State::Down)?;
    Ok(())
}

pub fn bring_up(
    netdev: &str,
    routes: &[Route],
    saved: &Saved,
    progress: &dyn Progress,
) -> Result<()> {
    let Some(interface) = switch(netdev, State::Up)? else {
        progress.warn(&format!("{netdev} is gone"));
        return Ok(());
    };
    let failures = if saved.is_of(interface) {
        saved
            .restore_patiently()
            .cannot("put back the addresses and routes")?
    } else {
        append_routes(interface, &[routes, &saved.main_routes()].concat())?
    };
    for failure in failures {
        progress.warn(&format!("cannot put back {failure}"));
    }
    Ok(())
}

/// This serves where release 2.0.0 made the record, or the interface has been made anew since.
fn append_routes(interface: u32, routes: &[Route]) -> Result<Vec<String>> {
    // The kernel puts back a subnet's route by itself, and a network manager may put back the rest.
    let mut present = main_routes(interface)?;
    let mut failures = Vec::new();
    for route in routes.iter().filter(|route| route.gateway.is_some()) {
        let route = Route {
            interface,
            ..route.clone()
        };
        if !present.contains(&route)
            && let Err(error) = saved::append(&route)
        {
            failures.push(format!("the route {route}: {error}"));
        }
        present.push(route);
    }
    Ok(failures)
}
