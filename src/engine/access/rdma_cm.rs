//! Reads and writes the traffic class and RoCE version that connections get by default.
//!
//! They are in rdma_cm's configfs folder. OFED has a traffic class of its own in sysfs.

use crate::engine::device::Target;
use crate::engine::snapshot::{RdmaCmDefaults, Reading};
use crate::engine::write::{RDMA_CM_MODE, RDMA_CM_TOS};
use crate::host::rdma::{self, PortRef};
use crate::sys::{self, Root, files};
use crate::types::{Context, Result};
use std::path::{Path, PathBuf};
use std::{fs, io};

const CONFIGFS: &str = "/sys/kernel/config/rdma_cm";
const ATTEMPTS: usize = 5;

/// A device's folder exists only after `mkdir`. One that is left behind keeps rdma_cm from
/// unloading, so it is removed again.
fn in_folder_once<T>(port: &PortRef, work: impl Fn(&Path) -> io::Result<T>) -> io::Result<T> {
    let dir = Path::new(CONFIGFS).join(&port.device);
    let is_ours = match fs::create_dir(&dir) {
        Ok(()) => true,
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => false,
        Err(error) => return Err(error),
    };
    let result = work(&dir.join(format!("ports/{}", port.port)));
    if is_ours {
        let _ = fs::remove_dir(&dir);
    }
    result
}

/// Tries again, since another program may remove the folder that it made while we use it.
fn in_folder<T>(port: &PortRef, work: impl Fn(&Path) -> io::Result<T>) -> io::Result<T> {
    for _ in 1..ATTEMPTS {
        if let Ok(value) = in_folder_once(port, &work) {
            return Ok(value);
        }
    }
    in_folder_once(port, &work)
}

fn read_files(dir: &Path) -> io::Result<RdmaCmDefaults> {
    Ok(RdmaCmDefaults {
        tos: fs::read_to_string(dir.join(RDMA_CM_TOS))?.trim().into(),
        mode: fs::read_to_string(dir.join(RDMA_CM_MODE))?.trim().into(),
    })
}

pub fn read(root: &Root, port: &PortRef) -> Reading<RdmaCmDefaults> {
    if !root.is_live() || !sys::is_root() {
        return Reading::NeedsRoot("only root on the live host can read it".into());
    }
    if !root.exists("/sys/module/rdma_cm") {
        return Reading::Unsupported(
            "rdma_cm is not loaded; it is set as soon as that loads".into(),
        );
    }
    if !root.exists(CONFIGFS) {
        return Reading::Failed("configfs is not mounted on /sys/kernel/config".into());
    }
    match in_folder(port, read_files) {
        Ok(defaults) => Reading::Value(defaults),
        Err(error) => Reading::Failed(format!("cannot read {CONFIGFS}/{}: {error}", port.device)),
    }
}

pub fn write(target: &Target, file: &str, value: &str) -> Result<()> {
    for port in &target.rdma {
        let write =
            |dir: &Path| files::write_attribute(dir.join(file), value).map_err(io::Error::other);
        in_folder(port, write).cannot("set rdma_cm's default")?;
    }
    Ok(())
}

fn ofed_path(port: &PortRef) -> PathBuf {
    format!(
        "{}/{}/tc/{}/traffic_class",
        rdma::CLASS,
        port.device,
        port.port
    )
    .into()
}

pub fn read_ofed(root: &Root, port: &PortRef) -> Reading<Option<u8>> {
    let Some(text) = root.text(ofed_path(port)) else {
        return Reading::Unsupported("only OFED's driver has it".into());
    };
    let mut values = text
        .lines()
        .map(|line| line.trim_start_matches("Global tclass=").trim());
    Reading::Value(values.find_map(|value| value.parse().ok()))
}

pub fn write_ofed(target: &Target, tos: Option<u8>) -> Result<()> {
    for port in &target.rdma {
        files::write_attribute(ofed_path(port), &tos.map_or(-1, i32::from).to_string())?;
    }
    Ok(())
}
