//! Lets the `tough` crate read one mirror's metadata through our `Fetcher`.
//!
//! It also keeps two things that tough would not hand back: the exact bytes of each file, and our
//! own error for a failed fetch.

use super::fetcher::Fetcher;
use super::location::{below, shown};
use super::metadata::MAX_METADATA;
use crate::types::{Error, Sha256};
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tough::{Bytes, TransportError, TransportErrorKind, TransportStream};
use url::Url;

#[derive(Debug, Default)]
struct FetchedFiles {
    /// The fetched files by name. They are not verified.
    files: HashMap<String, Vec<u8>>,
    /// Why the latest fetch failed, if it did.
    failure: Option<Error>,
}

/// Clones share one record.
#[derive(Debug, Clone)]
pub struct Transport {
    fetcher: Fetcher,
    mirror: Url,
    record: Arc<Mutex<FetchedFiles>>,
    /// Files from an earlier visit, by the end of their names.
    kept: Vec<(&'static str, String)>,
}

impl Transport {
    pub fn new(fetcher: &Fetcher, mirror: &Url, kept: Vec<(&'static str, String)>) -> Self {
        Self {
            fetcher: fetcher.clone(),
            mirror: mirror.clone(),
            record: Arc::default(),
            kept,
        }
    }

    /// The bytes that the mirror sent for this file, or none if it was not fetched.
    pub fn take_file(&self, name: &str) -> Vec<u8> {
        self.record().files.remove(name).unwrap_or_default()
    }

    /// Why the latest fetch failed, if it did.
    pub fn take_failure(&self) -> Option<Error> {
        self.record().failure.take()
    }

    fn record(&self) -> MutexGuard<'_, FetchedFiles> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A kept file serves if one that was fetched before it names its hash. tough verifies it like any other.
    fn kept_copy(&self, name: &str) -> Option<Vec<u8>> {
        let (_, text) = self
            .kept
            .iter()
            .find(|(suffix, _)| name.ends_with(suffix))?;
        let hash = Sha256::of(text).to_string();
        let is_named = self
            .record()
            .files
            .values()
            .any(|file| memchr::memmem::find(file, hash.as_bytes()).is_some());
        is_named.then(|| text.clone().into())
    }

    async fn fetch_and_record(&self, name: &str) -> Result<Bytes, TransportErrorKind> {
        let url = below(&self.mirror, &format!("metadata/{name}"));
        let fetched = match self.kept_copy(name) {
            Some(bytes) => Ok(Ok(bytes)),
            None => self.fetcher.read(&url, MAX_METADATA).await,
        };
        let mut record = self.record();
        record.failure = None;
        match fetched {
            Ok(Ok(bytes)) => {
                record.files.insert(name.into(), bytes.clone());
                Ok(bytes.into())
            }
            Ok(Err(missing)) => {
                // Every walk along the roots ends at one that is not there, which is no failure.
                if !name.ends_with(".root.json") {
                    record.failure = Some(missing.explain(self.missing(name)));
                }
                Err(TransportErrorKind::FileNotFound)
            }
            Err(error) => {
                record.failure = Some(error);
                Err(TransportErrorKind::Other)
            }
        }
    }

    fn missing(&self, name: &str) -> Error {
        Error::failed(format!("{} has no metadata/{name}", shown(&self.mirror))).hint(
            "--repo takes the folder that holds metadata/ and targets/; check that all of it was \
             uploaded",
        )
    }
}

#[tough::async_trait]
impl tough::Transport for Transport {
    async fn fetch(&self, url: Url) -> Result<TransportStream, TransportError> {
        let name = url.path().rsplit('/').next().unwrap_or_default();
        let fetched = self.fetch_and_record(name).await;
        let item = fetched.map_err(|kind| TransportError::new(kind, &url));
        // The error goes inside the stream. tough takes any error outside it to mean "there is no
        // newer root", which would let an outage hide a rotation.
        Ok(Box::pin(futures_util::stream::iter([item])))
    }
}
