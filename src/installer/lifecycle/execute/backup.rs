//! Makes the restore point before a change, and puts it back. It writes backups, the
//! configuration, the engine's state and the files of a vendor's package.

use crate::agent::change;
use crate::installer::lifecycle::journal::{Journal, Release, RestorePoint, Unproven};
use crate::installer::lifecycle::resolve::cache;
use crate::installer::lifecycle::step::Backup;
use crate::installer::lifecycle::trial::Trial;
use crate::installer::lifecycle::{observe, vendor};
use crate::installer::package;
use crate::installer::package::manager::{Installed, PackageManager};
use crate::sys::{Root, archive, files, systemd};
use crate::types::{Progress, Result, paths};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// Going back makes these exactly what they were, which may be absent. The trust file is not
/// among them, so that a rollback cannot make old metadata acceptable again.
const AGENT_STATE: [&str; 3] = [paths::CONFIG, paths::MEMORY, paths::LAST_GOOD_CONFIG];

fn time_stamp() -> String {
    jiff::Timestamp::now()
        .strftime("%Y%m%dT%H%M%S%.3fZ")
        .to_string()
}

fn members(installed: &Installed) -> Vec<PathBuf> {
    let mut members = BTreeSet::from(AGENT_STATE.map(PathBuf::from));
    members.extend(files::tree(paths::SYSOP_DIR));
    if !installed.ours {
        members.extend(installed.plain_files());
        members.extend(vendor::companions());
        members.extend(systemd::is_running().then(|| paths::TOPOLOGY.into()));
    }
    members.retain(|member| files::is_present(member));
    members.into_iter().collect()
}

fn size(files: &[PathBuf]) -> u64 {
    let found = files.iter().filter_map(|file| file.symlink_metadata().ok());
    found.map(|found| found.len()).sum()
}

/// The installed release, with its package file in the cache.
fn kept_release(
    manager: &dyn PackageManager,
    installed: &Installed,
    known: Option<&Release>,
    progress: &dyn Progress,
) -> Result<Release> {
    if let Some(release) = known
        && cache::package_of(release, manager.format()).is_ok()
    {
        return Ok(release.clone());
    }
    progress.step(&format!(
        "rebuilding the package of {} from its installed files",
        installed.version()
    ));
    let dir = Path::new(paths::CACHE_DIR);
    files::require_space(dir, size(&installed.plain_files()))?;
    let rebuilt = cache::keep(package::rebuild(manager, installed, dir)?, dir)?;
    if manager.refuses_as_unsigned(&rebuilt) {
        progress.warn(&format!(
            "this host takes only signed packages, and that copy is not signed, so only dnf can \
             go back to {}",
            installed.version()
        ));
    }
    Ok(cache::release_of(&rebuilt, "its installed files".into()))
}

fn unproven(installed: &Installed) -> Option<Box<Unproven>> {
    let trial = Trial::of(&Root::live(), installed.version())?;
    let mut before = Journal::load(&Root::live()).ok()?.previous?;
    if let Some(earlier) = before.unproven.take() {
        before = earlier.before;
    }
    Some(
        Unproven {
            trial: trial.length,
            before,
        }
        .into(),
    )
}

pub fn take(
    manager: &dyn PackageManager,
    installed: &Installed,
    wanted: &Backup,
    progress: &dyn Progress,
) -> Result<RestorePoint> {
    let release = kept_release(manager, installed, wanted.known_release.as_ref(), progress)?;
    let maker = if installed.ours { "agent" } else { "vendor" };
    let name = format!("{}-{}.{maker}.tar.gz", time_stamp(), installed.version());
    let backup = Path::new(paths::BACKUP_DIR).join(name);
    let mut members = members(installed);
    files::require_space(&backup, size(&members))?;
    archive::back_up(&backup, &members)?;
    members.retain(|member| !installed.owns(member));
    let before = observe::faults::before_change(installed, wanted);
    Ok(RestorePoint {
        unproven: unproven(installed),
        release,
        unit: wanted.unit.clone(),
        backup,
        unowned: members,
        check_passed: wanted.check_passed,
        faults_before: Some(before.faults),
        pings_before: before.pings,
        generation: change::generations(&Root::live())
            .ok()
            .and_then(|all| all.current),
    })
}

pub fn restore_unowned_files(point: &RestorePoint) -> Result<()> {
    let mut lost = Vec::new();
    for path in &point.unowned {
        let was_at_risk = path.starts_with(paths::SYSOP_DIR) || path == Path::new(paths::TOPOLOGY);
        if was_at_risk && !files::is_present(path) {
            lost.push(path.as_path());
        }
    }
    if lost.is_empty() {
        return Ok(());
    }
    archive::restore(&point.backup, |path| lost.contains(&path))
}

/// One file that cannot be put back stops no other.
pub fn restore_state(point: &RestorePoint) -> Result<()> {
    let state = AGENT_STATE.map(Path::new);
    let mut outcome = archive::restore(&point.backup, |path| state.contains(&path));
    for path in state.into_iter().filter(|path| !point.has_unowned(path)) {
        outcome = outcome.and(files::remove(path));
    }
    files::remove_if_empty(&[paths::CONFIG_DIR]);
    outcome.and(files::remove(paths::UNSAVED_MEMORY))
}

pub fn restore_files(point: &RestorePoint) -> Result<()> {
    archive::restore(&point.backup, |path| {
        !point.has_unowned(path) || !files::is_present(path)
    })
}

pub fn shelter(manager: &dyn PackageManager) -> Result<()> {
    // An earlier attempt has saved them, and a script may have deleted them since.
    if files::is_present(paths::SHELTER) {
        return Ok(());
    }
    let mut at_risk = observe::removal::marked_files();
    // The file list of a half-installed package cannot tell its files from other people's.
    if let Ok(installed) = manager.installed()
        && installed
            .as_ref()
            .is_none_or(|package| package.unfinished.is_none())
    {
        at_risk.extend(observe::removal::unowned_files(installed.as_ref()));
    }
    if at_risk.is_empty() {
        return Ok(());
    }
    archive::back_up(Path::new(paths::SHELTER), &at_risk)
}

/// Puts back the members of an archive that are gone, if there is such an archive.
pub fn restore_missing(backup: &Path) -> Result<()> {
    if !files::is_present(backup) {
        return Ok(());
    }
    archive::restore(backup, |path| !files::is_present(path))
}

/// Returns the archive's path.
pub fn rescue(unowned_files: &[PathBuf], progress: &dyn Progress) -> Result<PathBuf> {
    let path = Path::new(paths::RESCUE_DIR).join(format!("{}.tar.gz", time_stamp()));
    archive::back_up(&path, unowned_files)?;
    // This is said at once, in case what follows is cut short.
    progress.step(&format!(
        "backed up the files that no package owns to {}",
        path.display()
    ));
    Ok(path)
}
