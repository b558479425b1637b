//! The record of a host's channel and of its last look.

use crate::installer::repo::channel::ChannelName;
use crate::sys::systemd::Unit;
use crate::sys::{Root, state_file};
use crate::types::{Result, paths};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Following {
    pub name: ChannelName,
    /// Whether the timer looks, and not only a plain `upgrade`.
    pub follows: bool,
    /// The last look that worked.
    pub looked_at: Option<Timestamp>,
    /// Why the host lacks the channel's latest release.
    pub waiting: Option<String>,
    pub until: Option<Timestamp>,
    /// Why the last look failed, if it did.
    pub error: Option<String>,
}

impl Following {
    pub fn load(root: &Root) -> Result<Option<Self>> {
        state_file::load(root, paths::CHANNEL)
    }

    pub fn describe(&self) -> String {
        let how = if self.follows {
            "followed"
        } else {
            "at each `upgrade`"
        };
        let waiting = self
            .waiting
            .as_ref()
            .map(|reason| format!("; waiting: {reason}"));
        format!("{}, {how}{}", self.name, waiting.unwrap_or_default())
    }

    pub(super) fn problem(&self, root: &Root) -> Option<String> {
        if let Some(error) = &self.error {
            return Some(format!(
                "the last look at the channel {} failed: {error}",
                self.name
            ));
        }
        let is_idle = self.follows
            && root.is_live()
            && Unit::query(paths::UPDATE_TIMER).is_ok_and(|timer| timer.active_state == "inactive");
        is_idle.then(|| {
            format!(
                "{} is stopped; `rdma-agent install --follow` starts it",
                paths::UPDATE_TIMER
            )
        })
    }
}

#[test]
fn every_released_format_opens_whole() {
    state_file::assert_opens_whole::<Following>("channel.json");
}
