//! How long metadata lives.

use super::Role;
use crate::types::{Span, text};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

#[derive(Clone, Copy)]
pub struct Lives {
    /// Also the snapshot's.
    pub timestamp: Span,
    pub targets: Span,
    pub root: Span,
}

impl Lives {
    pub(super) fn end(&self, role: Role) -> Timestamp {
        let life = match role {
            Role::Root => self.root,
            Role::Targets => self.targets,
            Role::Snapshot | Role::Timestamp => self.timestamp,
        };
        // TUF writes whole seconds.
        let seconds = text::now()
            .as_second()
            .saturating_add(i64::try_from(life.0.as_secs()).unwrap_or(i64::MAX));
        Timestamp::constant(seconds.min(Timestamp::MAX.as_second()), 0)
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Expiry {
    pub role: Role,
    pub expires: Timestamp,
}

impl Expiry {
    pub fn warning(&self) -> Option<String> {
        let (notice_days, remedy) = match self.role {
            Role::Root => (365, "repo rotate"),
            Role::Targets => (60, "repo refresh"),
            Role::Snapshot | Role::Timestamp => (14, "repo refresh"),
        };
        let left = self.expires.duration_since(text::now());
        let tense = if left.is_negative() {
            "expired"
        } else {
            "expires"
        };
        (left < SignedDuration::from_hours(24 * notice_days)).then(|| {
            format!(
                "the repository's {} metadata {tense} at {}; its publisher renews it with `rdma-agent {remedy}`",
                self.role, self.expires
            )
        })
    }
}
