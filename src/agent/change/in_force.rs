//! Which configuration is in force, and how config.toml stands to it. This module only reads.

use super::generations::{Clock, Generation, Generations, NOTHING, Phase};
use super::record;
use crate::agent::config::Config;
use crate::agent::engine::report::{Item, Published};
use crate::sys::{self, Root, lock, state_file};
use crate::types::{Result, Status, paths};

/// A revert that is this late is overdue.
const GRACE_SECONDS: u64 = 2;

#[derive(Debug, PartialEq)]
pub enum FileState {
    InForce,
    /// It is invalid or has failed the gate, for this reason.
    Refused(String),
    Unread,
}

pub struct InForce {
    pub config: Config,
    /// `None` if the record has none, and the file stands for it.
    pub generation: Option<u32>,
    pub file: FileState,
    pub record: Generations,
}

fn state_of(file: &Result<Config>, in_force: &Generation, all: &Generations) -> FileState {
    let file = match file {
        Ok(file) => file,
        Err(error) => return FileState::Refused(error.message.clone()),
    };
    let is_changing = all
        .pending
        .as_ref()
        .is_some_and(|pending| pending.phase == Phase::Trying || pending.new.says_the_same(file));
    if in_force.says_the_same(file) || is_changing {
        return FileState::InForce;
    }
    match &all.rejected {
        Some(rejected) if rejected.digest == file.digest() => {
            FileState::Refused(rejected.reason.clone())
        }
        _ => FileState::Unread,
    }
}

fn item(status: Status, found: &str, note: String) -> Item {
    let wanted = "the one that was asked for";
    let found = if status == Status::Fail {
        format!("{found} ({note})")
    } else {
        found.into()
    };
    Item {
        status,
        action: None,
        note: Some(note),
        ..Item::to_change(None, "service.configuration", &found, wanted)
    }
}

impl InForce {
    pub fn for_service(root: &Root) -> Result<Self> {
        let (record, file) = (record::recover(root), Config::load(root, None));
        let Some(in_force) = record.in_force(&crate::host::boot_id(root)) else {
            return Ok(Self {
                config: file?,
                generation: None,
                file: FileState::InForce,
                record,
            });
        };
        Ok(Self {
            config: in_force.config()?,
            generation: Some(in_force.number),
            file: state_of(&file, in_force, &record),
            record,
        })
    }

    /// Where no service runs, nothing keeps the old configuration in force, so a good edit counts at once.
    pub fn read(root: &Root) -> Result<Self> {
        let mut found = Self::for_service(root)?;
        let service = if root.is_live() {
            Published::of_running_service()
        } else {
            Published::load(root)
        };
        match service {
            // The host's own file is not the pod's.
            Some(service) if service.in_pod => {
                found.file = service
                    .config_error
                    .map_or(FileState::InForce, FileState::Refused)
            }
            None if found.file == FileState::Unread && found.record.pending.is_none() => {
                (found.config, found.generation, found.file) =
                    (Config::load(root, None)?, None, FileState::InForce);
            }
            _ => {}
        }
        Ok(found)
    }

    pub fn is_nothing(&self) -> bool {
        self.generation == Some(NOTHING)
    }

    /// Says that the file differs, and what to do about it.
    pub fn difference(&self) -> Option<String> {
        let (file, unit) = (paths::CONFIG, paths::UNIT);
        let stays = match self.generation? {
            NOTHING => "no configuration is in force".into(),
            number => format!("generation {number} stays in force"),
        };
        Some(match &self.file {
            FileState::InForce => return None,
            FileState::Refused(why) if self.is_nothing() => format!(
                "{why}; {stays}; correct the file, and run `rdma-agent config apply {file}`"
            ),
            FileState::Refused(why) => format!(
                "{why}; {stays}; correct the file and reload, or run `rdma-agent config revert`"
            ),
            FileState::Unread => format!(
                "the edit of {file} has not been read, and {stays}; `systemctl reload {unit}` tries it"
            ),
        })
    }

    /// What `check` says of the configuration itself.
    pub fn items(&self, root: &Root) -> Vec<Item> {
        let status = if self.is_nothing() {
            Status::Fail
        } else {
            Status::Warn
        };
        let found = if self.file == FileState::Unread {
            "another"
        } else {
            "rejected"
        };
        let mut items = Vec::from_iter(self.difference().map(|why| item(status, found, why)));
        if let Some(pending) = &self.record.pending {
            let mut clock: Clock = record::clock(root);
            clock.uptime_seconds = clock.uptime_seconds.saturating_sub(GRACE_SECONDS);
            // Only root can see who holds the lock. After a boot the old configuration is in force already.
            let is_unattended = sys::is_root() && lock::holder(paths::CONFIG_LOCK).is_none();
            let is_ownerless = is_unattended || matches!(pending.phase, Phase::Unconfirmed { .. });
            items.push(
                match pending
                    .why_over(&clock)
                    .filter(|_| root.is_live() && is_ownerless && pending.boot_id == clock.boot_id)
                {
                    Some(why) => item(
                        Status::Fail,
                        "overdue for a revert",
                        format!(
                            "{why}; run `rdma-agent config revert {}`",
                            pending.old.number
                        ),
                    ),
                    None => item(Status::Warn, "pending", pending.describe()),
                },
            );
        }
        for line in &self.record.owed {
            let note = format!(
                "{} {} goes back to {} once its pod, guest or job lets go of the NIC",
                line.nic, line.setting, line.value
            );
            items.push(item(Status::Warn, "not wholly reverted", note));
        }
        for path in state_file::damaged_files(root) {
            items.push(item(Status::Warn, "damaged", format!("a state file could not be read, and is kept as {}; delete it once you have looked at it", path.display())));
        }
        items
    }
}
