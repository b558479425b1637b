//! debs and rpms: building them, reading them, and handing them to dpkg and rpm.

mod contents;
mod deb;
mod dpkg;
mod identity;
pub mod manager;
mod ours;
mod rebuild;
mod rpm;
mod rpm_database;
mod verified;

pub use identity::{Architecture, Identity};
pub use ours::{DYNAMIC_WARNING, IS_STATIC, Manuals, build_ours, own_version};
pub use rebuild::rebuild;
pub use verified::VerifiedPackage;

use crate::host::distro::Format;
use crate::types::{Context, Result, paths};
use std::path::Path;

/// Our packages provide this name and the vendor's do not, whatever their versions.
const MARKER: &str = "rdma-agent-rs";

/// The size of the largest package that is downloaded without a signed length.
pub const MAX_SIZE: u64 = 1 << 30;

/// The agent's binary from one of our packages.
pub fn binary_of(path: &Path, format: Format) -> Result<Vec<u8>> {
    match format {
        Format::Deb => deb::extract(path, paths::BINARY),
        Format::Rpm => rpm::extract(path, paths::BINARY),
    }
    .cannot(format_args!(
        "read {} from {}",
        paths::BINARY,
        path.display()
    ))
}
