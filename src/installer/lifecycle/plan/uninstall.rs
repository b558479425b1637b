//! Plans an `uninstall`. It has no journal, so that damaged state cannot block it, and most of
//! its steps go on past errors. This module reads and writes nothing.

use super::value::Plan;
use crate::installer::lifecycle::host_state::{RemovalState, require_writable, respect_hold};
use crate::installer::lifecycle::journal::Operation;
use crate::installer::lifecycle::request::{Data, Removal, Settings};
use crate::installer::lifecycle::step::Step;
use crate::installer::package::manager::Purge;
use crate::types::{Error, Result, paths};

/// Folders that we may have made, and that others may use too.
const SHARED_FOLDERS: [&str; 6] = [
    paths::PROGRAM_DIR,
    "/etc/sysop",
    "/run/nvidia-topologyd",
    "/etc/systemd/system.conf.d",
    paths::LOG_DIR,
    paths::STATE_DIR,
];

pub fn plan(state: &RemovalState, removal: Removal) -> Result<Plan> {
    let mut plan = Plan::default();
    if let Some(package) = &state.package {
        respect_hold(package.version(), state.hold.as_deref())?;
        plan.from = Some(package.version().clone());
    }
    let stays_paused = !state.paused_ports.is_empty() && removal.settings == Settings::Leave;
    if removal.data == Data::Purge && stays_paused {
        return Err(
            Error::failed("a purge would lose the record of ports that are paused")
                .hint("run `rdma-agent port resume` first, or add --restore, or leave out --purge"),
        );
    }
    if !state.unowned_files.is_empty() {
        let rescue = Step::RescueFiles(state.unowned_files.clone());
        plan.prepare.push(rescue);
    }
    if stays_paused {
        plan.notes.push(format!(
            "Still paused: {}. `rdma-agent port resume` brings them back, and needs no package.",
            state.paused_ports.join(", ")
        ));
    }
    if let Some(package) = &state.package {
        let owned = package.files.iter().map(|file| file.path.clone()).collect();
        plan.prepare.push(Step::KeepPackageFiles(owned));
    }
    plan.forward = forward_steps(state, removal);
    let mut revert = vec![
        Step::ReturnPackageFiles,
        Step::ReturnRescuedFiles,
        Step::ReloadUnits,
    ];
    for (unit, before) in &state.units {
        revert.push(Step::ReturnUnit((*unit).into(), *before));
    }
    plan.revert = revert.into_iter().map(Step::best_effort).collect();
    if !plan.lines().is_empty() {
        require_writable(&state.read_only)?;
        plan.action = Operation::Uninstall;
    }
    Ok(plan)
}

fn forward_steps(state: &RemovalState, removal: Removal) -> Vec<Step> {
    let mut steps = Vec::new();
    for (unit, _) in &state.units {
        steps.push(Step::DisableUnit(unit).best_effort());
    }
    steps.push(Step::StopUnit(paths::UNIT).best_effort());
    if removal.settings == Settings::Restore {
        if !state.paused_ports.is_empty() {
            steps.push(Step::ResumePorts(state.paused_ports.clone()));
        }
        // A failure ends the removal, so that the record of the original values outlives it.
        steps.push(Step::RestoreSettings(
            state.restorable.clone(),
            removal.data,
        ));
    }

    // They are rescued already, so the package's script need not rescue them again.
    for file in &state.unowned_files {
        steps.push(Step::Delete(file.clone()).best_effort());
    }
    // Our package has no configuration files of its own, so dpkg need not go on listing it.
    let is_ours = state.package.as_ref().is_some_and(|package| package.ours);
    steps.push(Step::RemovePackage {
        is_listed: state.is_listed,
        purge: if removal.data == Data::Purge || is_ours {
            Purge::Yes
        } else {
            Purge::No
        },
        data: removal.data,
    });
    steps.push(Step::EndOwnUnits.best_effort());
    // rpm only warns of a file that it cannot delete.
    for file in &state.program_files {
        steps.push(Step::Delete(file.clone()).best_effort());
    }
    steps.push(Step::DeleteLeftovers(removal.data, state.leftovers.clone()).best_effort());
    steps.push(Step::ReloadUnits.best_effort());
    // A vendor's unit stops only once its file is gone, so that no ExecStop undoes the network.
    for (unit, _) in &state.units {
        steps.push(Step::StopUnit(unit).best_effort());
    }
    steps.push(Step::DeleteEmptyFolders(&SHARED_FOLDERS));
    steps.push(Step::SyncToDisk.best_effort());
    steps
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::installer::lifecycle::tests::examples::present;
    use crate::installer::lifecycle::unit_state::RUNNING;

    const PLAIN: Removal = Removal {
        data: Data::Keep,
        settings: Settings::Leave,
    };

    fn host_with(version: &str) -> RemovalState {
        let present = present(version);
        RemovalState {
            is_listed: true,
            units: vec![(present.health.unit.unwrap(), RUNNING)],
            package: Some(present.package),
            ..RemovalState::default()
        }
    }

    #[test]
    fn a_bare_host_has_nothing_to_do() {
        let plan = plan(&RemovalState::default(), PLAIN).unwrap();
        assert_eq!((plan.action, plan.lines()), (Operation::None, vec![]));
    }

    #[test]
    fn other_peoples_files_are_rescued_before_anything_else() {
        let mut state = host_with("2.1.0");
        state.unowned_files.push("/site.conf".into());
        state.leftovers.push("/run/rdma-agent".into());
        state.restorable.push("eth1 link.mtu to 1500".into());
        let removal = Removal {
            settings: Settings::Restore,
            ..PLAIN
        };
        assert_eq!(
            plan(&state, removal).unwrap().lines(),
            [
                "back up 1 file that no package owns to /var/lib/rdma-agent/rescued",
                "stop and disable rdma_agent.service",
                "restore eth1 link.mtu to 1500",
                "remove the package rdma-agent",
                "delete /run/rdma-agent",
            ]
        );
    }

    #[test]
    fn the_one_shot_is_stopped_only_after_its_package_is_gone() {
        let steps = plan(&host_with("1.0.2"), PLAIN).unwrap().forward;
        let stop = Step::StopUnit(paths::LEGACY_UNIT).best_effort();
        let removes = |step: &Step| {
            matches!(
                step,
                Step::RemovePackage {
                    purge: Purge::No,
                    ..
                }
            )
        };
        let removal = steps.iter().position(removes).unwrap();
        assert!(!steps[..removal].contains(&stop) && steps[removal..].contains(&stop));
    }

    #[test]
    fn a_hold_refuses_any_removal_and_a_paused_port_refuses_a_purge() {
        let mut state = host_with("2.1.0");
        state.paused_ports = vec!["eth1".into()];
        let purge = Removal {
            data: Data::Purge,
            ..PLAIN
        };
        assert!(plan(&state, PLAIN).is_ok());
        assert!(plan(&state, purge).unwrap_err().message.contains("paused"));
        let restoring = Removal {
            settings: Settings::Restore,
            ..purge
        };
        assert!(
            plan(&state, restoring)
                .unwrap()
                .lines()
                .contains(&"resume the paused port eth1".into())
        );
        state.hold = Some("unhold".into());
        assert!(plan(&state, PLAIN).unwrap_err().message.contains("held"));
    }

    #[test]
    fn nothing_is_deleted_before_the_settings_are_restored() {
        let mut state = host_with("2.1.0");
        state.unowned_files.push("/site.conf".into());
        let plan = plan(
            &state,
            Removal {
                settings: Settings::Restore,
                ..PLAIN
            },
        )
        .unwrap();
        assert_eq!(
            plan.forward[..3],
            [
                Step::DisableUnit(paths::UNIT).best_effort(),
                Step::StopUnit(paths::UNIT).best_effort(),
                Step::RestoreSettings(Vec::new(), Data::Keep),
            ]
        );
        assert!(
            plan.revert
                .contains(&Step::ReturnUnit(paths::UNIT.into(), RUNNING).best_effort())
        );
    }
}
