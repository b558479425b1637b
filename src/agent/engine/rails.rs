//! Describes the managed NICs as rails to send packets from. It only reads the host.

use super::observe;
use super::options::{Lane, Options};
use super::plan::{self, Nic, Selection, SharedRoutes};
use super::snapshot::{Reading, Snapshot};
use crate::agent::config::Config;
use crate::agent::packets::{Rail, RailState};
use crate::sys::Root;
use crate::types::Result;

fn state_of(snapshot: &Snapshot, nic: &Nic) -> RailState {
    let has_address = !snapshot.network.addresses_of(nic.link.index).is_empty();
    let seen = snapshot.memory.rails.get(&nic.target.id);
    if !has_address && !seen.is_some_and(|seen| seen.had_ipv4 || seen.had_ipv6) {
        RailState::Spare
    } else if !nic.link.up {
        RailState::Down
    } else if !nic.link.carrier {
        RailState::NoCarrier
    } else if !has_address {
        RailState::NoAddress
    } else {
        RailState::Ready
    }
}

fn rail_of(snapshot: &Snapshot, shared: &SharedRoutes, nic: &Nic) -> Rail {
    let qos = &nic.settings.qos;
    let watched = &snapshot.interface(nic.link.index).gateways;
    let mut gateways: Vec<_> = watched.keys().copied().collect();
    // A NIC whose routing is left to others can have a gateway too.
    if gateways.is_empty() {
        let known = plan::choose_gateways(snapshot, shared, nic);
        gateways.extend(known.iter().map(|gateway| gateway.address));
    }
    // So can one that works by the table which an earlier install has left.
    if gateways.is_empty() {
        let tables = snapshot.tables.values().filter_map(Reading::value);
        for route in tables.flatten() {
            if route.interface == nic.link.index && route.destination.prefix_len() == 0 {
                gateways.extend(route.gateway.filter(|gateway| !gateways.contains(gateway)));
            }
        }
    }
    Rail {
        nic: nic.link.name.clone(),
        index: nic.link.index,
        state: state_of(snapshot, nic),
        mtu: nic.link.mtu,
        addresses: snapshot.network.addresses_of(nic.link.index),
        gateways,
        traffic_class: qos.tos(),
        priority: qos.mapped_roce_priority(),
        pfc: (qos.pfc.as_ref()).map(|all| all.iter().map(|priority| priority.byte()).collect()),
        ports: nic.port_names(),
        has_verbs: nic.is_roce() || (nic.link.infiniband && !nic.target.rdma.is_empty()),
        answers_rdma: false,
    }
}

pub fn rails(config: &Config) -> Result<Vec<Rail>> {
    let (root, options) = (Root::live(), Options::default());
    let snapshot = observe::lane(&root, config, options, Lane::Kernel)?;
    let selection = Selection::make(&snapshot, config, options);
    let shared = SharedRoutes::of(&snapshot);
    let managed = selection.managed.iter();
    let mut rails: Vec<_> = managed
        .map(|nic| rail_of(&snapshot, &shared, nic))
        .collect();
    // rdma_ucm needs ib_cm, which has no folder of its own if it is built in.
    let has_manager =
        root.exists("/sys/module/ib_cm") || root.exists(crate::sys::rdma_lookup::MANAGER);
    for rail in &mut rails {
        rail.answers_rdma = rail.has_verbs && has_manager;
    }
    for name in plan::missing_rails(&snapshot, config, &selection) {
        rails.push(Rail {
            nic: name.clone(),
            state: RailState::Missing,
            ..Rail::default()
        });
    }
    Ok(rails)
}
