//! Lists what is wrong with the host, item by item, from the installed checker and from this
//! binary's own check. It changes nothing.

use super::package::CHECKER_DEADLINE;
use crate::agent::change;
use crate::agent::check;
use crate::agent::config::Config;
use crate::agent::engine;
use crate::installer::lifecycle::gate::{self, Complaint};
use crate::installer::lifecycle::journal::Fault;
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

fn by_own_check(carried_config: Option<&str>) -> Result<Vec<Fault>> {
    let root = Root::live();
    let config = match carried_config {
        Some(text) => Config::parse(text, None)?,
        None => change::file_or_last_good(&root)?,
    };
    let mut items = Vec::new();
    let options = engine::Options {
        ask_gateways: true,
        ..engine::Options::default()
    };
    for item in check::check(&root, &config, options)?.items {
        items.push(Fault {
            nic: item.nic,
            setting: item.setting,
            status: item.status,
        });
    }
    Ok(only_faults(items))
}

/// The installed checker may be older than this binary's, and miss what that one will see.
pub fn before_change(package: &Installed, backup: &Backup) -> Vec<Fault> {
    if !systemd::is_running() {
        return Vec::new();
    }
    let own = by_own_check(backup.carried_config.as_deref());
    if backup.check_passed {
        return own.unwrap_or_default();
    }
    match (own, complaint(package)) {
        (Ok(mut faults), Complaint::Items(mut more)) => {
            more.retain(|fault| !faults.contains(fault));
            faults.extend(more);
            faults
        }
        (Ok(faults), _) | (Err(_), Complaint::Items(faults)) => faults,
        (Err(_), _) => vec![gate::unexplained_fault()],
    }
}
