//! Holds the configuration that is in force. A bad file never replaces a good one, not even across
//! a reboot, since the last good one is kept in last-good.toml.

use crate::config::Config;
use crate::engine::change::{self, Choice};
use crate::sys::Root;
use crate::types::{Progress, Result};
use std::path::Path;
use std::sync::Arc;

pub struct Configuration<'a> {
    pub current: Arc<Config>,
    /// Why the file is not the one in force.
    pub error: Option<String>,
    /// The file that `--config` named, if it did.
    file: Option<&'a Path>,
    progress: &'a dyn Progress,
}

/// A file that `--config` names is not the host's, so it has no generations and no gate.
fn choose(
    file: Option<&Path>,
    running: Option<&Config>,
    progress: &dyn Progress,
) -> Result<Choice> {
    if file.is_none() {
        return change::choose(running, progress);
    }
    Ok(Choice {
        config: Config::load(&Root::live(), file)?,
        refusal: None,
    })
}

impl<'a> Configuration<'a> {
    pub fn start(file: Option<&'a Path>, progress: &'a dyn Progress) -> Result<Self> {
        let choice = choose(file, None, progress)?;
        let configuration = Self {
            current: Arc::new(choice.config),
            error: choice.refusal,
            file,
            progress,
        };
        configuration.warn_of_refusal();
        Ok(configuration)
    }

    pub fn reload(&mut self) {
        match choose(self.file, Some(&self.current), self.progress) {
            Ok(choice) => {
                self.current = Arc::new(choice.config);
                self.error = choice.refusal;
            }
            Err(error) => self.error = Some(error.message),
        }
        if self.error.is_none() {
            self.progress.step("reloaded the configuration");
        }
        self.warn_of_refusal();
    }

    fn warn_of_refusal(&self) {
        if let Some(error) = &self.error {
            let message = format!("{error}; the last good configuration stays in force");
            self.progress.warn(&message);
        }
    }
}
