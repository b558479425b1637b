//! The operating system: files, state files, processes, threads, netlink and systemd.
//!
//! These are thin tools that decide nothing about settings or packages. Other modules start processes and
//! speak netlink only through them.

pub mod archive;
pub mod credentials;
pub mod decode;
mod draft;
pub mod ethernet;
pub mod ethtool;
pub mod files;
pub mod icmp;
pub mod lock;
pub mod netlink;
pub mod own_copy;
pub mod process;
pub mod rdma_lookup;
pub mod resolver;
mod root;
pub mod signals;
mod socket;
pub mod state_file;
pub mod systemd;
mod threads;
pub mod watchdog;

pub use files::is_root;
pub use root::Root;
pub use threads::{in_parallel, side_by_side};
