//! Pins the exact routes and rules that particular networks get.

use super::examples::{config, decide, decisions, host};
use super::simulate::{converge, plan_kernel_lane};
use crate::agent::config::setting::SettingId;
use crate::agent::engine::plan::Verdict;
use crate::agent::engine::snapshot::{Reading, Snapshot};
use crate::sys::netlink::route::{Family, Query, Route};
use crate::sys::netlink::rule::Rule;

const FIRST_HOST: &str = "routing.gateway = 'first-host'";

/// The first rail's table, as the plan words it.
fn table(snapshot: &Snapshot, config_text: &str) -> String {
    decisions(snapshot, config_text, SettingId::Routes)
        .remove(0)
        .wanted
}

/// The interfaces by which an ordinary socket and RDMA leave, from the first rail's address.
fn ways_to(snapshot: &Snapshot, destination: &str) -> [String; 2] {
    [None, Some(snapshot.index_of("eth1"))].map(|interface| {
        let hops = snapshot.lookup(Query {
            interface,
            ..Query::between([10, 1, 0, 2].into(), destination.parse().unwrap())
        });
        snapshot
            .network
            .link(hops[0].interface)
            .unwrap()
            .name
            .clone()
    })
}

#[test]
fn a_route_of_the_host_wins_for_sockets_and_rdma_keeps_its_rail() {
    let mut snapshot = host(2);
    snapshot.add_gateway_route("10.0.0.0/8", "10.0.0.1", "eth0", 0);
    snapshot.add_gateway_route("10.1.0.192/27", "10.0.0.1", "eth0", 0);
    converge(&mut snapshot, &config(FIRST_HOST));
    assert_eq!(
        table(&snapshot, FIRST_HOST),
        "10.1.0.0/24, default via 10.1.0.1"
    );
    for (destination, of_sockets) in [
        ("10.2.0.9", "eth2"),
        ("10.50.0.5", "eth0"),
        ("10.1.0.200", "eth0"),
        ("10.1.0.9", "eth1"),
        ("198.18.0.1", "eth1"),
    ] {
        assert_eq!(
            ways_to(&snapshot, destination),
            [of_sockets, "eth1"],
            "{destination}"
        );
    }
}

#[test]
fn an_open_connection_by_another_network_keeps_sockets_from_the_gateway_for_good() {
    let mut snapshot = host(1);
    let client = [192, 0, 2, 10].into();
    snapshot.rail_mut(1).connections = vec![(client, snapshot.lookup(Query::to(client)).remove(0))];
    for (text, of_sockets) in [
        ("", "eth0"),
        ("", "eth0"),
        ("routing.rdma_only = false", "eth1"),
        ("", "eth1"),
    ] {
        converge(&mut snapshot, &config(&format!("{FIRST_HOST}\n{text}")));
        snapshot.rail_mut(1).connections.clear();
        assert_eq!(ways_to(&snapshot, "192.0.2.11"), [of_sockets, "eth1"]);
    }
}

#[test]
fn our_routes_and_rules_do_not_grow_with_the_hosts_routes() {
    let size_with = |pods: u8| {
        let mut snapshot = host(128);
        snapshot.tables.extend((7000..7128).map(|table| {
            (
                table,
                crate::agent::engine::snapshot::Reading::Value(Vec::new()),
            )
        }));
        for pod in 0..pods {
            snapshot.add_gateway_route(&format!("172.20.0.{pod}/32"), "10.0.0.1", "eth0", 0);
        }
        let plan = plan_kernel_lane(&snapshot, &config(FIRST_HOST));
        plan.due()
            .filter(|due| due.subject.setting.is_routing())
            .map(|due| due.change().unwrap().writes.len())
            .sum::<usize>()
    };
    assert_eq!([size_with(0), size_with(230)], [128 * (2 + 4); 2]);
}

#[test]
fn a_copy_has_its_sources_metrics_and_goes_with_it() {
    let mut snapshot = host(1);
    let (bare, index) = (snapshot.shared_tables.clone(), snapshot.index_of("eth1"));
    snapshot.add_route(Route {
        metric: 200,
        metrics: vec![1, 2],
        ..Route::via(254, Family::V4.everywhere(), [10, 1, 0, 1].into(), index)
    });
    converge(&mut snapshot, &config(""));
    assert_eq!(snapshot.table(7000).value().unwrap()[1].metrics, [1, 2]);
    snapshot.shared_tables = bare;
    assert_eq!(table(&snapshot, ""), "10.1.0.0/24");
}

#[test]
fn a_gateway_for_one_network_is_not_a_default_gateway_even_if_dhcp_offered_it() {
    let mut snapshot = host(2);
    snapshot.rail_mut(1).lease_router = Some([10, 1, 0, 1].into());
    assert!(table(&snapshot, "").contains("default via 10.1.0.1"));
    snapshot.add_gateway_route("198.18.0.0/16", "10.1.0.1", "eth1", 1);
    assert_eq!(table(&snapshot, ""), "10.1.0.0/24");
    snapshot.add_gateway_route("198.18.0.0/16", "10.2.0.1", "eth2", 0);
    assert_eq!(
        table(&snapshot, ""),
        "10.1.0.0/24, 198.18.0.0/16 via 10.1.0.1"
    );
}

#[test]
fn on_a_link_of_two_addresses_the_first_host_is_the_other_one() {
    for (address, gateway) in [
        ("10.1.0.0/31", "10.1.0.1"),
        ("10.1.0.1/31", "10.1.0.0"),
        ("fd00::1/127", "fd00::"),
    ] {
        let mut snapshot = host(1);
        snapshot.flush_addresses("eth1");
        snapshot.add_address("eth1", address);
        let routes = table(
            &snapshot,
            "routing = { gateway = 'first-host', gateway6 = 'first-host' }",
        );
        assert!(
            routes.contains(&format!("default via {gateway}")),
            "{routes}"
        );
    }
}

#[test]
fn an_ipv6_gateway_outside_the_subnet_is_put_on_the_link_first() {
    let mut snapshot = host(1);
    snapshot.flush_addresses("eth1");
    snapshot.add_address("eth1", "fd00::2/128");
    let decision = decide(&snapshot, "routing.gateway6 = 'fd00::1'", SettingId::Routes);
    let writes = format!("{:?}", decision.change().unwrap().writes);
    assert!(
        writes.find("fd00::1/128").unwrap() < writes.find("::/0").unwrap(),
        "{writes}"
    );
}

#[test]
fn our_rule_goes_behind_another_tools_that_could_match() {
    let mut snapshot = host(1);
    snapshot.add_rule(Rule {
        selective: true,
        ..Rule::new(20000, Family::V4.everywhere(), 61)
    });
    snapshot.add_rule(Rule::new(30000, "172.16.0.1/32".parse().unwrap(), 62));
    assert_eq!(
        decide(&snapshot, "", SettingId::Rules).wanted,
        "from 10.1.0.2/32 lookup 7000 priority 20001"
    );
}

#[test]
fn an_adopted_tables_route_stays_and_is_reported() {
    let mut snapshot = host(1);
    snapshot.add_route(Route::via(
        100,
        Family::V4.everywhere(),
        [10, 1, 0, 254].into(),
        snapshot.index_of("eth1"),
    ));
    let text = format!("{FIRST_HOST}\nnic.eth1.routing.table = 100");
    converge(&mut snapshot, &config(&text));
    let decision = decide(&snapshot, &text, SettingId::Routes);
    assert_eq!(
        (decision.verdict, &*decision.found),
        (Verdict::Warn, "default via 10.1.0.254, 10.1.0.0/24")
    );
}

#[test]
fn a_table_that_cannot_be_read_is_unknown_and_not_empty() {
    let mut snapshot = host(1);
    snapshot.tables.insert(7000, Reading::Failed("no".into()));
    assert_eq!(
        decide(&snapshot, "", SettingId::Routes).verdict,
        Verdict::Unknown
    );
}
