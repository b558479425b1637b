//! Plans and simulates on generated hosts. A failure names its seed.

use super::examples::config;
use super::generate::{Generated, configuration, generate};
use super::simulate::{converge, plan_kernel_lane};
use crate::agent::engine::plan::Plan;
use crate::agent::engine::snapshot::Snapshot;
use crate::sys::netlink::route::{Family, Query};
use std::net::IpAddr;

const HOSTS: u64 = 300;

struct Trial {
    host: Generated,
    before: Snapshot,
    plan: Plan,
    config_text: String,
    /// Goes into every assertion's message.
    story: String,
}

/// Makes one pass on each host. A third have been under another configuration before, and a few
/// hold more routes than a pass reads.
fn trials() -> impl Iterator<Item = Trial> {
    (0..HOSTS).map(|seed| {
        let mut host = generate(seed);
        if seed % 7 == 0 {
            host.snapshot.partly_read.insert(Family::V4);
        }
        let config_text =
            configuration(&host, seed) + ["", "qos = { dscp = 26, pfc = [3] }"][seed as usize % 2];
        let mut story = format!("seed {seed}\n{config_text}");
        if seed % 3 == 0 {
            let earlier = configuration(&host, seed + HOSTS);
            converge(&mut host.snapshot, &config(&earlier));
            story += &format!("\nafter\n{earlier}");
        }
        let before = host.snapshot.clone();
        let plan = converge(&mut host.snapshot, &config(&config_text));
        Trial {
            host,
            before,
            plan,
            config_text,
            story,
        }
    })
}

fn next_hops(snapshot: &Snapshot, query: Query) -> Vec<(u32, Option<IpAddr>)> {
    snapshot
        .lookup(query)
        .iter()
        .map(|hop| (hop.interface, hop.gateway))
        .collect()
}

fn rail_addresses(host: &Generated) -> Vec<IpAddr> {
    let of_rail = |name: &String| {
        host.snapshot
            .network
            .addresses_of(host.snapshot.index_of(name))
    };
    host.rails
        .iter()
        .flat_map(of_rail)
        .map(|net| net.addr())
        .collect()
}

#[test]
fn a_second_plan_is_empty() {
    for trial in trials() {
        let second = plan_kernel_lane(&trial.host.snapshot, &config(&trial.config_text));
        assert_eq!(second.due().next(), None, "{}", trial.story);
        assert_eq!(second.memory, trial.host.snapshot.memory, "{}", trial.story);
    }
}

#[test]
fn the_undo_restores_the_start() {
    for trial in trials() {
        let (mut snapshot, before) = (trial.host.snapshot, trial.before);
        assert!(
            snapshot != before || trial.story.contains("after"),
            "{}",
            trial.story
        );
        snapshot.undo(&trial.plan);
        assert_eq!(
            snapshot.all_routes(),
            before.all_routes(),
            "{}",
            trial.story
        );
        // Among rules of one priority, only the order of those for one source matters.
        let rules = |snapshot: &Snapshot| {
            let mut rules = snapshot.network.rules().to_vec();
            rules.sort_by_key(|rule| (rule.priority, rule.source));
            rules
        };
        assert_eq!(rules(&snapshot), rules(&before), "{}", trial.story);
        assert_eq!(
            snapshot.network.links, before.network.links,
            "{}",
            trial.story
        );
        assert_eq!(
            (snapshot.interfaces, snapshot.host),
            (before.interfaces, before.host),
            "{}",
            trial.story
        );
    }
}

#[test]
fn nothing_of_others_changes() {
    for (seed, trial) in trials().enumerate() {
        let (start, end) = (generate(seed as u64).snapshot, &trial.host.snapshot);
        let mut their_rules = end.network.rules().to_vec();
        their_rules.retain(|rule| start.network.rules().contains(rule));
        assert_eq!(their_rules, start.network.rules(), "{}", trial.story);
        let routes = end.all_routes();
        assert!(
            start
                .all_routes()
                .iter()
                .all(|route| routes.contains(route)),
            "{}",
            trial.story
        );
        assert_eq!(end.shared_tables, start.shared_tables, "{}", trial.story);
        for link in start
            .network
            .links
            .iter()
            .filter(|link| trial.host.management.contains(&link.name))
        {
            assert_eq!(end.network.link(link.index), Some(link), "{}", trial.story);
            assert_eq!(
                end.interface(link.index),
                start.interface(link.index),
                "{}",
                trial.story
            );
        }
    }
}

#[test]
fn management_routes_as_before_and_no_address_loses_a_destination() {
    for (seed, trial) in trials().enumerate() {
        let (start, end) = (generate(seed as u64).snapshot, &trial.host.snapshot);
        let mut queries = vec![
            Query::to([192, 0, 2, 10].into()),
            Query::to("2001:db8::10".parse().unwrap()),
        ];
        queries.push(Query::between(
            [192, 168, 122, 2].into(),
            [192, 0, 2, 10].into(),
        ));
        // Whoever adopts a table that has another tool's default route has asked for that route.
        let has_adopted = trial.config_text.contains("table = 100");
        for source in rail_addresses(&trial.host)
            .into_iter()
            .filter(|_| !has_adopted)
        {
            let mut neighbours = trial.host.neighbours.clone();
            if start
                .table(60)
                .value()
                .is_some_and(|routes| !routes.is_empty())
            {
                neighbours.push([203, 0, 113, 5].into());
            }
            neighbours.retain(|neighbour| neighbour.is_ipv4() == source.is_ipv4());
            queries.extend(
                neighbours
                    .into_iter()
                    .map(|neighbour| Query::between(source, neighbour)),
            );
        }
        for query in queries {
            assert_eq!(
                next_hops(end, query),
                next_hops(&start, query),
                "{query:?}, {}",
                trial.story
            );
        }
    }
}

#[test]
fn traffic_to_a_rails_own_subnet_leaves_by_that_rail() {
    let mut tried = 0;
    for trial in trials().filter(|trial| !trial.config_text.contains("table = 100")) {
        let snapshot = &trial.host.snapshot;
        for index in trial.host.rails.iter().map(|name| snapshot.index_of(name)) {
            for net in snapshot.network.addresses_of(index) {
                let Some(peer) = net.hosts().nth(9) else {
                    continue;
                };
                tried += 1;
                assert_eq!(
                    next_hops(snapshot, Query::between(net.addr(), peer)),
                    [(index, None)],
                    "{}",
                    trial.story
                );
            }
        }
    }
    assert!(tried > HOSTS);
}

#[test]
fn a_change_of_configuration_leaves_no_orphan() {
    for (seed, mut trial) in trials().enumerate() {
        let start = generate(seed as u64).snapshot;
        converge(&mut trial.host.snapshot, &config("nics.include = []"));
        let end = &trial.host.snapshot;
        assert_eq!(
            end.network.rules(),
            start.network.rules(),
            "{}",
            trial.story
        );
        assert_eq!(end.all_routes(), start.all_routes(), "{}", trial.story);
    }
}
