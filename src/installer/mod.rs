//! The package: building, publishing, fetching, installing and removing it.

pub mod download;
pub mod lifecycle;
pub mod package;
pub mod region;
pub mod repo;
