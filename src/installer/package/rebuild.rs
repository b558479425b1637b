//! Makes a package again from its installed files, for when the original file is gone. It reads
//! those files, and writes only the new package.

use super::VerifiedPackage;
use super::contents::{Body, Contents, Entry};
use super::manager::{Installed, OwnedFile, PackageManager};
use crate::sys::files;
use crate::types::{Context, Result};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

fn entry(file: &OwnedFile, installed: &Installed) -> Result<Option<Entry<'static>>> {
    let Ok(found) = file.path.symlink_metadata() else {
        return Ok(None);
    };
    // /lib is a directory to the package even where the host has made it a link.
    let has_members = || {
        installed
            .files
            .iter()
            .any(|other| other.path.parent() == Some(&file.path))
    };
    let body = if found.is_dir() || has_members() {
        Body::Dir
    } else if found.is_symlink() {
        Body::Link(
            file.path
                .read_link()
                .cannot(format_args!("read {}", file.path.display()))?
                .to_string_lossy()
                .into(),
        )
    } else {
        Body::File(files::read(&file.path, super::MAX_SIZE)?.into())
    };
    let mode = file.path.metadata().unwrap_or(found).permissions().mode() & 0o7777;
    Ok(Some(Entry {
        mode,
        is_config: file.is_config && matches!(body, Body::File(_)),
        body,
    }))
}

/// Keeps files, modes and scripts. Every file belongs to root, and dependencies are left out.
pub fn rebuild(
    manager: &dyn PackageManager,
    installed: &Installed,
    dir: &Path,
) -> Result<VerifiedPackage> {
    let mut contents = Contents {
        identity: installed.identity.clone(),
        ours: installed.ours,
        entries: Default::default(),
        scripts: manager.scripts()?,
        gzip_level: 1,
    };
    for file in &installed.files {
        if let Some(entry) = entry(file, installed)? {
            contents
                .entries
                .insert(file.path.to_string_lossy().into(), entry);
        }
    }
    contents.write(dir)
}
