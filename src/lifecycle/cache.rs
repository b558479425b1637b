//! Package files and backups, and the bounds on both.

use crate::host::distro::Format;
use crate::package::VerifiedPackage;
use crate::state::journal::{Journal, Release};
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
    }
}

/// `also` is a download that is about to begin or resume.
pub fn prune(journal: &Journal, also: Option<Sha256>) -> Result<()> {
    let pending = journal.pending.as_ref();
    let snapshots: Vec<_> = journal
        .previous
        .iter()
        .chain(pending.and_then(|pending| pending.from.as_ref()))
        .collect();
    let releases = snapshots
        .iter()
        .map(|snapshot| &snapshot.release)
        .chain(&journal.current)
        .chain(pending.map(|pending| &pending.to));
    let needed: Vec<_> = releases
        .map(|release| release.sha256)
        .chain(also)
        .map(|hash| hash.to_string())
        .collect();
    let is_needed = |file: &PathBuf| {
        file.file_stem()
            .is_some_and(|stem| needed.iter().any(|hash| stem == hash.as_str()))
    };
    let mut spare: Vec<_> = files::entries(paths::CACHE_DIR)
        .into_iter()
        .filter(|file| !is_needed(file))
        .collect();

    let mut backups = files::entries(paths::BACKUP_DIR);
    backups.retain(|backup| snapshots.iter().all(|snapshot| snapshot.backup != *backup));
    backups.sort_by(|first, second| second.cmp(first));
    for (suffix, room) in [
        (".vendor.tar.gz", SPARE_BACKUPS),
        (".agent.tar.gz", SPARE_BACKUPS),
        (".new", 0),
    ] {
        spare.extend(
            backups
                .iter()
                .filter(|backup| backup.to_string_lossy().ends_with(suffix))
                .skip(room)
                .cloned(),
        );
    }
    spare.into_iter().try_for_each(files::remove)
}
