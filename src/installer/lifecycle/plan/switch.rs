//! The steps, gates and revert of a change of package. A new change, a resumed one and a
//! rollback all get theirs here. This module reads and writes nothing.

use super::value::Plan;
use crate::installer::lifecycle::gate::Gate;
use crate::installer::lifecycle::journal::{Operation, RestorePoint, Transaction, UnitState};
use crate::installer::lifecycle::request::Data;
use crate::installer::lifecycle::step::{NewConfig, OnIncomplete, Placement, Restart, Step};
use crate::installer::package::manager::Purge;
use crate::types::{Span, Version, paths};

/// The release that a change replaces. A dry run knows this much without making a backup.
pub struct Previous {
    pub version: Version,
    pub ours: bool,
    pub unit: Option<String>,
    pub check_passed: bool,
}

impl Previous {
    pub fn of(point: &RestorePoint) -> Self {
        Self {
            version: point.release.version.clone(),
            ours: point.release.ours,
            unit: point.unit.clone(),
            check_passed: point.check_passed,
        }
    }
}

pub struct Switch {
    pub transaction: Transaction,
    pub previous: Option<Previous>,
    pub config: Option<NewConfig>,
    /// How the plan names the new package, and the one that the revert installs.
    pub new_label: String,
    pub previous_label: String,
    /// How long the new service must stay up.
    pub settle: Span,
}

/// The plan that finishes a transaction from the journal, whichever release wrote it.
pub fn plan_for(transaction: Transaction, settle: Span) -> Plan {
    Switch::of(transaction, settle).plan()
}

/// Our own scripts restart the service. Nobody knows whether a vendor's do.
fn set_unit(wanted: UnitState, package_is_ours: bool) -> Step {
    if package_is_ours {
        Step::SetUnit(wanted, Restart::IfNeeded)
    } else {
        Step::SetUnit(wanted, Restart::Always)
    }
}

impl Switch {
    pub fn of(transaction: Transaction, settle: Span) -> Self {
        Self {
            previous: transaction.from.as_ref().map(Previous::of),
            config: NewConfig::of(&transaction),
            new_label: format!("{} from the cache", transaction.to.version),
            previous_label: "the previous version from the cache".into(),
            transaction,
            settle,
        }
    }

    pub fn plan(self) -> Plan {
        let previous = self.previous.as_ref().map(|old| old.version.clone());
        Plan {
            action: self.transaction.action,
            from: previous.clone(),
            to: Some(self.transaction.to.version.clone()),
            source: Some(self.transaction.to.source.clone()),
            forward: self.forward_steps(),
            gates: self.gates(),
            revert: self.revert_steps(),
            last_resort: self.last_resort(),
            reverts_to: previous,
            transaction: Some(self.transaction),
            ..Plan::default()
        }
    }

    /// A vendor's agent gives no sign of having finished its first pass, so a check gets time.
    fn check_patience(&self) -> Span {
        Span(self.settle.0 * 3)
    }

    fn forward_steps(&self) -> Vec<Step> {
        let (new, unit) = (&self.transaction.to, self.transaction.unit);
        let mut steps = vec![Step::OpenPackage(new.clone())];
        let configure = self
            .config
            .clone()
            .map(|config| Step::Configure(config, unit));
        let is_first = matches!(
            self.transaction.action,
            Operation::Install | Operation::Migrate
        );
        // The service that is told of a configuration must be able to read it, and the old one too.
        if self.transaction.action == Operation::Downgrade {
            steps.extend(configure.clone());
        }
        if new.ours {
            steps.push(Step::RememberManagementPath(
                self.transaction.config.clone(),
            ));
        } else {
            steps.push(Step::KeepSpareBinary);
        }
        let only_ours = new.ours && self.previous.as_ref().is_none_or(|old| old.ours);
        // After an interruption, the installed program may be one that cannot finish the change.
        if only_ours && self.previous.is_some() {
            steps.push(Step::KeepSpareBinary.best_effort());
        }
        let first_config = self
            .config
            .as_ref()
            .filter(|_| is_first)
            .map(|config| Step::WriteFirstConfig(config.text.clone()));
        // If it cannot be written, the vendor's agent is still whole.
        if self.previous.is_some() {
            steps.extend(first_config.clone());
        }
        steps.push(Step::ShelterFiles);
        if self.transaction.action == Operation::Downgrade
            && new.ours
            && new.version.is_before(2, 2)
        {
            steps.extend([Step::StopUnit(paths::UNIT), Step::RemoveNewerRules]);
        }
        steps.push(Step::InstallPackage(Placement {
            label: self.new_label.clone(),
            // A first service starts only once its configuration has been judged.
            unit: UnitState {
                active: unit.active && !(is_first && configure.is_some()),
                // After a power cut it would start with the defaults, on NICs that its file excludes.
                enabled: unit.enabled && (self.previous.is_some() || first_config.is_none()),
            },
            on_incomplete: if only_ours {
                OnIncomplete::Retry
            } else {
                OnIncomplete::RemoveAndRetry
            },
        }));
        steps.push(Step::ReturnShelteredFiles);
        if !new.ours {
            steps.push(Step::ReloadUnits);
        }
        if let Some(previous) = &self.previous {
            // The old unit's file is gone by this step, so no ExecStop can undo the network.
            if let Some(old_unit) = &previous.unit {
                steps.push(Step::RetireUnit(old_unit.clone()));
            }
            steps.push(Step::RestoreUnownedFiles);
            if previous.unit.as_deref() == Some(paths::LEGACY_UNIT) {
                steps.push(Step::RetireHook);
            }
        }
        if let Some(write) = first_config {
            // The vendor's scripts may have deleted it.
            steps.push(write);
            steps.extend(configure.clone());
        }
        steps.push(set_unit(unit, new.ours));
        if !is_first && self.transaction.action != Operation::Downgrade {
            steps.extend(configure);
        }
        steps
    }

    fn gates(&self) -> Vec<Gate> {
        let mut gates = Vec::new();
        if self.previous.is_some() {
            // The watcher comes first, so that it is there if this command is killed.
            gates.extend(self.transaction.trial.map(Gate::Trial));
            gates.push(Gate::ServiceStaysUp(self.settle));
            gates.push(Gate::NothingGetsWorse(self.check_patience()));
        }
        gates
    }

    /// Each step looks at the host first, and nothing stops or goes before its replacement is there.
    fn revert_steps(&self) -> Vec<Step> {
        let Some(previous) = &self.previous else {
            return self.revert_without_previous();
        };
        let unit = self.transaction.unit;
        // On a full disk, going back matters more than the best-effort steps.
        let mut steps = vec![Step::OpenPreviousPackage, Step::ShelterFiles.best_effort()];
        if !previous.ours {
            steps.push(Step::KeepSpareBinary.best_effort());
        }
        steps.push(Step::PutPackageBack(Placement {
            label: self.previous_label.clone(),
            // The service starts only once its state is back.
            unit: UnitState {
                active: false,
                ..unit
            },
            on_incomplete: OnIncomplete::RemoveAndRetry,
        }));
        if !previous.ours {
            steps.push(Step::ReloadUnits);
        }
        steps.push(Step::RetireUnit(paths::UNIT.into()).best_effort());
        let leaving = &self.transaction.to;
        if !leaving.ours && leaving.version.is_legacy() {
            steps.push(Step::RetireOrphanUnit(paths::LEGACY_UNIT).best_effort());
        }
        steps.extend(Self::restore_steps(previous));
        if !previous.ours {
            steps.push(Step::ReloadUnits);
        }
        steps.push(set_unit(unit, previous.ours));
        if previous.check_passed {
            steps.push(Step::WaitForCheck(self.check_patience()));
        }
        steps
    }

    fn restore_steps(previous: &Previous) -> Vec<Step> {
        let mut steps = vec![
            // It must not write over the restored state.
            Step::StopReplacedService,
            // The old configuration cannot put back a setting that it leaves unmanaged.
            Step::TakeBackConfig,
            Step::RestoreState,
            // The sheltered files are newer than the restore point's.
            Step::ReturnShelteredFiles,
            Step::RestoreFiles,
        ];
        if previous.ours && previous.version.is_before(2, 2) {
            steps.insert(2, Step::RemoveNewerRules);
        }
        steps.into_iter().map(Step::best_effort).collect()
    }

    fn last_resort(&self) -> Vec<Step> {
        let Some(previous) = &self.previous else {
            // A package whose first configuration is refused stays, and its service says why.
            return vec![set_unit(self.transaction.unit, self.transaction.to.ours)];
        };
        let mut steps = Vec::new();
        if previous.ours {
            steps.push(Step::PutProgramBack.best_effort());
        }
        steps.extend(Self::restore_steps(previous));
        steps.push(Step::ReloadUnits.best_effort());
        if let Some(name) = &previous.unit {
            steps.push(Step::ReturnUnit(name.clone(), self.transaction.unit));
        }
        steps
    }

    /// A first installation is taken off again. A failed repair stays pending, for a rerun.
    fn revert_without_previous(&self) -> Vec<Step> {
        if self.transaction.action != Operation::Install {
            return Vec::new();
        }
        vec![
            Step::RemovePackage {
                is_listed: true,
                purge: Purge::No,
                data: Data::Keep,
            },
            Step::ReturnShelteredFiles,
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::installer::lifecycle::tests::examples::{self, SETTLE};

    fn plan(from: &str, to: &str) -> Plan {
        let mut transaction = examples::transaction(Some(from), to);
        transaction.config = Some("format = 1\n".into());
        plan_for(transaction, SETTLE)
    }

    fn position(steps: &[Step], is_it: impl Fn(&Step) -> bool) -> usize {
        steps.iter().position(is_it).unwrap()
    }

    fn installs(step: &Step) -> bool {
        matches!(step, Step::InstallPackage(_) | Step::PutPackageBack(_))
    }

    #[test]
    fn every_step_that_changes_the_host_has_its_revert() {
        let versions = ["1.0.2", "1.1.11", "2.0.0", "2.1.0"];
        for (from, to) in versions
            .iter()
            .flat_map(|from| versions.map(|to| (from, to)))
        {
            let plan = plan(from, to);
            for step in &plan.forward {
                let undoes = |undo: &Step| match step {
                    Step::Configure(..) => *undo == Step::TakeBackConfig.best_effort(),
                    Step::WriteFirstConfig(_) | Step::RememberManagementPath(_) => {
                        *undo == Step::RestoreState.best_effort()
                    }
                    Step::InstallPackage(_) => installs(undo),
                    Step::RetireHook => *undo == Step::RestoreFiles.best_effort(),
                    Step::BestEffort(step) => **step == Step::KeepSpareBinary,
                    Step::RetireUnit(_) | Step::SetUnit(..) => matches!(undo, Step::SetUnit(..)),
                    // These only read, refresh or save something.
                    Step::OpenPackage(_)
                    | Step::StopUnit(_)
                    | Step::RemoveNewerRules
                    | Step::KeepSpareBinary
                    | Step::ShelterFiles
                    | Step::ReturnShelteredFiles
                    | Step::ReloadUnits
                    | Step::RestoreUnownedFiles => true,
                    _ => false,
                };
                assert!(plan.revert.iter().any(undoes), "{from} to {to}: {step:?}");
            }
        }
    }

    #[test]
    fn the_old_unit_is_retired_only_after_its_file_is_gone() {
        let steps = plan("1.0.2", "2.1.0").forward;
        let retire = Step::RetireUnit(paths::LEGACY_UNIT.into());
        assert!(position(&steps, installs) < position(&steps, |step| *step == retire));
        assert!(steps.contains(&Step::RetireHook));
        assert!(!plan("1.1.11", "2.1.0").forward.contains(&Step::RetireHook));
    }

    #[test]
    fn a_revert_stops_and_removes_nothing_before_the_old_package_is_back() {
        for from in ["1.0.2", "1.1.11", "2.0.0"] {
            let plan = plan(from, "2.1.0");
            assert_eq!(plan.revert[0], Step::OpenPreviousPackage);
            let harmless = [Step::ShelterFiles, Step::KeepSpareBinary].map(Step::best_effort);
            for step in &plan.revert[1..position(&plan.revert, installs)] {
                assert!(harmless.contains(step), "{step:?}");
            }
            // Nothing can keep the last resort from starting the service.
            let (last, others) = plan.last_resort.split_last().unwrap();
            assert!(matches!(last, Step::ReturnUnit(..)));
            assert!(
                others
                    .iter()
                    .all(|step| matches!(step, Step::BestEffort(_)))
            );
        }
    }

    #[test]
    fn going_to_a_vendors_package_keeps_this_program_and_restarts_the_unit() {
        for steps in [
            plan("2.1.0", "1.1.11").forward,
            plan("1.1.11", "2.1.0").revert,
        ] {
            let keeps = position(&steps, |step| {
                [Step::KeepSpareBinary, Step::KeepSpareBinary.best_effort()].contains(step)
            });
            assert!(keeps < position(&steps, installs));
            assert!(
                steps
                    .iter()
                    .any(|step| matches!(step, Step::SetUnit(_, Restart::Always)))
            );
        }
    }

    #[test]
    fn live_settings_are_restored_while_no_service_runs() {
        let steps = plan("2.0.0", "2.1.0").revert;
        let restores = position(&steps, |step| *step == Step::TakeBackConfig.best_effort());
        assert_eq!(steps[restores - 1], Step::StopReplacedService.best_effort());
    }
}
