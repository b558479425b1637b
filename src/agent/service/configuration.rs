//! Holds the configuration that is in force. A bad file never replaces a good one, not even across
//! a reboot, since the last good one is kept in last-good.toml.

use crate::agent::change::{self, Choice, Judgement, Patience};
use crate::agent::config::Config;
use crate::sys::Root;
use crate::types::{Progress, Result};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// An edit that was first read at boot is judged after this long, even if a rail is still missing.
const LONGEST_BOOT: Duration = Duration::from_secs(180);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
/// A look waits for silent gateways, and repairs wait meanwhile, so a slow look is seldom repeated.
const PAUSE_FACTOR: u32 = 5;

pub struct Configuration<'a> {
    pub current: Arc<Config>,
    /// Why the file is not the one in force.
    pub error: Option<String>,
    /// When to look again whether an edit that was first read at boot can be judged.
    pub next_judgement: Option<Instant>,
    started: Instant,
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
    Config::load(&Root::live(), file).map(Choice::of)
}

impl<'a> Configuration<'a> {
    pub fn start(file: Option<&'a Path>, progress: &'a dyn Progress) -> Result<Self> {
        let choice = choose(file, None, progress)?;
        let configuration = Self {
            current: Arc::new(choice.config),
            error: choice.refusal,
            next_judgement: choice.is_unproven.then(Instant::now),
            started: Instant::now(),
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

    /// Judges an edit that was first read at boot, if that is due. Returns whether it was taken back.
    pub fn judge_if_due(&mut self) -> bool {
        let began = Instant::now();
        if self.next_judgement.take_if(|due| *due <= began).is_none() {
            return false;
        }
        let mut patience = Patience::WaitForRails;
        if self.started.elapsed() >= LONGEST_BOOT {
            patience = Patience::JudgeNow;
        }
        match change::judge(&self.current, patience, self.progress) {
            Ok(Judgement::Kept) => {}
            Ok(Judgement::NotYet) => {
                let pause = SHORTEST_PAUSE.max(began.elapsed() * PAUSE_FACTOR);
                self.next_judgement = Some(Instant::now() + pause);
            }
            Ok(Judgement::TakenBack(choice)) => {
                self.current = Arc::new(choice.config);
                self.error = choice.refusal;
                self.warn_of_refusal();
                return true;
            }
            Err(error) => self.progress.warn(&error.message),
        }
        false
    }

    fn warn_of_refusal(&self) {
        if let Some(error) = &self.error {
            let message = format!("{error}; the last good configuration stays in force");
            self.progress.warn(&message);
        }
    }
}
