//! A repository in one tar.gz, for hosts with no network.

use super::published::Published;
use super::{Catalog, Expiry, location::below, publish::version_of};
use crate::package::{self, Identity};
use crate::sys::{archive, files};
use crate::types::{Context, Error, Result, VersionRequest};
use std::io;
use std::path::{Component, Path};
use tempfile::TempDir;

const MAX_UNPACKED: u64 = 8 * package::MAX_SIZE;

pub struct Bundled {
    pub files: Vec<String>,
    pub expiries: Vec<Expiry>,
}

/// Holds the current metadata, every root, and the packages and binaries that `only` matches.
pub fn write(
    dir: &Path,
    only: Option<&VersionRequest>,
    out: &Path,
    dry_run: bool,
) -> Result<Bundled> {
    let published = Published::open(dir)?;
    let is_wanted = |name: &str| {
        only.zip(version_of(name))
            .is_none_or(|(request, version)| request.matches(&version))
    };
    let targets: Vec<_> = published
        .files()
        .into_iter()
        .filter(|(name, _)| is_wanted(name))
        .collect();
    if !targets
        .iter()
        .any(|(name, _)| Identity::from_file_name(name).is_some())
    {
        return Err(
            Error::failed(format!("{} has no package to bundle", dir.display()))
                .hint("add one with `rdma-agent repo add`, or ask for another version"),
        );
    }
    let mut members = published.current_metadata()?;
    members.extend(
        targets
            .iter()
            .map(|(name, hash)| format!("targets/{hash}.{name}")),
    );
    if !dry_run {
        archive::create(out, files::PUBLIC, |tar| {
            tar.follow_symlinks(true);
            let named = |member: &str, error: io::Error| {
                io::Error::new(error.kind(), format!("{member}: {error}"))
            };
            members.iter().try_for_each(|member| {
                tar.append_path_with_name(dir.join(member), member)
                    .map_err(|error| named(member, error))
            })
        })?;
    }
    Ok(Bundled {
        files: targets.into_iter().map(|(name, _)| name).collect(),
        expiries: published.expiries(),
    })
}

/// Takes only plain files directly under metadata/ and targets/. Nothing in it is trusted yet.
pub fn unpack(bundle: &Path) -> Result<TempDir> {
    // /tmp is often held in memory.
    let dir = tempfile::Builder::new()
        .prefix("rdma-agent-")
        .tempdir_in("/var/tmp")
        .cannot("make a folder in /var/tmp")?;
    let mut archive = archive::open(bundle)?;
    let mut unpack_all = || -> io::Result<()> {
        let mut room = MAX_UNPACKED;
        for entry in archive.entries()? {
            let mut entry = entry?;
            let path = entry.path()?.into_owned();
            let parts: Vec<_> = path
                .components()
                .filter(|part| *part != Component::CurDir)
                .collect();
            let [Component::Normal(folder), Component::Normal(name)] = parts[..] else {
                continue;
            };
            if entry.header().entry_type().is_file()
                && (folder == "metadata" || folder == "targets")
            {
                room = room
                    .checked_sub(entry.size())
                    .ok_or_else(|| io::Error::other("it is too large"))?;
                std::fs::create_dir_all(dir.path().join(folder))?;
                io::copy(
                    &mut entry,
                    &mut std::fs::File::create(dir.path().join(folder).join(name))?,
                )?;
            }
        }
        dir.path()
            .join("metadata/timestamp.json")
            .metadata()
            .map(drop)
            .map_err(|_| io::Error::other("it holds no repository"))
    };
    let hint = "--bundle takes the tar.gz that `rdma-agent repo bundle` wrote; copy it again";
    unpack_all()
        .cannot(format_args!("unpack {}", bundle.display()))
        .map_err(|error| error.hint(hint))?;
    Ok(dir)
}

/// A bundle's metadata lists the whole repository, also what was left out.
pub fn keep_bundled(catalog: &mut Catalog) {
    let is_there = |path: &str| {
        catalog
            .mirrors
            .iter()
            .any(|dir| below(dir, path).to_file_path().is_ok_and(files::is_present))
    };
    catalog.offers.retain(|offer| is_there(&offer.path));
}
