//! A host's view of a repository with several mirrors.
//!
//! It asks all mirrors at once, takes the newest metadata that verifies, and retries while the
//! failures are temporary. It uses the network, and writes only the packages that it downloads.

use super::catalog::Catalog;
use super::download::{Download, Wanted};
use super::expiry::Expiry;
use super::fetcher::Fetcher;
use super::location::shown;
use super::mirror;
use super::trust::{Anchor, Trust};
use crate::installer::download::http;
use crate::installer::download::retry::Retry;
use crate::installer::download::runtime;
use crate::installer::package::VerifiedPackage;
use crate::types::{Error, Exit, Progress, Result, Sha256, Span};
use futures_util::{StreamExt, stream::FuturesUnordered};
use std::cmp::Reverse;
use std::path::Path;
use std::time::Duration;
use tokio::time::{Instant, timeout, timeout_at};
use url::Url;

/// How long the other mirrors may take once one has answered.
const GRACE: Duration = Duration::from_secs(2);

/// How long a mirror may take to produce the root with a given hash. Until then nothing that it
/// sends is verified, so it could go on sending other roots.
const ROOT_SEARCH_LIMIT: Duration = Duration::from_secs(120);

pub struct Client<'a> {
    fetcher: Fetcher,
    retry_for: Span,
    progress: &'a dyn Progress,
}

/// What came of asking one mirror for its metadata.
struct Attempt {
    /// The mirror's place in the list that the user gave.
    position: usize,
    /// This has every root that verified, even if something later did not.
    trust: Trust,
    outcome: Result<tough::Repository>,
}

impl Attempt {
    /// A newer root ranks highest, then a newer timestamp, then the user's order.
    fn rank(&self) -> impl Ord + use<> {
        let timestamp_version = match &self.outcome {
            Ok(repository) => Some(repository.timestamp().signed.version),
            Err(_) => None,
        };
        (
            self.trust.root_version,
            timestamp_version,
            Reverse(self.position),
        )
    }
}

impl<'a> Client<'a> {
    pub fn new(options: http::HttpOptions, retry_for: Span, progress: &'a dyn Progress) -> Self {
        Self {
            fetcher: Fetcher::new(options),
            retry_for,
            progress,
        }
    }

    fn retry(&self) -> Retry<'a> {
        Retry::new(self.retry_for, self.progress)
    }

    /// What the repository offers. `trust` advances to the newest root that verifies, even when
    /// the result is an error.
    pub fn catalog(&self, mirrors: &[Url], trust: &mut Trust) -> Result<Catalog> {
        let mut retry = self.retry();
        loop {
            let attempts = runtime::block_on(async { Ok(self.ask_all(mirrors, trust).await) })?;
            let Some(best) = attempts.first() else {
                return Err(Error::usage("no repository was named"));
            };
            *trust = best.trust.clone();
            let failures: Vec<Error> = attempts
                .iter()
                .filter_map(|attempt| attempt.outcome.as_ref().err().cloned())
                .collect();

            if let Ok(repository) = &best.outcome {
                for failure in &failures {
                    let warning = format!("{failure}; using another mirror");
                    self.progress.warn(&warning);
                }
                let catalog = Catalog::of(repository, with_first(mirrors, best.position));
                Expiry::warn_of(&catalog.expiries, self.progress);
                return Ok(catalog);
            }
            // If some mirror passed, it did so under an older root than the best one showed. It
            // has to pass again under the newer root, and that round needs no pause.
            if failures.len() == attempts.len() {
                retry.after(failures)?;
            }
        }
    }

    /// Asks every mirror at once, and returns the best attempt first. A mirror that is much slower
    /// than a good one is left out.
    async fn ask_all(&self, mirrors: &[Url], trust: &Trust) -> Vec<Attempt> {
        let mut running = FuturesUnordered::new();
        for (position, mirror) in mirrors.iter().enumerate() {
            running.push(async move {
                let mut trust = trust.clone();
                let outcome = mirror::load(&self.fetcher, mirror, &mut trust).await;
                Attempt {
                    position,
                    trust,
                    outcome,
                }
            });
        }
        let mut attempts = Vec::new();
        while let Some(attempt) = running.next().await {
            let is_good = attempt.outcome.is_ok();
            attempts.push(attempt);
            if is_good {
                break;
            }
        }
        let deadline = Instant::now() + GRACE;
        while let Ok(Some(attempt)) = timeout_at(deadline, running.next()).await {
            attempts.push(attempt);
        }
        attempts.sort_by_key(|attempt| Reverse(attempt.rank()));
        attempts
    }

    /// The trust that begins at the root that the user named. A root that is given by its hash is
    /// fetched from whichever mirror has it first.
    pub fn start_at(&self, mirrors: &[Url], anchor: &Anchor) -> Result<Trust> {
        let hash = match anchor {
            Anchor::Root(trust) => return Ok(Trust::clone(trust)),
            Anchor::Hash(hash) => *hash,
        };
        let mut retry = self.retry();
        loop {
            match runtime::block_on(async { Ok(self.find_root(mirrors, hash).await) })? {
                Ok(trust) => return Ok(trust),
                Err(failures) => retry.after(failures)?,
            }
        }
    }

    async fn find_root(&self, mirrors: &[Url], hash: Sha256) -> Result<Trust, Vec<Error>> {
        let mut running: FuturesUnordered<_> = mirrors
            .iter()
            .map(|mirror| mirror::find_root(&self.fetcher, mirror, hash))
            .collect();
        let mut failures = Vec::new();
        while let Ok(Some(outcome)) = timeout(ROOT_SEARCH_LIMIT, running.next()).await {
            match outcome {
                Ok(trust) => return Ok(trust),
                Err(failure) => failures.push(failure),
            }
        }
        if !running.is_empty() {
            failures.push(Error::temporary("the repository is too slow"));
        }
        Err(failures)
    }

    /// Like `catalog`, for a host that trusts a root already and is given one that it has not
    /// seen. The two roots must lie on one chain of rotations, in either order.
    pub fn catalog_if_related(
        &self,
        mirrors: &[Url],
        trust: &mut Trust,
        anchor: &Anchor,
    ) -> Result<Catalog> {
        let outcome = self.catalog(mirrors, trust);
        // The given root is a later one, and the walk along the chain has just reached it.
        if anchor.is_known_to(trust) {
            return outcome;
        }
        // An outage says nothing about how the roots are related.
        if matches!(&outcome, Err(error) if error.exit != Exit::Untrusted) {
            return outcome;
        }
        // The given root may be an earlier one. Then a walk from there reaches a root of ours.
        let mut from_anchor = self.start_at(mirrors, anchor)?;
        let verifies = self.catalog(mirrors, &mut from_anchor).is_ok();
        if verifies && from_anchor.shares_a_root_with(trust) {
            trust.adopt_roots_of(&from_anchor);
            return outcome;
        }
        Err(
            Error::untrusted("the given root is unrelated to the one that this host trusts")
                .hint("if the host is to follow another repository, add --replace-trust"),
        )
    }

    /// Downloads a package to `target`. It makes no request if `target` is that package already.
    pub fn download(&self, wanted: &Wanted, target: &Path) -> Result<VerifiedPackage> {
        if let Ok(cached) = VerifiedPackage::verify(target, wanted.sha256, "the cached package") {
            return Ok(cached);
        }
        Download::new(&self.fetcher, wanted, target, self.progress).run(self.retry())
    }

    /// Fetches at most `limit` bytes into memory, from the first mirror that has the file right.
    pub fn read(&self, wanted: &Wanted, limit: u64) -> Result<Vec<u8>> {
        let limit = wanted.size.unwrap_or(limit).min(limit);
        let mut retry = self.retry();
        loop {
            match retry.round(&wanted.urls, |url| {
                self.read_from(url, wanted.sha256, limit)
            }) {
                Ok(bytes) => return Ok(bytes),
                Err(failures) => retry.after(failures)?,
            }
        }
    }

    fn read_from(&self, url: &Url, expected: Sha256, limit: u64) -> Result<Vec<u8>> {
        let name = shown(url);
        let bytes = runtime::block_on(self.fetcher.read(url, limit))?.map_err(|missing| {
            let error = Error::failed(format!("{name} is not there"));
            missing.explain(error.hint("check that all of the repository was uploaded"))
        })?;
        let found = Sha256::of(&bytes);
        if found != expected {
            let message = format!("{name} has SHA-256 {found}, but {expected} was expected");
            return Err(Error::untrusted(message)
                .hint("the file was changed or damaged; tell the repository's publisher"));
        }
        Ok(bytes)
    }
}

/// The mirrors, with the one at `position` moved to the front.
fn with_first(mirrors: &[Url], position: usize) -> Vec<Url> {
    let mut ordered = mirrors.to_vec();
    let first = ordered.remove(position);
    ordered.retain(|other| *other != first);
    ordered.insert(0, first);
    ordered
}
