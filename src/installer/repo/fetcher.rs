//! Reads bytes from a web server or a local folder, behind one interface. It verifies nothing.

use super::location::shown;
use crate::installer::download::http::{self, Downloader, Found, Missing};
use crate::types::{Context, Error, Result};
use std::fs::File;
use std::io::{ErrorKind, Read};
use std::sync::{Arc, OnceLock};
use tough::Bytes;
use url::Url;

const FILE_CHUNK: u64 = 256 << 10;

#[derive(Debug, Clone)]
pub struct Fetcher {
    options: http::HttpOptions,
    /// This is made on first use, since a local folder needs no certificates.
    downloader: Arc<OnceLock<Result<Downloader>>>,
}

/// An open file, local or remote.
pub enum Stream {
    File { file: File, name: String },
    Http(Box<http::Body>),
}

impl Fetcher {
    pub fn new(options: http::HttpOptions) -> Self {
        Self {
            options,
            downloader: Arc::default(),
        }
    }

    /// A source may ignore `offset` and start from the
    /// beginning, which `Stream::start` tells.
    pub async fn open(&self, url: &Url, offset: u64) -> Result<Found<Stream>> {
        if url.scheme() == "file" {
            return open_local(url);
        }
        let downloader = self
            .downloader
            .get_or_init(|| Downloader::new(&self.options))
            .clone()?;
        let body = downloader.get(url, offset).await?;
        Ok(body.map(|body| Stream::Http(body.into())))
    }

    /// Reads a whole file of at most `limit` bytes.
    pub async fn read(&self, url: &Url, limit: u64) -> Result<Found<Vec<u8>>> {
        let mut stream = match self.open(url, 0).await? {
            Ok(stream) => stream,
            Err(missing) => return Ok(Err(missing)),
        };
        let mut bytes = Vec::new();
        while let Some(chunk) = stream.chunk().await? {
            bytes.extend(chunk);
            if bytes.len() as u64 > limit {
                return Err(too_long(url, limit));
            }
        }
        Ok(Ok(bytes))
    }
}

fn open_local(url: &Url) -> Result<Found<Stream>> {
    let name = shown(url);
    let Ok(path) = url.to_file_path() else {
        return Err(Error::usage(format!("{name} names no file on this host")));
    };
    match File::open(path) {
        Ok(file) => Ok(Ok(Stream::File { file, name })),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(Err(Missing::NotThere))
        }
        Err(error) => Err(error).cannot(format_args!("read {name}")),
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
    /// The offset in the file of the first byte that this stream gives.
    pub fn start(&self) -> u64 {
        match self {
            Self::File { .. } => 0,
            Self::Http(body) => body.start,
        }
    }

    /// How many bytes the source says that it will give.
    pub fn length(&self) -> Option<u64> {
        match self {
            Self::File { file, .. } => file.metadata().ok().map(|metadata| metadata.len()),
            Self::Http(body) => body.length(),
        }
    }

    pub fn cached_for(&self) -> std::time::Duration {
        match self {
            Self::File { .. } => std::time::Duration::ZERO,
            Self::Http(body) => body.cached_for(),
        }
    }

    /// The next bytes, or `None` at the end.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>> {
        match self {
            Self::Http(body) => body.chunk().await,
            Self::File { file, name } => {
                let mut chunk = Vec::new();
                file.take(FILE_CHUNK)
                    .read_to_end(&mut chunk)
                    .cannot(format_args!("read {name}"))?;
                if chunk.is_empty() {
                    return Ok(None);
                }
                Ok(Some(chunk.into()))
            }
        }
    }
}
