//! Records each look at a channel, and starts and stops following it.

use super::execute::update_timer;
use super::following::Following;
use super::outcome::CommandResult;
use super::request::InstallRequest;
use super::session::{CommandOptions, Session};
use crate::installer::repo::channel::ChannelName;
use crate::sys::{Root, files, state_file};
use crate::types::{Result, paths, text};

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
        if outcome.action == super::journal::Operation::None {
            outcome.action = super::journal::Operation::Reconfigure;
        }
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
