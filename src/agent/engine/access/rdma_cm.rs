//! Reads and writes the traffic class and RoCE version that connections get by default.
//!
//! They are in a folder of configfs that exists only after a `mkdir`. A command that only reports
//! must not make it, so each pass leaves what it has read under /run. OFED has a traffic class of
//! its own in sysfs.

use crate::agent::engine::device::Target;
use crate::agent::engine::options::Options;
use crate::agent::engine::snapshot::{RdmaCmDefaults, Reading};
use crate::agent::engine::write::{RDMA_CM_MODE, RDMA_CM_TOS};
use crate::host::rdma::{self, PortRef};
use crate::sys::state_file;
use crate::sys::{self, Root, files};
use crate::types::{Context, Result, paths};
use serde::{Deserialize, Serialize};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

const CONFIGFS: &str = "/sys/kernel/config/rdma_cm";
const MODULE: &str = "/sys/module/rdma_cm";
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
        age: None,
    })
}

/// What a pass has read.
#[derive(PartialEq, Serialize, Deserialize)]
struct Record {
    /// A reload of the driver or of rdma_cm resets the values, and changes these inode numbers.
    inodes: [u64; 2],
    tos: String,
    mode: String,
}

fn record_path(port: &PortRef) -> PathBuf {
    format!(
        "{}/rdma_cm/{}-{}.json",
        paths::RUN_DIR,
        port.device,
        port.port
    )
    .into()
}

fn inodes(port: &PortRef) -> [u64; 2] {
    [port.dir(), MODULE.into()].map(|dir| dir.metadata().map_or(0, |found| found.ino()))
}

fn load_record(port: &PortRef) -> Option<Record> {
    state_file::load(&Root::live(), record_path(port))
        .ok()
        .flatten()
}

/// The file's time says when the values were last seen. Without the file they are just unknown.
fn keep_record(port: &PortRef, defaults: &RdmaCmDefaults) {
    let record = Record {
        inodes: inodes(port),
        tos: defaults.tos.clone(),
        mode: defaults.mode.clone(),
    };
    if load_record(port).as_ref() != Some(&record) {
        let _ = state_file::save(record_path(port), &record);
    } else if let Ok(file) = fs::File::open(record_path(port)) {
        let _ = file.set_modified(SystemTime::now());
    }
}

fn recorded(port: &PortRef) -> Option<RdmaCmDefaults> {
    let record = load_record(port).filter(|record| record.inodes == inodes(port))?;
    let seen = record_path(port).metadata().ok()?.modified().ok()?;
    let age = seen.elapsed().unwrap_or_default().as_secs();
    Some(RdmaCmDefaults {
        tos: record.tos,
        mode: record.mode,
        age: Some(age),
    })
}

/// Why nobody can read it now, if that is so.
fn obstacle(root: &Root) -> Option<Reading<RdmaCmDefaults>> {
    if !root.is_live() || !sys::is_root() {
        return Some(Reading::NeedsRoot(
            "only root on the live host can read it".into(),
        ));
    }
    if !root.exists(MODULE) {
        return Some(Reading::Unsupported(
            "rdma_cm is not loaded; it is set as soon as that loads".into(),
        ));
    }
    if !root.exists(CONFIGFS) {
        return Some(Reading::Failed(
            "configfs is not mounted on /sys/kernel/config".into(),
        ));
    }
    None
}

/// Makes the folder for a moment if it is not there, and leaves no record.
pub fn read_once(root: &Root, port: &PortRef) -> Reading<RdmaCmDefaults> {
    if let Some(obstacle) = obstacle(root) {
        return obstacle;
    }
    match in_folder(port, read_files) {
        Ok(defaults) => Reading::Value(defaults),
        Err(error) => Reading::Failed(format!("cannot read {CONFIGFS}/{}: {error}", port.device)),
    }
}

pub fn read(root: &Root, port: &PortRef, options: Options) -> Reading<RdmaCmDefaults> {
    if options.may_create_folders {
        let reading = read_once(root, port);
        if let Some(defaults) = reading.value() {
            keep_record(port, defaults);
        }
        return reading;
    }
    if let Some(obstacle) = obstacle(root) {
        return obstacle;
    }
    let dir = Path::new(CONFIGFS).join(format!("{}/ports/{}", port.device, port.port));
    match read_files(&dir).ok().or_else(|| recorded(port)) {
        Some(defaults) => Reading::Value(defaults),
        None => Reading::NeedsRoot(
            "reading it takes a new folder in configfs, which only `apply` and the service \
             make; run `sudo rdma-agent apply`, or start the service"
                .into(),
        ),
    }
}

pub fn write(target: &Target, file: &str, value: &str) -> Result<()> {
    for port in &target.rdma {
        let write =
            |dir: &Path| files::write_attribute(dir.join(file), value).map_err(io::Error::other);
        in_folder(port, write).cannot("set rdma_cm's default")?;
        files::remove(record_path(port))?;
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
