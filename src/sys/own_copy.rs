//! Keeps a copy of this program in a place from which it can really be run.

use super::{files, process::Program};
use crate::types::{Context, Error, Result, paths};
use nix::sys::memfd::{MFdFlags, memfd_create};
use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

const MAX_PROGRAM: u64 = 1 << 30;

/// Tries each path until `works` takes a copy there. A file system may be full, read-only or noexec,
/// and a security policy may forbid a folder.
pub fn keep(
    program: &[u8],
    places: &[PathBuf],
    works: impl Fn(&Path) -> Result<()>,
) -> Result<PathBuf> {
    let mut failures = Vec::new();
    for path in places {
        match files::write(path, files::EXECUTABLE, program).and_then(|()| works(path)) {
            Ok(()) => return Ok(path.clone()),
            Err(error) => failures.push(format!("{}: {error}", path.display())),
        }
        remove(path);
    }
    Err(Error::failed("cannot keep a copy of the program that runs").with_output(&failures))
}

/// The bytes of the running program.
pub fn this_program() -> Result<Vec<u8>> {
    files::read("/proc/self/exe", MAX_PROGRAM)
}

pub fn runs(path: &Path) -> Result<()> {
    Program::new(path).args(["--version"]).run().map(drop)
}

/// Also removes its folder, if that is then empty.
pub fn remove(path: &Path) {
    if files::is_present(path)
        && files::remove(path).is_ok()
        && let Some(folder) = path.parent()
    {
        let _ = std::fs::remove_dir(folder);
    }
}

/// A program that runs from memory, and so needs no folder that is writable and not noexec.
pub struct InMemory(File);

impl InMemory {
    pub fn new(program: &[u8]) -> Result<Self> {
        let attempt = || -> std::io::Result<File> {
            let mut file = File::from(memfd_create(paths::PACKAGE, MFdFlags::MFD_CLOEXEC)?);
            file.write_all(program).map(|()| file)
        };
        attempt().map(Self).cannot("hold the program in memory")
    }

    pub fn path(&self) -> PathBuf {
        format!("/proc/{}/fd/{}", std::process::id(), self.0.as_raw_fd()).into()
    }
}
