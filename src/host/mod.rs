//! Read-only facts about a host: this one, or a captured tree.
//!
//! Facts come from files that are read through a `Root`. A few modules also ask a tool, and say
//! so. The one exception to "read-only" is `npu`, whose vendor tool both reads and sets.

pub mod accelerator;
pub mod cloud;
pub mod counters;
pub mod cpu;
pub mod distro;
pub mod driver;
pub mod gid;
pub mod lease;
pub mod link_counters;
pub mod machine;
pub mod memlock;
pub mod nccl;
pub mod network;
pub mod npu;
pub mod numa;
pub mod nvswitch;
pub mod pci;
pub mod peer_memory;
pub mod rdma;
mod system;
pub mod systemd_files;
pub mod volatile;

pub use system::{
    architecture, boot_id, is_virtual_machine, kernel_version, processes, uptime_seconds,
};
