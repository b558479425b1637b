//! The four roles of TUF, each with its own key and its own metadata file. This is plain data.

use crate::types::text;
use std::fmt;
use tough::schema::RoleType;

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    // Names the keys of all four roles.
    Root,
    // Lists the published files with their hashes.
    Targets,
    // Names the current targets.
    Snapshot,
    // Names the current snapshot. Clients read it first.
    Timestamp,
}

impl Role {
    pub const ALL: [Self; 4] = [Self::Root, Self::Targets, Self::Snapshot, Self::Timestamp];

    /// The same role in the `tough` crate, which implements TUF for us.
    pub(super) fn in_tough(self) -> RoleType {
        match self {
            Self::Root => RoleType::Root,
            Self::Targets => RoleType::Targets,
            Self::Snapshot => RoleType::Snapshot,
            Self::Timestamp => RoleType::Timestamp,
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(&text::name_of(self))
    }
}
