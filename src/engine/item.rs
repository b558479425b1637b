//! One setting on one NIC: what was found, what is wanted, and how to get there.

use super::nic::Target;
use super::write::Write;
use crate::types::Status;
use serde::{Deserialize, Serialize};
use std::fmt::Display;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    /// Will be written.
    Change,
    Changed,
    /// Waits until no job uses the NIC.
    Deferred,
    /// Something keeps undoing it.
    BackedOff,
    Failed,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Fix {
    pub writes: Vec<Write>,
    /// Puts back what was found.
    pub undo: Vec<Write>,
    pub disruptive: bool,
}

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
    #[serde(skip)]
    pub(super) target: Target,
    #[serde(skip)]
    pub(super) fix: Option<Fix>,
    #[serde(skip)]
    pub(super) needs_root: bool,
}

impl Item {
    pub(super) fn new(target: &Target, setting: impl Into<String>, wanted: impl Display) -> Self {
        Self {
            nic: Some(target.netdev.clone()).filter(|name| !name.is_empty()),
            setting: setting.into(),
            status: Status::Unknown,
            found: String::new(),
            wanted: wanted.to_string(),
            was: None,
            note: None,
            action: None,
            target: target.clone(),
            fix: None,
            needs_root: false,
        }
    }

    pub(super) fn host_wide(setting: impl Into<String>, wanted: impl Display) -> Self {
        Self::new(&Target::default(), setting, wanted)
    }

    /// Passes if `found` reads the same as what is wanted.
    pub(super) fn found(self, found: impl Display) -> Self {
        let is_right = found.to_string() == self.wanted;
        self.judged(found, is_right)
    }

    pub(super) fn judged(self, found: impl Display, is_right: bool) -> Self {
        Self {
            found: found.to_string(),
            status: if is_right { Status::Pass } else { Status::Fail },
            ..self
        }
    }

    /// Has no effect on an item that passes.
    pub(super) fn fixed_by(
        self,
        writes: impl Into<Vec<Write>>,
        undo: impl Into<Vec<Write>>,
    ) -> Self {
        let fix = Fix {
            writes: writes.into(),
            undo: undo.into(),
            disruptive: false,
        };
        if self.status == Status::Fail {
            Self {
                fix: Some(fix),
                action: Some(Action::Change),
                ..self
            }
        } else {
            self
        }
    }

    pub(super) fn disruptive(mut self, disruptive: bool) -> Self {
        self.fix
            .iter_mut()
            .for_each(|fix| fix.disruptive = disruptive);
        self
    }

    pub(super) fn note(self, note: impl Display) -> Self {
        Self {
            note: Some(note.to_string()),
            ..self
        }
    }

    pub(super) fn warn(self, why: impl Display) -> Self {
        Self {
            status: Status::Warn,
            ..self.note(why)
        }
    }

    pub(super) fn unknown(self, why: impl Display) -> Self {
        Self {
            status: Status::Unknown,
            ..self.note(why)
        }
    }

    pub(super) fn not_applicable(self, why: impl Display) -> Self {
        Self {
            status: Status::NotApplicable,
            ..self.note(why)
        }
    }

    /// Unknown for a reason that the service does not share.
    pub(super) fn out_of_reach(self, why: impl Display) -> Self {
        Self {
            needs_root: true,
            ..self.unknown(why)
        }
    }

    pub(super) fn is_same_setting(&self, other: &Self) -> bool {
        self.nic == other.nic && self.setting == other.setting
    }

    /// "eth1 link.mtu".
    pub fn label(&self) -> String {
        self.nic.as_ref().map_or_else(
            || self.setting.clone(),
            |nic| format!("{nic} {}", self.setting),
        )
    }

    /// One line that says what is the matter.
    pub fn complaint(&self) -> String {
        match (self.status, &self.note) {
            (Status::Fail, _) => format!("{} is {}, not {}", self.label(), self.found, self.wanted),
            (_, Some(note)) => format!("{}: {note}", self.label()),
            (_, None) => format!("{} is {}", self.label(), self.found),
        }
    }
}
