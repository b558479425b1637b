//! Finds what makes RDMA slow or fail, and gathers support bundles.
//! All of it only reads the host, except for the remedies in `fix`.

pub mod bundle;
mod checks;
pub mod excerpt;
mod facts;
pub mod fix;
mod read;
mod secrets;

pub use checks::examine;
pub use facts::HostFacts;
