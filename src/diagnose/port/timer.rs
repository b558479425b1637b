//! Resumes a pause when its time is up, whatever has become of the command that began it.

use crate::agent::pauses::{self, Pause, PausedPort};
use crate::sys::{Root, process::Program, systemd, watchdog};
use crate::types::{Context, Progress, Result};

const DESCRIPTION: &str = "Resume paused RDMA ports";

fn arguments(pauses: &[Pause]) -> Vec<&str> {
    let ids = pauses.iter().map(|pause| pause.id.as_str());
    ["port", "resume", "--when-due"]
        .into_iter()
        .chain(ids)
        .collect()
}

/// A switch port stays paused while this host reboots, which ends its timers.
pub fn start_timers_again() -> Result<()> {
    for pause in pauses::load(&Root::live())? {
        if pause.until.is_some() && matches!(pause.place, PausedPort::Infiniband { .. }) {
            watchdog::start(DESCRIPTION, &arguments(&[pause]))?;
        }
    }
    Ok(())
}

/// Starts both a child, which has the caller's environment, and a unit, which outlives the caller's
/// login. Whichever is second finds nothing to do.
pub fn start(pauses: &[Pause], progress: &dyn Progress) -> Result<()> {
    let arguments = arguments(pauses);
    if systemd::is_running()
        && let Err(error) = watchdog::start(DESCRIPTION, &arguments)
    {
        progress.warn(&format!(
            "the end of this login could stop the timer: {error}"
        ));
    }
    let program = std::env::current_exe().cannot("find this program")?;
    Program::new(program).args(arguments).detach().map(drop)
}
