//! What carries over from a vendor's agent: its live settings, or failing that, what its scripts say.

use super::session::Session;
use super::{Health, Request, service, vendor};
use crate::config::{self, Config, import::Import, import::Skipped};
use crate::engine::{self, capture};
use crate::package::manager::Installed;
use crate::sys::{Root, files, systemd, systemd::Unit};
use crate::types::{Error, Result, paths, text};
use serde::Serialize;
use std::collections::BTreeSet;
use std::path::PathBuf;

#[derive(Default, Serialize)]
pub struct Migration {
    /// As `key = value`.
    pub carried_over: Vec<String>,
    /// Where a configuration that takes precedence departs from the live host.
    pub differences: Vec<String>,
    /// The configuration that the old scripts suggest.
    pub proposed: Option<String>,
    pub not_understood: Vec<Skipped>,
    pub retired: Vec<String>,
    pub left_alone: Vec<String>,
    pub notes: Vec<String>,
}

fn written_values(config: &Config) -> Vec<config::Effective> {
    config
        .effective()
        .into_iter()
        .filter(|value| value.origin != "default" && value.key != "format")
        .collect()
}

/// The old unit once it has done its work for this boot.
fn finished_unit(session: &Session, health: &Health) -> Result<Unit> {
    let Some(name) = health.unit.filter(|_| systemd::is_running()) else {
        return Ok(health.service.clone());
    };
    if health.service.has_job {
        session
            .progress
            .step(&format!("waiting for {name} to finish its work"));
    }
    service::wait_until_settled(name, session.options.wait)?.ok_or_else(|| {
        Error::temporary(format!(
            "{name} is still starting, so its settings cannot be captured yet"
        ))
        .hint("run the command again later, or raise --wait")
    })
}

fn guard_programmable_algorithm(
    request: &Request,
    config: &Config,
    migration: &mut Migration,
) -> Result<()> {
    let (running, unknown) = capture::programmable_algorithms(config)?;
    if !running.is_empty() {
        let risk = format!(
            "a programmable congestion algorithm runs on {}, and this agent cannot load it again after a reboot",
            text::join(&running, ", ")
        );
        if !request.accept_programmable_cc {
            return Err(Error::failed(risk)
                .hint("stay on the vendor's agent, or add --accept-programmable-cc if something else loads it"));
        }
        migration.notes.push(format!("Accepted: {risk}."));
    }
    migration.notes.extend(unknown.first().map(|cause| {
        format!("Could not tell whether a programmable congestion algorithm runs ({cause}).")
    }));
    Ok(())
}

fn read_scripts(installed: &Installed) -> Import {
    let owned = installed.files.iter().map(|file| file.path.clone());
    let candidates: BTreeSet<PathBuf> = owned
        .chain(files::tree(paths::SYSOP_DIR))
        .filter(|path| path.is_file())
        .collect();
    let mut import = Import::default();
    for path in candidates {
        let Ok(script) = files::read_text(&path, config::MAX_FILE) else {
            continue;
        };
        let names_a_shell = script
            .lines()
            .next()
            .is_some_and(|first| first.starts_with("#!") && first.contains("sh"));
        if names_a_shell || path.extension().is_some_and(|kind| kind == "sh") {
            import.read(&path.to_string_lossy(), &script);
        }
    }
    import
}

fn differences(winner: &Config, live: &Config) -> Result<Vec<String>> {
    let plan = engine::plan(&Root::live(), winner, engine::Options::default())?;
    let changes = plan
        .items
        .iter()
        .filter(|item| item.action.is_some())
        .map(|item| format!("{}: {} becomes {}", item.label(), item.found, item.wanted));
    let setting_of = |key: &str| {
        key.strip_prefix("nic.")
            .and_then(|rest| rest.split_once('.'))
            .map_or(key, |(_, setting)| setting)
            .to_owned()
    };
    let managed: BTreeSet<_> = winner
        .effective()
        .into_iter()
        .filter(|value| !value.value.is_null())
        .map(|value| setting_of(&value.key))
        .collect();
    let dropped = written_values(live).into_iter().filter(|value| {
        !managed.contains(&setting_of(&value.key)) && !value.key.ends_with("unmanaged")
    });
    Ok(changes
        .chain(dropped.map(|value| {
            format!(
                "{} = {} is not kept, so a reboot loses it",
                value.key, value.value
            )
        }))
        .collect())
}

/// Also returns the configuration to write, if the host has none and the user gave none.
pub fn plan(
    session: &Session,
    request: &Request,
    installed: &Installed,
    health: &Health,
    to_ours: bool,
) -> Result<(Migration, Option<Config>)> {
    let (mut migration, is_legacy) = (Migration::default(), vendor::is_legacy(installed));
    if is_legacy {
        let owns_unit = health.unit == Some(paths::LEGACY_UNIT);
        migration
            .retired
            .extend(owns_unit.then(|| paths::LEGACY_UNIT.into()));
        migration.retired.extend(
            vendor::retirable_hook()
                .filter(|_| owns_unit)
                .map(|hook| hook.display().to_string()),
        );
        migration.left_alone = vendor::left_alone(owns_unit);
    }
    if !to_ours {
        return Ok((migration, None));
    }
    if files::is_present(paths::TOPOLOGY) {
        migration.notes.push(format!(
            "{} stays until the next boot. If it pairs GPUs with NICs on a VM, copy it to {} and name it in [topology] template.",
            paths::TOPOLOGY,
            paths::CONFIG_DIR
        ));
    }
    let unit = finished_unit(session, health)?;
    let given = request
        .config
        .clone()
        .map_or_else(|| Config::load(&Root::live(), None), Ok)?;
    let has_live_state = systemd::is_running() && !(is_legacy && unit.active_state == "failed");
    if has_live_state && !is_legacy {
        guard_programmable_algorithm(request, &given, &mut migration)?;
    }
    let captured = has_live_state
        .then(|| capture::capture(&given))
        .transpose()?;
    let is_telling = |captured: &capture::Capture| {
        captured.found_settings
            || (unit.is_active() && !captured.unmanaged.is_empty() && !request.import_scripts)
    };
    let live = captured
        .filter(is_telling)
        .map(|captured| Config::parse(&captured.text, Some("the live settings")))
        .transpose()?;

    if let Some(origin) = &given.origin {
        migration.notes.push(format!(
            "Nothing is carried over, because {origin} takes precedence."
        ));
        migration.differences = live
            .map(|live| differences(&given, &live))
            .transpose()?
            .unwrap_or_default();
        return Ok((migration, None));
    }
    let carried = match live {
        Some(live) => Some(live),
        None if is_legacy || request.import_scripts => {
            from_scripts(request, installed, &mut migration)?
        }
        None => None,
    };
    match &carried {
        Some(config) => {
            migration.carried_over =
                written_values(config).iter().map(|value| format!("{} = {}", value.key, value.value)).collect()
        }
        None => migration.notes.push(
            "No live settings were found to carry over, so QoS, MTU and congestion control are unmanaged.".into(),
        ),
    }
    Ok((migration, carried))
}

fn from_scripts(
    request: &Request,
    installed: &Installed,
    migration: &mut Migration,
) -> Result<Option<Config>> {
    let import = read_scripts(installed);
    let heading = format!(
        "Read from the scripts of {} {}.",
        paths::PACKAGE,
        installed.version()
    );
    migration.proposed = (!import.draft().is_empty())
        .then(|| import.draft().to_toml(&heading))
        .transpose()?;
    migration.not_understood = import.not_understood;
    if migration.proposed.is_some() && !request.import_scripts {
        migration.notes.push(format!(
            "The old scripts suggest a configuration, which is not in use. Read {0}, then run `rdma-agent install --config {0}`; \
             --import-scripts takes it during a migration.",
            paths::PROPOSED_CONFIG
        ));
    }
    migration
        .proposed
        .as_deref()
        .filter(|_| request.import_scripts)
        .map(|text| Config::parse(text, Some("the old scripts")))
        .transpose()
}

pub fn write_proposal(migration: &Migration) -> Result<()> {
    migration.proposed.as_ref().map_or(Ok(()), |text| {
        files::write(paths::PROPOSED_CONFIG, files::PUBLIC, text)
    })
}
