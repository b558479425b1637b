//! The record of a host's channel and of its last look, and the `unfollow` command.

use super::execute::update_timer;
use super::outcome::CommandResult;
use super::request::InstallRequest;
use super::session::{CommandOptions, Session};
use crate::installer::repo::channel::ChannelName;
use crate::sys::systemd::Unit;
use crate::sys::{Root, files, state_file};
use crate::types::{Result, paths, text};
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

/// Notes what a command that went by a channel has found, and starts the timer if that was asked for.
pub(super) fn record(
    request: &InstallRequest,
    name: &ChannelName,
    result: &mut Result<CommandResult>,
) -> Result<()> {
    let known = Following::load(&Root::live()).unwrap_or_default();
    let outcome = match result {
        Ok(outcome) if outcome.refusal.is_none() => outcome,
        Ok(CommandResult {
            refusal: Some(error),
            ..
        })
        | Err(error) => {
            let Some(known) = known.filter(|known| known.name == *name) else {
                return Ok(());
            };
            let failed = Following {
                error: Some(error.message.clone()),
                waiting: None,
                until: None,
                ..known
            };
            // A full disk must not hide the first error.
            let _ = state_file::save(paths::CHANNEL, &failed);
            return Ok(());
        }
        Ok(_) => return Ok(()),
    };
    if request.follow && update_timer::start(request.source.http.proxy.as_deref())? {
        outcome.steps.push(start_line(name));
        outcome.changed = true;
        outcome.notes.push(format!(
            "The host follows {name}. `rdma-agent unfollow` stops that."
        ));
    }
    let following = Following {
        name: name.clone(),
        follows: request.follow || known.is_some_and(|known| known.follows),
        looked_at: Some(text::now()),
        waiting: outcome.wait.as_ref().map(|wait| wait.reason.clone()),
        until: outcome.wait.as_ref().and_then(|wait| wait.until),
        error: None,
    };
    state_file::save(paths::CHANNEL, outcome.channel.insert(following))
}

pub(super) fn start_line(name: &ChannelName) -> String {
    format!("enable {}, which follows {name}", paths::UPDATE_TIMER)
}

/// Returns the channel that the host had. With `forget`, a plain `upgrade` no longer goes by it either.
pub fn unfollow(forget: bool, options: CommandOptions) -> Result<Option<Following>> {
    let session = Session::without_journal(options)?;
    let known = Following::load(&Root::live()).unwrap_or_default();
    if !session.may_write() {
        return Ok(known);
    }
    update_timer::end()?;
    match known.clone().filter(|_| !forget) {
        Some(known) => state_file::save(
            paths::CHANNEL,
            &Following {
                follows: false,
                error: None,
                ..known
            },
        )?,
        None => files::remove(paths::CHANNEL)?,
    }
    Ok(known)
}
