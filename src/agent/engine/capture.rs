//! Writes the configuration that reproduces a live host, so that its first plan changes nothing.
//!
//! This module changes no setting.

use super::options::{Lane, Options};
use super::plan::{self, Nic, Selection};
use super::snapshot::Snapshot;
use super::{observe, pass};
use crate::agent::config::Config;
use crate::agent::config::draft::Draft;
use crate::agent::config::setting::{SettingId, SettingName};
use crate::sys::Root;
use crate::types::{Result, text};
use serde_json::json;
use std::collections::BTreeSet;

#[derive(Debug, Default)]
pub struct Capture {
    pub text: String,
    /// False if every NIC is as its driver left it.
    pub found_settings: bool,
    /// Settings that the defaults would change, and that the file therefore leaves alone.
    pub unmanaged: BTreeSet<String>,
}

/// `current` only says which NICs to look at.
pub fn capture(current: &Config) -> Result<Capture> {
    let heading = format!("Captured from the live host at {}.", text::now());
    let snapshot = observe::everything(&Root::live(), current)?;
    let mut draft = Draft::default();
    for value in current.effective() {
        if value.key.starts_with("nics.") && value.origin != "default" {
            draft.shared.insert(value.key, value.value);
        }
    }
    let mut selection = Selection::make(&snapshot, current, Options::default());
    if !selection.management.is_known() && current.file.nics.include.is_none() {
        // With no default route to go by, the NICs that someone has tuned are the rails.
        let tuned: Vec<_> = selection
            .all_nics()
            .filter(|nic| is_tuned(&snapshot, current, nic))
            .map(|nic| &nic.target.id)
            .collect();
        if !tuned.is_empty() {
            draft.shared.insert("nics.include".into(), json!(tuned));
        }
        let narrowed = Config::parse(&draft.to_toml(&heading)?, None)?;
        selection = Selection::make(&snapshot, &narrowed, Options::default());
    }
    for nic in &selection.managed {
        draft
            .values_of(Some(&nic.target.id))
            .extend(plan::capture(&snapshot, current, nic));
    }
    let found_settings = draft.nics.values().any(|values| !values.is_empty());
    draft.hoist_common();
    let unmanaged = leave_the_rest_unmanaged(&mut draft, &heading)?;
    draft.hoist_common();
    Ok(Capture {
        text: draft.to_toml(&heading)?,
        found_settings,
        unmanaged,
    })
}

/// ARP settings do not count, since the host-wide ones show on every NIC.
fn is_tuned(snapshot: &Snapshot, config: &Config, nic: &Nic) -> bool {
    nic.is_rdma_over_ethernet()
        && plan::capture(snapshot, config, nic)
            .iter()
            .any(|(key, _)| !key.starts_with("arp"))
}

/// Takes every setting that the draft would still change out of management, and returns them.
fn leave_the_rest_unmanaged(draft: &mut Draft, heading: &str) -> Result<BTreeSet<String>> {
    let config = Config::parse(&draft.to_toml(heading)?, Some("the captured configuration"))?;
    let mut unmanaged = BTreeSet::new();
    for lane in [Lane::Kernel, Lane::Tools] {
        let (_, plan) = pass::prepare(&Root::live(), &config, Options::default(), lane)?;
        for decision in plan
            .decisions
            .iter()
            .filter(|decision| decision.change().is_some())
        {
            let subject = &decision.subject;
            if matches!(
                subject.setting,
                SettingId::TopologyFile | SettingId::RoutingLeftovers
            ) {
                continue;
            }
            let Some(name) = SettingName::covering(subject.setting) else {
                continue;
            };
            let owner = plan
                .selection
                .managed
                .iter()
                .find(|nic| nic.has(&subject.device));
            draft.leave_unmanaged(owner.map(|nic| nic.target.id.as_str()), name.to_string());
            unmanaged.insert(name.to_string());
        }
    }
    Ok(unmanaged)
}

/// Returns the NICs that run a programmable congestion algorithm, and those that could not be asked.
pub fn programmable_algorithms(config: &Config) -> Result<(Vec<String>, Vec<String>)> {
    let snapshot = observe::everything(&Root::live(), config)?;
    let selection = Selection::make(&snapshot, config, Options::default());
    let mut running = Vec::new();
    let mut unknown = Vec::new();
    for nic in selection
        .all_nics()
        .filter(|nic| nic.is_rdma_over_ethernet())
    {
        match plan::programmable_slot(&snapshot, nic) {
            Ok(Some(slot)) => running.push(format!("{} (slot {slot})", nic.link.name)),
            Ok(None) => {}
            Err(why) => unknown.push(format!("{}: {why}", nic.link.name)),
        }
    }
    Ok((running, unknown))
}
