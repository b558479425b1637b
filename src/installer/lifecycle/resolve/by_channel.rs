//! Lays what only this host knows over its turn in a channel. It changes nothing.

use crate::host::machine;
use crate::installer::lifecycle::host_state::Present;
use crate::installer::lifecycle::request::InstallRequest;
use crate::installer::lifecycle::session::Session;
use crate::installer::lifecycle::trial::Trial;
use crate::installer::repo::channel::{Channel, Follower, Wait};
use crate::installer::repo::{Catalog, Offer};
use crate::sys::Root;
use crate::types::{Error, Result, VersionRequest, text};
use semver::Version;

fn offer_of<'a>(session: &Session, catalog: &'a Catalog, version: &Version) -> Option<&'a Offer> {
    catalog
        .choose(
            &VersionRequest::Exact(version.clone()),
            session.manager.format(),
        )
        .ok()
}

fn obstacle(session: &Session, catalog: &Catalog, version: &Version) -> Option<String> {
    let Some(offer) = offer_of(session, catalog, version) else {
        return Some(format!("{version} has no package for this host"));
    };
    if let Some(failed) = session.journal.failure_of(&offer.identity.version) {
        return Some(format!("{version} has failed here: {}", failed.reason));
    }
    let was_left = session.journal.left_by_hand.as_ref() == Some(&offer.identity.version);
    was_left.then(|| {
        format!(
            "someone has rolled back from {version}; `rdma-agent upgrade {version}` takes it again"
        )
    })
}

/// Why the host keeps `present` for now, although its turn for `due` has come.
fn reason_to_stay(
    request: &InstallRequest,
    channel: &Channel,
    present: &Present,
    is_withdrawn: bool,
    due: &Version,
) -> Option<Wait> {
    let (installed, wait) = (present.version().number(), |reason, until| {
        Some(Wait { reason, until })
    });
    if request.is_unattended && present.hold.is_some() {
        return wait(
            format!("{installed} is held, so it does not take {due}"),
            None,
        );
    }
    if is_withdrawn {
        return None;
    }
    if installed > due && !channel.has(installed) && !request.choices.allow_downgrade {
        return wait(
            format!("{installed} is newer than the channel's {due}"),
            None,
        );
    }
    // Otherwise the only version to go back to would be one that has not proved itself.
    let trial = Trial::of(&Root::live(), present.version()).filter(|_| request.is_unattended)?;
    wait(
        format!("{installed} is on trial until {}", trial.until),
        Some(trial.until),
    )
}

/// The package to take, if it is another than the installed one, and what the host waits for.
pub fn choose(
    session: &Session,
    request: &InstallRequest,
    catalog: &Catalog,
    channel: &Channel,
    present: Option<&Present>,
) -> Result<(Option<Offer>, Option<Wait>)> {
    let is_withdrawn = present.is_some_and(|present| catalog.yanked.contains(present.version()));
    // A vendor's package cannot follow, so it waits for no wave either.
    let installed =
        present.filter(|present| !is_withdrawn && (present.package.ours || request.is_unattended));
    let host = Follower {
        identity: &machine::identity(&Root::live()),
        installed: installed.map(|present| present.version().number()),
        obstacle: &|version| obstacle(session, catalog, version),
    };
    let turn = channel.turn_of(&host, text::now());
    // With the channel's only release withdrawn, the way off it is the version that the host came from.
    let before = session
        .journal
        .previous
        .as_ref()
        .map(|point| point.release.version.number());
    let way_off =
        before.filter(|before| is_withdrawn && obstacle(session, catalog, before).is_none());
    let Some(due) = turn.version.as_ref().or(way_off) else {
        if installed.is_some() {
            return Ok((None, turn.wait));
        }
        let cause = turn
            .wait
            .map_or("every release has been withdrawn".into(), |wait| {
                wait.reason
            });
        return Err(Error::failed(format!(
            "the channel {} has nothing for this host: {cause}",
            channel.name
        ))
        .hint("its publisher can run `rdma-agent repo release`, or you can name a version"));
    };
    match present.and_then(|present| reason_to_stay(request, channel, present, is_withdrawn, due)) {
        Some(wait) => Ok((None, Some(wait))),
        None => Ok((offer_of(session, catalog, due).cloned(), turn.wait)),
    }
}
