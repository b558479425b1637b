//! What the planners know of the host. `observe` fills it in. This module is pure.

use super::health::Health;
use super::journal::{Journal, UnitState};
use super::unit_state::{self, StartPolicy, UnitKind};
use crate::agent::config::Config;
use crate::installer::package::manager::Installed;
use crate::script_import::Import;
use crate::types::{Error, Result, Sha256, Version, paths};
use std::path::PathBuf;

/// The installed package, and how it is doing.
#[derive(Debug, Clone)]
pub struct Present {
    pub package: Installed,
    pub health: Health,
    /// What is wrong with the package itself, such as a missing file.
    pub flaw: Option<String>,
    /// If the operator has pinned this version, the command that lifts the pin.
    pub hold: Option<String>,
}

impl Present {
    pub fn version(&self) -> &Version {
        self.package.version()
    }

    /// Such as "2.1.0-1 is installed, and its service is active (running)".
    pub fn describe(&self) -> String {
        let mut line = format!(
            "{} is installed, and its service is {}",
            self.version(),
            self.health.service.describe()
        );
        if let Some(flaw) = &self.flaw {
            line += &format!("; {flaw}");
        }
        if let Some(check) = self.health.failed_check() {
            line += &format!("; its check fails: {}", check.summary);
        }
        line
    }

    /// The state in which a change of version must leave the service.
    pub fn wanted_unit_state(&self) -> UnitState {
        let kind = if self.package.is_legacy() {
            UnitKind::OneShot
        } else {
            UnitKind::Daemon
        };
        unit_state::wanted_state(&self.health.service, kind)
    }
}

/// Refuses to change a package that the operator has pinned.
pub fn respect_hold(version: &Version, hold: Option<&str>) -> Result<()> {
    let Some(command) = hold else {
        return Ok(());
    };
    Err(
        Error::failed(format!("{} is held at {version}", paths::PACKAGE))
            .hint(format!("if it may change, run `{command}` first")),
    )
}

/// Refuses a change that would get stuck halfway, with the agent stopped.
pub fn require_writable(read_only: &[PathBuf]) -> Result<()> {
    let Some(folder) = read_only.first() else {
        return Ok(());
    };
    Err(Error::failed(format!(
        "{} is read-only or immutable, so nothing was changed",
        folder.display()
    ))
    .hint("make it writable, such as with `mount -o remount,rw` or `chattr -ia`, and run the command again"))
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum ConfigFile {
    #[default]
    Absent,
    Unreadable,
    Holds(Vec<u8>),
}

impl ConfigFile {
    pub fn holds(&self, text: &str) -> bool {
        match self {
            Self::Absent => text.is_empty(),
            Self::Unreadable => false,
            Self::Holds(bytes) => bytes == text.as_bytes(),
        }
    }
}

/// The host, as `install`, `upgrade` and `rollback` see it.
#[derive(Debug, Clone, Default)]
pub struct HostState {
    pub now: jiff::Timestamp,
    pub present: Option<Present>,
    pub journal: Journal,
    pub config_file: ConfigFile,
    /// What the file stands for. It is read only where no package of ours is installed.
    pub own_config: Option<Config>,
    /// The same, where a first configuration was taken back and none is in force.
    pub rejected_config: Option<Config>,
    /// Where the configuration file points, if it is a link.
    pub config_link: Option<PathBuf>,
    /// The folders and files that a change of package writes, and that are read-only.
    pub read_only: Vec<PathBuf>,
    /// The digest of the configuration that the running service uses.
    pub running_config: Option<Sha256>,
    /// The service's process runs a binary that has since been replaced on disk.
    pub runs_replaced_binary: bool,
    /// Asking `policy-rc.d` takes a process, so this is read only when a start is due.
    pub start_policy: StartPolicy,
}

/// What a migration needs to know besides the `HostState`.
#[derive(Debug, Default)]
pub struct VendorState {
    /// The networkd-dispatcher hook, if all it does is restart the unit of 1.0.x.
    pub retirable_hook: Option<PathBuf>,
    /// What belongs to a 1.0.x set-up and must stay, each with the reason.
    pub left_alone: Vec<String>,
    /// Where the configuration that takes precedence comes from, if there is one.
    pub given_origin: Option<String>,
    /// The NICs that run a programmable congestion algorithm.
    pub programmable: Vec<String>,
    /// The NICs whose firmware could not be asked about that, each with the cause.
    pub unreadable_firmware: Vec<String>,
    /// The command was run without root, so it only shows the plan and cannot ask the firmware.
    pub lacks_root: bool,
    /// `None` if systemd is not running, or the vendor's one-shot has failed.
    pub live: Option<LiveSettings>,
    /// What the vendor's scripts say. They are read for 1.0.x, and on request.
    pub scripts: Import,
}

/// The settings that a vendor's agent has put in force.
#[derive(Debug)]
pub struct LiveSettings {
    /// The configuration that reproduces them.
    pub config: Config,
    /// False if every NIC is as its driver left it.
    pub found_settings: bool,
    /// The default configuration would change something on this host.
    pub differs_from_defaults: bool,
    pub unit_is_active: bool,
    /// What the configuration that takes precedence would change, one line for each setting.
    pub changes: Vec<String>,
    /// The effective keys of the configuration that takes precedence, where it sets a value.
    pub managed_keys: Vec<String>,
}

/// The host, as `uninstall` sees it. Nothing here depends on the journal, which may be damaged.
#[derive(Debug, Default)]
pub struct RemovalState {
    /// True also for a package that is listed but cannot be read, which is still removed.
    pub is_listed: bool,
    pub package: Option<Installed>,
    pub hold: Option<String>,
    /// The units that run or are enabled and go with the package, each with its present state.
    pub units: Vec<(&'static str, UnitState)>,
    /// Other people's files among those that go.
    pub unowned_files: Vec<PathBuf>,
    /// The files of our rpm.
    pub program_files: Vec<PathBuf>,
    /// Files of ours that no package owns.
    pub leftovers: Vec<PathBuf>,
    pub paused_ports: Vec<String>,
    pub read_only: Vec<PathBuf>,
    /// What `--restore` would put back, each as "eth1 link.mtu to 1500".
    pub restorable: Vec<String>,
}
