//! Reads and writes the kernel's and the vendors' interfaces, with one file for each.
//!
//! Readers return a `Reading`, and never judge it. `observe` and `execute` call them.

pub mod dcb;
pub mod dcqcn;
pub mod firmware;
pub mod firmware_tool;
pub mod hardware;
pub mod jobs;
pub mod links;
pub mod neighbours;
pub mod npu;
pub mod paths;
pub mod rdma_cm;
pub mod routes;
pub mod ssh;
pub mod suspects;
pub mod sysctl;
pub mod topology;
