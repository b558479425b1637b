//! Decides the ARP and reverse-path sysctls.
//!
//! The kernel uses the larger of the host-wide value, under `all`, and the interface's own.

use crate::agent::config::Config;
use crate::agent::config::schema;
use crate::agent::config::setting::SettingId;
use crate::agent::engine::memory::Memory;
use crate::agent::engine::plan::decision::{Change, Decision, Detail, Expectation};
use crate::agent::engine::plan::nic::Nic;
use crate::agent::engine::plan::setting::{Captured, Input, Setting};
use crate::agent::engine::plan::unnumbered::{
    answered_for_by_rails, is_unnumbered, shared_address_holder,
};
use crate::agent::engine::snapshot::Sysctls;
use crate::agent::engine::snapshot::{Reading, Snapshot};
use crate::agent::engine::write::Write;

const STRICT: u32 = 1;
const LOOSE: u32 = 2;

/// A setting, and the name of its file under net.ipv4.conf.
#[derive(Clone, Copy)]
struct Sysctl {
    setting: SettingId,
    file: &'static str,
}

const IGNORE: Sysctl = Sysctl {
    setting: SettingId::ArpIgnore,
    file: "arp_ignore",
};
const ANNOUNCE: Sysctl = Sysctl {
    setting: SettingId::ArpAnnounce,
    file: "arp_announce",
};
const RP_FILTER: Sysctl = Sysctl {
    setting: SettingId::RpFilter,
    file: "rp_filter",
};
const ACCEPT_LOCAL: Sysctl = Sysctl {
    setting: SettingId::AcceptLocal,
    file: "accept_local",
};
const FILTER: Sysctl = Sysctl {
    setting: SettingId::ArpFilter,
    file: "arp_filter",
};

impl Sysctl {
    fn write(self, value: u32) -> Write {
        Write::Sysctl {
            name: self.file.into(),
            value,
        }
    }
}

pub struct Arp;

/// The two settings that are host-wide, with their values in `section`.
fn host_wide(section: &schema::Arp) -> [(Sysctl, u32); 2] {
    [
        (IGNORE, section.ignore.get()),
        (ANNOUNCE, section.announce.get()),
    ]
}

/// Judges an interface, given the value that `all` has once this pass is done.
fn judge_interface(
    expected: Expectation,
    sysctl: Sysctl,
    wanted: u32,
    all: u32,
    own: u32,
) -> Decision {
    let found = all.max(own);
    if found == wanted {
        return expected.correct(found);
    }
    if all > wanted {
        let why = format!(
            "net.ipv4.conf.all.{} = {all} overrides the interface",
            sysctl.file
        );
        return expected.unfixable(found).with_note(why);
    }
    expected.change(
        found,
        Change::now([sysctl.write(wanted)], [sysctl.write(own)]),
    )
}

/// Lets `judge` decide by the host-wide value and the interface's own, if both were read.
fn judge_both(
    snapshot: &Snapshot,
    nic: &Nic,
    sysctl: Sysctl,
    expected: Expectation,
    judge: impl FnOnce(Expectation, u32, u32) -> Decision,
) -> Decision {
    let own = snapshot.interface(nic.link.index).sysctls.get(sysctl.file);
    expected.judge(own, |expected, own| {
        expected.judge(snapshot.host.sysctls.get(sysctl.file), |expected, all| {
            judge(expected, *all, *own)
        })
    })
}

fn plan_exact_value(snapshot: &Snapshot, nic: &Nic, sysctl: Sysctl, wanted: u32) -> Decision {
    let expected = Expectation::of_nic(&nic.target, sysctl.setting, wanted);
    judge_both(snapshot, nic, sysctl, expected, |expected, all, own| {
        judge_interface(expected, sysctl, wanted, all, own)
    })
}

/// A strict filter drops the packets of a rail that shares its subnet with another.
fn plan_loose_filter(snapshot: &Snapshot, nic: &Nic) -> Decision {
    let expected = Expectation::of_nic(&nic.target, SettingId::RpFilter, "not strict");
    judge_both(snapshot, nic, RP_FILTER, expected, |expected, all, own| {
        if all.max(own) != STRICT {
            return expected.correct(all.max(own));
        }
        expected.change(
            STRICT,
            Change::now([RP_FILTER.write(LOOSE)], [RP_FILTER.write(own)]),
        )
    })
}

fn why_not_host_wide<'a>(input: Input<'a>) -> Option<&'a str> {
    let is_asked = !input.config.base.arp.host_wide;
    input
        .this_boot
        .arp_danger
        .as_deref()
        .or(is_asked.then_some("[arp] host_wide is false"))
}

/// A default is only the least that we need. A higher value is someone else's choice.
fn is_exact(input: Input, sysctl: Sysctl) -> bool {
    input.config.sets(&sysctl.setting.to_string())
}

/// The value that `all` has once this pass is done.
fn all_afterwards(input: Input, sysctl: Sysctl, wanted: u32) -> u32 {
    let found = *input
        .snapshot
        .host
        .sysctls
        .get(sysctl.file)
        .value()
        .unwrap_or(&0);
    if why_not_host_wide(input).is_none() {
        return if is_exact(input, sysctl) {
            wanted
        } else {
            wanted.max(found)
        };
    }
    // Whoever adds a shared address raises these values, and cannot be told from us if they write the same.
    let may_be_theirs = shared_address_holder(input.snapshot).is_some()
        || (found > wanted && input.config.base.arp.host_wide);
    let before_us = input
        .this_boot
        .arp_before_us
        .get(sysctl.file)
        .filter(|_| !may_be_theirs);
    before_us.map_or(found, |before| found.min(*before))
}

fn plan_all(input: Input, sysctl: Sysctl, wanted: u32, found: u32) -> Decision {
    let name = format!("net.ipv4.conf.all.{}", sysctl.file);
    let write = |value| sysctl.write(value);
    let (expected, safe) = (
        Expectation::of_host(sysctl.setting, wanted),
        all_afterwards(input, sysctl, wanted),
    );
    let Some(danger) = why_not_host_wide(input) else {
        if safe > wanted {
            return expected.not_applicable(format!(
                "{name} stays at {found}, which someone has raised it to"
            ));
        }
        return expected
            .compare(found, wanted, write)
            .with_note(format!("{name} is host-wide"));
    };
    let why = format!("{name} is set on the rails alone, because {danger}");
    if safe != found {
        return Expectation::of_host(sysctl.setting, safe)
            .compare(found, safe, write)
            .with_note(why);
    }
    let can_cut_off =
        input.this_boot.arp_danger.is_some() && shared_address_holder(input.snapshot).is_none();
    if sysctl.setting == SettingId::ArpIgnore && found != 0 && can_cut_off {
        return expected.warn(
            found,
            format!("{danger}, and {name} = {found} can cut it off"),
        );
    }
    expected.not_applicable(why)
}

fn mark_if_never_answering(mut decision: Decision, sysctl: Sysctl, wanted: u32) -> Decision {
    if sysctl.setting == SettingId::ArpIgnore && wanted == schema::NEVER_ANSWER_ARP {
        decision.detail = Some(Detail::CutsOffLater);
    }
    decision
}

/// The decisions for `arp_ignore` and `arp_announce` that the host-wide ones do not cover.
fn plan_own_values(input: Input, nic: &Nic) -> Vec<Decision> {
    let sysctls = &input.snapshot.interface(nic.link.index).sysctls;
    let mut decisions = Vec::new();
    let base = host_wide(&input.config.base.arp);
    for ((sysctl, wanted), (_, base)) in host_wide(&nic.settings.arp).into_iter().zip(base) {
        let expected = Expectation::of_nic(&nic.target, sysctl.setting, wanted);
        if input.this_boot.arp_danger.is_some() && is_unnumbered(input.snapshot, &nic.link) {
            decisions.push(
                expected.not_applicable("the rail answers for an address that is not its own"),
            );
            continue;
        }
        if sysctl.setting == SettingId::ArpIgnore
            && input.this_boot.arp_danger.is_some()
            && let Some((other, _)) = answered_for_by_rails(input.snapshot, input.selection)
                .iter()
                .find(|(_, rail)| *rail == nic.link.index)
        {
            let why = format!(
                "left alone, since only this rail can answer for {0}; set net.ipv4.conf.{0}.rp_filter = 2",
                other.name
            );
            decisions.push(expected.warn("", why));
            continue;
        }
        let (all, reading) = (
            all_afterwards(input, sysctl, base),
            sysctls.get(sysctl.file),
        );
        let found = reading.value().map_or(all, |own| all.max(*own));
        if found > wanted && wanted == base && !is_exact(input, sysctl) {
            continue;
        }
        if wanted != all || found > all {
            let decision = expected.judge(reading, |expected, own| {
                judge_interface(expected, sysctl, wanted, all, *own)
            });
            decisions.push(mark_if_never_answering(decision, sysctl, wanted));
        }
    }
    decisions
}

impl Setting for Arp {
    fn plan_host(&self, input: Input) -> Vec<Decision> {
        if input.selection.managed.is_empty() {
            return Vec::new();
        }
        let mut decisions = Vec::new();
        for (sysctl, wanted) in host_wide(&input.config.base.arp) {
            let reading = input.snapshot.host.sysctls.get(sysctl.file);
            let expected = Expectation::of_host(sysctl.setting, wanted);
            let decision =
                expected.judge(reading, |_, found| plan_all(input, sysctl, wanted, *found));
            decisions.push(mark_if_never_answering(decision, sysctl, wanted));
        }
        decisions
    }

    fn remember(&self, input: Input, memory: &mut Memory) {
        let this_boot = memory.this_boot.get_or_insert_default();
        for (sysctl, wanted) in host_wide(&input.config.base.arp) {
            let Reading::Value(found) = *input.snapshot.host.sysctls.get(sysctl.file) else {
                continue;
            };
            let before_us = &mut this_boot.arp_before_us;
            if why_not_host_wide(input).is_some() {
                // Once the value is back, a later one is somebody else's choice.
                before_us.retain(|file, before| file != sysctl.file || found > *before);
            } else if found < wanted && input.config.base.manages(sysctl.setting) {
                before_us.entry(sysctl.file.into()).or_insert(found);
            }
        }
    }

    fn plan_nic(&self, input: Input, nic: &Nic) -> Vec<Decision> {
        let section = &nic.settings.arp;
        let mut decisions = plan_own_values(input, nic);
        decisions.push(match section.rp_filter {
            Some(mode) => plan_exact_value(input.snapshot, nic, RP_FILTER, mode.get()),
            None => plan_loose_filter(input.snapshot, nic),
        });
        for (sysctl, flag) in [
            (ACCEPT_LOCAL, section.accept_local),
            (FILTER, section.filter),
        ] {
            if let Some(flag) = flag {
                decisions.push(plan_exact_value(input.snapshot, nic, sysctl, flag.into()));
            }
        }
        decisions
    }

    fn capture(&self, snapshot: &Snapshot, _config: &Config, nic: &Nic, keys: &mut Captured) {
        let value_in =
            |sysctls: &Sysctls, sysctl: Sysctl| *sysctls.get(sysctl.file).value().unwrap_or(&0);
        let own = &snapshot.interface(nic.link.index).sysctls;
        let effective =
            |sysctl| value_in(&snapshot.host.sysctls, sysctl).max(value_in(own, sysctl));
        for (sysctl, our_default) in host_wide(&schema::Arp::default()) {
            if ![0, our_default].contains(&effective(sysctl)) {
                keys.set(&sysctl.setting.to_string(), effective(sysctl));
            }
        }
        for sysctl in [ACCEPT_LOCAL, FILTER] {
            if effective(sysctl) != 0 {
                keys.set(&sysctl.setting.to_string(), true);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::engine::plan::decision::Verdict;
    use crate::agent::engine::tests::examples::config;
    use crate::agent::engine::tests::examples::{decide, decisions, host, writes};
    use crate::agent::engine::tests::simulate::converge;
    use crate::sys::netlink::route::{MAIN_TABLE, Route};

    #[test]
    fn the_host_wide_values_are_set_only_where_there_is_a_rail() {
        assert_eq!(
            writes(&host(1), "", SettingId::ArpIgnore),
            [IGNORE.write(1)]
        );
        assert_eq!(
            writes(&host(1), "", SettingId::ArpAnnounce),
            [ANNOUNCE.write(2)]
        );
        assert_eq!(decisions(&host(0), "", SettingId::ArpIgnore), []);
    }

    #[test]
    fn a_strict_filter_is_loosened_on_the_rail_and_cannot_be_turned_off_there() {
        let mut snapshot = host(1);
        assert_eq!(
            decide(&snapshot, "", SettingId::RpFilter).verdict,
            Verdict::Correct
        );
        snapshot
            .host
            .sysctls
            .0
            .insert("rp_filter".into(), Reading::Value(STRICT));
        assert_eq!(
            writes(&snapshot, "", SettingId::RpFilter),
            [RP_FILTER.write(LOOSE)]
        );
        assert_eq!(
            decide(&snapshot, "arp.rp_filter = 0", SettingId::RpFilter).verdict,
            Verdict::Unfixable
        );
    }

    #[test]
    fn an_unnumbered_guest_moves_the_values_from_the_host_to_the_rails() {
        let mut snapshot = host(1);
        converge(&mut snapshot, &config(""));
        let tap = snapshot.add_link("tap0", Some("veth"));
        snapshot.add_route(Route::on_link(
            MAIN_TABLE,
            "10.9.0.5/32".parse().unwrap(),
            tap,
        ));
        let found = decisions(&snapshot, "", SettingId::ArpIgnore);
        assert_eq!(found[1].subject.to_string(), "eth1 arp.ignore");
        assert_eq!(
            writes(&snapshot, "", SettingId::ArpIgnore),
            [IGNORE.write(0), IGNORE.write(1)]
        );
        converge(&mut snapshot, &config(""));
        assert!(
            decisions(&snapshot, "", SettingId::ArpIgnore)[0]
                .note
                .as_ref()
                .unwrap()
                .contains("tap0")
        );
    }

    #[test]
    fn flags_are_set_on_each_nic() {
        assert_eq!(
            writes(&host(2), "arp.filter = true", SettingId::ArpFilter),
            [FILTER.write(1), FILTER.write(1)]
        );
    }
}
