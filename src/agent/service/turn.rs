//! Lets one service at a time manage the host. Where a pod and the packaged service meet, the
//! second waits. This module takes locks under /run/rdma-agent, which the two share.

use super::pod;
use crate::sys::lock::{self, Lock};
use crate::sys::signals::{SignalOrder, Signals};
use crate::sys::{Root, systemd};
use crate::types::{Error, Progress, Result, paths};
use std::path::Path;
use std::time::{Duration, Instant};

/// A restart or an upgrade of the first service must not hand the host to the second, whose
/// configuration may differ.
const HANDOVER_DELAY: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, PartialEq)]
pub enum RunsIn {
    Host,
    Pod,
}

/// The right to manage the host, for as long as this is held.
pub struct Turn {
    _service: Lock,
    _pod: Option<Lock>,
}

fn try_take(runs_in: RunsIn) -> Result<Option<Turn>> {
    let mut pod = None;
    if runs_in == RunsIn::Pod {
        pod = Lock::try_take(Path::new(paths::POD_LOCK))?;
        if pod.is_none() {
            return Ok(None);
        }
    }
    let service = Lock::try_take(Path::new(paths::SERVICE_LOCK))?;
    Ok(service.map(|service| Turn {
        _service: service,
        _pod: pod,
    }))
}

/// Says whom this service waits for. Two services on the host itself are a mistake, and an error.
fn reason_to_wait(runs_in: RunsIn) -> Result<Option<String>> {
    let Some(holder) = lock::holder(paths::SERVICE_LOCK) else {
        let reason =
            "waiting, because the vendor's agent manages this host; migrate from it, or remove it";
        let has_rival = runs_in == RunsIn::Pod && pod::vendors_agent_runs(&Root::live());
        return Ok(has_rival.then(|| reason.into()));
    };
    if lock::holder(paths::POD_LOCK).is_some() {
        return Ok(Some(format!(
            "waiting, because a pod manages this host, as {holder}; this service takes over once \
             that pod is gone"
        )));
    }
    if runs_in == RunsIn::Pod {
        return Ok(Some(format!(
            "waiting, because the packaged service manages this host, as {holder}; this pod takes \
             over after `rdma-agent uninstall` on the host"
        )));
    }
    Err(
        Error::failed(format!("the service is already running as {holder}"))
            .hint(format!("`systemctl status {}` shows it", paths::UNIT)),
    )
}

/// Returns `None` if the service is told to stop while it waits.
pub fn wait(
    runs_in: RunsIn,
    signals: &mut Signals,
    progress: &dyn Progress,
) -> Result<Option<Turn>> {
    let mut announced = String::new();
    let mut last_seen: Option<Instant> = None;
    loop {
        if runs_in == RunsIn::Pod {
            pod::require_host_folders()?;
        }
        if let Some(reason) = reason_to_wait(runs_in)? {
            last_seen = Some(Instant::now());
            if reason != announced {
                progress.warn(&reason);
                // Without READY, systemd would end the wait at its timeout.
                systemd::notify(&format!("STATUS={reason}"));
                systemd::notify("READY=1");
                announced = reason;
            }
        } else if last_seen.is_none_or(|seen| seen.elapsed() >= HANDOVER_DELAY)
            && let Some(turn) = try_take(runs_in)?
        {
            return Ok(Some(turn));
        }
        systemd::notify("WATCHDOG=1");
        std::thread::sleep(POLL);
        if signals.take() == Some(SignalOrder::Stop) {
            return Ok(None);
        }
    }
}
