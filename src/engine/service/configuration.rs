//! Holds the configuration that is in force. A bad file never replaces a good one, not even across
//! a reboot, since the last good one is kept in last-good.toml.

use crate::config::Config;
use crate::sys::{Root, files};
use crate::types::{Error, Progress, Result, paths};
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

impl<'a> Configuration<'a> {
    pub fn start(file: Option<&'a Path>, progress: &'a dyn Progress) -> Result<Self> {
        let root = Root::live();
        let with = |config| Self {
            current: Arc::new(config),
            error: None,
            file,
            progress,
        };
        let error = match Config::load(&root, file) {
            Ok(config) => {
                let configuration = with(config);
                configuration.keep_as_last_good();
                return Ok(configuration);
            }
            Err(error) if file.is_some() => return Err(error),
            Err(error) => error,
        };
        let Ok(last_good) = Config::load(&root, Some(Path::new(paths::LAST_GOOD_CONFIG))) else {
            return Err(error);
        };
        let mut configuration = with(last_good);
        configuration.refuse(error);
        Ok(configuration)
    }

    pub fn reload(&mut self) {
        match Config::load(&Root::live(), self.file) {
            Ok(config) => {
                self.current = Arc::new(config);
                self.error = None;
                self.progress.step("reloaded the configuration");
                self.keep_as_last_good();
            }
            Err(error) => self.refuse(error),
        }
    }

    fn refuse(&mut self, error: Error) {
        self.progress.warn(&format!(
            "{error}; the last good configuration stays in force"
        ));
        self.error = Some(error.message);
    }

    fn keep_as_last_good(&self) {
        let stored = std::fs::read_to_string(paths::LAST_GOOD_CONFIG);
        if self.file.is_some() || stored.is_ok_and(|text| text == self.current.text) {
            return;
        }
        if let Err(error) = files::write(paths::LAST_GOOD_CONFIG, files::PUBLIC, &self.current.text)
        {
            self.progress.warn(&error.message);
        }
    }
}
