//! Changes the configuration through `agent::change`, and restores the settings of the NICs.

use crate::agent::change::generations::Checkpoint;
use crate::agent::change::{self, Changed, Terms};
use crate::agent::config::Config;
use crate::agent::engine::{self, Published};
use crate::installer::lifecycle::journal::{RestorePoint, UnitState};
use crate::installer::lifecycle::request::Data;
use crate::installer::lifecycle::step::NewConfig;
use crate::installer::lifecycle::{observe, unit_state};
use crate::sys::{archive, files, systemd, systemd::Unit};
use crate::types::{Error, Progress, Result, paths};

/// Whether the network is this system's, and the package's service the one to manage it.
fn is_ours_to_change() -> bool {
    systemd::is_running() && Published::of_running_pod().is_none()
}

pub fn write_first(text: &str, progress: &dyn Progress) -> Result<()> {
    if Published::of_running_pod().is_none() {
        change::leave_generation()?;
    }
    keep_replaced_file(text)?;
    change::write_first(text, progress)
}

fn keep_replaced_file(text: &str) -> Result<()> {
    if observe::host::config_file().holds(text) {
        return Ok(());
    }
    change::keep_edit()
}

pub fn configure(new: &NewConfig, wanted: UnitState, terms: Terms) -> Result<Changed> {
    keep_replaced_file(&new.text)?;
    let (unit, policy) = (
        Unit::query(paths::UNIT)?,
        observe::host::start_policy(paths::UNIT),
    );
    let will_run = unit.is_active()
        || unit_state::why_not_started(paths::UNIT, &unit, wanted, policy).is_none();
    if !will_run || !is_ours_to_change() {
        return change::write_first(&new.text, terms.progress).map(|()| Changed::default());
    }
    change::apply(
        &Config::parse_with(&new.text, new.origin.as_deref(), new.recipe.as_ref())?,
        terms,
    )
}

/// The text that was in force at the restore point.
fn old_config(point: &RestorePoint) -> Result<Option<String>> {
    let text = archive::text_of(&point.backup, paths::LAST_GOOD_CONFIG)?;
    Ok(text.filter(|_| point.release.ours))
}

/// The file of the restore point may be an edit that was refused, which must not get another try.
pub fn write_old_config(point: &RestorePoint, progress: &dyn Progress) -> Result<()> {
    let Some(text) = old_config(point)?.filter(|_| is_ours_to_change()) else {
        return Ok(());
    };
    match (
        Config::load(&crate::sys::Root::live(), None),
        Config::parse(&text, None),
    ) {
        (Ok(file), Ok(old)) if old.says_the_same(&file) => Ok(()),
        _ => change::write_first(&text, progress),
    }
}

pub fn return_to_old_config(point: &RestorePoint, terms: Terms) -> Result<Changed> {
    let Some(text) = old_config(point)?.filter(|_| is_ours_to_change()) else {
        return Ok(Changed::default());
    };
    change::return_to(&text, point.generation, terms).map_err(|error| match error.exit {
        crate::types::Exit::RolledBack => error.hint(format!(
            "the package stays too; to go back with the present configuration, run `rdma-agent install {} --allow-downgrade`",
            point.release.version
        )),
        _ => error,
    })
}

pub fn take_back(point: &RestorePoint, checkpoint: Option<Checkpoint>, terms: Terms) -> Result<()> {
    let text = old_config(point)?;
    if !is_ours_to_change() || (text.is_none() && point.release.ours) {
        return Ok(());
    }
    change::take_back(
        text.as_deref(),
        point.generation,
        checkpoint,
        &format!("the package went back to {}", point.release.version),
        terms,
    )
}

/// Puts back the values from before the agent's first write.
pub fn restore_originals(data: Data, progress: &dyn Progress) -> Result<()> {
    let failures = engine::restore(&observe::removal::config_or_defaults()?, progress)?;
    if failures.is_empty() && data == Data::Purge && files::is_present(paths::ORIGINALS) {
        return Err(Error::failed(
            "a pod or a guest holds a NIC, and --purge would delete its old values; leave that flag out",
        ));
    }
    if failures.is_empty() {
        return Ok(());
    }
    Err(Error::failed(failures.join("; ")))
}
