//! The safe remedies, as a plan of what differs. Each file that they write is marked, so that removal finds it.

use super::Patient;
use super::checks::{acs, governor};
use crate::sys::{files, systemd};
use crate::types::{Context, Error, Result, paths};
use std::fmt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Remedy {
    /// Each of governor, memlock and udev-naming that has a warning; never acs
    All,
    Governor,
    Memlock,
    UdevNaming,
    Acs,
}

pub enum Step {
    File {
        path: &'static str,
        text: String,
    },
    Governors(Vec<String>),
    ClearAcs {
        config: PathBuf,
        offset: usize,
        value: u16,
    },
    EnableAcsUnit,
    ReloadSystemd,
}

impl fmt::Display for Step {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::File { path, .. } => write!(out, "write {path}"),
            Self::Governors(files) => write!(
                out,
                "set the governor of {} to {}",
                crate::types::text::count(files.len(), "CPU"),
                governor::WANTED
            ),
            Self::ClearAcs { config, value, .. } => {
                write!(
                    out,
                    "set ACS control to {value:#06x} in {}",
                    config.display()
                )
            }
            Self::EnableAcsUnit => write!(
                out,
                "enable {}, which needs the package installed",
                paths::ACS_UNIT
            ),
            Self::ReloadSystemd => write!(out, "reload systemd"),
        }
    }
}

impl Step {
    pub fn perform(&self) -> Result<()> {
        match self {
            Self::File { path, text } => files::write(path, files::PUBLIC, text),
            Self::Governors(all) => all
                .iter()
                .try_for_each(|file| files::write_attribute(file, governor::WANTED)),
            Self::ClearAcs {
                config,
                offset,
                value,
            } => {
                let write = || {
                    std::fs::File::options()
                        .write(true)
                        .open(config)?
                        .write_all_at(&value.to_le_bytes(), *offset as u64)
                };
                write().cannot(format_args!("write {}", config.display()))
            }
            Self::EnableAcsUnit => systemd::systemctl(&["enable", paths::ACS_UNIT]).map(drop),
            Self::ReloadSystemd => systemd::systemctl(&["daemon-reload"]).map(drop),
        }
    }
}

fn file(patient: &Patient, path: &'static str, body: &str) -> Result<Vec<Step>> {
    let text = format!("# {}, and removed with it.\n{body}\n", paths::WRITTEN_BY_US);
    match patient.root.text(path) {
        Some(present) if present == text.trim() => Ok(Vec::new()),
        present
            if files::is_present(path)
                && !present
                    .as_ref()
                    .is_some_and(|text| text.contains(paths::WRITTEN_BY_US)) =>
        {
            Err(Error::failed(format!("{path} is someone else's file"))
                .hint(format!("edit it by hand; it should say: {body}")))
        }
        _ => Ok(vec![Step::File { path, text }]),
    }
}

fn for_governor(patient: &Patient) -> Result<Vec<Step>> {
    let all = governor::governors(patient.root);
    if all.is_empty() {
        return Ok(Vec::new());
    }
    let mut steps = file(
        patient,
        paths::GOVERNOR_AT_BOOT,
        &format!(
            "w {}/cpu*/{} - - - - {}",
            governor::CPUS,
            governor::FILE,
            governor::WANTED
        ),
    )?;
    let wrong: Vec<_> = all
        .into_iter()
        .filter(|(_, found)| found != governor::WANTED)
        .map(|(file, _)| file)
        .collect();
    steps.extend((!wrong.is_empty()).then_some(Step::Governors(wrong)));
    Ok(steps)
}

fn for_memlock(patient: &Patient) -> Result<Vec<Step>> {
    // On Debian, * does not cover root.
    let logins = file(
        patient,
        paths::LOGIN_LIMITS,
        "* - memlock unlimited\nroot - memlock unlimited",
    )?;
    let services = file(
        patient,
        paths::SERVICE_LIMITS,
        "[Manager]\nDefaultLimitMEMLOCK=infinity",
    )?;
    let reload = (!services.is_empty() && systemd::is_running()).then_some(Step::ReloadSystemd);
    Ok(logins.into_iter().chain(services).chain(reload).collect())
}

fn for_acs(patient: &Patient) -> Result<Vec<Step>> {
    let clearing = acs::bridges(patient).into_iter().filter_map(|bridge| {
        let control = acs::control_of(patient, bridge)
            .ok()?
            .filter(|control| control.value & acs::REDIRECTS != 0)?;
        Some(Step::ClearAcs {
            config: bridge.dir.join("config"),
            offset: control.offset,
            value: 0,
        })
    });
    let mut steps: Vec<_> = clearing.collect();
    if !steps.is_empty() {
        let unit = format!(
            "[Unit]\nDescription=Clear ACS between GPUs and their NICs\nConditionPathExists={0}\nAfter={1}\n\n\
             [Service]\nType=oneshot\nExecStart={0} doctor --fix acs\n\n[Install]\nWantedBy=multi-user.target",
            paths::BINARY,
            paths::UNIT
        );
        steps.extend(file(patient, paths::ACS_UNIT, &unit)?);
        steps.extend((!Path::new(paths::ACS_UNIT_LINK).exists()).then_some(Step::EnableAcsUnit));
    }
    Ok(steps)
}

pub fn plan(patient: &Patient, remedies: &[Remedy]) -> Result<Vec<Step>> {
    let warned: Vec<_> = remedies
        .contains(&Remedy::All)
        .then(|| patient.examine())
        .into_iter()
        .flatten()
        .filter(|finding| finding.status == crate::types::Status::Warn)
        .collect();
    let is_wanted =
        |remedy, id| remedies.contains(&remedy) || warned.iter().any(|finding| finding.id == id);
    let naming =
        "ACTION==\"add\", SUBSYSTEM==\"infiniband\", PROGRAM=\"rdma_rename %k NAME_KERNEL\"";
    let parts = [
        is_wanted(Remedy::Governor, "governor").then(|| for_governor(patient)),
        is_wanted(Remedy::Memlock, "memlock").then(|| for_memlock(patient)),
        is_wanted(Remedy::UdevNaming, "udev-naming")
            .then(|| file(patient, paths::NAMING_RULES, naming)),
        remedies.contains(&Remedy::Acs).then(|| for_acs(patient)),
    ];
    Ok(parts
        .into_iter()
        .flatten()
        .collect::<Result<Vec<_>>>()?
        .into_iter()
        .flatten()
        .collect())
}
