//! Whether a command succeeds, as far as the script alone tells. This module is pure.

use crate::script_import::marks::Nics;

#[derive(Debug, Clone, PartialEq)]
pub enum Truth {
    Yes,
    No,
    Unknown,
    /// That a NIC is there casts no doubt on its own settings, since a section needs it too.
    IfPresent(Nics),
    IfAbsent(Nics),
}

impl Truth {
    pub fn of(answer: Option<bool>) -> Self {
        match answer {
            Some(true) => Self::Yes,
            Some(false) => Self::No,
            None => Self::Unknown,
        }
    }

    pub fn negated(&self) -> Self {
        match self {
            Self::Yes => Self::No,
            Self::No => Self::Yes,
            Self::Unknown => Self::Unknown,
            Self::IfPresent(nics) => Self::IfAbsent(nics.clone()),
            Self::IfAbsent(nics) => Self::IfPresent(nics.clone()),
        }
    }

    pub fn and(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::No, _) | (_, Self::No) => Self::No,
            (Self::Yes, rest) | (rest, Self::Yes) => rest.clone(),
            _ if self == other => self.clone(),
            _ => Self::Unknown,
        }
    }

    pub fn or(&self, other: &Self) -> Self {
        self.negated().and(&other.negated()).negated()
    }
}
