//! The world-readable file in which the service publishes its last pass. This module reads it, and signals that service.

use super::summary::Report;
use crate::sys::Root;
use crate::sys::{signals, state_file, systemd};
use crate::types::{Error, Result, Sha256, paths};
use serde::{Deserialize, Serialize};
use std::time::{Duration, Instant};

const SERVICE_PATIENCE: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(2);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Published {
    pub time: jiff::Timestamp,
    pub pid: u32,
    #[serde(default)]
    pub in_pod: bool,
    /// It runs with `--config`, and so follows no record.
    #[serde(default)]
    pub has_own_file: bool,
    /// How many times it has taken SIGHUP. Release 2.1.0 does not count.
    pub reloads: Option<u64>,
    pub config_digest: Sha256,
    /// Why the configuration file was refused, while the last good one is in force.
    pub config_error: Option<String>,
    pub report: Report,
}

impl Published {
    pub fn load(root: &Root) -> Option<Self> {
        state_file::load(root, paths::STATUS).ok().flatten()
    }

    pub fn of_running_pod() -> Option<Self> {
        Self::of_running_service().filter(|service| service.in_pod)
    }

    /// For a command that would change the settings or the records behind a pod's back.
    pub fn refuse_if_a_pod_runs(hint: &str) -> Result<()> {
        if Self::of_running_pod().is_some() {
            return Err(Error::failed("a Kubernetes pod manages this host").hint(hint));
        }
        Ok(())
    }

    /// Has the service, if one runs, read the record again, and waits until it says so, with that digest.
    pub fn switch_service(digest: Option<Sha256>) -> Result<()> {
        let deadline = Instant::now() + SERVICE_PATIENCE;
        let mut told = None;
        while let Some(service) = Self::of_running_service() {
            let (pid, reloads) = *told.get_or_insert((0, None));
            if pid != service.pid {
                signals::ask_to_reload(service.pid)?;
                told = Some((service.pid, service.reloads));
            } else if (reloads.is_none() || service.reloads > reloads)
                && digest.is_none_or(|digest| digest == service.config_digest)
            {
                break;
            } else if Instant::now() >= deadline {
                return Err(Error::failed("the service did not take the configuration")
                    .hint(format!("`journalctl -u {}` shows why", paths::UNIT)));
            }
            std::thread::sleep(POLL);
        }
        Ok(())
    }

    /// A killed service leaves its file behind, and that file does not count.
    pub fn of_running_service() -> Option<Self> {
        let root = Root::live();
        // A pod has a root of its own too, and its service is the host's.
        let is_ours = |published: &Self| published.in_pod || !systemd::is_chroot();
        Self::load(&root).filter(is_ours).filter(|published| {
            // Another process may have the number by now.
            let arguments = root.bytes(format!("/proc/{}/cmdline", published.pid));
            match arguments {
                Ok(arguments) => arguments
                    .split(|byte| *byte == 0)
                    .any(|word| word == b"run"),
                Err(_) => root.exists(format!("/proc/{}", published.pid)),
            }
        })
    }
}
