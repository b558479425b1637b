//! Decides DSCP trust and the DSCP-to-priority map.
//!
//! They are one table in the driver: a port trusts DSCP when the table has entries.

use super::traffic_class;
use crate::config::Config;
use crate::config::setting::SettingId;
use crate::config::{schema::NicSettings, values};
use crate::engine::plan::decision::{Change, Decision, Expectation};
use crate::engine::plan::nic::Nic;
use crate::engine::plan::setting::{Captured, Input, Setting, first_dcb, judge_dcb};
use crate::engine::snapshot::Snapshot;
use crate::engine::write::Write;
use crate::sys::netlink::dcb::DscpMap;
use crate::types::text;
use std::collections::BTreeMap;

const ALL_DSCPS: u8 = 64;
const MOST_SHOWN: usize = 6;

pub struct Trust;

fn usual_priority(dscp: u8) -> u8 {
    dscp >> 3
}

fn wanted_map(settings: &NicSettings) -> Option<DscpMap> {
    let qos = &settings.qos;
    if qos.effective_trust()? == values::Trust::Pcp {
        return Some(DscpMap::new());
    }
    let mut map = BTreeMap::new();
    // A DSCP that is not listed keeps whatever priority the adapter had for it.
    if qos.dscp_defaults {
        map.extend((0..ALL_DSCPS).map(|dscp| (dscp, usual_priority(dscp))));
    }
    if let (Some(dscp), Some(priority)) = (
        settings.congestion.cnp_dscp,
        settings.congestion.cnp_priority,
    ) {
        map.insert(dscp.byte(), priority.byte());
    }
    if let (Some(dscp), Some(priority)) = (qos.dscp, qos.roce_priority()) {
        map.insert(dscp.byte(), priority);
    }
    for (dscp, priority) in &qos.dscp_map {
        map.insert(dscp.0 as u8, priority.byte());
    }
    Some(map.into_iter().collect())
}

/// Shows RoCE's entry and the unusual ones.
fn describe(map: &DscpMap, roce_dscp: Option<u8>) -> String {
    if map.is_empty() {
        return "pcp".into();
    }
    let notable: Vec<_> = map
        .iter()
        .filter(|&&(dscp, priority)| priority != usual_priority(dscp) || Some(dscp) == roce_dscp)
        .map(|(dscp, priority)| format!(" {dscp}:{priority}"))
        .collect();
    let shown = text::join(notable.iter().take(MOST_SHOWN), "");
    if map.len() == usize::from(ALL_DSCPS) && notable.len() <= MOST_SHOWN {
        return format!("dscp{shown}");
    }
    format!("dscp{shown} ({} entries)", map.len())
}

impl Setting for Trust {
    fn plan_nic(&self, input: Input, nic: &Nic) -> Vec<Decision> {
        let Some(wanted) = wanted_map(&nic.settings) else {
            return Vec::new();
        };
        let roce_dscp = nic.settings.qos.dscp.map(|dscp| dscp.byte());
        let judge = |expected: Expectation, found: DscpMap| {
            let shown = describe(&found, roce_dscp);
            if found == wanted {
                return expected.correct(shown);
            }
            expected.change(
                shown,
                Change::now([Write::DscpMap(wanted.clone())], [Write::DscpMap(found)]),
            )
        };
        let mut decisions = Vec::new();
        for port in nic.ethernet_ports() {
            let expected =
                Expectation::of_nic(&port.target, SettingId::Trust, describe(&wanted, roce_dscp));
            decisions.push(judge_dcb(
                input.snapshot,
                port,
                expected,
                |dcb| Some(dcb.dscp_map.clone()),
                judge,
            ));
        }
        decisions
    }

    fn capture(&self, snapshot: &Snapshot, _config: &Config, nic: &Nic, keys: &mut Captured) {
        let Some(dcb) = first_dcb(snapshot, nic).filter(|dcb| !dcb.dscp_map.is_empty()) else {
            return;
        };
        let is_whole = dcb.dscp_map.len() == usize::from(ALL_DSCPS);
        let roce_dscp = traffic_class::live_tos(snapshot, nic).map(|tos| tos >> 2);
        for &(dscp, priority) in &dcb.dscp_map {
            if Some(dscp) == roce_dscp {
                keys.set("qos.priority", priority);
            } else if !is_whole || priority != usual_priority(dscp) {
                keys.set(&format!("qos.dscp_map.{dscp}"), priority);
            }
        }
        keys.set("qos.trust", "dscp");
        if !is_whole {
            keys.set("qos.dscp_defaults", false);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::testing::{captured, decide, host, writes};

    #[test]
    fn a_dscp_gives_a_whole_map_unless_the_defaults_are_off() {
        let whole = decide(
            &host(1),
            "qos = { dscp = 26, priority = 5 }",
            SettingId::Trust,
        );
        assert_eq!((&*whole.found, &*whole.wanted), ("pcp", "dscp 26:5"));
        assert_eq!(
            whole.change().unwrap().undo,
            [Write::DscpMap(DscpMap::new())]
        );
        let config = "qos = { dscp = 26, dscp_defaults = false, dscp_map = { 46 = 6 } }";
        let partial = Write::DscpMap([(26, 3), (46, 6)].into());
        assert_eq!(writes(&host(1), config, SettingId::Trust), [partial]);
    }

    #[test]
    fn a_partial_map_is_captured_as_partial() {
        let mut snapshot = host(1);
        snapshot.dcb_mut(1).dscp_map.insert((40, 5));
        assert_eq!(
            captured(&snapshot),
            r#"qos.dscp_map.40=5 qos.trust="dscp" qos.dscp_defaults=false"#
        );
    }
}
