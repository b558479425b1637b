//! What a plan says about one setting of one device. This module is plain data.

use crate::agent::config::setting::SettingId;
use crate::agent::engine::device::{Device, Subject, Target};
use crate::agent::engine::snapshot::Reading;
use crate::agent::engine::write::Write;
use std::fmt::Display;

/// What is found for a name or a pattern of the configuration that matches nothing.
pub const UNMATCHED: &str = "unmatched";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Timing {
    Now,
    /// The write can disturb jobs, so it waits until none uses the NIC.
    WhenIdle,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Change {
    pub writes: Vec<Write>,
    /// Puts back what was found.
    pub undo: Vec<Write>,
    pub timing: Timing,
}

impl Change {
    pub fn now(writes: impl Into<Vec<Write>>, undo: impl Into<Vec<Write>>) -> Self {
        Self {
            writes: writes.into(),
            undo: undo.into(),
            timing: Timing::Now,
        }
    }

    pub fn when_idle(writes: impl Into<Vec<Write>>, undo: impl Into<Vec<Write>>) -> Self {
        Self {
            timing: Timing::WhenIdle,
            ..Self::now(writes, undo)
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Verdict {
    Correct,
    /// It is wrong, and this pass writes it.
    Change(Change),
    /// It is wrong, and the write waits until no job uses the NIC.
    Deferred(Change),
    /// It is wrong, and has been repaired too often to be repaired again now.
    BackedOff,
    /// It is wrong, and no write of ours can correct it.
    Unfixable,
    Warn,
    Unknown,
    /// It is unknown to this command, and the service can tell.
    NeedsRoot,
    NotApplicable,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Decision {
    pub subject: Subject,
    pub verdict: Verdict,
    /// The two values as people read them. Verdicts compare the values themselves.
    pub found: String,
    pub wanted: String,
    /// The reason for the verdict, or what else a person should know.
    pub note: Option<String>,
    pub detail: Option<Detail>,
}

/// What later decisions must know of this one, besides its verdict.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Detail {
    WorkingRails(usize),
    /// Another program keeps undoing the setting.
    Contested,
    /// Other values are right too, so a pass does not bring back the one from before a change.
    AcceptsOthers,
    /// The value is as asked for, and cuts the host off once its neighbours have forgotten it.
    CutsOffLater,
}

impl Decision {
    /// The change that would make the setting right, whether or not it has to wait.
    pub fn change(&self) -> Option<&Change> {
        match &self.verdict {
            Verdict::Change(change) | Verdict::Deferred(change) => Some(change),
            _ => None,
        }
    }

    /// The change that this pass makes.
    pub fn due_change(&self) -> Option<&Change> {
        match &self.verdict {
            Verdict::Change(change) => Some(change),
            _ => None,
        }
    }

    /// Drops a change that the driver is known to refuse.
    pub fn refused(self, why: impl Display) -> Self {
        Self {
            verdict: Verdict::Unfixable,
            ..self.with_note(why)
        }
    }

    pub fn with_note(self, note: impl Display) -> Self {
        Self {
            note: Some(note.to_string()),
            ..self
        }
    }
}

/// A setting and its wanted value. Each method turns it into a decision.
#[derive(Debug, Clone)]
pub struct Expectation {
    subject: Subject,
    wanted: String,
}

impl Expectation {
    pub fn new(device: Device, setting: SettingId, wanted: impl Display) -> Self {
        Self {
            subject: Subject { device, setting },
            wanted: wanted.to_string(),
        }
    }

    pub fn of_nic(target: &Target, setting: SettingId, wanted: impl Display) -> Self {
        Self::new(Device::Nic(target.clone()), setting, wanted)
    }

    pub fn of_host(setting: SettingId, wanted: impl Display) -> Self {
        Self::new(Device::Host, setting, wanted)
    }

    pub fn setting(&self) -> SettingId {
        self.subject.setting
    }

    fn decide(self, verdict: Verdict, found: impl Display) -> Decision {
        Decision {
            subject: self.subject,
            verdict,
            found: found.to_string(),
            wanted: self.wanted,
            note: None,
            detail: None,
        }
    }

    pub fn correct(self, found: impl Display) -> Decision {
        self.decide(Verdict::Correct, found)
    }

    pub fn change(self, found: impl Display, change: Change) -> Decision {
        self.decide(Verdict::Change(change), found)
    }

    pub fn unfixable(self, found: impl Display) -> Decision {
        self.decide(Verdict::Unfixable, found)
    }

    pub fn warn(self, found: impl Display, why: impl Display) -> Decision {
        self.decide(Verdict::Warn, found).with_note(why)
    }

    pub fn unknown(self, why: impl Display) -> Decision {
        self.decide(Verdict::Unknown, "").with_note(why)
    }

    pub fn needs_root(self, why: impl Display) -> Decision {
        self.decide(Verdict::NeedsRoot, "").with_note(why)
    }

    pub fn not_applicable(self, why: impl Display) -> Decision {
        self.decide(Verdict::NotApplicable, "").with_note(why)
    }

    /// Lets `judge` decide if the reading has a value, and otherwise reports why it has none.
    pub fn judge<T>(
        self,
        reading: &Reading<T>,
        judge: impl FnOnce(Self, &T) -> Decision,
    ) -> Decision {
        match reading {
            Reading::Value(value) => judge(self, value),
            _ => self.unread(reading),
        }
    }

    /// Reports why a reading has no value.
    pub fn unread<T>(self, reading: &Reading<T>) -> Decision {
        let why = reading.why_no_value();
        match reading {
            Reading::Unsupported(_) => self.not_applicable(why),
            Reading::NeedsRoot(_) => self.needs_root(why),
            _ => self.unknown(why),
        }
    }

    /// Decides a number that one write sets, and that the same kind of write puts back.
    pub fn compare<T: Copy + PartialEq + Display>(
        self,
        found: T,
        wanted: T,
        write: impl Fn(T) -> Write,
    ) -> Decision {
        if found == wanted {
            return self.correct(found);
        }
        self.change(found, Change::now([write(wanted)], [write(found)]))
    }
}
