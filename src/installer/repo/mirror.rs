//! Fetches and verifies the metadata of one mirror, once. It writes only to a temporary folder.
//!
//! The `tough` crate does the verifying, and keeps what it has seen in a folder that it calls its
//! datastore. We give it a scratch folder, filled from `Trust` and read back afterwards. That way
//! its writes need not be atomic, and its note of the latest time cannot lock out a host whose
//! clock is set back.

use super::expiry::Expiry;
use super::fetcher::Fetcher;
use super::location::{below, shown};
use super::metadata::{self, MAX_METADATA};
use super::transport::Transport;
use super::trust::Trust;
use crate::types::{Context, Error, Result, Sha256, text};
use std::path::Path;
use tempfile::TempDir;
use tough::error::Error as Refusal;
use url::Url;

const MAX_ROOTS: u64 = 1024;

/// Verifies the mirror's metadata against `trust`, and records in `trust` what was seen.
///
/// Each newer root that verifies is recorded even if a later file is refused, because a rotation
/// revokes keys whatever else is wrong.
pub async fn load(fetcher: &Fetcher, mirror: &Url, trust: &mut Trust) -> Result<tough::Repository> {
    let datastore = datastore_from(trust)?;
    let kept = trust.snapshot.clone().zip(trust.targets.clone());
    let kept = kept
        .map(|(snapshot, targets)| vec![("snapshot.json", snapshot), ("targets.json", targets)]);
    let transport = Transport::new(fetcher, mirror, kept.unwrap_or_default());
    // The transport knows the mirror. This URL only carries file names, which keeps the mirror's
    // credentials out of tough's messages.
    let base = Url::parse("repository:/metadata/").cannot("name the repository")?;
    let root = trust.root.clone();
    let loader = tough::RepositoryLoader::new(&root, base.clone(), base)
        .transport(transport.clone())
        .datastore(datastore.path());
    let loaded = loader.load().await;

    let newest_root = stored_root_version(datastore.path()).unwrap_or_default();
    for version in trust.root_version + 1..=newest_root {
        let bytes = transport.take_file(&format!("{version}.root.json"));
        trust.advance_to(String::from_utf8_lossy(&bytes).into())?;
    }

    let repository =
        loaded.map_err(|refusal| explain(mirror, &refusal, transport.take_failure()))?;
    let timestamp = serde_json::to_string(repository.timestamp()).cannot("encode the timestamp")?;
    let fetched = |version, role: &str| {
        let prefix = if repository.root().signed.consistent_snapshot {
            format!("{version}.")
        } else {
            String::new()
        };
        String::from_utf8(transport.take_file(&format!("{prefix}{role}.json"))).ok()
    };
    trust.timestamp = Some(timestamp);
    trust.snapshot = fetched(repository.snapshot().signed.version, "snapshot");
    trust.targets = fetched(repository.targets().signed.version, "targets");
    trust.yanked = metadata::yanked_in(&repository.targets().signed);
    trust.expiries = Expiry::all_of(&repository);
    Ok(repository)
}

/// A datastore that holds the newest metadata seen, so that tough refuses anything older.
fn datastore_from(trust: &Trust) -> Result<TempDir> {
    let datastore = tempfile::tempdir().cannot("make a temporary folder")?;
    for (name, text) in [
        ("timestamp.json", &trust.timestamp),
        ("snapshot.json", &trust.snapshot),
    ] {
        if let Some(text) = text {
            std::fs::write(datastore.path().join(name), text).cannot("write a temporary file")?;
        }
    }
    Ok(datastore)
}

/// The version of the newest root that tough has verified.
fn stored_root_version(datastore: &Path) -> Option<u64> {
    let bytes = std::fs::read(datastore.join("root.json")).ok()?;
    let root: serde_json::Value = serde_json::from_slice(&bytes).ok()?;
    root["signed"]["version"].as_u64()
}

/// Says why tough gave up. If the last fetch failed, that failure is the real cause.
fn explain(mirror: &Url, refusal: &Refusal, fetch_failure: Option<Error>) -> Error {
    if let Refusal::DatastoreCreate { .. } | Refusal::DatastoreInit { .. } = refusal {
        return Error::failed(refusal.to_string()).hint(
            "free some space in the folder for temporary files, then run the same command again",
        );
    }
    if let Some(failure) = fetch_failure {
        return failure;
    }
    let refused =
        |cause: String| Error::untrusted(format!("{} is refused: {cause}", shown(mirror)));
    match refusal {
        Refusal::ExpiredMetadata { role, .. } => {
            let remedy = super::expiry::renewing_command(*role);
            refused(format!("its {role} metadata has expired")).hint(format!(
                "ask its publisher to run `rdma-agent repo {remedy}`; also check this host's \
                 clock, which reads {}",
                text::now()
            ))
        }
        Refusal::OlderMetadata {
            role,
            current_version,
            new_version,
            ..
        } => refused(format!(
            "its {role} metadata is version {new_version}, older than version {current_version}, \
             which this host has seen"
        ))
        .hint("the mirror is stale or replays old files; update it, or name another with --repo"),
        Refusal::VerifyMetadata { role, .. } => refused(format!(
            "its {role} metadata is not signed by a trusted key"
        ))
        .hint("check that --repo and --trust name the same repository"),
        other => refused(other.to_string())
            .hint("the repository is damaged or was changed; tell its publisher"),
    }
}

/// Looks through the mirror's roots for the one with this hash, and starts trusting there.
pub async fn find_root(fetcher: &Fetcher, mirror: &Url, hash: Sha256) -> Result<Trust> {
    for version in 1..MAX_ROOTS {
        let url = below(mirror, &format!("metadata/{version}.root.json"));
        let bytes = match fetcher.read(&url, MAX_METADATA).await? {
            Ok(bytes) => bytes,
            Err(_) if version > 1 => break,
            Err(missing) => {
                let error = Error::failed(format!("{} has no metadata/1.root.json", shown(mirror)));
                let hint = "--repo takes the folder that holds metadata/ and targets/";
                return Err(missing.explain(error.hint(hint)));
            }
        };
        if Sha256::of(&bytes) == hash {
            return Trust::starting_at(String::from_utf8_lossy(&bytes).into());
        }
    }
    let message = format!("{} has no root with SHA-256 {hash}", shown(mirror));
    Err(Error::untrusted(message).hint(
        "take --trust-sha256 from the line that `rdma-agent repo add` printed for this repository",
    ))
}
