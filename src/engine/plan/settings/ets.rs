//! Decides how the link's bandwidth is shared among traffic classes.

use crate::config::Config;
use crate::config::schema;
use crate::config::setting::SettingId;
use crate::config::values::Scheduling;
use crate::engine::plan::decision::{Change, Decision, Expectation};
use crate::engine::plan::nic::Nic;
use crate::engine::plan::setting::{Captured, Input, Setting, first_dcb, judge_dcb};
use crate::engine::snapshot::Snapshot;
use crate::engine::write::Write;
use crate::sys::netlink::dcb::{self, TSA_ETS, TSA_STRICT, TSA_VENDOR};
use crate::types::text;

/// mlx5 swaps the first two classes until it is told otherwise.
const DRIVER_DEFAULT_CLASSES: [u8; 8] = [1, 0, 2, 3, 4, 5, 6, 7];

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

/// Drivers read back 0 or 100 for a class that has no share.
fn without_idle_shares(mut ets: dcb::Ets) -> dcb::Ets {
    for (share, tsa) in ets.bandwidth.iter_mut().zip(ets.tsa) {
        if tsa != TSA_ETS {
            *share = 0;
        }
    }
    ets
}

fn wanted_by(section: &schema::Ets) -> dcb::Ets {
    let prio_tc = match section.prio_tc {
        Some(classes) => classes.map(|class| class.byte()),
        None => [0, 1, 2, 3, 4, 5, 6, 7],
    };
    without_idle_shares(dcb::Ets {
        bandwidth: section.bandwidth.map(|share| share.byte()),
        tsa: section.tsa.map(tsa),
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

impl Setting for Ets {
    fn plan_nic(&self, input: Input, nic: &Nic) -> Vec<Decision> {
        let Some(wanted) = nic.settings.qos.ets.as_ref().map(wanted_by) else {
            return Vec::new();
        };
        let judge = |expected: Expectation, found| {
            let found = without_idle_shares(found);
            if found == wanted {
                return expected.correct(describe(&found));
            }
            expected.change(
                describe(&found),
                Change::now([Write::Ets(wanted)], [Write::Ets(found)]),
            )
        };
        let mut decisions = Vec::new();
        for port in nic.ethernet_ports() {
            let expected = Expectation::of_nic(&port.target, SettingId::Ets, describe(&wanted));
            decisions.push(judge_dcb(
                input.snapshot,
                port,
                expected,
                |dcb| dcb.ets,
                judge,
            ));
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
        if ets.tsa == [TSA_VENDOR; 8] && ets.prio_tc == DRIVER_DEFAULT_CLASSES {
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
    use crate::engine::plan::decision::Verdict;
    use crate::engine::testing::{captured, decide, host, writes};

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
