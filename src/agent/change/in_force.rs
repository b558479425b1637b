//! Which configuration is in force, and how config.toml stands to it. This module only reads.

use super::generations::{Generation, Generations, NOTHING, Pending, Phase};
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

fn state_of(file: &Config, in_force: &Generation, all: &Generations) -> FileState {
    let brings = |change: &Pending| change.phase == Phase::Trying || change.new.says_the_same(file);
    if in_force.says_the_same(file) || all.pending.as_ref().is_some_and(brings) {
        return FileState::InForce;
    }
    match &all.rejected {
        Some(old) if old.digest == file.digest() => FileState::Refused(old.reason.clone()),
        _ => FileState::Unread,
    }
}

fn item(status: Status, found: &str, note: String) -> Item {
    let wanted = "the one that was asked for";
    let mut item = Item::to_change(None, "service.configuration", found, wanted);
    if status == Status::Fail {
        item.found = format!("{found} ({note})");
    }
    (item.status, item.action, item.note) = (status, None, Some(note));
    item
}

fn item_of_change(change: &Pending, root: &Root) -> Item {
    let mut clock = record::clock(root);
    clock.uptime_seconds = clock.uptime_seconds.saturating_sub(GRACE_SECONDS);
    // Only root can see who holds the lock.
    let is_unattended = sys::is_root() && lock::holder(paths::CONFIG_LOCK).is_none();
    let is_ownerless = is_unattended || change.deadline().is_some();
    // After a boot the old configuration is in force already.
    let is_due = root.is_live() && is_ownerless && change.boot_id == clock.boot_id;
    let Some(why) = change.why_over(&clock).filter(|_| is_due) else {
        return item(Status::Warn, "pending", change.describe());
    };
    let note = format!(
        "{why}; run `rdma-agent config revert {}`",
        change.old.number
    );
    item(Status::Fail, "overdue for a revert", note)
}

impl InForce {
    pub fn for_service(root: &Root) -> Result<Self> {
        let (record, file) = (record::recover(root), Config::load(root, None));
        let in_force = record.in_force(&crate::host::boot_id(root));
        let (config, file) = match (in_force, file) {
            (None, file) => (file?, FileState::InForce),
            (Some(kept), Ok(file)) => (kept.config()?, state_of(&file, kept, &record)),
            (Some(kept), Err(error)) => (kept.config()?, FileState::Refused(error.message)),
        };
        Ok(Self {
            config,
            generation: in_force.map(|kept| kept.number),
            file,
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
            Some(pod) if pod.in_pod => {
                found.file = pod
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
                "{why}; {stays}; write or correct {file}, and run `rdma-agent config apply {file}`"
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
        let mut items = Vec::from_iter(self.difference().map(|why| match self.file {
            FileState::Unread if self.is_nothing() => item(Status::Fail, "another", why),
            FileState::Unread => item(Status::Warn, "another", why),
            _ if self.is_nothing() => item(Status::Fail, "rejected", why),
            _ => item(Status::Warn, "rejected", why),
        }));
        let pending = self.record.pending.as_ref();
        items.extend(pending.map(|change| item_of_change(change, root)));
        for line in &self.record.owed {
            let note = format!(
                "{} {} goes back to {} once its pod, guest or job lets go of the NIC",
                line.nic, line.setting, line.value
            );
            items.push(item(Status::Warn, "not wholly reverted", note));
        }
        for path in state_file::damaged_files(root) {
            let note = format!(
                "a state file could not be read, and is kept as {}; delete it once you have looked at it",
                path.display()
            );
            items.push(item(Status::Warn, "damaged", note));
        }
        items
    }
}
