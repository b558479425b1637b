//! The configuration that reproduces a live host, so that its first plan changes nothing.

use super::settings::{self, Lane, algorithm};
use super::{Options, Survey};
use crate::config::{Config, draft::Draft, values::SettingName};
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
    let (root, heading) = (
        Root::live(),
        format!("Captured from the live host at {}.", text::now()),
    );
    let mut draft = Draft::default();
    let chosen = current
        .effective()
        .into_iter()
        .filter(|value| value.key.starts_with("nics.") && value.origin != "default");
    draft
        .shared
        .extend(chosen.map(|value| (value.key, value.value)));
    let mut survey = Survey::take(&root, current, Options::default())?;
    let all_roce;
    if !survey.management().is_certain && current.file.nics.include.is_none() {
        // With no default route to go by, the NICs that someone has tuned are the rails.
        let is_tuned = |nic: &&super::Nic| {
            nic.is_roce()
                && settings::ALL.iter().any(|setting| {
                    setting
                        .capture(&survey, nic)
                        .iter()
                        .any(|(key, _)| !key.starts_with("arp"))
                })
        };
        let tuned: Vec<_> = survey
            .all_nics()
            .filter(is_tuned)
            .map(|nic| nic.target.id.clone())
            .collect();
        draft
            .shared
            .extend((!tuned.is_empty()).then(|| ("nics.include".into(), json!(tuned))));
        all_roce = Config::parse(&draft.to_toml(&heading)?, None)?;
        survey = Survey::take(&root, &all_roce, Options::default())?;
    }
    for nic in survey.nics() {
        draft.values_of(Some(&nic.target.id)).extend(
            settings::ALL
                .iter()
                .flat_map(|setting| setting.capture(&survey, nic)),
        );
    }
    let found_settings = draft.nics.values().any(|values| !values.is_empty());
    draft.hoist_common();

    let config = Config::parse(
        &draft.to_toml(&heading)?,
        Some("the captured configuration"),
    )?;
    let survey = Survey::take(&root, &config, Options::default())?;
    let mut unmanaged = BTreeSet::new();
    for item in [Lane::Kernel, Lane::Tools]
        .into_iter()
        .flat_map(|lane| survey.plan(lane))
        .filter(|item| item.fix.is_some() && item.setting != "topology.file")
    {
        let owner = survey.nics().iter().find(|nic| {
            nic.target == item.target || nic.ports.iter().any(|port| port.target == item.target)
        });
        if let Some(name) =
            SettingName::covering(&item.setting).filter(|_| item.setting != "routing.leftovers")
        {
            draft.leave_unmanaged(owner.map(|nic| nic.target.id.as_str()), name.to_string());
            unmanaged.insert(name.to_string());
        }
    }
    draft.hoist_common();
    Ok(Capture {
        text: draft.to_toml(&heading)?,
        found_settings,
        unmanaged,
    })
}

/// The NICs that run a programmable congestion algorithm, and those that could not be asked.
pub fn programmable_algorithms(config: &Config) -> Result<(Vec<String>, Vec<String>)> {
    let root = Root::live();
    let survey = Survey::take(&root, config, Options::default())?;
    let (mut running, mut unknown) = (Vec::new(), Vec::new());
    for nic in survey.all_nics().filter(|nic| nic.is_roce()) {
        match algorithm::programmable_slot(&survey, nic) {
            Ok(slot) => running.extend(slot.map(|slot| format!("{} (slot {slot})", nic.link.name))),
            Err(error) => unknown.push(format!("{}: {error}", nic.link.name)),
        }
    }
    Ok((running, unknown))
}
