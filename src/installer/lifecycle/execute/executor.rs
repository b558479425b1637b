//! The one place where a `Step` or a `Gate` becomes an action on the host.

use super::unit::{self, Started};
use super::{backup, gates, package, settings, trial_unit, update_timer};
use crate::agent::change::generations::{Checkpoint, Origin};
use crate::agent::change::{self, Changed, Request};
use crate::agent::engine::{self, Item};
use crate::installer::lifecycle::gate::Gate;
use crate::installer::lifecycle::health::Health;
use crate::installer::lifecycle::journal::{Operation, Release, RestorePoint, Transaction};
use crate::installer::lifecycle::request::{Data, ResumePorts};
use crate::installer::lifecycle::resolve::cache;
use crate::installer::lifecycle::session::Session;
use crate::installer::lifecycle::step::{Placement, Restart, Step};
use crate::installer::lifecycle::{observe, vendor};
use crate::installer::package::VerifiedPackage;
use crate::installer::package::manager::{Installed, PACKAGE_FOLDERS, PackageLock, PackageManager};
use crate::sys::{archive, files, systemd, systemd::Unit};
use crate::types::{Error, Exit, Progress, Result, Span, paths};
use std::path::{Path, PathBuf};

/// How the host is doing after a plan has run.
pub struct Finished {
    pub health: Health,
    pub notes: Vec<String>,
    /// The settings that were written.
    pub items: Vec<Item>,
    /// The errors of best-effort steps.
    pub failures: Vec<Error>,
    /// The archive of the restore point, if the change has one.
    pub backup: Option<PathBuf>,
}

/// The package that `Step::InstallPackage` has put in place, and its unit.
struct Placed {
    package: Installed,
    unit: Option<&'static str>,
    /// False if it was there all along.
    is_new: bool,
}

/// Runs steps, and holds what one step leaves for a later one.
pub struct Executor<'a> {
    manager: &'static dyn PackageManager,
    progress: &'a dyn Progress,
    /// `None` for a plan that does not change the package.
    lock: Option<&'a PackageLock<'a>>,
    /// What the preparing steps save, and the revert steps put back.
    pub restore_point: Option<RestorePoint>,
    checkpoint: Option<Checkpoint>,
    changed: Changed,
    wait: Span,
    /// The archive that `Step::RescueFiles` wrote.
    pub rescue: Option<PathBuf>,
    /// The errors of best-effort steps.
    pub failures: Vec<Error>,
    pub resume_ports: Option<ResumePorts>,
    opened: Option<VerifiedPackage>,
    placed: Option<Placed>,
    started: Option<Started>,
    has_tried_to_start: bool,
    /// An agent ran when the command began, so `policy-rc.d` does not keep it down.
    was_running: bool,
    is_rollback: bool,
    /// The new service did not start, or failed a gate.
    pub blames_release: bool,
    /// The last reading, until the next step outdates it.
    health: Option<Health>,
}

fn needed<'v, T>(value: Option<&'v T>, what: &str) -> Result<&'v T> {
    value.ok_or_else(|| {
        Error::failed(format!("a step of the plan needs {what}, which is missing"))
            .hint("this is a fault in rdma-agent; please report it")
    })
}

impl<'a> Executor<'a> {
    pub fn new(session: &Session<'a>, lock: Option<&'a PackageLock<'a>>) -> Self {
        Self {
            manager: session.manager,
            progress: session.progress,
            lock,
            restore_point: None,
            checkpoint: None,
            changed: Changed::default(),
            wait: session.options.wait,
            rescue: None,
            failures: Vec::new(),
            resume_ports: None,
            opened: None,
            placed: None,
            started: None,
            has_tried_to_start: false,
            was_running: Unit::query(paths::UNIT).is_ok_and(|unit| unit.is_active()),
            is_rollback: false,
            blames_release: false,
            health: None,
        }
    }

    /// Starts from what an earlier command has saved.
    pub fn take_over(&mut self, transaction: &Transaction) {
        self.is_rollback = transaction.action == Operation::Rollback;
        self.restore_point.clone_from(&transaction.from);
        self.checkpoint.clone_from(&transaction.checkpoint);
    }

    /// Stops at the first step that fails.
    pub fn run(&mut self, steps: &[Step]) -> Result<()> {
        for step in steps {
            self.health = None;
            self.perform(step)?;
        }
        Ok(())
    }

    pub fn run_gates(&mut self, gates: &[Gate]) -> Result<()> {
        for gate in gates {
            self.blames_release = !matches!(gate, Gate::Trial(_));
            match (gate, &self.started) {
                (Gate::Trial(length), _) if systemd::is_running() => {
                    let old = &self.restore_point()?.release;
                    trial_unit::start(
                        self.installed()?.version(),
                        *length,
                        old,
                        self.manager.format(),
                    )?;
                    self.changed.notes.push(format!(
                        "It is on trial for {length}: the host goes back to {} by itself if the service keeps crashing or hangs.",
                        self.restore_point()?.release.version
                    ));
                }
                (Gate::ServiceStaysUp(time), Some(Started::Running(name, unit))) => {
                    gates::watch_service(name, unit, *time)?
                }
                (Gate::NothingGetsWorse(patience), Some(Started::Running(..))) => {
                    let mut before = self.restore_point()?.clone();
                    // The configuration's gate has let these wait for jobs.
                    before
                        .faults_before
                        .iter_mut()
                        .for_each(|faults| faults.extend(self.changed.deferred.clone()));
                    let health =
                        gates::require_nothing_worse(&self.installed()?, &before, *patience)?;
                    self.health = Some(health);
                }
                // A service that was left stopped on purpose has nothing to prove yet.
                _ => {}
            }
        }
        self.blames_release = false;
        Ok(())
    }

    pub fn has_tried_to_start(&self) -> bool {
        self.has_tried_to_start
    }

    pub fn has_placed_package(&self) -> bool {
        self.placed.is_some()
    }

    pub fn finish(&mut self) -> Result<Finished> {
        let health = match self.health.take() {
            Some(health) => health,
            None => observe::package::health(&self.installed()?)?,
        };
        let mut notes = std::mem::take(&mut self.changed.notes);
        if let Some(Started::No(reason)) = &self.started {
            notes.push(reason.clone());
        }
        if self.has_placed_package() {
            notes.extend(package::spare_binary_note());
        }
        let restore_point = self.restore_point.as_ref();
        Ok(Finished {
            health,
            notes,
            items: std::mem::take(&mut self.changed.items),
            failures: std::mem::take(&mut self.failures),
            backup: restore_point.map(|point| point.backup.clone()),
        })
    }

    fn installed(&self) -> Result<Installed> {
        if let Some(placed) = &self.placed {
            return Ok(placed.package.clone());
        }
        self.manager
            .installed()?
            .ok_or_else(package::changed_meanwhile)
    }

    fn request(&self, origin: Origin) -> Request<'a> {
        Request::of(origin, self.wait, self.progress)
    }

    fn lock(&self) -> Result<&'a PackageLock<'a>> {
        needed(self.lock, "the package manager's lock")
    }

    fn restore_point(&self) -> Result<&RestorePoint> {
        needed(self.restore_point.as_ref(), "a restore point")
    }

    fn placed_unit(&self) -> Result<Option<&'static str>> {
        Ok(needed(self.placed.as_ref(), "an installed package")?.unit)
    }

    fn opened(&self) -> Result<&VerifiedPackage> {
        needed(self.opened.as_ref(), "a verified package")
    }

    fn note_in_place(&mut self, package: Installed, is_new: bool) -> Result<()> {
        // Only a reloaded systemd can say whose file the unit of 1.0.x is.
        if package::end_stopgap()? || package.is_legacy() {
            unit::reload()?;
        }
        let unit = vendor::unit_of(&package)?;
        self.placed = Some(Placed {
            package,
            unit,
            is_new,
        });
        self.started = None;
        Ok(())
    }

    fn install(&mut self, placement: &Placement) -> Result<()> {
        let package = package::install(
            self.manager,
            self.lock()?,
            self.opened()?,
            placement,
            self.progress,
        )?;
        self.note_in_place(package, true)
    }

    fn put_package_back(&mut self, placement: &Placement) -> Result<()> {
        if let Some(package) = package::whole_in_place(self.manager, self.opened()?) {
            return self.note_in_place(package, false);
        }
        self.progress.step(&format!(
            "going back to {}",
            self.opened()?.identity.version
        ));
        self.install(placement).or_else(|error| {
            // The scripts of the package that leaves may fail only while they are whole.
            self.progress
                .step(&format!("{}; installing it afresh", error.message));
            self.install(placement)
        })
    }

    /// Whether the package that a rollback was to replace is as it was.
    pub fn is_whole(&self, release: &Release) -> bool {
        let package = cache::package_of(release, self.manager.format());
        package.is_ok_and(|package| package::whole_in_place(self.manager, &package).is_some())
    }

    fn perform(&mut self, step: &Step) -> Result<()> {
        match step {
            Step::RequireSamePackage(observed) => package::require_same(self.manager, observed)?,
            Step::RequireSpace(path, bytes) => files::require_space(path, *bytes)?,
            Step::RequireFile(path) => drop(files::open(path)?),
            Step::KeepRestorePoint(wanted) => {
                let point = backup::take(self.manager, &self.installed()?, wanted, self.progress)?;
                self.restore_point = Some(point);
            }
            Step::WriteProposal(text) => files::write(paths::PROPOSED_CONFIG, files::PUBLIC, text)?,
            Step::SetConfigAside => change::keep_edit()?,
            Step::ReturnToOldConfig => {
                self.changed = settings::return_to_old_config(
                    self.restore_point()?,
                    self.request(Origin::Rollback),
                )?
            }

            Step::OpenPackage(release) => {
                self.opened = Some(cache::package_of(release, self.manager.format())?);
            }
            Step::WriteFirstConfig(text) => settings::write_first(text, self.progress)?,
            Step::Configure(config, unit) => {
                self.changed = settings::configure(config, *unit, self.request(Origin::Package))?
            }
            Step::RememberManagementPath(text) => {
                // The new release may read a configuration that this one cannot.
                if systemd::is_running()
                    && let Ok(config) = observe::faults::own_view(text.as_deref())
                {
                    engine::remember_management(&config)?;
                }
            }
            Step::KeepSpareBinary => package::keep_spare_binary()?,
            Step::InstallPackage(placement) => self.install(placement)?,
            Step::ShelterFiles => backup::shelter(self.manager)?,
            Step::ReturnShelteredFiles => backup::restore_missing(Path::new(paths::SHELTER))?,
            Step::ReloadUnits => unit::reload()?,
            Step::RetireUnit(old) => {
                if self.placed_unit()? != Some(old) {
                    unit::retire(old)?;
                }
            }
            Step::RetireOrphanUnit(name) => {
                if observe::removal::is_orphan(name) {
                    unit::retire(name)?;
                }
            }
            Step::RetireHook => {
                if self.placed_unit()? != Some(paths::LEGACY_UNIT)
                    && let Some(hook) = vendor::retirable_hook()
                {
                    files::remove(hook)?;
                }
            }
            Step::RestoreUnownedFiles => backup::restore_unowned_files(self.restore_point()?)?,
            Step::SetUnit(wanted, restart) => {
                self.has_tried_to_start = true;
                if let Some(name) = self.placed_unit()? {
                    let is_new = self.placed.as_ref().is_some_and(|placed| placed.is_new);
                    let restart = if is_new { *restart } else { Restart::IfNeeded };
                    let started = unit::ensure_state(name, *wanted, restart, self.was_running);
                    self.blames_release = started
                        .as_ref()
                        .is_err_and(|error| error.exit == Exit::NeedsPerson);
                    self.started = Some(started?);
                }
            }
            Step::StartUnit(name, wanted) | Step::RestartUnit(name, wanted) => {
                self.started = Some(unit::ensure_state(
                    name,
                    *wanted,
                    Restart::Always,
                    self.was_running,
                )?);
            }

            Step::OpenPreviousPackage => {
                // A failure must not leave the new package where the last resort expects the old one.
                self.opened = None;
                let release = self.restore_point()?.release.clone();
                self.opened = Some(cache::package_of(&release, self.manager.format())?);
            }
            Step::PutPackageBack(placement) => self.put_package_back(placement)?,
            Step::PutProgramBack => package::put_program_back(self.opened()?)?,
            Step::StopReplacedService => {
                let is_replaced = self
                    .placed
                    .as_ref()
                    .is_some_and(|placed| placed.is_new && placed.package.ours);
                if is_replaced || Unit::query(paths::UNIT)?.runs_replaced_binary() {
                    unit::stop(paths::UNIT)?;
                }
            }
            Step::RemoveNewerRules => {
                if systemd::is_running() && Unit::query(paths::UNIT)?.is_stopped() {
                    engine::remove_rules_that_give_way(&observe::removal::config_or_defaults()?)?;
                }
            }
            Step::StopUnit(name) => unit::stop(name)?,
            Step::TakeBackConfig => {
                self.changed.notes.clear();
                settings::take_back(
                    self.restore_point()?,
                    self.checkpoint.clone(),
                    self.request(Origin::Package),
                )?;
            }
            Step::RestoreState => {
                backup::restore_state(self.restore_point()?)?;
                if self.is_rollback {
                    settings::write_old_config(self.restore_point()?, self.progress)?;
                }
            }
            Step::RestoreFiles => backup::restore_files(self.restore_point()?)?,
            Step::WaitForCheck(patience) => {
                if matches!(self.started, Some(Started::Running(..))) {
                    self.health = Some(gates::wait_for_check(&self.installed()?, *patience)?);
                }
            }

            Step::RescueFiles(found) => self.rescue = Some(backup::rescue(found, self.progress)?),
            Step::ReturnRescuedFiles => {
                if let Some(rescue) = &self.rescue {
                    backup::restore_missing(rescue)?;
                }
            }
            Step::KeepPackageFiles(found) => {
                let plain = Vec::from_iter(found.iter().filter(|path| !path.is_dir()).cloned());
                // A full /run must not keep the package on the host.
                self.progress.warn_of(archive::back_up(
                    paths::FILES_BEFORE_REMOVAL.as_ref(),
                    &plain,
                ));
            }
            Step::ReturnPackageFiles => {
                backup::restore_missing(paths::FILES_BEFORE_REMOVAL.as_ref())?
            }
            Step::ResumePorts(_) => {
                needed(self.resume_ports.as_ref(), "a way to resume ports")?(self.progress)?
            }
            Step::ReturnUnit(name, before) => drop(unit::ensure_state(
                name,
                *before,
                Restart::IfNeeded,
                self.was_running,
            )?),
            Step::Delete(path) => files::remove(path)?,
            Step::EndOwnUnits => {
                trial_unit::end()?;
                update_timer::end()?;
                update_timer::end_first_boot()?;
            }
            Step::DisableUnit(name) => unit::disable(name)?,
            Step::RestoreSettings(_, data) => settings::restore_originals(*data, self.progress)?,
            Step::RemovePackage { purge, data, .. } => {
                package::end_stopgap()?;
                let variable = match data {
                    Data::Keep => "RDMA_AGENT_KEEP_DATA",
                    Data::Purge => "RDMA_AGENT_PURGE",
                };
                self.manager
                    .remove(self.lock()?, *purge, &[(variable, "1")])?;
            }
            Step::DeleteLeftovers(data, listed) => {
                // A purge has deleted the configuration, which named some of them.
                for path in [listed.clone(), observe::removal::leftovers(*data)].concat() {
                    self.perform(&Step::Delete(path).best_effort())?;
                }
            }
            Step::DeleteEmptyFolders(folders) => files::remove_if_empty(folders),
            Step::SyncToDisk => files::sync_file_systems(&PACKAGE_FOLDERS)?,
            Step::BestEffort(step) => {
                if let Err(error) = self.perform(step) {
                    self.failures.push(error);
                }
            }
        }
        Ok(())
    }
}
