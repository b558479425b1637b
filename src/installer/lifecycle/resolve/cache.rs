//! Names the package files in the cache, and bounds the cache and the backups. It renames and
//! deletes files in those two folders only.

use crate::host::distro::Format;
use crate::installer::lifecycle::journal::{Journal, Release};
use crate::installer::package::VerifiedPackage;
use crate::sys::files;
use crate::types::{Result, Sha256, paths};
use std::path::{Path, PathBuf};

/// Besides those that the journal needs. Backups of vendor packages are counted on their own.
const SPARE_BACKUPS: usize = 3;

pub fn file_in(dir: &Path, sha256: Sha256, format: Format) -> PathBuf {
    dir.join(format!("{sha256}.{}", format.name()))
}

pub fn package_of(release: &Release, format: Format) -> Result<VerifiedPackage> {
    let path = file_in(Path::new(paths::CACHE_DIR), release.sha256, format);
    VerifiedPackage::verify(&path, release.sha256, &path.display().to_string())
}

/// Gives a package that was built in `dir` its name by hash.
pub fn keep(package: VerifiedPackage, dir: &Path) -> Result<VerifiedPackage> {
    let path = file_in(dir, package.sha256, package.identity.format);
    package.move_to(path)
}

pub fn release_of(package: &VerifiedPackage, source: String) -> Release {
    Release {
        version: package.identity.version.clone(),
        ours: package.ours,
        sha256: package.sha256,
        source,
        signed: Some(false),
        installed_at: None,
    }
}

/// `also` is a download that is about to begin or resume.
pub fn prune(journal: &Journal, also: Option<Sha256>) -> Result<()> {
    let mut restore_points: Vec<_> = journal.previous.iter().collect();
    let mut hashes: Vec<_> = also.into_iter().collect();
    if let Some(current) = &journal.current {
        hashes.push(current.sha256);
    }
    if let Some(pending) = &journal.pending {
        hashes.push(pending.to.sha256);
        restore_points.extend(&pending.from);
    }
    let earlier = restore_points
        .iter()
        .filter_map(|point| Some(&point.unproven.as_ref()?.before));
    restore_points.extend(Vec::from_iter(earlier));
    hashes.extend(restore_points.iter().map(|point| point.release.sha256));
    for file in files::entries(paths::CACHE_DIR) {
        let stem = file.file_stem().unwrap_or_default().to_string_lossy();
        if !hashes.iter().any(|hash| hash.to_string() == stem) {
            files::remove(&file)?;
        }
    }

    if journal.pending.is_none() {
        files::remove(paths::SHELTER)?;
    }
    let mut backups = files::entries(paths::BACKUP_DIR);
    backups.retain(|backup| restore_points.iter().all(|point| point.backup != *backup));
    // Their names begin with the time, so this puts the newest first.
    backups.reverse();
    for (suffix, room) in [
        (".vendor.tar.gz", SPARE_BACKUPS),
        (".agent.tar.gz", SPARE_BACKUPS),
        (".new", 0),
    ] {
        let is_of_kind = |backup: &&PathBuf| backup.to_string_lossy().ends_with(suffix);
        for backup in backups.iter().filter(is_of_kind).skip(room) {
            files::remove(backup)?;
        }
    }
    Ok(())
}
