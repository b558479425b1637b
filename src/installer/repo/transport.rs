//! Lets the `tough` crate read one mirror's metadata through our `Fetcher`.
//!
//! It also keeps two things that tough would not hand back: the exact bytes of each file, and our
//! own error for a failed fetch.

use super::fetcher::Fetcher;
use super::location::{below, shown};
use super::metadata::MAX_METADATA;
use crate::types::Error;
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
}

impl Transport {
    pub fn new(fetcher: &Fetcher, mirror: &Url) -> Self {
        Self {
            fetcher: fetcher.clone(),
            mirror: mirror.clone(),
            record: Arc::default(),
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

    async fn fetch_and_record(&self, name: &str) -> Result<Bytes, TransportErrorKind> {
        let url = below(&self.mirror, &format!("metadata/{name}"));
        let fetched = self.fetcher.read(&url, MAX_METADATA).await;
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
