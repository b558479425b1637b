//! Decides how the link's bandwidth is shared among traffic classes.

use crate::agent::config::Config;
use crate::agent::config::schema::{self, NicSettings};
use crate::agent::config::setting::SettingId;
use crate::agent::config::values::{Scheduling, Trust};
use crate::agent::engine::plan::decision::{Decision, Expectation};
use crate::agent::engine::plan::nic::{Nic, Port};
use crate::agent::engine::plan::qos::{self, first_dcb, judge_dcb};
use crate::agent::engine::plan::setting::{Captured, Input, Setting};
use crate::agent::engine::snapshot::Snapshot;
use crate::agent::engine::write::Write;
use crate::host::driver::QosWrite;
use crate::sys::netlink::dcb::{self, TSA_ETS, TSA_STRICT, TSA_VENDOR};
use crate::types::{priorities_in, text};
use std::collections::BTreeSet;

/// mlx5 swaps the first two classes until it is told otherwise.
const DRIVER_DEFAULT_CLASSES: [u8; 8] = [1, 0, 2, 3, 4, 5, 6, 7];

const CLASS_OF_ITS_OWN: [u8; 8] = [0, 1, 2, 3, 4, 5, 6, 7];

/// What bnxt reads until ETS has been written.
const NEVER_WRITTEN: dcb::Ets = dcb::Ets {
    bandwidth: [0; 8],
    tsa: [TSA_STRICT; 8],
    prio_tc: [0; 8],
};

pub struct Ets;

fn scheduling(tsa: u8) -> Scheduling {
    match tsa {
        TSA_ETS => Scheduling::Ets,
        TSA_STRICT => Scheduling::Strict,
        _ => Scheduling::Vendor,
    }
}

fn tsa(scheduling: Scheduling) -> u8 {
    match scheduling {
        Scheduling::Ets => TSA_ETS,
        Scheduling::Strict => TSA_STRICT,
        Scheduling::Vendor => TSA_VENDOR,
    }
}

/// Drivers read back 0 or 100 for a class that is not ETS. Beside one ETS class at 100, OFED reads
/// back what the others share of the bandwidth that it leaves idle.
pub fn without_idle_shares(mut ets: dcb::Ets) -> dcb::Ets {
    let mut classes = ets.tsa.into_iter().zip(ets.bandwidth);
    let one_has_all = classes.any(|class| class == (TSA_ETS, 100));
    for (share, tsa) in ets.bandwidth.iter_mut().zip(ets.tsa) {
        if tsa != TSA_ETS || (one_has_all && *share < 100) {
            *share = 0;
        }
    }
    ets
}

/// `kept` gives the scheduling and the shares where the section has only `prio_tc`.
fn wanted_by(section: &schema::Ets, kept: dcb::Ets) -> dcb::Ets {
    let prio_tc = match section.prio_tc {
        Some(classes) => classes.map(|class| class.byte()),
        None => CLASS_OF_ITS_OWN,
    };
    let Some(classes) = section.classes() else {
        return without_idle_shares(dcb::Ets { prio_tc, ..kept });
    };
    without_idle_shares(dcb::Ets {
        bandwidth: classes.map(|(_, share)| share),
        tsa: classes.map(|(scheduling, _)| tsa(scheduling)),
        prio_tc,
    })
}

fn describe(ets: &dcb::Ets) -> String {
    let mut classes = Vec::new();
    for (tsa, share) in ets.tsa.into_iter().zip(ets.bandwidth) {
        classes.push(match scheduling(tsa) {
            Scheduling::Ets => format!("{share}%"),
            other => text::name_of(other),
        });
    }
    format!(
        "{} for classes {}",
        classes.join(","),
        text::join(ets.prio_tc, "")
    )
}

/// Broadcom's usual layout. The lossless priorities share class 1, congestion notices get the
/// strict class 2, and the rest stay in class 0.
fn supplied_for_pfc(settings: &NicSettings, mask: u8) -> dcb::Ets {
    let mut ets = NEVER_WRITTEN;
    ets.tsa[..2].fill(TSA_ETS);
    ets.bandwidth[..2].fill(50);
    let cnp_priority = settings
        .congestion
        .cnp_priority
        .map(|priority| priority.byte());
    for (priority, class) in (0..).zip(&mut ets.prio_tc) {
        if mask & (1 << priority) != 0 {
            *class = 1;
        } else if Some(priority) == cnp_priority {
            *class = 2;
        }
    }
    ets
}

/// The configured ETS, or else one of ours where PFC needs it and nobody has written another.
fn wanted_on(snapshot: &Snapshot, nic: &Nic, port: &Port) -> Option<dcb::Ets> {
    if let Some(section) = &nic.settings.qos.ets {
        let found = qos::dcb_of(snapshot, port).and_then(|dcb| dcb.ets);
        return Some(wanted_by(section, found.unwrap_or(NEVER_WRITTEN)));
    }
    let mask = nic.settings.qos.pfc_mask().filter(|mask| *mask != 0)?;
    if !port.driver.qos.pfc_needs_ets || !nic.settings.manages(SettingId::Pfc) {
        return None;
    }
    let supplied = supplied_for_pfc(&nic.settings, mask);
    let found = qos::dcb_of(snapshot, port)?.ets?;
    // bnxt_re writes the same shares, with congestion notices on a priority of its own choice.
    let present_mask = qos::dcb_of(snapshot, port)?
        .pfc
        .map_or(0, |pfc| pfc.enabled);
    let is_ours = found == supplied || found == supplied_for_pfc(&nic.settings, present_mask);
    Some(supplied).filter(|_| is_ours || found == NEVER_WRITTEN)
}

/// Why a driver whose PFC depends on ETS cannot take or report this mask, if that is so.
pub fn obstacle_to_pfc(snapshot: &Snapshot, nic: &Nic, port: &Port, mask: u8) -> Option<String> {
    let dcb = qos::dcb_of(snapshot, port).filter(|_| port.driver.qos.pfc_needs_ets)?;
    let wanted = wanted_on(snapshot, nic, port).filter(|_| nic.settings.manages(SettingId::Ets));
    let ets = wanted.or(dcb.ets)?;
    if ets == NEVER_WRITTEN {
        let why = "until ETS is set, the driver refuses PFC and reads it as off whatever the \
                   adapter holds; set [qos.ets]";
        return Some(why.into());
    }
    let lossless = priorities_in(mask).into_iter().map(usize::from);
    let classes: BTreeSet<_> = lossless.map(|priority| ets.prio_tc[priority]).collect();
    let most = dcb.pfc?.capability;
    if classes.len() > usize::from(most) {
        return Some(format!(
            "the adapter has PFC for only {most} of its classes; give these priorities fewer in \
             qos.ets.prio_tc"
        ));
    }
    None
}

/// Why the driver would refuse or ignore this ETS, if it would.
fn refusal(nic: &Nic, port: &Port, wanted: &dcb::Ets) -> Option<&'static str> {
    let rules = &port.driver.qos;
    let trusts_dscp = nic.settings.qos.effective_trust() == Some(Trust::Dscp);
    if rules.trust_resets_ets && trusts_dscp && wanted.prio_tc != CLASS_OF_ITS_OWN {
        return Some("with DSCP trust this driver keeps priority n in class n; remove prio_tc");
    }
    if !rules.pfc_needs_ets {
        return None;
    }
    // bnxt tests only the classes below the highest one that has a priority.
    let tested = usize::from(wanted.prio_tc.into_iter().max()?);
    let classes = || wanted.tsa.into_iter().zip(wanted.bandwidth).take(tested);
    if classes().any(|(tsa, _)| tsa == TSA_VENDOR) {
        return Some("this driver has no \"vendor\" scheduling; use \"ets\" or \"strict\"");
    }
    let total: u32 = classes().map(|(_, share)| u32::from(share)).sum();
    if total == 100 && classes().any(|class| class == (TSA_ETS, 0)) {
        return Some("this driver refuses an \"ets\" class with no bandwidth; give each a share");
    }
    None
}

fn plan_port(snapshot: &Snapshot, nic: &Nic, port: &Port, wanted: dcb::Ets) -> Decision {
    let writes_for = |ets| {
        let mut writes = vec![Write::Ets(ets)];
        // The driver works out which classes are lossless only when PFC is written.
        let pfc = qos::dcb_of(snapshot, port).and_then(|dcb| dcb.pfc);
        if let Some(pfc) = pfc.filter(|pfc| port.driver.qos.pfc_needs_ets && pfc.enabled != 0) {
            writes.push(Write::Pfc(pfc.enabled));
        }
        writes
    };
    let judge = |expected: Expectation, found| {
        let found = without_idle_shares(found);
        if found == wanted {
            return expected.correct(describe(&found));
        }
        if let Some(why) = refusal(nic, port, &wanted) {
            return expected.unfixable(describe(&found)).with_note(why);
        }
        let change = qos::change(port, QosWrite::Ets, writes_for(wanted), writes_for(found));
        expected.change(describe(&found), change)
    };
    let expected = Expectation::of_nic(&port.target, SettingId::Ets, describe(&wanted));
    judge_dcb(snapshot, port, expected, |dcb| dcb.ets, judge)
}

impl Setting for Ets {
    fn plan_nic(&self, input: Input, nic: &Nic) -> Vec<Decision> {
        let mut decisions = Vec::new();
        for port in nic.ethernet_ports() {
            if let Some(wanted) = wanted_on(input.snapshot, nic, port) {
                decisions.push(plan_port(input.snapshot, nic, port, wanted));
            }
        }
        decisions
    }

    fn capture(&self, snapshot: &Snapshot, _config: &Config, nic: &Nic, keys: &mut Captured) {
        let Some(ets) = first_dcb(snapshot, nic)
            .and_then(|dcb| dcb.ets)
            .map(without_idle_shares)
        else {
            return;
        };
        let is_mlx5s_default = ets.tsa == [TSA_VENDOR; 8] && ets.prio_tc == DRIVER_DEFAULT_CLASSES;
        if is_mlx5s_default || ets == NEVER_WRITTEN {
            return;
        }
        // The configuration would refuse shares that do not total 100.
        if ets.tsa.contains(&TSA_ETS) && ets.bandwidth.map(u32::from).iter().sum::<u32>() != 100 {
            return;
        }
        keys.set("qos.ets.tsa", ets.tsa.map(scheduling));
        keys.set("qos.ets.bandwidth", ets.bandwidth);
        keys.set("qos.ets.prio_tc", ets.prio_tc);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::engine::plan::decision::Verdict;
    use crate::agent::engine::tests::examples::{captured, decide, host, writes};

    fn broadcom() -> Snapshot {
        let mut snapshot = host(1);
        snapshot.set_driver(1, "bnxt_en");
        let dcb = snapshot.dcb_mut(1);
        (dcb.dcbx, dcb.ets) = (Some(0x09), Some(NEVER_WRITTEN));
        dcb.pfc.as_mut().unwrap().capability = 1;
        snapshot
    }

    #[test]
    fn ofeds_reading_of_classes_without_bandwidth_is_no_difference() {
        let config = "[qos.ets]\nbandwidth = [0, 0, 0, 100, 0, 0, 0, 0]\n\
                      tsa = ['ets', 'ets', 'ets', 'ets', 'ets', 'ets', 'strict', 'ets']";
        let mut snapshot = host(1);
        snapshot.dcb_mut(1).ets = Some(dcb::Ets {
            bandwidth: [16, 16, 16, 100, 16, 16, 100, 20],
            tsa: [2, 2, 2, 2, 2, 2, 0, 2],
            prio_tc: CLASS_OF_ITS_OWN,
        });
        assert_eq!(writes(&snapshot, config, SettingId::Ets), []);
        assert!(captured(&snapshot).contains("qos.ets.bandwidth=[0,0,0,100,0,0,0,0]"));
    }

    #[test]
    fn prio_tc_alone_keeps_the_scheduling_and_the_shares() {
        let config = "qos.ets.prio_tc = [0, 0, 0, 1, 0, 0, 2, 0]";
        let found = dcb::Ets {
            bandwidth: [30, 70, 0, 0, 0, 0, 0, 0],
            tsa: [2, 2, 0, 0, 0, 0, 0, 0],
            prio_tc: CLASS_OF_ITS_OWN,
        };
        let prio_tc = [0, 0, 0, 1, 0, 0, 2, 0];
        let wanted = dcb::Ets { prio_tc, ..found };
        let mut snapshot = host(1);
        snapshot.dcb_mut(1).ets = Some(found);
        let written = writes(&snapshot, config, SettingId::Ets);
        assert_eq!(written, [Write::Ets(wanted)]);
        snapshot.dcb_mut(1).ets = Some(wanted);
        assert_eq!(writes(&snapshot, config, SettingId::Ets), []);
    }

    #[test]
    fn broadcom_is_supplied_with_ets_or_asked_for_it() {
        let lossless = decide(&broadcom(), "recipe = 'lossless'", SettingId::Ets);
        assert!(lossless.wanted.ends_with("for classes 00010020"));
        let verdict = |config| decide(&broadcom(), config, SettingId::Pfc).verdict;
        let left_alone = "unmanaged = ['qos.ets']\nqos.pfc = [3]";
        assert_eq!(verdict(left_alone), Verdict::Unfixable);
        assert_eq!(verdict("qos.pfc = []"), Verdict::Warn);
        assert!(matches!(verdict("qos.pfc = [3, 4]"), Verdict::Change(_)));
    }

    #[test]
    fn what_broadcom_refuses_is_not_tried() {
        let config = |second| {
            format!(
                "qos.pfc = [0, 1]\nqos.ets.bandwidth = [100, 0, 0, 0, 0, 0, 0, 0]\nqos.ets.tsa = \
                 ['ets', '{second}', 'strict', 'strict', 'strict', 'strict', 'strict', 'strict']"
            )
        };
        let note = |second, setting| decide(&broadcom(), &config(second), setting).note;
        assert!(
            note("ets", SettingId::Ets)
                .unwrap()
                .contains("no bandwidth")
        );
        assert!(note("vendor", SettingId::Ets).unwrap().contains("vendor"));
        assert_eq!(note("strict", SettingId::Ets), None);
        assert!(note("strict", SettingId::Pfc).unwrap().contains("only 1"));
    }

    #[test]
    fn the_share_that_a_driver_reads_back_for_a_strict_class_is_no_difference() {
        let config = "[qos.ets]\nbandwidth = [50, 0, 0, 50, 0, 0, 0, 0]\n\
                      tsa = ['ets', 'ets', 'ets', 'ets', 'ets', 'ets', 'strict', 'ets']";
        let mut snapshot = host(1);
        let [Write::Ets(mut written)] = writes(&snapshot, config, SettingId::Ets)[..] else {
            panic!("one write was expected");
        };
        assert_eq!(written.tsa, [2, 2, 2, 2, 2, 2, 0, 2]);
        written.bandwidth[6] = 100;
        snapshot.dcb_mut(1).ets = Some(written);
        assert_eq!(
            decide(&snapshot, config, SettingId::Ets).verdict,
            Verdict::Correct
        );
        assert!(captured(&snapshot).contains("qos.ets.bandwidth=[50,0,0,50,0,0,0,0]"));
    }
}
