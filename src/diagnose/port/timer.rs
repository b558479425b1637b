//! Resumes a pause when its time is up, whatever has become of the command that began it.

use crate::agent::pauses::Pause;
use crate::sys::{process::Program, systemd, watchdog};
use crate::types::{Context, Progress, Result};

/// Starts both a child, which has the caller's environment, and a unit, which outlives the caller's
/// login. Whichever is second finds nothing to do.
pub fn start(pauses: &[Pause], progress: &dyn Progress) -> Result<()> {
    let mut arguments = vec!["port", "resume", "--when-due"];
    arguments.extend(pauses.iter().map(|pause| pause.id.as_str()));
    if systemd::is_running()
        && let Err(error) = watchdog::start("Resume paused RDMA ports", &arguments)
    {
        progress.warn(&format!(
            "the end of this login could stop the timer: {error}"
        ));
    }
    let program = std::env::current_exe().cannot("find this program")?;
    Program::new(program).args(arguments).detach().map(drop)
}
