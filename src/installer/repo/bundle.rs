//! A repository in one tar.gz file, for hosts with no network.
//!
//! Writing a bundle reads the repository's folder. Unpacking one writes only to a new temporary
//! folder, which is then verified like any other mirror.

use super::config_name::ConfigName;
use super::expiry::Expiry;
use super::names;
use super::published::PublishedRepository;
use crate::installer::package::{self, Identity};
use crate::sys::{archive, files};
use crate::types::{Context, Error, Result, VersionRequest};
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};
use tempfile::TempDir;

const MAX_UNPACKED: u64 = 8 * package::MAX_SIZE;

/// What goes into a bundle.
pub struct Bundle {
    dir: PathBuf,
    /// The paths to pack, below `dir`.
    members: Vec<String>,
    /// The names of the published files among them.
    pub files: Vec<String>,
    pub expiries: Vec<Expiry>,
}

impl Bundle {
    /// Takes the current metadata, every root, every configuration, and the packages and binaries
    /// that `only` matches.
    pub fn of(dir: &Path, only: Option<&VersionRequest>) -> Result<Self> {
        let published = PublishedRepository::open(dir)?;
        let mut files = published.files();
        if let Some(request) = only {
            files.retain(|name, _| {
                names::version_of(name).is_none_or(|version| request.matches(&version))
            });
        }
        let is_package = |name: &String| Identity::from_file_name(name).is_some();
        let is_config = |name: &String| ConfigName::from_file_name(name).is_some();
        // A repository may hold configurations alone, for hosts that get the package another way.
        let configs_will_do = only.is_none() && files.keys().any(is_config);
        if !files.keys().any(is_package) && !configs_will_do {
            return Err(
                Error::failed(format!("{} has no package to bundle", dir.display()))
                    .hint("add one with `rdma-agent repo add`, or ask for another version"),
            );
        }
        let mut members = published.current_metadata()?;
        for (name, sha256) in &files {
            members.push(names::stored_path(name, *sha256));
        }
        Ok(Self {
            dir: dir.into(),
            members,
            files: files.into_keys().collect(),
            expiries: published.expiries(),
        })
    }

    pub fn write(&self, out: &Path) -> Result<()> {
        archive::create(out, files::PUBLIC, |tar| {
            tar.follow_symlinks(true);
            for member in &self.members {
                tar.append_path_with_name(self.dir.join(member), member)
                    .map_err(|error| io::Error::new(error.kind(), format!("{member}: {error}")))?;
            }
            Ok(())
        })
    }
}

/// Unpacks a bundle into a temporary folder. Nothing in it is trusted yet.
pub fn unpack(bundle: &Path) -> Result<TempDir> {
    // /tmp is often held in memory, so it is no place for gigabytes.
    let dir = tempfile::Builder::new()
        .prefix("rdma-agent-")
        .tempdir_in("/var/tmp")
        .cannot("make a folder in /var/tmp")?;
    let hint = "--bundle takes the tar.gz that `rdma-agent repo bundle` wrote; copy it again";
    copy_members(archive::open(bundle)?, dir.path())
        .cannot(format_args!("unpack {}", bundle.display()))
        .map_err(|error| error.hint(hint))?;
    Ok(dir)
}

fn copy_members(mut archive: tar::Archive<impl Read>, dir: &Path) -> io::Result<()> {
    let mut room = MAX_UNPACKED;
    for entry in archive.entries()? {
        let mut entry = entry?;
        let Some(path) = repository_path(&entry.path()?) else {
            continue;
        };
        if !entry.header().entry_type().is_file() {
            continue;
        }
        if entry.size() > room {
            return Err(io::Error::other("it is too large"));
        }
        room -= entry.size();
        let target = dir.join(path);
        std::fs::create_dir_all(target.parent().unwrap_or(dir))?;
        io::copy(&mut entry, &mut std::fs::File::create(target)?)?;
    }
    if !dir.join("metadata/timestamp.json").exists() {
        return Err(io::Error::other("it holds no repository"));
    }
    Ok(())
}

/// Accepts only a name directly under metadata/ or targets/, so that no member leaves the folder.
fn repository_path(member: &Path) -> Option<PathBuf> {
    let parts: Vec<_> = member
        .components()
        .filter(|part| *part != Component::CurDir)
        .collect();
    let [Component::Normal(folder), Component::Normal(name)] = parts[..] else {
        return None;
    };
    if folder != "metadata" && folder != "targets" {
        return None;
    }
    Some(Path::new(folder).join(name))
}
