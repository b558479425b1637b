//! Bytes from a web server or a directory, behind one interface.

use super::location::shown;
use crate::sys::http::{self, Downloader};
use crate::types::{Context, Error, Result};
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::sync::{Arc, OnceLock};
use tough::Bytes;
use url::Url;

const FILE_CHUNK: u64 = 256 << 10;

#[derive(Debug, Clone)]
pub struct Fetcher {
    options: http::Options,
    /// Made on first use, since a directory needs no certificates.
    downloader: Arc<OnceLock<Result<Downloader>>>,
}

pub enum Stream {
    File(File, String),
    Http(Box<http::Body>),
}

impl Fetcher {
    pub fn new(options: http::Options) -> Self {
        Self {
            options,
            downloader: Arc::default(),
        }
    }

    /// `None` if there is no such file. `Stream::start` tells whether the offset was honoured.
    pub async fn open(&self, url: &Url, offset: u64) -> Result<Option<Stream>> {
        if url.scheme() != "file" {
            let downloader = self
                .downloader
                .get_or_init(|| Downloader::new(&self.options))
                .clone()?;
            return Ok(downloader
                .get(url, offset)
                .await?
                .map(|body| Stream::Http(body.into())));
        }
        let path = url
            .to_file_path()
            .map_err(|()| Error::usage(format!("{url} names no file on this host")))?;
        match File::open(path) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                Ok(None)
            }
            file => Ok(Some(Stream::File(
                file.cannot(format_args!("read {}", shown(url)))?,
                shown(url),
            ))),
        }
    }

    /// A whole small file.
    pub async fn read(&self, url: &Url, limit: u64) -> Result<Option<Vec<u8>>> {
        let Some(mut stream) = self.open(url, 0).await? else {
            return Ok(None);
        };
        let mut bytes = Vec::new();
        while let Some(chunk) = stream.chunk().await? {
            bytes.extend(chunk);
            if bytes.len() as u64 > limit {
                return Err(too_long(url, limit));
            }
        }
        Ok(Some(bytes))
    }
}

pub fn too_long(url: &Url, limit: u64) -> Error {
    Error::untrusted(format!(
        "{} is longer than the {limit} bytes that it may have",
        shown(url)
    ))
    .hint("the server or a proxy sends something else; tell the repository's publisher")
}

impl Stream {
    pub fn start(&self) -> u64 {
        match self {
            Self::File(..) => 0,
            Self::Http(body) => body.start,
        }
    }

    pub fn length(&self) -> Option<u64> {
        match self {
            Self::File(file, _) => file.metadata().ok().map(|found| found.len()),
            Self::Http(body) => body.length(),
        }
    }

    pub async fn chunk(&mut self) -> Result<Option<Bytes>> {
        match self {
            Self::Http(body) => body.chunk().await,
            Self::File(file, name) => {
                let mut chunk = Vec::new();
                file.take(FILE_CHUNK)
                    .read_to_end(&mut chunk)
                    .cannot(format_args!("read {name}"))?;
                Ok((!chunk.is_empty()).then(|| chunk.into()))
            }
        }
    }
}
