//! Downloads one package whose hash is known, from whichever mirror has it right.
//!
//! The bytes go to a partial file beside the target, which a later mirror or a later run resumes.
//! The file gets the target's name only once it is verified. Nothing else is written.

use super::fetcher::{Fetcher, too_long};
use super::location::shown;
use crate::package::{self, VerifiedPackage};
use crate::sys::{files, http, pace, retry::Retry};
use crate::types::{Context, Error, Exit, Progress, Result, Sha256};
use indicatif::HumanBytes;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use url::Url;

/// A file to download.
pub struct Wanted {
    /// The same file on each mirror, in the order in which to try them.
    pub urls: Vec<Url>,
    pub sha256: Sha256,
    /// A repository signs the size. For `--package` it is unknown.
    pub size: Option<u64>,
}

pub struct Download<'a> {
    fetcher: &'a Fetcher,
    wanted: &'a Wanted,
    target: &'a Path,
    partial: PathBuf,
    progress: &'a dyn Progress,
}

impl<'a> Download<'a> {
    pub fn new(
        fetcher: &'a Fetcher,
        wanted: &'a Wanted,
        target: &'a Path,
        progress: &'a dyn Progress,
    ) -> Self {
        Self {
            fetcher,
            wanted,
            target,
            partial: target.with_extension("part"),
            progress,
        }
    }

    /// Tries each mirror in turn, and starts another round for as long as `retry` allows.
    pub fn run(&self, mut retry: Retry) -> Result<VerifiedPackage> {
        if let Some(dir) = self.target.parent() {
            files::create_dir(dir)?;
        }
        let mut furthest = self.bytes_so_far();
        loop {
            let mut failures: Vec<Error> = Vec::new();
            for url in &self.wanted.urls {
                if let Some(failure) = failures.last() {
                    let warning = format!("{failure}; using another mirror");
                    self.progress.warn(&warning);
                }
                match self.try_mirror(url) {
                    Ok(package) => return package.move_to(self.target.into()),
                    Err(failure) => failures.push(failure),
                }
            }
            // A link that keeps breaking gets there in the end, as long as it makes real progress.
            // A few bytes in each round do not count, or they would hold us for ever.
            if self.bytes_so_far() >= furthest + pace::QUOTA {
                furthest = self.bytes_so_far();
                retry.reset();
            }
            retry.after(failures)?;
        }
    }

    fn bytes_so_far(&self) -> u64 {
        self.partial.metadata().map_or(0, |file| file.len())
    }

    fn try_mirror(&self, url: &Url) -> Result<VerifiedPackage> {
        let filled = http::block_on(self.fill(url));
        self.progress.finish();
        let was_resumed = matches!(filled, Ok(start) if start > 0);
        let verified = filled
            .and_then(|_| VerifiedPackage::verify(&self.partial, self.wanted.sha256, &shown(url)));
        if matches!(&verified, Err(error) if error.exit != Exit::Temporary) {
            files::remove(&self.partial)?;
            // The bytes from before may have been the bad ones.
            if was_resumed {
                return self.try_mirror(url);
            }
        }
        verified
    }

    /// Completes the partial file from `url`, and returns the offset at which the mirror began.
    async fn fill(&self, url: &Url) -> Result<u64> {
        let Some(mut stream) = self.fetcher.open(url, self.bytes_so_far()).await? else {
            let message = format!("{} is not there", shown(url));
            return Err(Error::failed(message).hint("check the address"));
        };
        let start = stream.start();
        let limit = self.wanted.size.unwrap_or(package::MAX_SIZE);
        let announced = stream.length().map(|length| length.saturating_add(start));
        if announced.is_some_and(|total| total > limit) {
            return Err(too_long(url, limit));
        }
        let total = self.wanted.size.or(announced);
        let still_to_come = total.unwrap_or_default().saturating_sub(start);
        files::require_space(&self.partial, still_to_come)?;

        let action = format!("write {}", self.partial.display());
        let mut file = File::options()
            .append(true)
            .create(true)
            .open(&self.partial)
            .cannot(&action)?;
        file.set_len(start).cannot(&action)?;
        let mut done = start;
        while let Some(chunk) = stream.chunk().await? {
            done += chunk.len() as u64;
            if done > limit {
                return Err(too_long(url, limit));
            }
            file.write_all(&chunk).cannot(&action)?;
            let label = format!("downloaded {}", HumanBytes(done));
            self.progress.advance(&label, done, total);
        }
        Ok(start)
    }
}
