//! The temporary file that becomes another by a rename. This module creates and deletes only
//! files named `.NAME.NUMBER.new`.
//!
//! A writer locks its draft, so another writer takes the next number. A draft that nobody has
//! locked was left by a kill and is replaced, so that kills leave no pile.

use nix::libc;
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

const MOST_WRITERS: u32 = 1000;

/// Deleted when it is dropped, unless it was renamed.
pub struct Draft {
    pub file: File,
    path: Option<PathBuf>,
}

/// Locks `file`, and tells whether it is still the one at `path`.
fn claim(file: &File, path: &Path) -> bool {
    // A file system without locks gives another error, and must still be writable.
    if matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
        return false;
    }
    match (file.metadata(), path.symlink_metadata()) {
        (Ok(opened), Ok(named)) => opened.ino() == named.ino(),
        _ => false,
    }
}

fn remove_if_abandoned(path: &Path) {
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    if let Ok(file) = File::options().write(true).custom_flags(flags).open(path)
        && claim(&file, path)
    {
        let _ = fs::remove_file(path);
    }
}

impl Draft {
    /// The draft lies beside `target`, to get its file system and its SELinux label.
    pub fn beside(target: &Path) -> io::Result<Self> {
        let name = target.file_name().unwrap_or_default().display();
        for number in 0..MOST_WRITERS {
            let path = target.with_file_name(format!(".{name}.{number}.new"));
            remove_if_abandoned(&path);
            match File::options()
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(&path)
            {
                Ok(file) if claim(&file, &path) => {
                    return Ok(Self {
                        file,
                        path: Some(path),
                    });
                }
                Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
                _ => (),
            }
        }
        Err(io::Error::other("too many other programs are writing it"))
    }

    pub fn rename_to(mut self, target: &Path) -> io::Result<()> {
        if let Some(path) = &self.path {
            fs::rename(path, target)?;
        }
        self.path = None;
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if let Some(path) = &self.path {
            let _ = fs::remove_file(path);
        }
    }
}
