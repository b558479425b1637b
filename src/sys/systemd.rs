//! Asks and instructs systemd through `systemctl`, and reads the links that enable a unit.

use super::{files, process::Program};
use crate::types::{Result, Span};
use serde::Serialize;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(25);

/// Whether systemd runs this very system. A chroot may have its builder's /run, and `systemctl`
/// there ignores commands and exits 0.
pub fn is_running() -> bool {
    let is_told_offline = std::env::var("SYSTEMD_OFFLINE").is_ok_and(|value| value == "1");
    Path::new("/run/systemd/system").is_dir() && !is_told_offline && !is_chroot()
}

/// Whether the network and /run are those of another system, in which this one is being built.
pub fn is_chroot() -> bool {
    let identity = |path| std::fs::metadata(path).map(|found| (found.dev(), found.ino()));
    match (identity("/proc/1/root"), identity("/")) {
        (Ok(first), Ok(own)) if first != own => true,
        // With a process namespace of its own, the builder's /run names a systemd that is not there.
        (Ok(_), _) => {
            let name = std::fs::read_to_string("/proc/1/comm").unwrap_or_default();
            Path::new("/run/systemd/system").is_dir() && name.trim() != "systemd"
        }
        // Only root may look, and only root changes anything.
        (Err(error), _) => error.kind() == std::io::ErrorKind::NotFound && super::is_root(),
    }
}

/// In a chroot that `systemctl` cannot recognise, it would speak to the builder's systemd.
fn program() -> Program {
    Program::new("systemctl").env("SYSTEMD_OFFLINE", if is_running() { "0" } else { "1" })
}

pub fn systemctl(args: &[&str]) -> Result<String> {
    let said = program().args(args).run()?;
    // systemctl does not sync the links that it makes or deletes.
    if matches!(args.first(), Some(&"enable" | &"disable")) {
        files::sync_file_systems(&["/etc/systemd/system"])?;
    }
    Ok(said)
}

pub fn is_booting() -> bool {
    let state = program().args(["is-system-running"]).output();
    state.is_ok_and(|state| matches!(state.stdout.trim(), "initializing" | "starting"))
}

/// Tells systemd how the service is doing. Does nothing outside a unit.
pub fn notify(state: &str) {
    let _ = sd_notify::notify(&[sd_notify::NotifyState::Custom(state)]);
}

/// Whether the administrator's `policy-rc.d` forbids starting services, as in image builds.
pub fn start_is_forbidden(unit: &str) -> bool {
    Program::new("/usr/sbin/policy-rc.d")
        .args([unit, "start"])
        .output()
        .is_ok_and(|output| output.code == Some(101))
}

/// The links that enable a unit, also where its file is gone.
pub fn enabling_links(unit: &str) -> Vec<PathBuf> {
    let mut links = Vec::new();
    for folder in files::entries("/etc/systemd/system") {
        let kind = folder.extension().unwrap_or_default();
        if (kind == "wants" || kind == "requires") && folder.join(unit).is_symlink() {
            links.push(folder.join(unit));
        }
    }
    links
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Unit {
    /// `active`, `inactive`, `failed` and so on; empty while systemd is not running.
    pub active_state: String,
    pub sub_state: String,
    /// `enabled`, `disabled`, `masked` and so on; empty with no unit file.
    pub file_state: String,
    #[serde(skip)]
    pub file: Option<PathBuf>,
    #[serde(skip)]
    pub main_pid: u32,
    #[serde(skip)]
    pub has_job: bool,
    #[serde(skip)]
    pub refuses_start: bool,
    /// How often systemd has restarted it since someone last started it.
    #[serde(skip)]
    pub restarts: u32,
    /// When its process began or last told systemd that it is alive, by the monotonic clock.
    /// Without a watchdog, systemd takes no note of that.
    #[serde(skip)]
    pub last_sign_of_life: Option<Duration>,
    #[serde(skip)]
    pub has_exited_badly: bool,
}

impl Unit {
    pub fn query(name: &str) -> Result<Self> {
        if !is_running() {
            let file_state = program()
                .args(["is-enabled", name])
                .output()?
                .stdout
                .trim()
                .replace("not-found", "");
            let dirs = [
                "/etc/systemd/system",
                "/usr/lib/systemd/system",
                "/lib/systemd/system",
            ];
            let file = dirs
                .iter()
                .map(|dir| Path::new(dir).join(name))
                .find(|file| file.exists());
            return Ok(Self {
                file_state,
                file,
                ..Self::default()
            });
        }
        let shown = systemctl(&[
            "show",
            "--property=ActiveState,SubState,UnitFileState,FragmentPath,MainPID,Job,RefuseManualStart,NRestarts",
            "--property=ExecMainStartTimestampMonotonic,WatchdogTimestampMonotonic,WatchdogUSec,ExecMainStatus",
            name,
        ])?;
        let value = |key: &str| {
            shown
                .lines()
                .find_map(|line| line.strip_prefix(key)?.strip_prefix('='))
                .unwrap_or_default()
        };
        let moment = |key| Duration::from_micros(value(key).parse().unwrap_or(0));
        Ok(Self {
            active_state: value("ActiveState").into(),
            sub_state: value("SubState").into(),
            file_state: value("UnitFileState").into(),
            file: Some(value("FragmentPath"))
                .filter(|path| !path.is_empty())
                .map(Into::into),
            main_pid: value("MainPID").parse().unwrap_or(0),
            has_job: !matches!(value("Job"), "" | "0"),
            refuses_start: value("RefuseManualStart") == "yes",
            restarts: value("NRestarts").parse().unwrap_or(0),
            last_sign_of_life: (!matches!(value("WatchdogUSec"), "0" | "infinity")).then(|| {
                moment("WatchdogTimestampMonotonic").max(moment("ExecMainStartTimestampMonotonic"))
            }),
            has_exited_badly: value("ExecMainStatus") != "0",
        })
    }

    /// The unit once it has no job and is not on its way up, or `None` if that takes too long.
    pub fn once_settled(name: &str, patience: Span) -> Result<Option<Self>> {
        let deadline = Instant::now() + patience.0;
        loop {
            let unit = Self::query(name)?;
            let is_busy = unit.has_job || unit.active_state == "activating";
            if !is_busy || unit.sub_state.starts_with("auto-restart") {
                return Ok(Some(unit));
            }
            if Instant::now() >= deadline {
                return Ok(None);
            }
            std::thread::sleep(POLL);
        }
    }

    pub fn silent_for(&self) -> Duration {
        let now = nix::time::clock_gettime(nix::time::ClockId::CLOCK_MONOTONIC);
        let since = now.ok().zip(self.last_sign_of_life);
        since.map_or(Duration::ZERO, |(now, then)| {
            Duration::from(now).saturating_sub(then)
        })
    }

    pub fn is_active(&self) -> bool {
        matches!(self.active_state.as_str(), "active" | "reloading")
    }

    /// Stopped on purpose or never started, as opposed to failed.
    pub fn is_stopped(&self) -> bool {
        matches!(self.active_state.as_str(), "inactive" | "") && !self.has_job
    }

    pub fn is_enabled(&self) -> bool {
        self.file_state.starts_with("enabled")
    }

    pub fn is_masked(&self) -> bool {
        self.file_state.starts_with("masked")
    }

    /// The process runs a binary that has since been replaced on disk.
    pub fn runs_replaced_binary(&self) -> bool {
        let binary = std::fs::read_link(format!("/proc/{}/exe", self.main_pid));
        binary.is_ok_and(|binary| binary.to_string_lossy().ends_with(" (deleted)"))
    }

    pub fn describe(&self) -> String {
        match self.active_state.as_str() {
            "" => "not started".into(),
            state => format!("{state} ({})", self.sub_state),
        }
    }
}

/// Children inherit the variable with other streams, so it names the stream that it means.
pub fn stderr_is_the_journal() -> bool {
    let Ok(stream) = std::env::var("JOURNAL_STREAM") else {
        return false;
    };
    let stderr = nix::sys::stat::fstat(std::io::stderr());
    stderr.is_ok_and(|found| stream == format!("{}:{}", found.st_dev, found.st_ino))
}
