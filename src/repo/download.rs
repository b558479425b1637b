//! A package by its hash: streamed to disk, resumed, and taken from whichever mirror has it right.

use super::Client;
use super::fetcher::too_long;
use super::location::shown;
use crate::package::{self, VerifiedPackage};
use crate::sys::{files, http, retry::Retry};
use crate::types::{Context, Error, Exit, Result, Sha256};
use std::fs::File;
use std::io::Write;
use std::path::Path;
use url::Url;

pub struct Wanted {
    pub urls: Vec<Url>,
    pub sha256: Sha256,
    /// Known when it is signed.
    pub size: Option<u64>,
}

fn size_of(path: &Path) -> u64 {
    path.metadata().map_or(0, |found| found.len())
}

impl Client<'_> {
    /// Returns whether bytes from before were kept.
    async fn fill(&self, url: &Url, wanted: &Wanted, partial: &Path) -> Result<bool> {
        let missing =
            || Error::failed(format!("{} is not there", shown(url))).hint("check the address");
        let mut stream = self
            .fetcher
            .open(url, size_of(partial))
            .await?
            .ok_or_else(missing)?;
        let (start, limit) = (stream.start(), wanted.size.unwrap_or(package::MAX_SIZE));
        let announced = stream.length().map(|length| length.saturating_add(start));
        if announced.is_some_and(|total| total > limit) {
            return Err(too_long(url, limit));
        }
        let total = wanted.size.or(announced);
        files::require_space(partial, total.unwrap_or_default().saturating_sub(start))?;
        let writing = format!("write {}", partial.display());
        let mut file = File::options()
            .append(true)
            .create(true)
            .open(partial)
            .cannot(&writing)?;
        file.set_len(start).cannot(&writing)?;
        let mut done = start;
        while let Some(chunk) = stream.chunk().await? {
            done += chunk.len() as u64;
            if done > limit {
                return Err(too_long(url, limit));
            }
            file.write_all(&chunk).cannot(&writing)?;
            self.progress.advance(
                &format!("downloaded {}", indicatif::HumanBytes(done)),
                done,
                total,
            );
        }
        Ok(start > 0)
    }

    fn download_from(&self, url: &Url, wanted: &Wanted, partial: &Path) -> Result<VerifiedPackage> {
        let filled = http::block_on(self.fill(url, wanted, partial));
        self.progress.finish();
        let resumed = filled.as_ref().is_ok_and(|resumed| *resumed);
        let verified =
            filled.and_then(|_| VerifiedPackage::verify(partial, wanted.sha256, &shown(url)));
        if verified
            .as_ref()
            .is_err_and(|error| error.exit != Exit::Temporary)
        {
            files::remove(partial)?;
            // The bytes from before may have been the bad ones.
            if resumed {
                return self.download_from(url, wanted, partial);
            }
        }
        verified
    }

    /// Makes no request if `target` is that package already.
    pub fn download(&self, wanted: &Wanted, target: &Path) -> Result<VerifiedPackage> {
        if let Ok(cached) = VerifiedPackage::verify(target, wanted.sha256, "the cached package") {
            return Ok(cached);
        }
        target.parent().map(files::create_dir).transpose()?;
        let partial = target.with_extension("part");
        let (mut retry, mut furthest) =
            (Retry::new(self.patience, self.progress), size_of(&partial));
        loop {
            let mut failures: Vec<Error> = Vec::new();
            for url in &wanted.urls {
                failures.last().inspect(|failure| {
                    self.progress
                        .warn(&format!("{failure}; using another mirror"))
                });
                match self.download_from(url, wanted, &partial) {
                    Ok(package) => return package.move_to(target.into()),
                    Err(failure) => failures.push(failure),
                }
            }
            if size_of(&partial) > furthest {
                furthest = size_of(&partial);
                retry.reset();
            }
            retry.after(failures)?;
        }
    }
}
