//! Decides whether a failed round of requests is worth another, and sleeps before it.
//!
//! The pauses grow, and are partly random so that a fleet does not retry in step.

use crate::types::{Error, Exit, Progress, Result, Span, text};
use std::time::{Duration, Instant};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);

pub struct Retry<'a> {
    /// How long to keep trying, counted from the first failure.
    retry_for: Span,
    first_failure: Option<Instant>,
    pause: Duration,
    progress: &'a dyn Progress,
}

impl<'a> Retry<'a> {
    pub fn new(retry_for: Span, progress: &'a dyn Progress) -> Self {
        Self {
            retry_for,
            first_failure: None,
            pause: FIRST_PAUSE,
            progress,
        }
    }

    /// Tries each mirror in turn, until one works. The error has the failure of each.
    pub fn round<M, T>(
        &self,
        mirrors: &[M],
        attempt: impl Fn(&M) -> Result<T>,
    ) -> Result<T, Vec<Error>> {
        let mut failures: Vec<Error> = Vec::new();
        for mirror in mirrors {
            if let Some(failure) = failures.last() {
                let warning = format!("{failure}; using another mirror");
                self.progress.warn(&warning);
            }
            match attempt(mirror) {
                Ok(found) => return Ok(found),
                Err(failure) => failures.push(failure),
            }
        }
        Err(failures)
    }

    /// Takes the failures of one round, one for each mirror. If one of them is temporary and time
    /// is left, it pauses and returns `Ok`. Otherwise it returns them all as one error.
    pub fn after(&mut self, failures: Vec<Error>) -> Result<()> {
        let first_failure = self.first_failure.get_or_insert_with(Instant::now);
        let time_left = self.retry_for.0.saturating_sub(first_failure.elapsed());
        let outages = failures
            .iter()
            .filter(|failure| failure.exit == Exit::Temporary);
        if let Some(outage) = outages.min_by_key(|outage| outage.retry_after)
            && !time_left.is_zero()
            && f64::from(outage.retry_after) <= time_left.as_secs_f64().ceil()
        {
            self.progress.warn(&format!("{outage}; trying again"));
            let pause = self.pause.mul_f64(0.5 + fastrand::f64());
            std::thread::sleep(
                pause
                    .min(time_left)
                    .max(Duration::from_secs(outage.retry_after.into())),
            );
            self.pause = (self.pause * 2).min(LONGEST_PAUSE);
            return Ok(());
        }
        Err(combined(&failures))
    }

    /// Starts the time and the pauses anew, because the work has advanced.
    pub fn reset(&mut self) {
        self.first_failure = None;
        self.pause = FIRST_PAUSE;
    }
}

fn first_with(failures: &[Error], exit: Exit) -> Option<&Error> {
    failures.iter().find(|failure| failure.exit == exit)
}

/// One error with all the messages. A refused signature sets its exit code and hint before an
/// outage does, and an outage before anything else.
fn combined(failures: &[Error]) -> Error {
    let gravest = first_with(failures, Exit::Untrusted)
        .or(first_with(failures, Exit::Temporary))
        .or(failures.first());
    let Some(gravest) = gravest else {
        return Error::usage("no source was given");
    };
    Error {
        message: text::join(failures, "; "),
        ..gravest.clone()
    }
}
