//! Audits of many hosts. All that a host sends is untrusted text.

pub mod audit;
pub mod collected;
pub mod export;
pub mod hostlist;
pub mod hosts_file;
mod outliers;
mod reply;
pub mod ssh;
mod verdict;

pub use verdict::{Host, Verdict};

pub const PROBE: &str = include_str!("probe.sh");
