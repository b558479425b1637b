//! Lists what is wrong with the host, item by item, from the installed checker and from this
//! binary's own check. It changes nothing.

use super::package::CHECKER_DEADLINE;
use crate::agent::change;
use crate::agent::change::health::{Fault, Health};
use crate::agent::config::Config;
use crate::installer::lifecycle::gate::{self, Complaint};
use crate::installer::lifecycle::step::Backup;
use crate::installer::package::manager::Installed;
use crate::sys::{Root, process::Program, systemd};
use crate::types::{Exit, Result, paths};
use serde::Deserialize;

/// The part of `check --json` that every release prints.
#[derive(Deserialize)]
struct CheckDocument {
    items: Vec<Fault>,
}

fn only_faults(mut items: Vec<Fault>) -> Vec<Fault> {
    items.retain(|item| item.status.exit() != Exit::Done);
    items
}

/// Asks a checker that has not passed for its reasons.
pub fn complaint(package: &Installed) -> Complaint {
    // Nobody knows what a vendor's checker would make of a flag.
    if !package.ours {
        return Complaint::VendorsExitCode;
    }
    let checker = Program::new(paths::CHECKER).args(["--json"]);
    let Ok(output) = checker.timeout(CHECKER_DEADLINE).output() else {
        return Complaint::NoItems;
    };
    let Ok(answer) = serde_json::from_str::<CheckDocument>(&output.stdout) else {
        return Complaint::NoItems;
    };
    let faults = only_faults(answer.items);
    if faults.is_empty() && !output.succeeded() {
        return Complaint::NoItems;
    }
    Complaint::Items(faults)
}

/// The configuration by which this binary looks at the host.
pub fn own_view(text: Option<&str>) -> Result<Config> {
    match text {
        Some(text) => Config::parse(text, None),
        None => Ok(change::InForce::read(&Root::live())?.config),
    }
}

fn by_own_check(backup: &Backup) -> Result<Health> {
    let old = own_view(backup.carried_config.as_deref())?;
    let new = backup
        .new_config
        .as_deref()
        .map(|text| Config::parse(text, None))
        .transpose()?;
    let mut health = change::Gate::new(Some(&old), new.unwrap_or(old.clone()), None)?.before;
    health.faults = only_faults(health.faults);
    health.pings = health.pings.run();
    Ok(health)
}

/// The installed checker may be older than this binary's, and miss what that one will see.
pub fn before_change(package: &Installed, backup: &Backup) -> Health {
    if !systemd::is_running() {
        return Health::default();
    }
    let own = by_own_check(backup);
    if backup.check_passed {
        return own.unwrap_or_default();
    }
    let more = match (&own, complaint(package)) {
        (_, Complaint::Items(faults)) => faults,
        (Ok(_), _) => Vec::new(),
        (Err(_), _) => vec![gate::unexplained_fault()],
    };
    let mut health = own.unwrap_or_default();
    health.faults.extend(more);
    health
}
