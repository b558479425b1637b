//! What is in no file on a live host, and what a support bundle therefore stores under /support.

use crate::sys::{Root, process::Program};
use std::time::Duration;

pub const KERNEL_LOG: &str = "/support/dmesg.txt";
pub const JOB_ENVIRONMENT: &str = "/support/environment.txt";

/// `None` without the right to read it.
pub fn kernel_log(root: &Root) -> Option<String> {
    if root.is_live() {
        Program::new("dmesg")
            .timeout(Duration::from_secs(2))
            .run()
            .ok()
    } else {
        root.text(KERNEL_LOG)
    }
}

/// The caller's NCCL and UCX variables, as lines.
pub fn job_environment(root: &Root) -> String {
    if !root.is_live() {
        return root.text(JOB_ENVIRONMENT).unwrap_or_default();
    }
    let lines = std::env::vars_os()
        .map(|(name, value)| format!("{}={}\n", name.display(), value.display()));
    lines
        .filter(|line| line.starts_with("NCCL_") || line.starts_with("UCX_"))
        .collect()
}
