//! Decides DSCP trust and the DSCP-to-priority map.
//!
//! They are one table in the driver: a port trusts DSCP when the table has entries.

use super::{ets, traffic_class};
use crate::agent::config::Config;
use crate::agent::config::schema::NicSettings;
use crate::agent::config::setting::SettingId;
use crate::agent::config::values;
use crate::agent::engine::plan::decision::{Decision, Expectation};
use crate::agent::engine::plan::nic::{Nic, Port};
use crate::agent::engine::plan::qos::{self, first_dcb, judge_dcb};
use crate::agent::engine::plan::setting::{Captured, Input, Setting};
use crate::agent::engine::snapshot::Snapshot;
use crate::agent::engine::write::Write;
use crate::host::driver::{DscpEntries, QosWrite};
use crate::sys::netlink::dcb::{Dcb, DscpMap};
use crate::types::{dscp_of, text, usual_priority};
use std::collections::BTreeMap;

const ALL_DSCPS: u8 = 64;
const MOST_SHOWN: usize = 6;

pub struct Trust;

pub fn wanted_map(settings: &NicSettings) -> Option<DscpMap> {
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
fn describe(map: &DscpMap, settings: &NicSettings) -> String {
    let roce_dscp = settings.qos.dscp.map(|dscp| dscp.byte());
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

fn has_entry(map: &DscpMap, dscp: u8) -> bool {
    map.iter().any(|entry| entry.0 == dscp)
}

/// The table to write. Where each entry costs a reset, those that say what the driver does anyway
/// are left out. One that is there stays, since a deleted DSCP does not get its usual priority.
fn table_for(port: &Port, settings: &NicSettings, wanted: &DscpMap, found: &DscpMap) -> DscpMap {
    let mut table = wanted.clone();
    if port.driver.qos.dscp_entries == DscpEntries::Unusual && settings.qos.dscp_defaults {
        // DSCP trust needs one entry, even where no DSCP is RoCE's.
        let needed = settings.qos.dscp.map_or(0, |dscp| dscp.byte());
        table.retain(|&(dscp, priority)| {
            priority != usual_priority(dscp) || dscp == needed || has_entry(found, dscp)
        });
    }
    table
}

/// Deleting the entries that we add would move their DSCPs to another priority, unseen. So the way
/// back to a partial table keeps them, at their usual priority.
fn table_for_undo(port: &Port, found: &DscpMap, written: &DscpMap) -> DscpMap {
    let mut table = found.clone();
    if port.driver.qos.deleted_dscp_goes_to.is_some() && !found.is_empty() {
        let added = written.iter().filter(|entry| !has_entry(found, entry.0));
        table.extend(added.map(|&(dscp, _)| (dscp, usual_priority(dscp))));
    }
    table
}

/// Writes the table, and then again what a change of trust has reset.
fn writes_for(port: &Port, nic: &Nic, dcb: &Dcb, from: &DscpMap, to: DscpMap) -> Vec<Write> {
    let is_reset = port.driver.qos.trust_resets_ets && from.is_empty() != to.is_empty();
    let is_to_pcp = to.is_empty();
    let mut writes = vec![Write::DscpMap(to)];
    if is_reset && (is_to_pcp || nic.settings.qos.ets.is_some()) {
        writes.extend(dcb.ets.map(ets::without_idle_shares).map(Write::Ets));
    }
    if is_reset && is_to_pcp {
        writes.extend(dcb.pfc.map(|pfc| Write::Pfc(pfc.enabled)));
    }
    writes
}

fn warning_of_dropped(port: &Port, found: &DscpMap, table: &DscpMap) -> Option<String> {
    let place = port.driver.qos.deleted_dscp_goes_to.as_ref()?;
    let dropped = found.iter().filter(|entry| !has_entry(table, entry.0));
    let count = dropped.count();
    if count == 0 || table.is_empty() {
        return None;
    }
    Some(format!(
        "this moves {} that the map leaves out to {place}, which no tool shows; \
         dscp_defaults = true avoids that",
        text::count(count, "DSCP")
    ))
}

fn judge(port: &Port, nic: &Nic, expected: Expectation, dcb: &Dcb, table: DscpMap) -> Decision {
    let found = &dcb.dscp_map;
    let shown = describe(found, &nic.settings);
    if *found == table {
        return expected.correct(shown);
    }
    let kind = if found.is_empty() != table.is_empty() {
        QosWrite::Trust
    } else {
        QosWrite::Dscp
    };
    let undo = writes_for(port, nic, dcb, &table, table_for_undo(port, found, &table));
    let note = warning_of_dropped(port, found, &table);
    let writes = writes_for(port, nic, dcb, found, table);
    Decision {
        note,
        ..expected.change(shown, qos::change(port, kind, writes, undo))
    }
}

impl Setting for Trust {
    fn plan_nic(&self, input: Input, nic: &Nic) -> Vec<Decision> {
        let Some(wanted) = wanted_map(&nic.settings) else {
            return Vec::new();
        };
        let mut decisions = Vec::new();
        for port in nic.ethernet_ports() {
            let found = qos::dcb_of(input.snapshot, port).map(|dcb| dcb.dscp_map.clone());
            let table = table_for(port, &nic.settings, &wanted, &found.unwrap_or_default());
            let shown = describe(&table, &nic.settings);
            decisions.push(judge_dcb(
                input.snapshot,
                port,
                Expectation::of_nic(&port.target, SettingId::Trust, shown),
                |dcb| Some(dcb.clone()),
                |expected, dcb| judge(port, nic, expected, &dcb, table),
            ));
        }
        decisions
    }

    fn capture(&self, snapshot: &Snapshot, _config: &Config, nic: &Nic, keys: &mut Captured) {
        let Some(dcb) = first_dcb(snapshot, nic).filter(|dcb| !dcb.dscp_map.is_empty()) else {
            return;
        };
        let is_whole = dcb.dscp_map.len() == usize::from(ALL_DSCPS);
        let roce_dscp = traffic_class::live_tos(snapshot, nic).map(dscp_of);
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
    use crate::agent::engine::plan::decision::Timing;
    use crate::agent::engine::tests::examples::{captured, decide, host, writes};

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

    fn whole_map() -> DscpMap {
        (0..64).map(|dscp| (dscp, usual_priority(dscp))).collect()
    }

    #[test]
    fn only_what_bounces_this_drivers_link_waits_for_jobs() {
        let timing = |driver, found| {
            let mut snapshot = host(1);
            snapshot.set_driver(1, driver);
            snapshot.dcb_mut(1).dcbx = Some(0x09);
            snapshot.dcb_mut(1).dscp_map = found;
            let decision = decide(&snapshot, "qos.dscp_map.46 = 6", SettingId::Trust);
            decision.change().unwrap().timing
        };
        assert_eq!(timing("mlx5_core", DscpMap::new()), Timing::WhenIdle);
        assert_eq!(timing("mlx5_core", whole_map()), Timing::Now);
        assert_eq!(timing("ice", whole_map()), Timing::WhenIdle);
        assert_eq!(timing("never heard of", whole_map()), Timing::WhenIdle);
    }

    #[test]
    fn ice_gets_few_entries_and_keeps_a_whole_map_that_it_has() {
        let mut snapshot = host(1);
        snapshot.set_driver(1, "ice");
        snapshot.dcb_mut(1).dcbx = Some(0x09);
        let config = "qos = { dscp = 26, dscp_map = { 46 = 6 } }";
        let few = Write::DscpMap([(26, 3), (46, 6)].into());
        assert_eq!(writes(&snapshot, config, SettingId::Trust), [few]);
        snapshot.dcb_mut(1).dscp_map = whole_map();
        assert_eq!(writes(&snapshot, "qos.dscp = 26", SettingId::Trust), []);
    }

    #[test]
    fn no_dscp_is_dropped_to_priority_0_unseen() {
        let mut snapshot = host(1);
        snapshot.dcb_mut(1).dscp_map = whole_map();
        let partial = "qos = { dscp = 26, dscp_defaults = false }";
        let note = decide(&snapshot, partial, SettingId::Trust).note.unwrap();
        assert!(note.contains("63 DSCPs") && note.contains("priority 0"));
        snapshot.dcb_mut(1).dscp_map = [(40, 5)].into();
        let decision = decide(&snapshot, "qos.dscp = 26", SettingId::Trust);
        assert_eq!(
            decision.change().unwrap().undo,
            [Write::DscpMap(whole_map())]
        );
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
