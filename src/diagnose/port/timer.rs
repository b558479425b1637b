//! Resumes a pause when its time is up, whatever has become of the command that began it.

use crate::agent::pauses::Pause;
use crate::sys::{process::Program, systemd};
use crate::types::{Context, Progress, Result};

/// Starts both a child, which has the caller's environment, and a unit, which outlives the caller's
/// login. Whichever is second finds nothing to do.
pub fn start(pauses: &[Pause], progress: &dyn Progress) -> Result<()> {
    let program = std::env::current_exe().cannot("find this program")?;
    let arguments: Vec<_> = ["port", "resume", "--when-due"]
        .into_iter()
        .chain(pauses.iter().map(|pause| pause.id.as_str()))
        .collect();
    if systemd::is_running() {
        let unit = Program::new("systemd-run")
            .args([
                "--quiet",
                "--collect",
                "--description=Resume paused RDMA ports",
            ])
            .args([&program])
            .args(&arguments);
        if let Err(error) = unit.run() {
            progress.warn(&format!(
                "the end of this login could stop the timer: {error}"
            ));
        }
    }
    Program::new(program).args(arguments).detach()
}
