//! Changes the configuration through `agent::change`, and restores the settings of the NICs.

use crate::agent::change::generations::Checkpoint;
use crate::agent::change::{self, Changed, Request};
use crate::agent::config::Config;
use crate::agent::engine::{self, Published};
use crate::installer::lifecycle::journal::{RestorePoint, UnitState};
use crate::installer::lifecycle::request::Data;
use crate::installer::lifecycle::step::NewConfig;
use crate::installer::lifecycle::{observe, unit_state};
use crate::sys::{Root, archive, files, systemd, systemd::Unit};
use crate::types::{Error, Exit, Progress, Result, paths};

/// Whether the network is this system's, and the package's service the one to manage it.
fn is_ours_to_change() -> bool {
    systemd::is_running() && Published::of_running_pod().is_none()
}

pub fn write_first(text: &str, progress: &dyn Progress) -> Result<()> {
    if Published::of_running_pod().is_none() {
        // The next configuration is judged against a host that has none.
        files::remove(paths::LAST_GOOD_CONFIG)?;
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

pub fn configure(new: &NewConfig, wanted: UnitState, request: Request) -> Result<Changed> {
    keep_replaced_file(&new.text)?;
    let unit = Unit::query(paths::UNIT)?;
    let policy = observe::host::start_policy(paths::UNIT);
    let will_start = unit_state::why_not_started(paths::UNIT, &unit, wanted, policy).is_none();
    if !(unit.is_active() || will_start) || !is_ours_to_change() {
        return change::write_first(&new.text, request.progress).map(|()| Changed::default());
    }
    let config = Config::parse_with(&new.text, new.origin.as_deref(), new.recipe.as_ref())?;
    change::apply(&config, request)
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
    let file = Config::load(&Root::live(), None);
    match (file, Config::parse(&text, None)) {
        (Ok(file), Ok(old)) if old.says_the_same(&file) => Ok(()),
        _ => change::write_first(&text, progress),
    }
}

pub fn return_to_old_config(point: &RestorePoint, request: Request) -> Result<Changed> {
    let Some(text) = old_config(point)?.filter(|_| is_ours_to_change()) else {
        return Ok(Changed::default());
    };
    change::return_to(&text, point.generation, request).map_err(|error| match error.exit {
        Exit::RolledBack => error.hint(format!(
            "the package stays too; to go back with the present configuration, run `rdma-agent install {} --allow-downgrade`",
            point.release.version
        )),
        _ => error,
    })
}

pub fn take_back(
    point: &RestorePoint,
    checkpoint: Option<Checkpoint>,
    request: Request,
) -> Result<()> {
    let text = old_config(point)?;
    if !is_ours_to_change() || (text.is_none() && point.release.ours) {
        return Ok(());
    }
    let (text, number) = (text.as_deref(), point.generation);
    let reason = format!("the package went back to {}", point.release.version);
    change::take_back(text, number, checkpoint, reason, request)
}

/// Puts back the values from before the agent's first write.
pub fn restore_originals(data: Data, progress: &dyn Progress) -> Result<()> {
    engine::restore(&observe::removal::config_or_defaults()?, progress)?;
    if data == Data::Purge && files::is_present(paths::ORIGINALS) {
        return Err(Error::failed(
            "a pod or a guest holds a NIC, and --purge would delete its old values; leave that flag out",
        ));
    }
    Ok(())
}
