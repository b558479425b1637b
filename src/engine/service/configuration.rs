//! The configuration in force. A bad file never replaces a good one, not even across a reboot.

use crate::config::Config;
use crate::sys::{Root, files};
use crate::types::{Error, Progress, Result, paths};
use std::path::Path;
use std::sync::Arc;

pub struct Configuration<'a> {
    pub current: Arc<Config>,
    /// Why the file is not the one in force.
    pub error: Option<String>,
    file: Option<&'a Path>,
    progress: &'a dyn Progress,
}

impl<'a> Configuration<'a> {
    pub fn start(file: Option<&'a Path>, progress: &'a dyn Progress) -> Result<Self> {
        let root = Root::live();
        let (config, error) = match Config::load(&root, file) {
            Ok(config) => (config, None),
            Err(error) if file.is_some() => return Err(error),
            Err(error) => (
                Config::load(&root, Some(Path::new(paths::LAST_GOOD_CONFIG)))
                    .map_err(|_| error.clone())?,
                Some(error),
            ),
        };
        let mut configuration = Self {
            current: Arc::new(config),
            error: None,
            file,
            progress,
        };
        configuration.settle(error);
        Ok(configuration)
    }

    pub fn reload(&mut self) {
        let error = Config::load(&Root::live(), self.file)
            .map(|config| self.current = Arc::new(config))
            .err();
        if error.is_none() {
            self.progress.step("reloaded the configuration");
        }
        self.settle(error);
    }

    fn settle(&mut self, error: Option<Error>) {
        self.error = error.map(|error| error.message);
        let is_stored = || {
            std::fs::read_to_string(paths::LAST_GOOD_CONFIG)
                .is_ok_and(|stored| stored == self.current.text)
        };
        let complaint = match &self.error {
            Some(error) => Some(format!(
                "{error}; the last good configuration stays in force"
            )),
            None if self.file.is_some() || is_stored() => None,
            None => files::write(paths::LAST_GOOD_CONFIG, files::PUBLIC, &self.current.text)
                .err()
                .map(|error| error.message),
        };
        complaint.inspect(|complaint| self.progress.warn(complaint));
    }
}
