//! Audits many hosts. Each host runs the probe, a shell script that only reads, and prints one
//! line. That line becomes a verdict, and the verdicts become an audit.
//!
//! Only `ssh` contacts a host. All that a host sends is untrusted text.

mod ask;
pub mod audit;
pub mod changes;
pub mod collected;
pub mod export;
pub mod hostlist;
pub mod hosts_file;
pub mod inventory;
mod judge;
pub mod outliers;
pub mod plan;
mod reply;
pub mod saved;
pub mod ssh;
mod verdict;
pub mod verify;

pub use ask::ask;
pub use reply::{MARK as REPLY_MARK, PROBE};
pub use verdict::{Host, HostVerdict, Target, Upgrade};
