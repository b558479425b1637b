//! Saves and restores the settings of the NICs, through the engine.

use crate::agent::config::Config;
use crate::agent::engine::{self, Checkpoint, Lane};
use crate::installer::lifecycle::observe;
use crate::sys::Root;
use crate::types::{Error, Progress, Result, text};

fn require_none(failures: Vec<String>) -> Result<()> {
    if failures.is_empty() {
        return Ok(());
    }
    Err(Error::failed(text::join(failures, "; ")))
}

/// `None` stands for the host's own configuration file.
pub fn take_checkpoint(new_config: Option<&str>) -> Result<Checkpoint> {
    let config = match new_config {
        Some(text) => Config::parse(text, None)?,
        None => Config::load(&Root::live(), None)?,
    };
    Checkpoint::take(&config, &Lane::BOTH)
}

pub fn restore_checkpoint(saved: &Checkpoint, progress: &dyn Progress) -> Result<()> {
    require_none(saved.restore(progress)?)
}

/// Puts back the values from before the agent's first write.
pub fn restore_originals(progress: &dyn Progress) -> Result<()> {
    let config = observe::removal::config_or_defaults()?;
    require_none(engine::restore(&config, progress)?)
}
