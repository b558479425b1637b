//! What a line of a script does, and why a line is listed. This module is plain data.

use super::marks::Nics;
use serde_json::Value;

/// One value that a command sets.
///
/// The key is the configuration's, such as `link.mtu`, or a part of one that `assemble` puts
/// together, such as `qos.pfc.3`. An unknown value also stands for every key below its own.
#[derive(Debug, Clone)]
pub struct Write {
    pub nics: Option<Nics>,
    pub key: String,
    pub value: Option<Value>,
}

#[derive(Debug, Default)]
pub struct Effect {
    pub writes: Vec<Write>,
    /// Why the line is listed, whatever becomes of its writes.
    pub left_out: Option<Reason>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reason {
    Unsupported,
    UnknownNic,
    UnknownValue,
    BadValue,
    Conditional,
    Contested,
    Incomplete,
    Unreached,
    OtherCode,
    TooManyNics,
    ScriptUnread,
}

impl Reason {
    pub fn text(self) -> &'static str {
        match self {
            Self::Unsupported => "import does not read this command, option or file",
            Self::UnknownNic => "the script alone does not say which NIC is meant",
            Self::UnknownValue => "the script alone does not say what the value is",
            Self::BadValue => "the configuration cannot take this value",
            Self::Conditional => "whether it runs depends on the host or the script's arguments",
            Self::Contested => "another line may set a different value",
            Self::Incomplete => "it sets only part of what the configuration sets together",
            Self::Unreached => "the script does not seem to reach it",
            Self::OtherCode => "it runs commands that are not in this script",
            Self::TooManyNics => "a configuration has no room for so many NICs",
            Self::ScriptUnread => "nothing is imported from this script",
        }
    }
}

impl Effect {
    pub fn left_out(reason: Reason) -> Self {
        Self {
            writes: Vec::new(),
            left_out: Some(reason),
        }
    }

    /// Adds a write, whose value is `None` if it is unknown or not valid.
    pub fn set(&mut self, nics: &Option<Nics>, key: &str, value: Option<Value>) {
        self.writes.push(Write {
            nics: nics.clone(),
            key: key.into(),
            value,
        });
    }

    /// A command that is not read, and that may change the keys below `key`.
    pub fn unsettling(nics: &Option<Nics>, key: &str) -> Self {
        let mut effect = Self::left_out(Reason::Unsupported);
        effect.set(nics, key, None);
        effect
    }

    pub fn is_nothing(&self) -> bool {
        self.writes.is_empty() && self.left_out.is_none()
    }
}

/// A command that the script runs, or may run.
#[derive(Debug)]
pub struct ScriptCommand {
    /// Its line, and then that of a function's call if the command's words come from there.
    pub lines: Vec<usize>,
    pub is_certain: bool,
    pub effect: Effect,
}
