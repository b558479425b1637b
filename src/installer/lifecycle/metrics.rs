//! The metrics about the package. The service calls this, so it reads only files and starts no process.

use super::following::Following;
use super::journal::Journal;
use super::trial::Trial;
use crate::agent::service::prometheus::{Samples, family, labels, single};
use crate::installer::package;
use crate::installer::repo::Trust;
use crate::sys::Root;

fn seconds(time: jiff::Timestamp) -> u64 {
    time.as_second().cast_unsigned()
}

/// A host that was installed from a bundle has no repository that could be renewed.
fn expiries(trust: &Trust) -> Samples {
    let Some(mirror) = trust.source.mirrors.first().map(ToString::to_string) else {
        return Samples::new();
    };
    let all = trust.expiries.iter();
    all.map(|one| {
        (
            labels(&[("repository", &mirror), ("role", &one.role.to_string())]),
            seconds(one.expires),
        )
    })
    .collect()
}

fn last_look(root: &Root) -> Option<(String, u64)> {
    let channel = Following::load(root)
        .ok()?
        .filter(|channel| channel.follows)?;
    Some((
        labels(&[("channel", &channel.name.to_string())]),
        seconds(channel.looked_at?),
    ))
}

pub fn metrics(root: &Root) -> String {
    let journal = Journal::load(root).unwrap_or_default();
    let trust = Trust::load(root).ok().flatten().unwrap_or_default();
    let version = journal
        .current
        .as_ref()
        .filter(|_| journal.knows_the_program())
        .map_or(package::own_version(), |release| release.version.clone());
    let flag = |name, help, is_set: bool| family(name, help, single(is_set.into()));
    [
        family(
            "version_info",
            "The installed version.",
            vec![(labels(&[("version", &version.to_string())]), 1)],
        ),
        flag(
            "on_trial",
            "1 while the installed version is on trial.",
            Trial::load(root).is_some(),
        ),
        flag(
            "upgrade_unfinished",
            "1 while a change of version runs, or if it was interrupted.",
            journal.pending.is_some(),
        ),
        flag(
            "held",
            "1 if the package manager holds the version.",
            package::is_held(root),
        ),
        flag(
            "withdrawn",
            "1 if the publisher has withdrawn the installed version.",
            trust.yanked.contains(&version),
        ),
        family(
            "rolled_back_timestamp_seconds",
            "When the last change of version was taken back, or 0 if it stayed.",
            single(journal.rolled_back_at.map_or(0, seconds)),
        ),
        family(
            "channel_look_timestamp_seconds",
            "When a follower last read its channel and could act on it.",
            last_look(root).into_iter().collect(),
        ),
        family(
            "root_version",
            "The version of the root that this host trusts, or 0.",
            single(trust.root_version),
        ),
        family(
            "repository_expiry_timestamp_seconds",
            "When the repository metadata that this host last saw expires.",
            expiries(&trust),
        ),
    ]
    .concat()
}
