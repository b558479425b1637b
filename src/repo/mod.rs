//! TUF repositories of static files: fetching from them, and publishing them.

pub mod bundle;
mod catalog;
mod client;
mod download;
mod expiry;
mod fetcher;
mod keys;
mod location;
pub mod publish;
mod published;
mod signer;
mod transport;
mod trust;

pub use catalog::{Catalog, Offer};
pub use client::Client;
pub use download::Wanted;
pub use expiry::{Expiry, Lives};
pub use keys::Role;
pub use location::Location;
pub use trust::{Anchor, Source, Trust};

/// The key in targets.json that lists withdrawn versions.
const YANKED: &str = "x-yanked";
const MAX_METADATA: u64 = 10 << 20;

fn yanked_in(targets: &tough::schema::Targets) -> Vec<crate::types::Version> {
    targets
        ._extra
        .get(YANKED)
        .and_then(|list| serde_json::from_value(list.clone()).ok())
        .unwrap_or_default()
}
