//! Debs and rpms: building them, reading them, and handing them to dpkg and rpm. It also builds
//! the container image.
//!
//! Building and reading are done in Rust, and touch only the files that they are given. Only
//! `manager` and its two back ends run the host's package manager.

mod build;
mod contents;
mod deb;
pub mod dpkg;
mod header;
mod identity;
pub mod manager;
mod materials;
mod oci;
mod ours;
mod rebuild;
mod rpm;
pub mod rpm_database;
mod tarball;
mod verified;
pub mod version_locks;

pub use contents::MAX_SIZE;
pub use dpkg::Dpkg;
pub use identity::{Architecture, Identity};
pub use oci::build_image;
pub use ours::{Manuals, ProgramFile, binary_of, build_ours, own_version, program_files};
pub use rebuild::rebuild;
pub use rpm_database::Rpm;
pub use verified::VerifiedPackage;
pub use version_locks::is_held;

use header::MARKER;
