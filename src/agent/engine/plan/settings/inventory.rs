//! Reports whether the host has the NICs that the configuration names, and those that it had before.

use super::link_state::{has_any_address, lacks_rdma_device};
use crate::agent::config::Config;
use crate::agent::config::glob;
use crate::agent::config::setting::SettingId;
use crate::agent::engine::device::Device;
use crate::agent::engine::memory::{Memory, SeenRail};
use crate::agent::engine::plan::decision::{Decision, Detail, Expectation, UNMATCHED, Verdict};
use crate::agent::engine::plan::nic::Nic;
use crate::agent::engine::plan::selection::Selection;
use crate::agent::engine::plan::setting::{Input, Setting};
use crate::agent::engine::snapshot::Snapshot;
use crate::types::text;

pub struct Inventory;

/// Whether anything on the host goes by a name that the pattern matches.
pub fn matches_something(input: Input, pattern: &str) -> bool {
    input
        .selection
        .all_nics()
        .any(|nic| glob::matches(pattern, &nic.names))
        || input
            .snapshot
            .detached_ports
            .iter()
            .any(|port| glob::matches(pattern, &port.names()))
}

/// A rail works with a carrier and an address. One that only serves its virtual functions needs no
/// address, and a capture does not show addresses.
fn is_working(input: Input, nic: &Nic) -> bool {
    let snapshot = input.snapshot;
    // Its port's state speaks for it.
    if nic.link.infiniband {
        return true;
    }
    let needs_address = snapshot.network.routing.is_some()
        && nic.settings.manages(SettingId::LinkAddress)
        && !nic
            .ports
            .iter()
            .any(|port| snapshot.interface(port.link.index).has_virtual_functions);
    nic.link.up
        && nic.link.carrier
        && !lacks_rdma_device(snapshot, nic)
        && (!needs_address || has_any_address(snapshot, nic))
}

fn plan_count(input: Input) -> Option<Decision> {
    let wanted = input.config.file.nics.expect?.get() as usize;
    let (working, broken): (Vec<_>, Vec<_>) = input
        .selection
        .managed
        .iter()
        .filter(|nic| !nic.stands_for_parent)
        .partition(|nic| is_working(input, nic));
    let inactive = Vec::from_iter(
        super::fabric_ports::picked(input)
            .filter(|port| port.bad_state.is_some())
            .map(|port| &port.name),
    );
    let found = (working.len() + input.selection.unmanageable_rails).saturating_sub(inactive.len());
    let expected = Expectation::of_host(SettingId::NicCount, text::count(wanted, "NIC"));
    if found >= wanted {
        return Some(expected.correct(found));
    }
    let mut decision = expected.unfixable(found);
    decision.detail = Some(Detail::WorkingRails(found));
    if broken.is_empty() && inactive.is_empty() {
        return Some(decision);
    }
    let names = text::join(
        broken.iter().map(|nic| &nic.link.name).chain(inactive),
        ", ",
    );
    Some(decision.with_note(format!(
        "check the link, the address and the RDMA device of {names}"
    )))
}

/// There is a decision only while a pattern matches nothing.
fn plan_include(input: Input) -> Option<Decision> {
    let patterns = input
        .config
        .file
        .nics
        .include
        .as_ref()
        .filter(|patterns| !patterns.is_empty())?;
    let expected = Expectation::of_host(SettingId::Include, patterns.join(", "));
    let unmatched: Vec<_> = patterns
        .iter()
        .filter(|pattern| !matches_something(input, pattern))
        .collect();
    let selection = input.selection;
    let matches_only_management = selection.managed.is_empty()
        && selection.unmanageable_rails == 0
        && selection
            .others
            .iter()
            .any(|nic| input.config.file.nics.picks(&nic.names));
    if unmatched.len() == patterns.len() || matches_only_management {
        let why =
            "[nics] include matches no NIC that can be managed; `rdma-agent detect` lists them";
        return Some(expected.unfixable(UNMATCHED).with_note(why));
    }
    // One file may serve machine types that name their NICs differently, each with its own glob.
    let missing = text::join(
        unmatched.iter().filter(|pattern| glob::is_exact(pattern)),
        ", ",
    );
    if missing.is_empty() {
        return None;
    }
    Some(expected.warn(
        "partly matched",
        format!("[nics] include names {missing}, which is not there"),
    ))
}

/// There is a decision only while a section matches nothing.
fn plan_sections(input: Input) -> Option<Decision> {
    let unmatched = input
        .config
        .file
        .nic
        .keys()
        .filter(|pattern| !matches_something(input, pattern));
    let sections = text::join(unmatched.map(|pattern| format!("[nic.{pattern}]")), ", ");
    if sections.is_empty() {
        return None;
    }
    Some(
        Expectation::of_host(SettingId::NicSections, "matched")
            .warn(UNMATCHED, format!("{sections} matches no NIC")),
    )
}

/// Whether the rail is neither here under any of its names, nor in a pod or a guest.
fn has_vanished(snapshot: &Snapshot, selection: &Selection, id: &str, seen: &SeenRail) -> bool {
    let is_its_name = |name: &String| seen.names.contains(name);
    !snapshot.functions_in_use_elsewhere.contains(id)
        && !selection
            .all_nics()
            .any(|nic| nic.names.iter().any(is_its_name))
        && !snapshot
            .detached_ports
            .iter()
            .any(|port| port.names().iter().any(is_its_name))
}

/// The ids and names of the rails that were seen working and are gone: first those whose place
/// another has taken, and then the others.
fn vanished_rails<'a>(
    snapshot: &'a Snapshot,
    config: &Config,
    selection: &Selection,
) -> [Vec<(&'a String, &'a String)>; 2] {
    let mut replaced = Vec::new();
    for (id, seen) in &snapshot.memory.rails {
        // Virtual functions are made and removed in normal operation.
        if !seen.is_virtual_function
            && config.file.nics.picks(&seen.names)
            && has_vanished(snapshot, selection, id, seen)
        {
            replaced.push((id, seen.names.first().unwrap_or(id)));
        }
    }
    let is_newcomer = |nic: &&Nic| {
        let seen = snapshot.memory.rails.get(&nic.target.id);
        !seen.is_some_and(|seen| seen.had_ipv4 || seen.had_ipv6)
            && nic.link.carrier
            && has_any_address(snapshot, nic)
    };
    let newcomers = selection.managed.iter().filter(is_newcomer).count();
    let missing = replaced.split_off(newcomers.min(replaced.len()));
    [replaced, missing]
}

/// The names of the rails that were seen working, are gone, and have no successor.
pub fn missing_rails<'a>(
    snapshot: &'a Snapshot,
    config: &Config,
    selection: &Selection,
) -> Vec<&'a String> {
    let [_, missing] = vanished_rails(snapshot, config, selection);
    missing.into_iter().map(|(_, name)| name).collect()
}

impl Setting for Inventory {
    fn plan_host(&self, input: Input) -> Vec<Decision> {
        let mut decisions = Vec::from_iter(plan_count(input));
        let has_enough = decisions
            .iter()
            .any(|count| count.verdict == Verdict::Correct);
        decisions.extend(plan_include(input));
        decisions.extend(plan_sections(input));
        for name in missing_rails(input.snapshot, input.config, input.selection) {
            let why = format!(
                "{name} worked before; check its driver and dmesg, or add it to [nics] exclude"
            );
            let expected = Expectation::new(
                Device::Detached(name.clone()),
                SettingId::Presence,
                "present",
            );
            // Its successor may have come before it went.
            decisions.push(if has_enough {
                expected.warn("gone", why)
            } else {
                expected.unfixable("gone").with_note(why)
            });
        }
        decisions
    }

    /// Forgets a rail that the configuration leaves out, that was replaced, or that is here in another role.
    fn remember(&self, input: Input, memory: &mut Memory) {
        let managed = &input.selection.managed;
        let [replaced, _] = vanished_rails(input.snapshot, input.config, input.selection);
        for (id, _) in replaced {
            memory.rails.remove(id);
        }
        memory.rails.retain(|id, seen| {
            managed.iter().any(|nic| nic.target.id == *id)
                || (input.config.file.nics.picks(&seen.names)
                    && !seen.is_virtual_function
                    && !input
                        .selection
                        .all_nics()
                        .any(|nic| nic.names.iter().any(|name| seen.names.contains(name))))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::engine::tests::examples::{decide, decisions, host, remember};

    #[test]
    fn only_working_rails_count_towards_expect() {
        let mut snapshot = host(3);
        assert_eq!(
            decide(&snapshot, "nics.expect = 3", SettingId::NicCount).verdict,
            Verdict::Correct
        );
        snapshot.link_mut("eth1").carrier = false;
        snapshot.flush_addresses("eth2");
        let decision = decide(&snapshot, "nics.expect = 3", SettingId::NicCount);
        assert_eq!(
            (decision.verdict, &*decision.found),
            (Verdict::Unfixable, "1")
        );
        snapshot.rail_mut(2).has_virtual_functions = true;
        assert_eq!(
            decide(&snapshot, "nics.expect = 3", SettingId::NicCount).found,
            "2"
        );
    }

    #[test]
    fn patterns_that_match_nothing_are_named() {
        let include = |patterns| {
            decisions(
                &host(1),
                &format!("nics.include = {patterns}"),
                SettingId::Include,
            )
        };
        assert_eq!(include("['ens*']")[0].verdict, Verdict::Unfixable);
        assert_eq!(include("['eth0']")[0].verdict, Verdict::Unfixable);
        assert_eq!(include("['eth1', 'eth9']")[0].verdict, Verdict::Warn);
        assert_eq!(include("['eth1', 'ens*']"), []);
        assert_eq!(include("[]"), []);
        let section = decide(&host(1), "nic.eth9.link.mtu = 9000", SettingId::NicSections);
        assert!(section.verdict == Verdict::Warn && section.note.unwrap().contains("[nic.eth9]"));
    }

    #[test]
    fn a_rail_that_takes_the_place_of_one_that_is_gone_ends_the_fault_for_good() {
        let mut snapshot = host(2);
        remember(&mut snapshot, "");
        let mut old = snapshot.memory.rails.remove("0000:02:00.0").unwrap();
        old.names = vec!["ens9".into()];
        snapshot.memory.rails.insert("0000:09:00.0".into(), old);
        for _ in 0..2 {
            assert_eq!(decisions(&snapshot, "", SettingId::Presence), []);
            remember(&mut snapshot, "");
        }
    }

    #[test]
    fn a_rail_that_vanishes_fails_unless_a_pod_has_it_or_it_is_excluded() {
        let mut snapshot = host(2);
        remember(&mut snapshot, "");
        snapshot.network.links.pop();
        snapshot.rdma_ports.pop();
        remember(&mut snapshot, "");
        assert_eq!(
            decide(&snapshot, "", SettingId::Presence)
                .subject
                .to_string(),
            "eth2 nics.presence"
        );
        assert_eq!(
            decisions(&snapshot, "nics.exclude = ['mlx5_2']", SettingId::Presence),
            []
        );
        snapshot
            .functions_in_use_elsewhere
            .insert("0000:02:00.0".into());
        assert_eq!(decisions(&snapshot, "", SettingId::Presence), []);
    }
}
