//! A package before it is given a format.

use super::{Identity, VerifiedPackage, deb, rpm};
use crate::host::distro::Format;
use crate::sys::files;
use crate::types::{Context, Result, Sha256};
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::Path;

/// The time of every member, so that equal contents give equal bytes.
pub const BUILD_TIME: u32 = 1_798_156_800;
pub const AUTHORS: &str = "The rdma-agent authors <rdma-agent@example.invalid>";
pub const SUMMARY: &str = "Keeps the settings of RDMA network adapters right";
pub const DESCRIPTION: &str = "Sets and watches the MTU, QoS, routes and congestion control of RDMA\n\
                               adapters on GPU and NPU servers, and repairs them when they drift.";

pub enum Body<'a> {
    Dir,
    File(Cow<'a, [u8]>),
    Link(String),
}

pub struct Entry<'a> {
    pub mode: u32,
    pub body: Body<'a>,
    pub is_config: bool,
}

pub struct Contents<'a> {
    pub identity: Identity,
    pub ours: bool,
    /// By absolute path, which puts a directory before its members.
    pub entries: BTreeMap<String, Entry<'a>>,
    /// By the format's own name for each, such as `postinst` or `posttrans`.
    pub scripts: Vec<(&'static str, String)>,
    pub gzip_level: u32,
}

impl<'a> Contents<'a> {
    pub fn add(&mut self, path: &str, mode: u32, body: Body<'a>) {
        self.entries.insert(
            path.into(),
            Entry {
                mode,
                body,
                is_config: false,
            },
        );
    }

    /// Writes the package into `dir` under its usual name.
    pub fn write(&self, dir: &Path) -> Result<VerifiedPackage> {
        let path = dir.join(self.identity.file_name());
        let bytes = match self.identity.format {
            Format::Deb => deb::build(self),
            Format::Rpm => rpm::build(self),
        }
        .cannot(format_args!("build {}", path.display()))?;
        files::write(&path, files::PUBLIC, &bytes)?;
        VerifiedPackage::described(&path, Sha256::of(&bytes), &path.display().to_string())
    }
}
