//! Puts a new configuration into force and judges it by the gate. It writes settings, and leaves
//! taking them back to its caller.

use super::gate::{self, Before};
use crate::agent::config::Config;
use crate::agent::engine::back_off::RepairLimiter;
use crate::agent::engine::options::{Lane, Options};
use crate::agent::engine::pass;
use crate::agent::engine::report::{Action, Item};
use crate::sys::Root;
use crate::types::{Error, Progress, Result, text};
use std::time::{Duration, Instant};

/// The kernel asks a gateway three times, a second apart.
const PATIENCE: Duration = Duration::from_secs(4);
/// A new MTU or PFC mask makes a real link train again.
const LINK_PATIENCE: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(250);
const FAULTS_NAMED: usize = 3;

pub struct Trial<'a> {
    pub new: &'a Config,
    pub lanes: &'a [Lane],
    pub options: Options,
    pub progress: &'a dyn Progress,
}

/// The error of a gate, which names the first few faults.
pub fn rejection(faults: &[String]) -> Error {
    Error::failed(text::join_first(faults, FAULTS_NAMED, "; "))
}

fn fault_of(item: &Item) -> String {
    let complaint = item.complaint();
    match &item.note {
        Some(note) if !complaint.contains(note) => format!("{complaint} ({note})"),
        _ => complaint,
    }
}

impl Trial<'_> {
    fn preview(&self, config: &Config, options: Options) -> Result<Vec<Item>> {
        Ok(pass::preview_lanes(&Root::live(), config, options, self.lanes)?.items)
    }

    pub fn look_before(&self, old: &Config) -> Result<Before> {
        let asking = Options {
            ask_gateways: true,
            ..self.options
        };
        Ok(Before {
            by_old: self.preview(old, asking)?,
            by_new: self.preview(self.new, self.options)?,
        })
    }

    /// Returns the items of the last pass. The error says what got worse.
    pub fn run(&self, before: &Before) -> Result<Vec<Item>> {
        let started = Instant::now();
        let options = Options {
            ask_gateways: true,
            ..self.options
        };
        loop {
            let mut items = Vec::new();
            let mut limiter = RepairLimiter::default();
            for &lane in self.lanes {
                items
                    .extend(pass::run(self.new, lane, options, &mut limiter, self.progress)?.items);
            }
            let worse = gate::what_got_worse(before, &items);
            if worse.is_empty() {
                return Ok(items);
            }
            let patience = if worse.iter().any(|item| gate::is_about_the_link(item)) {
                LINK_PATIENCE
            } else {
                PATIENCE
            };
            // A write that was refused or undone would only do its harm again.
            let has_failed_write = worse.iter().any(|item| item.action == Some(Action::Failed));
            if has_failed_write || started.elapsed() >= patience {
                let faults: Vec<_> = worse.into_iter().map(fault_of).collect();
                return Err(rejection(&faults));
            }
            std::thread::sleep(POLL);
        }
    }
}
