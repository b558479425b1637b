//! The files and scripts of a package, before it is given a format. This is plain data.

use super::identity::Identity;
use std::borrow::Cow;
use std::collections::BTreeMap;

/// The size of the largest package that is downloaded without a signed length, and of the largest
/// file that is read into or out of a package.
pub const MAX_SIZE: u64 = 1 << 30;

/// Every member gets this time, so that equal contents give equal bytes.
pub const BUILD_TIME: u32 = 1_798_156_800;
pub const AUTHORS: &str = "The rdma-agent authors <rdma-agent@example.invalid>";
pub const SUMMARY: &str = "Keeps the settings of RDMA network adapters right";
pub const DESCRIPTION: &str = "\
    Sets and watches the MTU, QoS, routes and congestion control of RDMA\n\
    adapters on GPU and NPU servers, and repairs them when they drift.";

pub enum Body<'a> {
    Dir,
    File(Cow<'a, [u8]>),
    /// A symbolic link, with its target.
    Link(String),
}

pub struct Entry<'a> {
    pub mode: u32,
    pub body: Body<'a>,
    /// Whether the package manager keeps the operator's edits to this file.
    pub is_config: bool,
}

pub struct Contents<'a> {
    pub identity: Identity,
    /// False for a vendor's package that is being rebuilt.
    pub ours: bool,
    /// The keys are absolute paths, whose order puts a directory before its members.
    pub entries: BTreeMap<String, Entry<'a>>,
    /// Each script has the format's own name for it, such as `postinst` or `posttrans`.
    pub scripts: Vec<(&'static str, String)>,
    pub gzip_level: u32,
}

impl<'a> Contents<'a> {
    pub fn add(&mut self, path: &str, mode: u32, body: Body<'a>) {
        let entry = Entry {
            mode,
            body,
            is_config: false,
        };
        self.entries.insert(path.into(), entry);
    }
}
