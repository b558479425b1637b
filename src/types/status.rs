//! The result of a check, and the exit code that it leads to.

use super::Exit;
use serde::{Deserialize, Serialize};

/// The result of one check, from best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    NotApplicable,
    Pass,
    Warn,
    Unknown,
    Fail,
}

impl Status {
    /// The worst of these, and a pass if none is worse than that.
    pub fn worst(statuses: impl IntoIterator<Item = Self>) -> Self {
        statuses.into_iter().fold(Self::Pass, Self::max)
    }

    pub fn exit(self) -> Exit {
        match self {
            Self::Fail => Exit::Failed,
            Self::Unknown => Exit::Unknown,
            Self::NotApplicable | Self::Pass | Self::Warn => Exit::Done,
        }
    }
}
