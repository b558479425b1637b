use crate::types::{Error, Exit, Progress, Result, Span};
use std::time::{Duration, Instant};

/// Pauses between attempts, growing and jittered so that a fleet does not retry in step.
pub struct Retry<'a> {
    patience: Span,
    first_failure: Option<Instant>,
    pause: Duration,
    progress: &'a dyn Progress,
}

impl<'a> Retry<'a> {
    const FIRST_PAUSE: Duration = Duration::from_millis(250);
    const LONGEST_PAUSE: Duration = Duration::from_secs(8);

    pub fn new(patience: Span, progress: &'a dyn Progress) -> Self {
        Self {
            patience,
            first_failure: None,
            pause: Self::FIRST_PAUSE,
            progress,
        }
    }

    /// Takes the failures of one round, one for each mirror. Pauses if another round could help,
    /// and otherwise returns them as one error, where a refused signature outranks an outage.
    pub fn after(&mut self, failures: Vec<Error>) -> Result<()> {
        let left = self.patience.0.saturating_sub(
            self.first_failure
                .get_or_insert_with(Instant::now)
                .elapsed(),
        );
        let outage = failures
            .iter()
            .find(|failure| failure.exit == Exit::Temporary);
        if let Some(outage) = outage.filter(|_| !left.is_zero()) {
            self.progress.warn(&format!("{outage}; trying again"));
            std::thread::sleep(self.pause.mul_f64(0.5 + fastrand::f64()).min(left));
            self.pause = (self.pause * 2).min(Self::LONGEST_PAUSE);
            return Ok(());
        }
        let leading = failures
            .iter()
            .find(|failure| failure.exit == Exit::Untrusted)
            .or(outage)
            .or(failures.first());
        let message = crate::types::text::join(&failures, "; ");
        Err(leading.map_or_else(
            || Error::usage("no source was given"),
            |leading| Error {
                message,
                ..leading.clone()
            },
        ))
    }

    /// Work advanced, so the patience starts anew.
    pub fn reset(&mut self) {
        (self.first_failure, self.pause) = (None, Self::FIRST_PAUSE);
    }
}
