//! How tough reads one mirror's metadata.

use super::MAX_METADATA;
use super::fetcher::Fetcher;
use super::location::{below, shown};
use crate::types::Error;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use tough::{TransportError, TransportErrorKind, TransportStream};
use url::Url;

/// What tough would not hand back.
#[derive(Debug, Default)]
pub struct Record {
    /// By name and byte for byte, not yet verified.
    pub files: HashMap<String, Vec<u8>>,
    /// Why the latest fetch failed, if it did.
    pub failure: Option<Error>,
}

#[derive(Debug, Clone)]
pub struct Transport {
    fetcher: Fetcher,
    mirror: Url,
    record: Arc<Mutex<Record>>,
}

impl Transport {
    pub fn new(fetcher: &Fetcher, mirror: &Url) -> Self {
        Self {
            fetcher: fetcher.clone(),
            mirror: mirror.clone(),
            record: Arc::default(),
        }
    }

    pub fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn missing(&self, name: &str) -> Error {
        Error::failed(format!("{} has no metadata/{name}", shown(&self.mirror)))
            .hint("--repo takes the folder that holds metadata/ and targets/; check that all of it was uploaded")
    }
}

#[tough::async_trait]
impl tough::Transport for Transport {
    async fn fetch(&self, url: Url) -> Result<TransportStream, TransportError> {
        let name = url.path().rsplit('/').next().unwrap_or_default();
        let fetched = self
            .fetcher
            .read(
                &below(&self.mirror, &format!("metadata/{name}")),
                MAX_METADATA,
            )
            .await;
        let (item, failure) = match fetched {
            Ok(Some(bytes)) => {
                self.record().files.insert(name.into(), bytes.clone());
                (Ok(bytes.into()), None)
            }
            // Every walk along the roots ends at one that is not there.
            Ok(None) => (
                Err(TransportErrorKind::FileNotFound),
                (!name.ends_with(".root.json")).then(|| self.missing(name)),
            ),
            Err(error) => (Err(TransportErrorKind::Other), Some(error)),
        };
        self.record().failure = failure;
        // tough takes any error outside the stream for "no newer root", which would let an outage hide a rotation.
        Ok(Box::pin(futures_util::stream::iter([
            item.map_err(|kind| TransportError::new(kind, &url))
        ])))
    }
}
