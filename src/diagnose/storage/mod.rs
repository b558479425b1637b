//! Checks Lustre's and Ceph's RDMA settings against the host, and suggests corrected lines.
//! It only reads.

mod advice;
pub mod ceph;
mod host;
pub mod lnet;

pub use advice::{Advice, File, MAX_FILE};
