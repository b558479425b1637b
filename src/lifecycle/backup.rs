//! The snapshot that is taken before a switch, and its way back onto the host.

use super::session::Session;
use super::{Health, cache, vendor};
use crate::package::{self, manager::Installed};
use crate::state::journal::{Release, Snapshot};
use crate::sys::{Root, archive, files};
use crate::types::{Result, paths, text};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// Going back makes these exactly what they were, which may be absent. The trust file is not among them.
const AGENT_STATE: [&str; 3] = [paths::CONFIG, paths::MEMORY, paths::LAST_GOOD_CONFIG];

pub fn time_stamp() -> String {
    text::now().strftime("%Y%m%dT%H%M%S%.3fZ").to_string()
}

fn owned_files(installed: &Installed) -> impl Iterator<Item = PathBuf> {
    installed
        .files
        .iter()
        .map(|file| file.path.clone())
        .filter(|path| !path.is_dir())
}

fn members(installed: &Installed) -> Vec<PathBuf> {
    let mut members: BTreeSet<_> = files::tree(paths::SYSOP_DIR)
        .into_iter()
        .chain(AGENT_STATE.map(PathBuf::from))
        .collect();
    if !installed.ours {
        members.extend(
            owned_files(installed)
                .chain(vendor::companions())
                .chain([paths::TOPOLOGY.into()]),
        );
    }
    members
        .into_iter()
        .filter(|member| files::is_present(member))
        .collect()
}

fn size(files: impl Iterator<Item = PathBuf>) -> u64 {
    files
        .filter_map(|file| file.symlink_metadata().ok())
        .map(|found| found.len())
        .sum()
}

/// The installed release, with its package file in the cache.
fn kept_release(session: &Session, installed: &Installed) -> Result<Release> {
    let known = session
        .journal
        .release_of(installed.version())
        .filter(|release| release.ours == installed.ours);
    if let Some(release) =
        known.filter(|release| cache::package_of(release, session.manager.format()).is_ok())
    {
        return Ok(release.clone());
    }
    session.progress.step(&format!(
        "rebuilding the package of {} from its installed files",
        installed.version()
    ));
    files::require_space(paths::CACHE_DIR, size(owned_files(installed)))?;
    let dir = Path::new(paths::CACHE_DIR);
    let rebuilt = cache::keep(package::rebuild(session.manager, installed, dir)?, dir)?;
    Ok(cache::release_of(&rebuilt, "its installed files".into()))
}

pub fn take(session: &Session, installed: &Installed, health: &Health) -> Result<Snapshot> {
    let (release, members) = (kept_release(session, installed)?, members(installed));
    let maker = if installed.ours { "agent" } else { "vendor" };
    let backup = Path::new(paths::BACKUP_DIR).join(format!(
        "{}-{}.{maker}.tar.gz",
        time_stamp(),
        installed.version()
    ));
    files::require_space(&backup, size(members.iter().cloned()))?;
    archive::back_up(&backup, &members)?;
    let unowned = members
        .into_iter()
        .filter(|member| !installed.owns(member))
        .collect();
    Ok(Snapshot {
        release,
        unit: health.unit.map(Into::into),
        backup,
        unowned,
        check_passed: health.check_passed(),
    })
}

/// After a switch: other people's files that the old package's removal script took with it.
pub fn restore_bystanders(snapshot: &Snapshot) -> Result<()> {
    let is_bystander =
        |path: &&PathBuf| path.starts_with(paths::SYSOP_DIR) || *path == Path::new(paths::TOPOLOGY);
    let lost: Vec<_> = snapshot
        .unowned
        .iter()
        .filter(is_bystander)
        .filter(|path| !files::is_present(path))
        .collect();
    if lost.is_empty() {
        Ok(())
    } else {
        archive::restore(&snapshot.backup, |path| {
            lost.iter().any(|lost| *lost == path)
        })
    }
}

/// Before the old package returns, since its scripts start its service.
pub fn restore_state(snapshot: &Snapshot) -> Result<()> {
    let (kept, added): (Vec<_>, Vec<_>) = AGENT_STATE
        .map(PathBuf::from)
        .into_iter()
        .partition(|path| snapshot.unowned.contains(path));
    archive::restore(&snapshot.backup, |path| {
        kept.iter().any(|kept| kept == path)
    })?;
    added.into_iter().try_for_each(files::remove)?;
    files::remove_if_empty(&[paths::CONFIG_DIR]);
    Ok(())
}

/// After the old package has returned: its own files as they were, local edits included, and what is missing.
pub fn restore_files(snapshot: &Snapshot) -> Result<()> {
    archive::restore(&snapshot.backup, |path| {
        !snapshot.unowned.iter().any(|unowned| unowned == path) || !files::is_present(path)
    })
}

/// Keeps the configuration that is about to be replaced or removed, and returns it.
pub fn set_config_aside() -> Result<Option<Vec<u8>>> {
    let config = Root::live().bytes(paths::CONFIG).ok();
    config
        .as_ref()
        .map(|bytes| files::write(paths::DISPLACED_CONFIG, files::PUBLIC, bytes))
        .transpose()?;
    Ok(config)
}

pub fn is_current_config(text: &str) -> bool {
    Root::live()
        .bytes(paths::CONFIG)
        .is_ok_and(|bytes| bytes == text.as_bytes())
}

pub fn write_config(text: &str) -> Result<()> {
    if is_current_config(text) {
        return Ok(());
    }
    set_config_aside()?;
    files::write(paths::CONFIG, files::PUBLIC, text)
}
