//! Removal. Damaged state cannot block it, and it goes on past errors.

use super::session::{Options, Session};
use super::{Outcome, backup, service, vendor};
use crate::config::Config;
use crate::engine;
use crate::package::manager::{Installed, Turn};
use crate::state::history::{self, Entry, Kind};
use crate::state::{journal::Action, pauses};
use crate::sys::{Root, archive, files, systemd::Unit};
use crate::types::{Error, Exit, Result, paths, text};
use std::path::{Path, PathBuf};

#[derive(Clone, Copy)]
pub struct Removal {
    pub purge: bool,
    /// Also put the network's settings back to what they were before the agent.
    pub restore: bool,
}

/// Files of ours that no package owns. The removal script deletes the same, if it gets to run.
fn leftovers(purge: bool) -> Vec<PathBuf> {
    let is_marked = |path: &&str| {
        Root::live()
            .text(path)
            .is_some_and(|text| text.contains(paths::WRITTEN_BY_US))
    };
    let marked = paths::MARKED_FILES.into_iter().filter(is_marked);
    let mut found: Vec<PathBuf> = [paths::SYSOP_DIR, paths::RUN_DIR]
        .into_iter()
        .chain(marked)
        .map(Into::into)
        .collect();
    if purge {
        found.extend([
            paths::CONFIG_DIR.into(),
            paths::CONGESTION_LOG.into(),
            files::rotated(paths::CONGESTION_LOG),
        ]);
        found.extend(
            files::entries(paths::STATE_DIR)
                .into_iter()
                .filter(|entry| entry != Path::new(paths::RESCUE_DIR)),
        );
    } else {
        found.extend([paths::JOURNAL, paths::CACHE_DIR].map(PathBuf::from));
    }
    found
        .into_iter()
        .filter(|path| files::is_present(path))
        .collect()
}

struct Plan {
    installed: Option<Installed>,
    /// A package that is listed but cannot be read is still removed.
    is_listed: bool,
    units: Vec<&'static str>,
    /// Other people's files among those that go.
    strangers: Vec<PathBuf>,
}

impl Plan {
    fn make(session: &Session) -> Result<Self> {
        let listed = session.manager.installed();
        let (is_listed, installed) = (!matches!(listed, Ok(None)), listed.ok().flatten());
        let owns_legacy_unit = installed
            .as_ref()
            .map(vendor::unit_of)
            .transpose()?
            .flatten()
            == Some(paths::LEGACY_UNIT);
        let is_there = |name: &str| {
            Unit::query(name).is_ok_and(|unit| !unit.is_stopped())
                || !service::links(name).is_empty()
        };
        // A unit with no file left is nobody's, so it is what an earlier removal left behind.
        let is_orphan =
            |name: &str| Unit::query(name).is_ok_and(|unit| unit.file.is_none()) && is_there(name);
        let units = [
            (paths::UNIT, is_there(paths::UNIT)),
            (
                paths::LEGACY_UNIT,
                owns_legacy_unit || is_orphan(paths::LEGACY_UNIT),
            ),
        ];
        let is_stranger = |path: &PathBuf| {
            !installed
                .as_ref()
                .is_some_and(|installed| installed.owns(path))
                && !path
                    .read_link()
                    .is_ok_and(|target| target == Path::new(paths::BINARY))
        };
        let mut strangers: Vec<_> = files::tree(paths::SYSOP_DIR)
            .into_iter()
            .filter(is_stranger)
            .collect();
        strangers.extend(
            vendor::retirable_hook()
                .filter(|_| owns_legacy_unit)
                .map(PathBuf::from),
        );
        Ok(Self {
            units: units
                .into_iter()
                .filter_map(|(name, applies)| applies.then_some(name))
                .collect(),
            installed,
            is_listed,
            strangers,
        })
    }

    fn steps(&self, removal: Removal) -> Result<Vec<String>> {
        let mut steps = Vec::new();
        if !self.strangers.is_empty() {
            steps.push(format!(
                "back up {} that no package owns to {}",
                text::count(self.strangers.len(), "file"),
                paths::RESCUE_DIR
            ));
        }
        steps.extend(
            self.units
                .iter()
                .map(|unit| format!("stop and disable {unit}")),
        );
        if removal.restore {
            let items = engine::planned_restore(
                &Config::load(&Root::live(), None).or_else(|_| Config::parse("", None))?,
            )?;
            steps.extend(
                items
                    .iter()
                    .map(|item| format!("restore {} to {}", item.label(), item.wanted)),
            );
        }
        steps.extend(
            self.is_listed
                .then(|| format!("remove the package {}", paths::PACKAGE)),
        );
        steps.extend(
            leftovers(removal.purge)
                .iter()
                .map(|path| format!("delete {}", path.display())),
        );
        Ok(steps)
    }

    /// Returns what failed along the way.
    fn carry_out(&self, session: &Session, turn: &Turn, removal: Removal) -> Vec<Error> {
        let mut results = vec![files::remove(paths::JOURNAL)];
        results.extend(self.strangers.iter().map(files::remove));
        results.extend(self.units.iter().map(|unit| service::disable(unit)));
        results.push(service::stop(paths::UNIT));
        if removal.restore {
            let config = Config::load(&Root::live(), None).or_else(|_| Config::parse("", None));
            match config.and_then(|config| engine::restore(&config, session.progress)) {
                Ok(failures) if failures.is_empty() => (),
                // The record of the original values must outlive a restore that did not work.
                Ok(failures) => return failures.into_iter().map(Error::failed).collect(),
                Err(error) => return vec![error],
            }
        }
        let forget = removal.purge
            || self
                .installed
                .as_ref()
                .is_some_and(|installed| installed.ours);
        let data = if removal.purge {
            "RDMA_AGENT_PURGE"
        } else {
            "RDMA_AGENT_KEEP_DATA"
        };
        let removed = session.manager.remove(turn, forget, &[(data, "1")]);
        if removed.is_ok() {
            results.extend(leftovers(removal.purge).iter().map(files::remove));
            results.push(service::reload_units());
            results.extend(self.units.iter().map(|unit| service::stop(unit)));
            files::remove_if_empty(&[
                "/etc/sysop",
                "/run/nvidia-topologyd",
                "/etc/systemd/system.conf.d",
                paths::LOG_DIR,
                paths::STATE_DIR,
            ]);
        }
        results
            .into_iter()
            .chain([removed])
            .filter_map(Result::err)
            .collect()
    }
}

pub fn uninstall(removal: Removal, options: Options) -> Result<Outcome> {
    let session = Session::without_journal(options)?;
    let turn = session
        .may_write()
        .then(|| session.wait_for_turn())
        .transpose()?;
    let plan = Plan::make(&session)?;
    plan.installed
        .as_ref()
        .map(|installed| session.respect_hold(installed))
        .transpose()?;
    if removal.purge && pauses::load(&Root::live()).is_ok_and(|paused| !paused.is_empty()) {
        return Err(
            Error::failed("a purge would lose the record of ports that are paused")
                .hint("run `rdma-agent port resume` first, or leave out --purge"),
        );
    }
    let steps = plan.steps(removal)?;
    let action = if steps.is_empty() {
        Action::None
    } else {
        Action::Uninstall
    };
    let mut outcome = Outcome {
        steps,
        ..Outcome::new(
            action,
            plan.installed.as_ref().map(Installed::version),
            None,
        )
    };
    let Some(turn) = turn else { return Ok(outcome) };

    if !plan.strangers.is_empty() {
        let rescue = Path::new(paths::RESCUE_DIR).join(format!("{}.tar.gz", backup::time_stamp()));
        archive::back_up(&rescue, &plan.strangers)?;
        // Said at once, in case what follows is cut short.
        session.progress.step(&format!(
            "backed up the files that no package owns to {}",
            rescue.display()
        ));
        outcome.backup = Some(rescue);
    }
    let failures = plan.carry_out(&session, &turn, removal);
    if let Some(version) = outcome
        .from
        .as_ref()
        .filter(|_| !removal.purge && files::is_present(paths::STATE_DIR))
    {
        let result = if failures.is_empty() {
            "done"
        } else {
            "failed"
        };
        history::record(
            &[Entry::new(
                Kind::Transaction,
                "uninstall",
                version.to_string(),
                "none".into(),
                result,
            )],
            session.progress,
        );
    }
    if !failures.is_empty() {
        return Err(Error::new(
            Exit::NeedsPerson,
            format!("the removal is incomplete: {}", text::join(&failures, "; ")),
        )
        .hint("remove the cause and run the same command again"));
    }
    if outcome.backup.is_none() && files::is_present(paths::RESCUE_DIR) {
        outcome.notes.push(format!(
            "{} holds files that no package owned. It is yours to delete.",
            paths::RESCUE_DIR
        ));
    }
    outcome.changed = !outcome.steps.is_empty();
    Ok(outcome)
}
