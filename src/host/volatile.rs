//! Facts that are in no file on a live host: the kernel's log and the caller's environment.
//!
//! On this host it runs dmesg. A support bundle stores both under /support, and a captured tree is
//! read from there.

use crate::sys::{Root, process::Program};
use std::time::Duration;

pub const KERNEL_LOG: &str = "/support/dmesg.txt";
pub const JOB_ENVIRONMENT: &str = "/support/environment.txt";

/// Returns `None` without the right to read it.
pub fn kernel_log(root: &Root) -> Option<String> {
    if !root.is_live() {
        return root.text(KERNEL_LOG);
    }
    let dmesg = Program::new("dmesg").timeout(Duration::from_secs(2));
    dmesg.run().ok()
}

/// The caller's NCCL, NVSHMEM and UCX variables, one `NAME=value` on each line.
pub fn job_environment(root: &Root) -> String {
    if !root.is_live() {
        return root.text(JOB_ENVIRONMENT).unwrap_or_default();
    }
    let mut lines = String::new();
    for (name, value) in std::env::vars_os() {
        let name = name.to_string_lossy();
        if ["NCCL_", "NVSHMEM_", "UCX_"]
            .iter()
            .any(|prefix| name.starts_with(prefix))
        {
            lines += &format!("{name}={}\n", value.display());
        }
    }
    lines
}
