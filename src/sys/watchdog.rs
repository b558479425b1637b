//! Starts this program as a watchdog: a process that outlives the command and the operator's login.

use super::{own_copy, process::Program, systemd};
use crate::types::{Context, Result, paths};
use std::path::{Path, PathBuf};

/// SELinux lets systemd run programs only from some folders, of which the first is one.
const FOLDERS: [&str; 3] = [paths::PROGRAM_DIR, paths::STATE_DIR, paths::RUN_DIR];
const COPY_PREFIX: &str = "watchdog-";

/// Under systemd, this returns once the watchdog has called `announce`, so it is known to run.
pub fn start(description: &str, arguments: &[&str]) -> Result<()> {
    if !systemd::is_running() {
        return Program::new("/proc/self/exe")
            .args(arguments)
            .detach()
            .map(drop);
    }
    let launch = |program: &Path| {
        let properties = [
            "Type=notify",
            "Restart=on-abnormal",
            "IgnoreOnIsolate=yes",
            "TimeoutStartSec=30",
        ];
        Program::new("systemd-run")
            .args([
                "--quiet",
                "--collect",
                &format!("--description={description}"),
            ])
            .args(properties.map(|property| format!("--property={property}")))
            .args([program])
            .args(arguments)
            .run()
            .map(drop)
    };
    let this_program = std::env::current_exe().cannot("find this program")?;
    if this_program == Path::new(paths::BINARY) && launch(&this_program).is_ok() {
        return Ok(());
    }
    // systemd may be unable to see or run this file, and its owner may delete it.
    let name = format!("{COPY_PREFIX}{}", arguments.first().unwrap_or(&""));
    let copies = FOLDERS.map(|folder| Path::new(folder).join(&name));
    own_copy::keep(&own_copy::this_program()?, &copies, launch)
        .map(drop)
        .cannot("start a watchdog")
}

/// A watchdog holds this while it works. Dropping it deletes the copy that was made for it.
pub struct Running(Option<PathBuf>);

pub fn announce() -> Running {
    systemd::notify("READY=1");
    let is_copy = |path: &PathBuf| {
        path.file_name()
            .is_some_and(|name| name.to_string_lossy().starts_with(COPY_PREFIX))
    };
    Running(std::env::current_exe().ok().filter(is_copy))
}

impl Drop for Running {
    fn drop(&mut self) {
        // A newer watchdog's copy may have taken the name, and then ours has none.
        if let Some(copy) = &self.0
            && std::env::current_exe().is_ok_and(|now| now == *copy)
        {
            own_copy::remove(copy);
        }
    }
}
