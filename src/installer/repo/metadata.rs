//! Reads and fills the fields of TUF metadata that both hosts and publishers need. It does no I/O.

use super::channel::Channel;
use crate::types::{Context, Result};
use crate::types::{Sha256, Version};
use serde::Serialize;
use tough::schema::Signed;
use tough::schema::{Hashes, Target, Targets};

/// The size of the largest metadata file that is read.
pub const MAX_METADATA: u64 = 10 << 20;

/// The version of the TUF specification that our metadata follows.
pub const SPEC_VERSION: &str = "1.0.31";

/// Our own key in targets.json, which lists the withdrawn versions.
const YANKED: &str = "x-yanked";

pub fn yanked_in(targets: &Targets) -> Vec<Version> {
    let Some(list) = targets._extra.get(YANKED) else {
        return Vec::new();
    };
    serde_json::from_value(list.clone()).unwrap_or_default()
}

pub fn set_yanked(targets: &mut Targets, versions: &[Version]) {
    if versions.is_empty() {
        targets._extra.remove(YANKED);
    } else {
        let list = versions.iter().map(ToString::to_string).collect();
        targets._extra.insert(YANKED.into(), list);
    }
}

/// A channel's entry in the targets repeats its file, which spares hosts a request.
pub const CHANNEL: &str = "channel";

pub fn channels_in(targets: &Targets) -> Vec<Channel> {
    let stored = targets
        .targets
        .values()
        .filter_map(|target| target.custom.get(CHANNEL));
    let mut channels: Vec<Channel> = stored
        .filter_map(|value| serde_json::from_value(value.clone()).ok())
        .collect();
    channels.sort_by_key(|channel| channel.name.clone());
    channels
}

pub fn file_of<T: Serialize>(signed: &Signed<T>) -> Result<Vec<u8>> {
    // Going through a `Value` sorts the keys, so that equal content gives equal bytes.
    let document = serde_json::to_value(signed).cannot("encode the metadata")?;
    Ok(format!("{document:#}\n").into())
}

pub fn hashes(sha256: Sha256) -> Hashes {
    Hashes {
        sha256: sha256.0.to_vec().into(),
        _extra: Default::default(),
    }
}

/// Returns `None` if the listed hash has the wrong length.
pub fn sha256_of(target: &Target) -> Option<Sha256> {
    let bytes = target.hashes.sha256.as_ref().try_into().ok()?;
    Some(Sha256(bytes))
}
