//! How long signed metadata stays valid, and when to warn of its end. It reads only the clock.

use super::role::Role;
use crate::types::{Progress, Span, text};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use tough::schema::RoleType;

/// How long newly signed metadata stays valid.
#[derive(Clone, Copy)]
pub struct Lifetimes {
    /// The snapshot is always signed with the timestamp, and shares its lifetime.
    pub timestamp: Span,
    pub targets: Span,
    pub root: Span,
}

impl Lifetimes {
    /// When the role's metadata expires if it is signed at this moment.
    pub(super) fn expiry_of(&self, role: Role) -> Timestamp {
        let lifetime = match role {
            Role::Root => self.root,
            Role::Targets => self.targets,
            Role::Snapshot | Role::Timestamp => self.timestamp,
        };
        // TUF writes whole seconds.
        let seconds = i64::try_from(lifetime.0.as_secs()).unwrap_or(i64::MAX);
        let end = text::now().as_second().saturating_add(seconds);
        Timestamp::from_second(end).unwrap_or(Timestamp::MAX)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Expiry {
    pub role: Role,
    pub expires: Timestamp,
}

impl Expiry {
    pub(super) fn new(role: Role, expires: Timestamp) -> Self {
        Self { role, expires }
    }

    pub(super) fn all_of(repository: &tough::Repository) -> Vec<Self> {
        let timestamp = repository.timestamp().signed.expires;
        let snapshot = repository.snapshot().signed.expires;
        vec![
            Self::new(Role::Root, repository.root().signed.expires),
            Self::new(Role::Targets, repository.targets().signed.expires),
            Self::new(Role::Timestamp, timestamp.min(snapshot)),
        ]
    }

    /// Warns of each expiry that is near or past.
    pub fn warn_of(expiries: &[Self], progress: &dyn Progress) {
        for warning in expiries.iter().filter_map(Self::warning) {
            progress.warn(&warning);
        }
    }

    fn warning(&self) -> Option<String> {
        let notice_days = match self.role {
            Role::Root => 365,
            Role::Targets => 60,
            Role::Snapshot | Role::Timestamp => 14,
        };
        let left = self.expires.duration_since(text::now());
        (left < SignedDuration::from_hours(24 * notice_days)).then(|| self.describe())
    }

    pub(super) fn describe(&self) -> String {
        let Self { role, expires } = self;
        let remedy = renewing_command(role.in_tough());
        let verb = if *expires < text::now() {
            "expired"
        } else {
            "expires"
        };
        format!(
            "the repository's {role} metadata {verb} at {expires}; its publisher renews it with `rdma-agent repo {remedy}`"
        )
    }
}

/// The `repo` command that renews a role's metadata.
pub(super) fn renewing_command(role: RoleType) -> &'static str {
    if role == RoleType::Root {
        "rotate"
    } else {
        "refresh"
    }
}
