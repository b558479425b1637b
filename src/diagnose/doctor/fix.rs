//! Plans and performs the remedies of `doctor --fix`. A plan holds only what differs.
//! They write a few files under /etc, the CPUs' governors and the bridges' ACS control. Each file
//! is marked as ours, so that removing the package finds it.

use super::checks::acs::{self, AcsState};
use super::checks::governor::{self, CPUS, FILE, WANTED};
use super::{HostFacts, examine, read};
use crate::host::memlock;
use crate::host::{pci, rdma};
use crate::sys::{files, systemd};
use crate::types::{Context, Error, Result, Status, paths, text};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::{fmt, fs, io};

/// On Debian, `*` does not cover root.
const LOGIN_LIMITS: &str = "* - memlock unlimited\nroot - memlock unlimited";
const SERVICE_LIMITS: &str = "[Manager]\nDefaultLimitMEMLOCK=infinity";
const NAMING_RULE: &str =
    r#"ACTION=="add", SUBSYSTEM=="infiniband", PROGRAM="rdma_rename %k NAME_KERNEL""#;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Remedy {
    /// Fix governor and memlock where `doctor` warns of them, but not udev-naming or acs
    All,
    Governor,
    Memlock,
    UdevNaming,
    Acs,
}

pub enum FixStep {
    WriteFile {
        path: &'static str,
        text: String,
    },
    /// Sets the governor in each of these files.
    SetGovernors(Vec<String>),
    /// Clears the ACS control word at this offset of a bridge's configuration space.
    ClearAcs {
        config: PathBuf,
        offset: usize,
    },
    EnableAcsUnit,
    ReloadSystemd,
}

impl fmt::Display for FixStep {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::WriteFile { path, .. } => write!(out, "write {path}"),
            Self::SetGovernors(files) => {
                let cpus = text::count(files.len(), "CPU");
                write!(out, "set the governor of {cpus} to {WANTED}")
            }
            Self::ClearAcs { config, .. } => {
                write!(out, "set ACS control to 0x0000 in {}", config.display())
            }
            Self::EnableAcsUnit => {
                let unit = paths::ACS_UNIT;
                write!(out, "enable {unit}, which needs the package installed")
            }
            Self::ReloadSystemd => write!(out, "reload systemd"),
        }
    }
}

fn clear_word(config: &Path, offset: usize) -> io::Result<()> {
    let file = fs::File::options().write(true).open(config)?;
    file.write_all_at(&[0, 0], offset as u64)
}

impl FixStep {
    pub fn perform(&self) -> Result<()> {
        match self {
            Self::WriteFile { path, text } => files::write(path, files::PUBLIC, text)?,
            Self::SetGovernors(governors) => {
                for file in governors {
                    files::write_attribute(file, WANTED)?;
                }
            }
            Self::ClearAcs { config, offset } => {
                clear_word(config, *offset).cannot(format_args!("write {}", config.display()))?;
            }
            Self::EnableAcsUnit => {
                systemd::systemctl(&["enable", paths::ACS_UNIT])?;
            }
            Self::ReloadSystemd => {
                systemd::systemctl(&["daemon-reload"])?;
            }
        }
        Ok(())
    }
}

/// The step that gives one of our files this body, unless it has that already.
fn plan_file(facts: &HostFacts, path: &'static str, body: &str) -> Result<Option<FixStep>> {
    let text = format!("# {}, and removed with it.\n{body}\n", paths::WRITTEN_BY_US);
    let present = read::text_if_present(facts.root, path)?.unwrap_or_default();
    if present == text.trim() {
        return Ok(None);
    }
    if files::is_present(path) && !present.contains(paths::WRITTEN_BY_US) {
        let error = Error::failed(format!("{path} is someone else's file"));
        return Err(error.hint(format!("edit it by hand; it should say: {body}")));
    }
    Ok(Some(FixStep::WriteFile { path, text }))
}

fn plan_governor(facts: &HostFacts) -> Result<Vec<FixStep>> {
    let mut steps = Vec::new();
    let governors = governor::governors(facts.root)?;
    if governors.is_empty() {
        return Ok(steps);
    }
    let at_boot = format!("w {CPUS}/cpu*/{FILE} - - - - {WANTED}");
    steps.extend(plan_file(facts, paths::GOVERNOR_AT_BOOT, &at_boot)?);
    let wrong = governors
        .into_iter()
        .filter(|governor| governor.name != WANTED);
    let wrong: Vec<_> = wrong.map(|governor| governor.file).collect();
    if !wrong.is_empty() {
        steps.push(FixStep::SetGovernors(wrong));
    }
    Ok(steps)
}

fn plan_memlock(facts: &HostFacts) -> Result<Vec<FixStep>> {
    for (setting, ours) in [
        (memlock::of_logins(facts.root, "soft"), paths::LOGIN_LIMITS),
        (memlock::of_logins(facts.root, "hard"), paths::LOGIN_LIMITS),
        (memlock::of_services(facts.root), paths::SERVICE_LIMITS),
    ] {
        let is_read_later = |file: &Path| {
            file.parent().and_then(Path::extension) == Some("d".as_ref())
                && file.file_name() > Path::new(ours).file_name()
        };
        if let Some(setting) =
            setting.filter(|it| !memlock::is_unlimited(&it.value) && is_read_later(&it.file))
        {
            return Err(
                Error::failed(format!("the limit {setting} would override ours"))
                    .hint("raise or delete it there"),
            );
        }
    }
    let mut steps = Vec::new();
    steps.extend(plan_file(facts, paths::LOGIN_LIMITS, LOGIN_LIMITS)?);
    if let Some(step) = plan_file(facts, paths::SERVICE_LIMITS, SERVICE_LIMITS)? {
        steps.push(step);
        if systemd::is_running() {
            steps.push(FixStep::ReloadSystemd);
        }
    }
    Ok(steps)
}

/// A bridge forgets the change at a reset, so this unit makes it again at each boot.
fn acs_unit() -> String {
    format!(
        "[Unit]\n\
         Description=Clear ACS between GPUs and their NICs\n\
         ConditionPathExists={binary}\n\
         After={agent}\n\n\
         [Service]\n\
         Type=oneshot\n\
         ExecStart={binary} doctor --fix acs\n\n\
         [Install]\n\
         WantedBy=multi-user.target",
        binary = paths::BINARY,
        agent = paths::UNIT
    )
}

fn plan_acs(facts: &HostFacts) -> Result<Vec<FixStep>> {
    if acs::has_data_direct(facts) {
        return Err(Error::failed(format!(
            "ACS is left alone: {}",
            acs::DATA_DIRECT
        )));
    }
    let mut steps = Vec::new();
    for bridge in acs::bridges(facts) {
        match acs::state_of(facts, bridge) {
            AcsState::Direct => {}
            AcsState::Redirects(control) => steps.push(FixStep::ClearAcs {
                config: bridge.dir.join("config"),
                offset: control.offset,
            }),
            AcsState::Unreadable => {
                let what = format!("the ACS setting of bridge {}", bridge.address);
                return Err(read::unreadable(what));
            }
        }
    }
    // A run that was cut short may have left the unit without its link.
    if steps.is_empty() && !facts.root.exists(paths::ACS_UNIT) {
        return Ok(steps);
    }
    steps.extend(plan_file(facts, paths::ACS_UNIT, &acs_unit())?);
    if !Path::new(paths::ACS_UNIT_LINK).exists() {
        steps.push(FixStep::EnableAcsUnit);
    }
    Ok(steps)
}

/// The remedies that `all` stands for on this host.
fn remedies_for_warnings(facts: &HostFacts) -> Vec<Remedy> {
    let mut remedies = Vec::new();
    for finding in examine(facts) {
        let remedy = match finding.id {
            "governor" => Remedy::Governor,
            "memlock" => Remedy::Memlock,
            _ => continue,
        };
        // Where a check could not tell, its remedy's plan says what cannot be read.
        if matches!(finding.status, Status::Warn | Status::Unknown) {
            remedies.push(remedy);
        }
    }
    remedies
}

/// An empty plan means that all is right. If that cannot be known, this fails as unknown.
pub fn plan(facts: &HostFacts, asked: &[Remedy]) -> Result<Vec<FixStep>> {
    // These two depend on which devices the host has.
    if asked.contains(&Remedy::All) || asked.contains(&Remedy::Acs) {
        read::require_listable(facts.root, pci::BUS)?;
        read::require_listable(facts.root, rdma::CLASS)?;
    }
    let mut wanted = asked.to_vec();
    if asked.contains(&Remedy::All) {
        wanted.extend(remedies_for_warnings(facts));
    }
    let mut steps = Vec::new();
    if wanted.contains(&Remedy::Governor) {
        steps.extend(plan_governor(facts)?);
    }
    if wanted.contains(&Remedy::Memlock) {
        steps.extend(plan_memlock(facts)?);
    }
    if wanted.contains(&Remedy::UdevNaming) {
        steps.extend(plan_file(facts, paths::NAMING_RULES, NAMING_RULE)?);
    }
    if wanted.contains(&Remedy::Acs) {
        steps.extend(plan_acs(facts)?);
    }
    Ok(steps)
}
