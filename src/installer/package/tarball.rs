//! Writes a tar file whose members all belong to root and have the same time, so that equal
//! contents give equal bytes.

use super::contents::{BUILD_TIME, Body};
use std::io::{self, Write};

pub struct Tarball<W: Write>(tar::Builder<W>);

impl<W: Write> Tarball<W> {
    pub fn new(out: W) -> Self {
        Self(tar::Builder::new(out))
    }

    pub fn add(&mut self, path: &str, mode: u32, body: &Body) -> io::Result<()> {
        let path = path.trim_start_matches('/');
        let mut header = tar::Header::new_gnu();
        header.set_mode(mode);
        header.set_mtime(BUILD_TIME.into());
        header.set_size(0);
        header.set_uid(0);
        header.set_gid(0);
        header.set_username("root")?;
        header.set_groupname("root")?;
        match body {
            Body::Dir => {
                header.set_entry_type(tar::EntryType::Directory);
                let path = format!("./{path}/");
                self.0.append_data(&mut header, path, io::empty())
            }
            Body::File(bytes) => {
                header.set_size(bytes.len() as u64);
                self.0.append_data(&mut header, path, &bytes[..])
            }
            Body::Link(target) => {
                header.set_entry_type(tar::EntryType::Symlink);
                self.0.append_link(&mut header, path, target)
            }
        }
    }

    pub fn finish(self) -> io::Result<W> {
        self.0.into_inner()
    }
}
