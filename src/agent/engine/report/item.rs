//! One setting of one device, in the form that `--json` and the status file have.

use crate::agent::engine::plan::{Detail, UNMATCHED, Verdict};
use crate::agent::engine::verify::Outcome;
use crate::types::Status;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    /// It will be written.
    Change,
    Changed,
    /// It waits until no job uses the NIC.
    Deferred,
    /// Something keeps undoing it.
    BackedOff,
    Failed,
}

/// The fleet probe relies on `setting` coming before `found`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Item {
    /// `None` for a host-wide setting.
    pub nic: Option<String>,
    pub setting: String,
    pub status: Status,
    pub found: String,
    pub wanted: String,
    /// What this pass found before it wrote.
    pub was: Option<String>,
    pub note: Option<String>,
    pub action: Option<Action>,
    /// When the service read it. Only what takes a vendor's tool has it, since that can be much
    /// older than the status file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub read_at: Option<jiff::Timestamp>,
    /// The service has found that something else keeps changing the setting.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub contested: bool,
    /// It is unknown for a reason that the service does not share.
    #[serde(skip)]
    pub(in crate::agent) needs_root: bool,
}

impl From<&Outcome> for Item {
    fn from(outcome: &Outcome) -> Self {
        let decision = &outcome.decision;
        let (status, action) = match decision.verdict {
            Verdict::Correct => (Status::Pass, None),
            Verdict::Change(_) => (Status::Fail, Some(Action::Change)),
            Verdict::Deferred(_) => (Status::Fail, Some(Action::Deferred)),
            Verdict::BackedOff => (Status::Fail, Some(Action::BackedOff)),
            Verdict::Unfixable => (Status::Fail, None),
            Verdict::Warn => (Status::Warn, None),
            Verdict::Unknown | Verdict::NeedsRoot => (Status::Unknown, None),
            Verdict::NotApplicable => (Status::NotApplicable, None),
        };
        let mut item = Self {
            nic: decision.subject.device.name(),
            setting: decision.subject.setting.to_string(),
            status,
            found: decision.found.clone(),
            wanted: decision.wanted.clone(),
            was: None,
            note: decision.note.clone(),
            action,
            read_at: None,
            contested: decision.detail == Some(Detail::Contested),
            needs_root: decision.verdict == Verdict::NeedsRoot,
        };
        if let Some(failure) = outcome.failure() {
            if item.status <= Status::Warn {
                item.status = Status::Fail;
            }
            item.action = Some(Action::Failed);
            item.note = Some(failure.clone());
        } else if let Some(written) = &outcome.written {
            item.action = Some(Action::Changed);
            item.was = Some(written.before.found.clone());
        }
        item
    }
}

impl Item {
    /// An item that no plan made, about a value that is to be replaced.
    pub fn to_change(nic: Option<String>, setting: &str, found: &str, wanted: &str) -> Self {
        Self {
            nic,
            setting: setting.into(),
            status: Status::Fail,
            found: found.into(),
            wanted: wanted.into(),
            was: None,
            note: None,
            action: Some(Action::Change),
            read_at: None,
            contested: false,
            needs_root: false,
        }
    }

    pub fn is_same_setting(&self, other: &Self) -> bool {
        self.nic == other.nic && self.setting == other.setting
    }

    /// Such as "eth1 link.mtu".
    pub fn label(&self) -> String {
        match &self.nic {
            Some(nic) => format!("{nic} {}", self.setting),
            None => self.setting.clone(),
        }
    }

    /// Such as "1500, not 4200". A pattern is not a value to be had, so it reads otherwise.
    pub fn difference(&self) -> String {
        if self.found == UNMATCHED {
            return format!("{UNMATCHED}: no usable NIC is named {}", self.wanted);
        }
        format!("{}, not {}", self.found, self.wanted)
    }

    /// The complaint, and what to do if no write of ours can mend it.
    pub fn advice(&self) -> String {
        let complaint = self.complaint();
        match self.remedy() {
            Some(remedy) if !complaint.contains(remedy) => format!("{complaint}; {remedy}"),
            _ => complaint,
        }
    }

    pub fn remedy(&self) -> Option<&str> {
        let note = self.note.as_deref().filter(|_| self.action.is_none())?;
        Some(
            note.strip_prefix(&format!("{}; ", self.found))
                .unwrap_or(note),
        )
    }

    /// One line that says what is the matter.
    pub fn complaint(&self) -> String {
        match (self.status, &self.note) {
            (Status::Fail, _) => format!("{} is {}", self.label(), self.difference()),
            (_, Some(note)) => format!("{}: {note}", self.label()),
            (_, None) => format!("{} is {}", self.label(), self.found),
        }
    }
}
