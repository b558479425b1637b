//! Plans an `install` or `upgrade` that changes the package. This module reads and writes
//! nothing.

use super::migrate;
use super::same_version::{new_config, refuse_config_for_vendor};
use super::switch::{Previous, Switch};
use super::value::Plan;
use crate::agent::config::Config;
use crate::installer::lifecycle::host_state::{
    HostState, Present, VendorState, require_writable, respect_hold,
};
use crate::installer::lifecycle::journal::{
    Operation, Release, RestorePoint, Transaction, UnitState,
};
use crate::installer::lifecycle::request::{Choices, Command};
use crate::installer::lifecycle::step::{Backup, Fingerprint, Step};
use crate::installer::lifecycle::unit_state;
use crate::types::{Error, Result, Span, Version, paths};

/// Room for the package database, the journal and the logs.
const SPARE_ROOM: u64 = 4 << 20;

/// The verified package that answers the request.
pub struct Target {
    pub release: Release,
    pub file_name: String,
    pub installed_size: u64,
}

pub fn require_something_to_upgrade(state: &HostState, choices: &Choices) -> Result<()> {
    let is_bare = state.present.is_none() && state.journal.pending.is_none();
    if choices.command == Command::Upgrade && is_bare {
        return Err(
            Error::failed(format!("{} is not installed", paths::PACKAGE))
                .hint("use `rdma-agent install`"),
        );
    }
    Ok(())
}

/// Refuses a change to `version` that must not happen. This needs no download.
pub fn allow_change(state: &HostState, choices: &Choices, version: &Version) -> Result<()> {
    require_writable(&state.read_only)?;
    let Some(present) = &state.present else {
        return Ok(());
    };
    if present.version() > version && !choices.allow_downgrade {
        return Err(Error::failed(format!(
            "{version} is older than the installed {}",
            present.version()
        ))
        .hint(
            "add --allow-downgrade, or use `rdma-agent rollback` to return to the version before",
        ));
    }
    // A repair counts too, since dpkg drops the hold of a package that it installs.
    respect_hold(present.version(), present.hold.as_deref())
}

pub fn action_for(state: &HostState, new: &Release) -> Operation {
    let Some(Present { package: old, .. }) = &state.present else {
        return Operation::Install;
    };
    if *old.version() == new.version && old.ours == new.ours {
        return Operation::Repair;
    }
    // dpkg lists no files for a first unpacking that was cut short.
    if old.files.is_empty() && old.unfinished.is_some() {
        return Operation::Install;
    }
    let leaves_the_one_shot = old.is_legacy() && !new.version.is_legacy();
    if (!old.ours && new.ours) || leaves_the_one_shot {
        return Operation::Migrate;
    }
    if *old.version() > new.version {
        return Operation::Downgrade;
    }
    Operation::Upgrade
}

/// A package that is half installed says nothing about the operator's wishes, unless it is masked.
fn wanted_unit_state(state: &HostState, present: Option<&Present>) -> UnitState {
    if let Some(pending) = &state.journal.pending {
        return pending.unit;
    }
    match present {
        Some(old) if old.package.unfinished.is_none() || old.health.service.is_masked() => {
            old.wanted_unit_state()
        }
        _ => unit_state::RUNNING,
    }
}

/// After a return that failed, the version to go back to is still the one from before.
fn inherited_restore_point(state: &HostState, new: &Release) -> Option<RestorePoint> {
    let point = state.journal.pending.as_ref()?.from.clone()?;
    if point.release.version == new.version {
        return None;
    }
    Some(point)
}

fn backup_of(
    state: &HostState,
    old: &Present,
    carried_config: Option<String>,
    new: Option<&Config>,
) -> Backup {
    let known = state.journal.release_of(old.version());
    Backup {
        version: old.version().clone(),
        known_release: known
            .filter(|known| known.ours == old.package.ours)
            .cloned(),
        unit: old.health.unit.map(Into::into),
        check_passed: old.health.check_passed(),
        carried_config,
        new_config: new.map(|config| config.text.clone()),
    }
}

fn label(target: &Target, action: Operation, present: Option<&Present>) -> String {
    let label = format!("{} from {}", target.file_name, target.release.source);
    match present.and_then(|old| old.flaw.as_ref()) {
        Some(flaw) if action == Operation::Repair => format!("{label} again: {flaw}"),
        _ => label,
    }
}

/// `vendor` is read only for a migration.
pub fn plan(
    state: &HostState,
    vendor: &VendorState,
    choices: &Choices,
    target: &Target,
    settle: Span,
) -> Result<Plan> {
    let new = &target.release;
    refuse_config_for_vendor(choices, new.ours, &new.version)?;
    let action = action_for(state, new);
    let present = state
        .present
        .as_ref()
        .filter(|_| action != Operation::Install);

    let mut config = choices.config.clone();
    let mut migration = None;
    let mut carried_config = None;
    if let (Operation::Migrate, Some(old)) = (action, present) {
        let (report, carried) = migrate::plan(old, vendor, choices, new)?;
        migration = Some(report);
        carried_config = carried.as_ref().map(|carried| carried.text.clone());
        config = config.or(carried);
    }

    // A file that is there already takes effect for the first time, or else the defaults do.
    if new.ours && matches!(action, Operation::Install | Operation::Migrate) {
        config = config.or(state.own_config.clone());
    }

    let room = [
        Step::RequireSpace(paths::BINARY, target.installed_size + SPARE_ROOM),
        Step::RequireSpace(paths::STATE_DIR, SPARE_ROOM),
    ];
    let mut prepare = Vec::new();
    if let Some(old) = present {
        prepare.push(Step::RequireSamePackage(Fingerprint {
            identity: old.package.identity.clone(),
            unfinished: old.package.unfinished.clone(),
        }));
    }
    prepare.extend(room.clone());
    let inherited = inherited_restore_point(state, new);
    let mut previous = inherited.as_ref().map(Previous::of);
    if let Some(old) = present
        && action != Operation::Repair
        && inherited.is_none()
    {
        let backup = backup_of(state, old, carried_config, config.as_ref());
        previous = Some(Previous {
            version: backup.version.clone(),
            ours: old.package.ours,
            unit: backup.unit.clone(),
            check_passed: backup.check_passed,
        });
        prepare.push(Step::KeepRestorePoint(backup));
        // The backup has used some of the room.
        prepare.extend(room);
    }
    if let Some(text) = migration
        .as_ref()
        .and_then(|report| report.proposed.clone())
    {
        prepare.push(Step::WriteProposal(text));
    }

    let unit = wanted_unit_state(state, present);
    let will_run = unit.active || unit.enabled;
    let transaction = Transaction {
        action,
        started: state.now,
        to: Release {
            installed_at: Some(state.now),
            ..new.clone()
        },
        from: inherited,
        unit,
        config: config.as_ref().map(|config| config.text.clone()),
        checkpoint: None,
        going_back: None,
        blames_release: false,
        recipe: config.as_ref().and_then(Config::recipe_values),
        trial: choices
            .trial
            .filter(|_| new.ours && previous.is_some() && will_run),
    };
    let switch = Switch {
        previous,
        config: config.map(|config| new_config(state, &config)),
        new_label: label(target, action, present),
        ..Switch::of(transaction, settle)
    };
    Ok(Plan {
        from: present.map(|old| old.version().clone()),
        migration,
        prepare,
        ..switch.plan()
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::installer::lifecycle::gate::Gate;
    use crate::installer::lifecycle::tests::examples::{self, SETTLE, host_with, release};
    use crate::types::Exit;

    fn plan_to(state: &HostState, choices: &Choices, version: &str) -> Result<Plan> {
        let target = Target {
            release: release(version),
            file_name: "new.deb".into(),
            installed_size: 1,
        };
        plan(state, &VendorState::default(), choices, &target, SETTLE)
    }

    fn lines(state: &HostState, version: &str) -> Vec<String> {
        plan_to(state, &Choices::default(), version)
            .unwrap()
            .lines()
    }

    #[test]
    fn the_action_follows_from_both_versions_and_their_makers() {
        for (old, new, action) in [
            ("2.0.0", "2.0.0", Operation::Repair),
            ("2.0.0", "2.1.0", Operation::Upgrade),
            ("2.1.0", "2.0.0", Operation::Downgrade),
            ("2.0.0", "1.1.11", Operation::Downgrade),
            ("1.1.11", "2.0.0", Operation::Migrate),
            ("1.0.2", "1.1.11", Operation::Migrate),
            ("1.1.10", "1.1.11", Operation::Upgrade),
        ] {
            assert_eq!(
                action_for(&host_with(old), &release(new)),
                action,
                "{old} to {new}"
            );
        }
    }

    #[test]
    fn a_first_installation_has_no_gate_and_is_reverted_by_removal() {
        let plan = plan_to(&HostState::default(), &Choices::default(), "2.1.0").unwrap();
        assert_eq!(
            plan.lines(),
            [
                "install new.deb from a mirror",
                "leave the service enabled and running"
            ]
        );
        assert_eq!(plan.gates, []);
        assert!(
            plan.revert
                .iter()
                .any(|step| matches!(step, Step::RemovePackage { .. }))
        );
    }

    #[test]
    fn a_first_unpacking_that_was_cut_short_is_nothing_to_go_back_to() {
        let mut state = host_with("0.0.0");
        let package = &mut state.present.as_mut().unwrap().package;
        package.files.clear();
        package.unfinished = Some("half-installed".into());
        let plan = plan_to(&state, &Choices::default(), "2.1.0").unwrap();
        assert_eq!(
            (plan.action, plan.from, plan.reverts_to),
            (Operation::Install, None, None)
        );
    }

    #[test]
    fn an_upgrade_keeps_the_old_version_and_is_gated() {
        let plan = plan_to(&host_with("2.0.0"), &examples::with_recipe(), "2.1.0").unwrap();
        assert_eq!(
            plan.lines(),
            [
                "keep 2.0.0-1 and its configuration in /var/lib/rdma-agent",
                "install new.deb from a mirror",
                "leave the service enabled and running",
                "write /etc/rdma-agent/config.toml from recipe lossy",
                "go back to 2.0.0-1 if the service or the check fails",
            ]
        );
        assert!(matches!(plan.prepare[0], Step::RequireSamePackage(_)));
        assert_eq!(plan.gates[0], Gate::ServiceStaysUp(SETTLE));
        assert_eq!(plan.gates.len(), 2);
    }

    #[test]
    fn a_repair_names_the_flaw_and_keeps_no_backup() {
        let mut state = host_with("2.1.0");
        state.present.as_mut().unwrap().flaw = Some("x is missing".into());
        assert_eq!(
            lines(&state, "2.1.0"),
            [
                "install new.deb from a mirror again: x is missing",
                "leave the service enabled and running"
            ]
        );
    }

    #[test]
    fn the_operators_choice_about_the_unit_is_kept() {
        for (version, active, file, wanted) in [
            ("2.0.0", "inactive", "disabled", "disabled and stopped"),
            ("2.0.0", "inactive", "masked", "disabled and stopped"),
            ("2.0.0", "inactive", "enabled", "enabled and stopped"),
            ("2.0.0", "active", "disabled", "disabled and running"),
            ("2.0.0", "failed", "enabled", "enabled and running"),
            ("1.0.2", "inactive", "enabled", "enabled and running"),
        ] {
            let mut state = host_with(version);
            examples::set_unit(&mut state, active, file);
            let line = format!("leave the service {wanted}");
            assert!(
                lines(&state, "2.1.0").contains(&line),
                "{version} {active} {file}"
            );
        }
    }

    #[test]
    fn after_a_failed_return_the_older_restore_point_is_kept() {
        let mut state = host_with("2.0.5");
        state.journal.pending = Some(examples::transaction(Some("2.0.0"), "2.0.5"));
        let plan = plan_to(&state, &Choices::default(), "2.1.0").unwrap();
        assert_eq!(plan.reverts_to, Some(release("2.0.0").version));
        assert!(
            !plan
                .prepare
                .iter()
                .any(|step| matches!(step, Step::KeepRestorePoint(_)))
        );
    }

    #[test]
    fn downgrades_holds_and_a_configuration_for_the_vendor_are_refused() {
        let (mut state, older) = (host_with("2.1.0"), release("2.0.0").version);
        let mut choices = examples::with_recipe();
        assert!(
            allow_change(&state, &choices, &older)
                .unwrap_err()
                .message
                .contains("older")
        );
        choices.allow_downgrade = true;
        allow_change(&state, &choices, &older).unwrap();
        assert_eq!(
            plan_to(&state, &choices, "1.1.11").unwrap_err().exit,
            Exit::Usage
        );
        state.present.as_mut().unwrap().hold = Some("unhold".into());
        assert!(
            allow_change(&state, &choices, &older)
                .unwrap_err()
                .message
                .contains("held")
        );
    }

    #[test]
    fn a_read_only_folder_refuses_even_a_first_installation() {
        let state = HostState {
            read_only: vec!["/usr/bin".into()],
            ..HostState::default()
        };
        let refusal = allow_change(&state, &Choices::default(), &release("2.1.0").version);
        assert!(
            refusal
                .unwrap_err()
                .message
                .starts_with("/usr/bin is read-only")
        );
    }
}
