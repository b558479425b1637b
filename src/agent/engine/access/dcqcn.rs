//! Reads and writes DCQCN's switches and parameters.
//!
//! They are in sysfs with OFED's driver, and in debugfs with the kernel's own.

use super::hardware;
use crate::agent::config::schema::NicSettings;
use crate::agent::config::values::DcqcnParameter;
use crate::agent::engine::device::Target;
use crate::agent::engine::plan::{dcqcn_enable_files, dcqcn_parameters, dcqcn_priorities};
use crate::agent::engine::snapshot::{Dcqcn, Reading};
use crate::sys::{self, Root, files};
use crate::types::Result;
use std::io;
use std::path::PathBuf;

fn ofed_dir(target: &Target) -> PathBuf {
    format!("/sys/class/net/{}/ecn", target.netdev).into()
}

fn path(root: &Root, target: &Target, ofed: &str, debugfs: &str) -> PathBuf {
    match target.pci {
        Some(address) if !root.exists(ofed_dir(target)) => {
            format!("/sys/kernel/debug/mlx5/{address}/cc_params/{debugfs}").into()
        }
        _ => ofed_dir(target).join(ofed),
    }
}

fn read_file(root: &Root, target: &Target, ofed: &str, debugfs: &str) -> Reading<u32> {
    let path = path(root, target, ofed, debugfs);
    let error = match root
        .read(&path)
        .and_then(|text| text.parse().map_err(io::Error::other))
    {
        Ok(value) => return Reading::Value(value),
        Err(error) => format!("cannot read {}: {error}", path.display()),
    };
    if !sys::is_root() {
        return Reading::NeedsRoot(error);
    }
    match hardware::lockdown(root) {
        Some(lockdown) => Reading::Unreachable(format!("{lockdown}: {error}")),
        None if path
            .parent()
            .is_some_and(|folder| folder.ends_with("cc_params") && !root.exists(folder)) =>
        {
            Reading::Unsupported(error)
        }
        None => Reading::Failed(error),
    }
}

fn read(root: &Root, target: &Target, priorities: &[u8], parameters: &[DcqcnParameter]) -> Dcqcn {
    let mut state = Dcqcn::default();
    for parameter in parameters {
        let reading = read_file(root, target, parameter.ofed, parameter.debugfs);
        state.values.insert(parameter.ofed.into(), reading);
    }
    // OFED has no file for this mode.
    if parameters.contains(&DcqcnParameter::CNP_PRIORITY) {
        let mode = DcqcnParameter::CNP_PRIORITY_MODE;
        let reading = read_file(root, target, mode.ofed, mode.debugfs);
        state.cnp_copies_priority = reading == Reading::Value(1);
    }
    state.has_ofed = !priorities.is_empty() && root.exists(ofed_dir(target));
    if state.has_ofed {
        for file in dcqcn_enable_files(priorities) {
            let reading = read_file(root, target, &file, "");
            state.values.insert(file, reading);
        }
    }
    state
}

pub fn read_configured(root: &Root, target: &Target, settings: &NicSettings) -> Dcqcn {
    let configured = dcqcn_parameters(settings);
    let parameters: Vec<_> = configured
        .into_iter()
        .map(|(parameter, _)| parameter)
        .collect();
    read(root, target, &dcqcn_priorities(settings), &parameters)
}

pub fn read_all(root: &Root, target: &Target) -> Dcqcn {
    let mut parameters = DcqcnParameter::TUNABLE.to_vec();
    parameters.extend([DcqcnParameter::CNP_DSCP, DcqcnParameter::CNP_PRIORITY]);
    read(root, target, &[0, 1, 2, 3, 4, 5, 6, 7], &parameters)
}

pub fn write(target: &Target, ofed: &str, debugfs: &str, value: u32) -> Result<()> {
    files::write_attribute(
        path(&Root::live(), target, ofed, debugfs),
        &value.to_string(),
    )
}
