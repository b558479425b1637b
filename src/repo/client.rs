//! Verified metadata from the newest of several mirrors.
//!
//! tough gets a scratch datastore, seeded from `Trust` and read back afterwards. So its writes need
//! not be atomic, and its note of the latest time cannot lock out a host whose clock is set back.

use super::fetcher::Fetcher;
use super::location::{below, shown};
use super::transport::Transport;
use super::{Anchor, Catalog, MAX_METADATA, Trust};
use crate::sys::{http, retry::Retry};
use crate::types::{Context, Error, Exit, Progress, Result, Sha256, Span, text};
use futures_util::{StreamExt, stream::FuturesUnordered};
use std::path::Path;
use std::time::Duration;
use tokio::time::{Instant, timeout_at};
use tough::error::Error as Refusal;
use url::Url;

/// How long the other mirrors may take once one has answered.
const GRACE: Duration = Duration::from_secs(2);
/// Ends a mirror that trickles bytes for ever.
const METADATA_DEADLINE: Duration = Duration::from_secs(120);
const MAX_ROOTS: u64 = 1024;

pub struct Client<'a> {
    pub(super) fetcher: Fetcher,
    pub(super) patience: Span,
    pub(super) progress: &'a dyn Progress,
}

struct Attempt {
    mirror: Url,
    /// With every root that verified, even if something later did not.
    trust: Trust,
    outcome: Result<tough::Repository>,
}

fn refused(mirror: &Url, refusal: &Refusal) -> Error {
    let (cause, hint) = match refusal {
        Refusal::ExpiredMetadata { role, .. } => (
            format!("its {role} metadata has expired"),
            format!(
                "its publisher renews it with `rdma-agent repo refresh`; also check this host's clock, which reads {}",
                text::now()
            ),
        ),
        Refusal::OlderMetadata {
            role,
            current_version,
            new_version,
            ..
        } => (
            format!(
                "its {role} metadata is version {new_version}, older than version {current_version}, which this host has seen"
            ),
            "the mirror is stale or replays old files; update it, or name another with --repo"
                .into(),
        ),
        Refusal::VerifyMetadata { role, .. } => (
            format!("its {role} metadata is not signed by a trusted key"),
            "check that --repo and --trust name the same repository".into(),
        ),
        other => (
            other.to_string(),
            "the repository is damaged or was changed; tell its publisher".into(),
        ),
    };
    Error::untrusted(format!("{} is refused: {cause}", shown(mirror))).hint(hint)
}

fn stored_root_version(datastore: &Path) -> Option<u64> {
    serde_json::from_slice::<serde_json::Value>(&std::fs::read(datastore.join("root.json")).ok()?)
        .ok()?["signed"]["version"]
        .as_u64()
}

impl<'a> Client<'a> {
    pub fn new(options: http::Options, patience: Span, progress: &'a dyn Progress) -> Self {
        Self {
            fetcher: Fetcher::new(options),
            patience,
            progress,
        }
    }

    async fn load(&self, mirror: &Url, trust: &mut Trust) -> Result<tough::Repository> {
        let datastore = tempfile::tempdir().cannot("make a temporary folder")?;
        for (name, text) in [
            ("timestamp.json", &trust.timestamp),
            ("snapshot.json", &trust.snapshot),
        ] {
            text.iter()
                .try_for_each(|text| std::fs::write(datastore.path().join(name), text))
                .cannot("write a temporary file")?;
        }
        let transport = Transport::new(&self.fetcher, mirror);
        // The transport knows the mirror. These only carry file names, and keep secrets out of tough's messages.
        let base = Url::parse("repository:/metadata/").cannot("name the repository")?;
        let root = trust.root.clone();
        let loader =
            tough::RepositoryLoader::new(&root, base.clone(), base).transport(transport.clone());
        let loaded =
            tokio::time::timeout(METADATA_DEADLINE, loader.datastore(datastore.path()).load())
                .await;

        let mut record = transport.record();
        for version in
            trust.root_version + 1..=stored_root_version(datastore.path()).unwrap_or_default()
        {
            let bytes = record
                .files
                .remove(&format!("{version}.root.json"))
                .unwrap_or_default();
            trust.advance_to(String::from_utf8_lossy(&bytes).into())?;
        }
        let repository =
            match loaded.map_err(|_| Error::temporary(format!("{} is too slow", shown(mirror))))? {
                Err(
                    refusal @ (Refusal::DatastoreCreate { .. } | Refusal::DatastoreInit { .. }),
                ) => Err(Error::failed(refusal.to_string())
                    .hint("make room in the folder for temporary files")),
                loaded => loaded.map_err(|refusal| {
                    record
                        .failure
                        .take()
                        .unwrap_or_else(|| refused(mirror, &refusal))
                }),
            }?;
        trust.timestamp =
            Some(serde_json::to_string(repository.timestamp()).cannot("encode the timestamp")?);
        trust.snapshot =
            Some(serde_json::to_string(repository.snapshot()).cannot("encode the snapshot")?);
        trust.yanked = super::yanked_in(&repository.targets().signed);
        Ok(repository)
    }

    async fn round(&self, mirrors: &[Url], trust: &Trust) -> Result<Vec<Attempt>> {
        let attempt = async |mirror: &Url| {
            let mut trust = trust.clone();
            Attempt {
                mirror: mirror.clone(),
                outcome: self.load(mirror, &mut trust).await,
                trust,
            }
        };
        let mut running: FuturesUnordered<_> = mirrors.iter().map(&attempt).collect();
        let (mut done, mut deadline) = (Vec::new(), Instant::now() + METADATA_DEADLINE * 2);
        while let Ok(Some(attempt)) = timeout_at(deadline, running.next()).await {
            if attempt.outcome.is_ok() {
                deadline = deadline.min(Instant::now() + GRACE);
            }
            done.push(attempt);
        }
        // Last is best, and among equals the first that the user named.
        done.sort_by_key(|attempt| {
            let serial = attempt
                .outcome
                .as_ref()
                .ok()
                .map(|repository| repository.timestamp().signed.version);
            (
                attempt.trust.root_version,
                serial,
                mirrors
                    .iter()
                    .rev()
                    .position(|mirror| *mirror == attempt.mirror),
            )
        });
        Ok(done)
    }

    /// Advances `trust` to the newest root that verifies, even when it then fails.
    pub fn catalog(&self, mirrors: &[Url], trust: &mut Trust) -> Result<Catalog> {
        let mut retry = Retry::new(self.patience, self.progress);
        loop {
            let mut attempts = http::block_on(self.round(mirrors, trust))?;
            let failures: Vec<_> = attempts
                .iter()
                .rev()
                .filter_map(|attempt| attempt.outcome.as_ref().err().cloned())
                .collect();
            let Some(best) = attempts.pop() else {
                return Err(Error::usage("no repository was named"));
            };
            *trust = best.trust;
            if let Ok(repository) = best.outcome {
                failures.iter().for_each(|failure| {
                    self.progress
                        .warn(&format!("{failure}; using another mirror"))
                });
                let others = mirrors.iter().filter(|mirror| **mirror != best.mirror);
                let catalog = Catalog::of(
                    &repository,
                    [&best.mirror].into_iter().chain(others).cloned().collect(),
                );
                catalog
                    .expiries
                    .iter()
                    .filter_map(super::Expiry::warning)
                    .for_each(|warning| self.progress.warn(&warning));
                return Ok(catalog);
            }
            // A mirror that passed under an older root has to pass again under the newer one.
            if attempts.iter().all(|attempt| attempt.outcome.is_err()) {
                retry.after(failures)?;
            }
        }
    }

    async fn root_with_hash(&self, mirror: &Url, hash: Sha256) -> Result<Trust> {
        for version in 1..MAX_ROOTS {
            match self
                .fetcher
                .read(
                    &below(mirror, &format!("metadata/{version}.root.json")),
                    MAX_METADATA,
                )
                .await?
            {
                Some(bytes) if Sha256::of(&bytes) == hash => {
                    return Trust::starting_at(String::from_utf8_lossy(&bytes).into());
                }
                Some(_) => (),
                None if version == 1 => {
                    return Err(Error::failed(format!(
                        "{} has no metadata/1.root.json",
                        shown(mirror)
                    ))
                    .hint("--repo takes the folder that holds metadata/ and targets/"));
                }
                None => break,
            }
        }
        Err(Error::untrusted(format!("{} has no root with SHA-256 {hash}", shown(mirror)))
            .hint("take --trust-sha256 from the line that `rdma-agent repo add` printed for this repository"))
    }

    /// Trust that begins at the user's word.
    pub fn start_at(&self, mirrors: &[Url], anchor: &Anchor) -> Result<Trust> {
        let hash = match anchor {
            Anchor::Root(trust) => return Ok(Trust::clone(trust)),
            Anchor::Hash(hash) => *hash,
        };
        let mut retry = Retry::new(self.patience, self.progress);
        loop {
            let mut failures = Vec::new();
            let found = http::block_on(async {
                let mut running: FuturesUnordered<_> = mirrors
                    .iter()
                    .map(|mirror| self.root_with_hash(mirror, hash))
                    .collect();
                while let Ok(Some(outcome)) =
                    tokio::time::timeout(METADATA_DEADLINE, running.next()).await
                {
                    match outcome {
                        Ok(trust) => return Ok(Some(trust)),
                        Err(failure) => failures.push(failure),
                    }
                }
                failures.extend(
                    (!running.is_empty()).then(|| Error::temporary("the repository is too slow")),
                );
                Ok(None)
            })?;
            match found {
                Some(trust) => return Ok(trust),
                None => retry.after(failures)?,
            }
        }
    }

    /// Like `catalog`, for a host that trusts a root already and is now given one that it has not seen.
    /// The two must lie on one chain, in either order.
    pub fn catalog_if_related(
        &self,
        mirrors: &[Url],
        trust: &mut Trust,
        anchor: &Anchor,
    ) -> Result<Catalog> {
        let outcome = self.catalog(mirrors, trust);
        if anchor.is_known_to(trust)
            || outcome
                .as_ref()
                .is_err_and(|error| error.exit != Exit::Untrusted)
        {
            return outcome;
        }
        let mut other = self.start_at(mirrors, anchor)?;
        if self.catalog(mirrors, &mut other).is_ok() && other.shares_a_root_with(trust) {
            trust.adopt_roots_of(&other);
            return outcome;
        }
        Err(
            Error::untrusted("the given root is unrelated to the one that this host trusts")
                .hint("if the host is to follow another repository, add --replace-trust"),
        )
    }
}
