//! Pins the exact routes and rules that particular networks get.

use super::examples::{config, decide, decisions, host};
use super::simulate::converge;
use crate::agent::config::setting::SettingId;
use crate::agent::engine::plan::Verdict;
use crate::agent::engine::snapshot::{Reading, Snapshot};
use crate::sys::netlink::route::{Family, Route};
use crate::sys::netlink::rule::Rule;

const FIRST_HOST: &str = "routing.gateway = 'first-host'";

/// The first rail's table, as the plan words it.
fn table(snapshot: &Snapshot, config_text: &str) -> String {
    decisions(snapshot, config_text, SettingId::Routes)
        .remove(0)
        .wanted
}

#[test]
fn a_default_route_makes_way_for_management_and_not_for_other_rails() {
    assert_eq!(
        table(&host(2), FIRST_HOST),
        "10.1.0.0/24, default via 10.1.0.1, throw 10.0.0.0/24"
    );
}

#[test]
fn a_summary_that_holds_the_rail_is_not_thrown() {
    let mut snapshot = host(1);
    snapshot.add_gateway_route("10.0.0.0/8", "10.0.0.1", "eth0", 0);
    assert_eq!(table(&snapshot, FIRST_HOST), table(&host(1), FIRST_HOST));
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

#[test]
fn an_upgrade_leaves_a_working_table_as_it_is_until_the_next_boot() {
    let mut snapshot = host(1);
    converge(&mut snapshot, &config(FIRST_HOST));
    let Some(Reading::Value(routes)) = snapshot.tables.get_mut(&7000) else {
        panic!("the table was not made");
    };
    routes.retain(|route| route.interface != 0);
    snapshot.memory.this_boot = None;
    assert_eq!(
        converge(&mut snapshot, &config(FIRST_HOST)).due().next(),
        None
    );
    assert_eq!(
        decide(&snapshot, FIRST_HOST, SettingId::Routes).verdict,
        Verdict::Warn
    );
    snapshot.boot_id = "the next boot".into();
    assert!(
        decide(&snapshot, FIRST_HOST, SettingId::Routes)
            .due_change()
            .is_some()
    );
}
