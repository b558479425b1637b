//! Takes a change back when its command dies or its time is up.
//!
//! The guard is a process of its own, outside the operator's login. The service cannot do this
//! job, since it may not write to /etc.

use super::generations::Generations;
use super::{going_back, record};
use crate::sys::{Root, signals, watchdog};
use crate::types::{Progress, Result, Span};
use std::time::Duration;

const ARGUMENTS: [&str; 2] = ["config", "guard"];
const LOCK_WAIT: Span = Span::seconds(24 * 3600);
const POLL: Duration = Duration::from_millis(250);

/// Call this while holding the configuration's lock, which the guard waits for.
pub fn start() -> Result<()> {
    watchdog::start("Revert an unfinished rdma-agent configuration", &ARGUMENTS)
}

/// Ends once nothing is pending.
pub fn guard(progress: &dyn Progress) -> Result<()> {
    signals::survive_hangup()?;
    let _running = watchdog::announce();
    loop {
        let lock = record::lock(LOCK_WAIT, progress)?;
        let mut all = Generations::load(&Root::live())?;
        going_back::go_back_if_over(&mut all, progress)?;
        if all.pending.is_none() {
            return Ok(());
        }
        drop(lock);
        std::thread::sleep(POLL);
    }
}
