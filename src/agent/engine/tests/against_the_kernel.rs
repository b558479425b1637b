//! Builds generated hosts with iproute2, and holds the simulator to what the kernel does there.
//!
//! It changes the network, so it is ignored unless tests/system/test_networks.py runs it in a test
//! host, once for each seed and each time in a new network namespace.

use super::examples::config;
use super::generate::{THEIR_TABLES, configuration, generate};
use super::simulate::plan_kernel_lane;
use crate::agent::config::Config;
use crate::agent::engine::access::routes;
use crate::agent::engine::execute;
use crate::agent::engine::memory::Memory;
use crate::agent::engine::observe;
use crate::agent::engine::options::{Lane, Options};
use crate::agent::engine::snapshot::Snapshot;
use crate::sys::netlink::route::{self, Family, Query};
use crate::sys::{Root, process::Program};
use crate::types::Span;
use std::collections::BTreeSet;
use std::net::IpAddr;

fn link_commands(snapshot: &Snapshot) -> Vec<String> {
    let network = &snapshot.network;
    let name_of = |index| &network.link(index).unwrap().name;
    let mut commands = Vec::new();
    for link in &network.links {
        let kind = match (link.kind.as_deref(), link.lower, &link.tunnel) {
            (_, Some(parent), _) => format!("link {} type vlan id 7", name_of(parent)),
            (_, _, Some(tunnel)) => format!(
                "type vxlan id 5 dstport 4789 dev {}",
                name_of(tunnel.interface.unwrap())
            ),
            (Some(kind @ ("bond" | "bridge")), ..) => format!("type {kind}"),
            _ => "type dummy".into(),
        };
        commands.push(format!("link add {} {kind}", link.name));
    }
    for link in &network.links {
        commands.extend(
            link.master
                .map(|master| format!("link set {} master {}", link.name, name_of(master))),
        );
    }
    for link in &network.links {
        // A tunnel needs room for its own headers.
        let mtu = if link.tunnel.is_some() { 1400 } else { 9000 };
        commands.push(format!("link set {} mtu {mtu} arp on up", link.name));
    }
    for address in network.addresses() {
        let flags = if address.net.addr().is_ipv6() {
            "nodad"
        } else {
            ""
        };
        commands.push(format!(
            "address add {} dev {} {flags}",
            address.net,
            name_of(address.index)
        ));
    }
    commands
}

fn routing_commands(snapshot: &Snapshot) -> Vec<String> {
    let name_of = |index| &snapshot.network.link(index).unwrap().name;
    let mut commands = Vec::new();
    let routes = snapshot.all_routes();
    for hops in routes.chunk_by(|one, other| {
        (one.table, one.destination, one.metric) == (other.table, other.destination, other.metric)
    }) {
        let first = &hops[0];
        let mut command = format!(
            "route add {} table {} metric {}",
            first.destination, first.table, first.metric
        );
        if first.gateway.is_none() {
            // The kernel has made the subnets' routes by itself.
            if snapshot.network.addresses_of(first.interface).is_empty() {
                commands.push(format!("{command} dev {}", name_of(first.interface)));
            }
            continue;
        }
        for hop in hops {
            command += &format!(
                " nexthop via {} dev {} onlink",
                hop.gateway.unwrap(),
                name_of(hop.interface)
            );
        }
        commands.push(command);
    }
    for rule in snapshot
        .network
        .rules()
        .iter()
        .filter(|rule| rule.priority != 32766)
    {
        commands.push(format!(
            "rule add {rule} {}",
            if rule.selective { "fwmark 7" } else { "" }
        ));
    }
    commands
}

fn observe_with(config: &Config, memory: &Memory) -> Snapshot {
    memory.save().unwrap();
    let mut snapshot =
        observe::lane(&Root::live(), config, Options::default(), Lane::Kernel).unwrap();
    for table in THEIR_TABLES.into_iter().chain(7000..7005).chain(8000..8005) {
        if !snapshot.shared_tables.contains_key(&(table, Family::V4)) {
            routes::read_table(table, &mut snapshot);
        }
    }
    snapshot
}

/// Everything that a pass writes.
fn written(snapshot: &Snapshot, names: &[String]) -> String {
    let mut routes = snapshot.all_routes();
    // The kernel adds a link-local route whenever a link finds its carrier.
    routes.retain(|route| !route.destination.to_string().starts_with("fe80"));
    // Rules for different addresses do not affect each other, whatever their order.
    let mut rules = snapshot.network.rules().to_vec();
    rules.sort_by_key(|rule| (rule.priority, rule.source));
    let mut text = format!(
        "{routes:#?}\n{rules:#?}\n{:?}",
        snapshot.host.sysctls.get("arp_ignore")
    );
    for link in names
        .iter()
        .map(|name| snapshot.network.named(name).unwrap())
    {
        text += &format!(
            "\n{} {:?}",
            link.mtu,
            snapshot.interface(link.index).sysctls
        );
    }
    text
}

fn assert_same_lookups(simulated: &Snapshot, destinations: &[IpAddr]) {
    for source in simulated
        .network
        .addresses()
        .iter()
        .map(|address| address.net.addr())
    {
        for &destination in destinations
            .iter()
            .filter(|peer| peer.is_ipv4() == source.is_ipv4())
        {
            let query = Query::between(source, destination);
            // For IPv4 the kernel calls every table `main` in its answer, so tables are not compared.
            let hops = |routes: Vec<route::Route>| {
                BTreeSet::from_iter(routes.iter().map(|hop| (hop.interface, hop.gateway)))
            };
            assert_eq!(
                hops(simulated.lookup(query)),
                hops(route::lookup(query).unwrap()),
                "{query:?}"
            );
        }
    }
}

#[test]
#[ignore = "it changes the network, so only a test host runs it"]
#[expect(
    clippy::print_stdout,
    reason = "a failure must show how the host was built"
)]
fn the_simulator_does_what_the_kernel_does() {
    let root = Root::live();
    assert!(
        observe::outline(&root)
            .unwrap()
            .network
            .addresses()
            .is_empty(),
        "this host has a network of its own"
    );
    let seed = std::env::var("SEED").unwrap().parse().unwrap();
    let host = generate(seed);
    let batch = tempfile::NamedTempFile::new().unwrap();
    let commands = [
        link_commands(&host.snapshot),
        routing_commands(&host.snapshot),
    ];
    let commands = commands.concat().join("\n") + "\n";
    println!("{commands}");
    std::fs::write(&batch, commands).unwrap();
    Program::new("ip")
        .args(["-batch"])
        .args([batch.path()])
        .run()
        .unwrap();

    let mut destinations = host.neighbours.clone();
    let others = [
        "192.0.2.10",
        "203.0.113.5",
        "198.18.1.9",
        "198.18.2.9",
        "198.18.200.1",
        "fd18:1::9",
        "fd18:200::1",
    ];
    destinations.extend(others.map(|address| address.parse::<IpAddr>().unwrap()));
    let mut memory = Memory {
        machine_id: Memory::load(&root).machine_id,
        ..Memory::default()
    };
    for config_seed in [seed, seed + 1000] {
        let config = config(&configuration(&host, config_seed));
        let before = observe_with(&config, &memory);
        let plan = plan_kernel_lane(&before, &config);
        assert_eq!(plan.selection.managed.len(), host.rails.len());
        let mut simulated = before.clone();
        simulated.execute(&plan);

        let due: Vec<_> = plan.due().collect();
        let timeout = Span::seconds(5);
        execute::undo(&mut execute::execute(&due, timeout), "", timeout);
        assert_eq!(
            written(&observe_with(&config, &memory), &host.rails),
            written(&before, &host.rails)
        );

        let attempts = execute::execute(&due, timeout);
        assert!(
            attempts.iter().all(|attempt| attempt.failure.is_none()),
            "{attempts:#?}"
        );
        memory = plan.memory.clone();
        assert_eq!(
            written(&observe_with(&config, &memory), &host.rails),
            written(&simulated, &host.rails)
        );
        assert_same_lookups(&simulated, &destinations);
    }
}
