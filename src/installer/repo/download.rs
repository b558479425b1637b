//! Downloads one package whose hash is known, from whichever mirror has it right.
//!
//! The bytes go to a partial file beside the target, which a later mirror or a later run resumes.
//! A mirror that fails can only lose the bytes that it sent itself. The file gets the target's
//! name once it is verified, and nothing is written outside the target's folder.

use super::fetcher::{Fetcher, Stream, too_long};
use super::location::shown;
use crate::installer::download::pace;
use crate::installer::download::retry::Retry;
use crate::installer::download::runtime;
use crate::installer::package::{self, VerifiedPackage};
use crate::sys::files;
use crate::types::{Context, Error, Exit, Progress, Result, Sha256};
use indicatif::HumanBytes;
use std::fs::File;
use std::io::{self, Write};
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
    /// Takes the bytes of a mirror that cannot resume, so that `partial` is safe meanwhile.
    restarted: PathBuf,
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
            restarted: target.with_extension("restart"),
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
            let failures = match retry.round(&self.wanted.urls, |url| self.try_mirror(url)) {
                Ok(package) => return self.finish(package),
                Err(failures) => failures,
            };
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
        size_of(&self.partial)
    }

    fn finish(&self, package: VerifiedPackage) -> Result<VerifiedPackage> {
        let package = package.move_to(self.target.into())?;
        files::remove(&self.partial)?;
        files::remove(&self.restarted)?;
        Ok(package)
    }

    fn try_mirror(&self, url: &Url) -> Result<VerifiedPackage> {
        let offset = self.bytes_so_far();
        let stream = runtime::block_on(self.fetcher.open(url, offset))?.map_err(|missing| {
            let message = format!("{} is not there", shown(url));
            missing.explain(Error::failed(message).hint("check the address"))
        })?;
        let start = stream.start();
        let path = if start == offset {
            &self.partial
        } else {
            &self.restarted
        };

        let received = runtime::block_on(self.receive(url, stream, path));
        self.progress.finish();
        if let Err(error) = received {
            if error.exit == Exit::Temporary {
                self.keep_the_longer_file(path)?;
            } else {
                cut_back(path, start)?;
            }
            return Err(error);
        }

        let verified = VerifiedPackage::verify(path, self.wanted.sha256, &shown(url));
        if verified.is_ok() {
            self.progress.step(&format!("downloaded {}", shown(url)));
        } else {
            files::remove(path)?;
            // The bytes from before may have been the bad ones, so this mirror gets a fresh start.
            if start > 0 {
                return self.try_mirror(url);
            }
        }
        verified
    }

    /// After a transfer into `path` has broken off, leaves one partial file.
    fn keep_the_longer_file(&self, path: &Path) -> Result<()> {
        if path == self.partial {
            Ok(())
        } else if size_of(path) > self.bytes_so_far() {
            files::rename(path, &self.partial)
        } else {
            files::remove(path)
        }
    }

    /// Writes the stream into `path`, from the offset at which the stream starts.
    async fn receive(&self, url: &Url, mut stream: Stream, path: &Path) -> Result<()> {
        let start = stream.start();
        let limit = self.wanted.size.unwrap_or(package::MAX_SIZE);
        let announced = stream.length().map(|length| length.saturating_add(start));
        if announced.is_some_and(|total| total > limit) {
            return Err(too_long(url, limit));
        }
        let total = self.wanted.size.or(announced);
        let still_to_come = total.unwrap_or_default().saturating_sub(start);
        files::require_space(path, still_to_come)?;

        let action = format!("write {}", path.display());
        let mut file = open_at(path, start).cannot(&action)?;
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
        Ok(())
    }
}

fn size_of(path: &Path) -> u64 {
    path.metadata().map_or(0, |file| file.len())
}

/// Opens a file for appending, and drops whatever it holds beyond `length`.
fn open_at(path: &Path, length: u64) -> io::Result<File> {
    let file = File::options().append(true).create(true).open(path)?;
    file.set_len(length)?;
    Ok(file)
}

/// Takes back what a failed transfer added to a file that had `length` bytes before.
fn cut_back(path: &Path, length: u64) -> Result<()> {
    if length == 0 {
        return files::remove(path);
    }
    open_at(path, length).cannot(format_args!("write {}", path.display()))?;
    Ok(())
}
