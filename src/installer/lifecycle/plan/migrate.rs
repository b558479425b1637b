//! Decides what carries over from a vendor's agent: its live settings or, failing that, what
//! its scripts say. This module reads and writes nothing.

use super::value::Migration;
use crate::agent::config::{Config, Effective};
use crate::installer::lifecycle::host_state::{LiveSettings, Present, VendorState};
use crate::installer::lifecycle::journal::Release;
use crate::installer::lifecycle::request::Choices;
use crate::types::{Error, Result, paths, text};
use std::collections::BTreeSet;

/// Also returns the configuration to write, if the host has none and the operator gave none.
pub fn plan(
    old: &Present,
    vendor: &VendorState,
    choices: &Choices,
    new: &Release,
) -> Result<(Migration, Option<Config>)> {
    let mut migration = Migration {
        left_alone: vendor.left_alone.clone(),
        ..Migration::default()
    };
    if old.health.unit == Some(paths::LEGACY_UNIT) {
        migration.retired.push(paths::LEGACY_UNIT.into());
        if let Some(hook) = &vendor.retirable_hook {
            migration.retired.push(hook.display().to_string());
        }
    }
    if !new.ours {
        return Ok((migration, None));
    }
    guard_programmable_algorithm(vendor, choices, &mut migration)?;

    let live = vendor.live.as_ref();
    let live = live.filter(|live| is_worth_keeping(live, choices));
    if let Some(origin) = &vendor.given_origin {
        migration.notes.push(format!(
            "Nothing is carried over, because {origin} takes precedence."
        ));
        migration.differences = live.map(differences).unwrap_or_default();
        return Ok((migration, None));
    }
    let carried = match live {
        Some(live) => Some(live.config.clone()),
        None => from_scripts(old, vendor, choices, &mut migration)?,
    };
    match &carried {
        Some(config) => {
            for value in written_values(config) {
                let line = format!("{} = {}", value.key, value.value);
                migration.carried_over.push(line);
            }
        }
        None => migration.notes.push(
            "No live settings were found to carry over, so QoS, MTU and congestion control \
             are unmanaged."
                .into(),
        ),
    }
    Ok((migration, carried))
}

/// A running agent that has left the driver's defaults in place has chosen them.
fn is_worth_keeping(live: &LiveSettings, choices: &Choices) -> bool {
    live.found_settings
        || (live.unit_is_active && live.differs_from_defaults && !choices.import_scripts)
}

fn guard_programmable_algorithm(
    vendor: &VendorState,
    choices: &Choices,
    migration: &mut Migration,
) -> Result<()> {
    if !vendor.programmable.is_empty() {
        let risk = format!(
            "a programmable congestion algorithm runs on {}, and this agent cannot load it \
             again after a reboot",
            text::join(&vendor.programmable, ", ")
        );
        if !choices.accept_programmable_cc {
            return Err(Error::failed(risk).hint(
                "stay on the vendor's agent, or add --accept-programmable-cc if something else \
                 loads it",
            ));
        }
        migration.notes.push(format!("Accepted: {risk}."));
    }
    if let Some(cause) = vendor.unreadable_firmware.first() {
        if !choices.accept_programmable_cc && !vendor.lacks_root {
            return Err(Error::failed(format!(
                "cannot tell whether a programmable congestion algorithm runs, which this agent \
                 could not load again after a reboot ({cause})"
            ))
            .hint(
                "make the firmware readable with mlxreg or mstreg, or add \
                 --accept-programmable-cc if no such algorithm runs or something else loads it",
            ));
        }
        migration.notes.push(format!(
            "Could not tell whether a programmable congestion algorithm runs ({cause})."
        ));
    }
    Ok(())
}

fn written_values(config: &Config) -> Vec<Effective> {
    let mut values = config.effective();
    values.retain(|value| value.origin != "default" && value.key != "format");
    values
}

/// "link.mtu" for both "link.mtu" and "nic.eth1.link.mtu".
fn setting_of(key: &str) -> &str {
    match key
        .strip_prefix("nic.")
        .and_then(|rest| rest.split_once('.'))
    {
        Some((_, setting)) => setting,
        None => key,
    }
}

fn differences(live: &LiveSettings) -> Vec<String> {
    let managed: BTreeSet<_> = live
        .managed_keys
        .iter()
        .map(|key| setting_of(key))
        .collect();
    let mut lines = live.changes.clone();
    for value in written_values(&live.config) {
        if !managed.contains(setting_of(&value.key)) && !value.key.ends_with("unmanaged") {
            lines.push(format!(
                "{} = {} is not kept, so a reboot loses it",
                value.key, value.value
            ));
        }
    }
    lines
}

fn from_scripts(
    old: &Present,
    vendor: &VendorState,
    choices: &Choices,
    migration: &mut Migration,
) -> Result<Option<Config>> {
    migration.not_understood = vendor.scripts.not_understood.clone();
    if vendor.scripts.draft.is_empty() {
        return Ok(None);
    }
    let heading = format!(
        "Read from the scripts of {} {}.",
        paths::PACKAGE,
        old.version()
    );
    let text = vendor.scripts.draft.to_toml(&heading)?;
    migration.proposed = Some(text.clone());
    if choices.import_scripts {
        return Config::parse(&text, Some("the old scripts")).map(Some);
    }
    migration.notes.push(format!(
        "The old scripts suggest a configuration, which is not in use. Read {0}, then run \
         `rdma-agent install --config {0}`; --import-scripts takes it during a migration.",
        paths::PROPOSED_CONFIG
    ));
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::installer::lifecycle::tests::examples::{present, release};
    use crate::script_import::{Import, Script};

    fn migrate(
        from: &str,
        vendor: &VendorState,
        choices: &Choices,
    ) -> Result<(Migration, Option<Config>)> {
        plan(&present(from), vendor, choices, &release("2.1.0"))
    }

    fn with_live_mtu() -> VendorState {
        let live = LiveSettings {
            config: Config::parse("[link]\nmtu = 4200\n", Some("the live settings")).unwrap(),
            found_settings: true,
            differs_from_defaults: false,
            unit_is_active: true,
            changes: Vec::new(),
            managed_keys: Vec::new(),
        };
        VendorState {
            live: Some(live),
            ..VendorState::default()
        }
    }

    #[test]
    fn live_settings_become_the_configuration_and_the_one_shot_is_retired() {
        let mut vendor = with_live_mtu();
        vendor.retirable_hook = Some("/hook".into());
        let (migration, config) = migrate("1.0.2", &vendor, &Choices::default()).unwrap();
        assert_eq!(migration.carried_over, ["link.mtu = 4200"]);
        assert_eq!(migration.retired, [paths::LEGACY_UNIT, "/hook"]);
        assert!(config.unwrap().text.contains("4200"));
    }

    #[test]
    fn a_given_configuration_wins_and_what_it_drops_is_listed() {
        let mut vendor = with_live_mtu();
        vendor.given_origin = Some("site.toml".into());
        let (migration, config) = migrate("1.1.11", &vendor, &Choices::default()).unwrap();
        assert!(config.is_none());
        assert_eq!(
            migration.differences,
            ["link.mtu = 4200 is not kept, so a reboot loses it"]
        );
    }

    #[test]
    fn scripts_are_only_proposed_unless_they_are_imported() {
        let script = Script {
            name: "site.sh".into(),
            text: "ip link set eth1 mtu 9000\n".into(),
        };
        let vendor = VendorState {
            scripts: Import::of(&[script]),
            ..VendorState::default()
        };
        for import_scripts in [false, true] {
            let choices = Choices {
                import_scripts,
                ..Choices::default()
            };
            let (migration, config) = migrate("1.0.2", &vendor, &choices).unwrap();
            assert!(migration.proposed.unwrap().contains("9000"));
            assert_eq!(config.is_some(), import_scripts);
        }
    }

    #[test]
    fn a_programmable_algorithm_must_be_accepted() {
        let mut vendor = with_live_mtu();
        vendor.programmable.push("eth1 (slot 0)".into());
        let mut choices = Choices::default();
        assert!(
            migrate("1.1.11", &vendor, &choices)
                .unwrap_err()
                .message
                .contains("eth1")
        );
        choices.accept_programmable_cc = true;
        assert!(migrate("1.1.11", &vendor, &choices).unwrap().0.notes[0].starts_with("Accepted"));
    }

    #[test]
    fn firmware_that_cannot_be_read_is_not_taken_as_safe() {
        let mut vendor = with_live_mtu();
        vendor.unreadable_firmware.push("eth1: no mlxreg".into());
        let error = migrate("1.1.11", &vendor, &Choices::default()).unwrap_err();
        assert!(error.message.contains("eth1: no mlxreg"));
        vendor.lacks_root = true;
        let (migration, _) = migrate("1.1.11", &vendor, &Choices::default()).unwrap();
        assert!(migration.notes[0].starts_with("Could not tell"));
    }
}
