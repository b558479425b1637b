//! tar.gz files.

use super::files;
use crate::types::{Context, Result};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

pub type Builder<'a> = tar::Builder<GzEncoder<&'a mut File>>;

pub fn create(
    path: &Path,
    mode: u32,
    fill: impl FnOnce(&mut Builder) -> io::Result<()>,
) -> Result<()> {
    files::write_with(path, mode, |file| {
        let mut builder = tar::Builder::new(GzEncoder::new(file, Compression::fast()));
        builder.follow_symlinks(false);
        builder.sparse(false);
        fill(&mut builder)?;
        builder.into_inner()?.finish().map(drop)
    })
}

pub fn open(path: &Path) -> Result<tar::Archive<GzDecoder<File>>> {
    Ok(tar::Archive::new(GzDecoder::new(files::open(path)?)))
}

/// Saves host files so that `tar -C / -xf` puts them back.
pub fn back_up(path: &Path, members: &[PathBuf]) -> Result<()> {
    create(path, files::PRIVATE, |builder| {
        use std::os::unix::fs::FileTypeExt;
        let storable = |member: &&PathBuf| {
            member
                .symlink_metadata()
                .is_ok_and(|found| !found.file_type().is_socket())
        };
        members.iter().filter(storable).try_for_each(|member| {
            builder.append_path_with_name(member, member.strip_prefix("/").unwrap_or(member))
        })
    })
}

/// Puts back those members of one of our own backups that `is_wanted` picks by their absolute path.
pub fn restore(path: &Path, is_wanted: impl Fn(&Path) -> bool) -> Result<()> {
    let mut archive = open(path)?;
    archive.set_preserve_permissions(true);
    archive.set_preserve_ownerships(true);
    let mut unpack = || -> io::Result<()> {
        for entry in archive.entries()? {
            let mut entry = entry?;
            if is_wanted(&Path::new("/").join(entry.path()?)) {
                entry.unpack_in("/")?;
            }
        }
        Ok(())
    };
    unpack().cannot(format_args!("restore {}", path.display()))
}
