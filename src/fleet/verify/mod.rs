//! Proves the rails between hosts, and names the ports at fault.
//!
//! Each host is asked twice over ssh: for its rails, and then to ping a few peers on each. Only
//! `rounds` contacts a host; the rest is pure.

mod blame;
mod edge;
mod mesh;
pub mod picture;
mod result;
mod rounds;
#[cfg(test)]
mod tests;

pub use result::{FleetProof, PortResult};
pub use rounds::verify;
