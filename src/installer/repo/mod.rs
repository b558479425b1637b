//! Signed repositories: folders of static files in the format of The Update Framework (TUF).
//!
//! There are two sides. A host uses `Client` to verify a repository's metadata against its
//! `Trust`, which gives a `Catalog` to choose and download from. A publisher uses `publish`,
//! `bundle` and `export` on the repository's folder. This module may use the network, that folder,
//! the publisher's keys and the host's trust.json. It installs nothing.

pub mod bundle;
mod catalog;
pub mod channel;
pub mod check;
mod client;
mod config_file;
mod config_name;
mod download;
mod expiry;
pub mod export;
mod fetcher;
pub mod first_boot;
pub mod key_dir;
mod keys;
mod location;
mod metadata;
mod mirror;
mod names;
pub mod proposal;
pub mod public_key;
pub mod publish;
mod published;
mod releases;
mod role;
pub mod root_change;
mod rotation;
pub mod signed_config;
mod signer;
pub mod source;
mod transport;
mod trust;
mod waves;

pub use catalog::{Catalog, Offer};
pub use client::Client;
pub use config_file::ConfigFile;
pub use config_name::ConfigName;
pub use download::Wanted;
pub use expiry::{Expiry, Lifetimes};
pub use location::Location;
pub use role::Role;
pub use trust::{Anchor, Source, Trust};
pub use waves::Waves;
