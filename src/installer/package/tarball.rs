//! Writes a tar file whose members all belong to root and have the same time, so that equal
//! contents give equal bytes.

use super::contents::{BUILD_TIME, Body};
use std::io::{self, Write};

/// A longer name needs an entry of its own.
const NAME_FIELD: usize = 100;

pub struct Tarball<W: Write> {
    builder: tar::Builder<W>,
    prefix: &'static str,
}

impl<W: Write> Tarball<W> {
    pub fn new(out: W) -> Self {
        Self {
            builder: tar::Builder::new(out),
            prefix: "",
        }
    }

    /// dpkg's `path-exclude` matches only names that start with `./`.
    pub fn for_dpkg(out: W) -> Self {
        Self {
            prefix: "./",
            ..Self::new(out)
        }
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
        let mut name = format!("{}{path}", self.prefix);
        let mut content: &[u8] = &[];
        match body {
            Body::Dir => {
                header.set_entry_type(tar::EntryType::Directory);
                name = format!("{}/", name.trim_end_matches('/'));
            }
            Body::File(bytes) => {
                header.set_size(bytes.len() as u64);
                content = bytes;
            }
            Body::Link(target) => {
                header.set_entry_type(tar::EntryType::Symlink);
                if name.len() > NAME_FIELD || header.set_link_name(target).is_err() {
                    return self.builder.append_link(&mut header, path, target);
                }
            }
        }
        if name.len() > NAME_FIELD {
            return self.builder.append_data(&mut header, name, content);
        }
        // The tar crate's own way would drop the prefix.
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_cksum();
        self.builder.append(&header, content)
    }

    pub fn finish(self) -> io::Result<W> {
        self.builder.into_inner()
    }
}
