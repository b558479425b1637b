//! Plans an `install` or `upgrade` on a host that has the right package already. At most the
//! configuration or the service needs a change. This module reads and writes nothing.

use super::value::Plan;
use crate::agent::config::Config;
use crate::installer::lifecycle::gate::Gate;
use crate::installer::lifecycle::host_state::{ConfigFile, HostState, Present, require_writable};
use crate::installer::lifecycle::journal::{Operation, ReplacedConfig};
use crate::installer::lifecycle::request::{Choices, Command};
use crate::installer::lifecycle::step::{ConfigWrite, Step};
use crate::installer::lifecycle::unit_state::{self, UnitKind};
use crate::types::{Error, Result, Version, paths};

pub fn refuse_config_for_vendor(choices: &Choices, ours: bool, version: &Version) -> Result<()> {
    if choices.config.is_some() && !ours {
        return Err(Error::usage(format!(
            "{version} is the vendor's package, which reads no configuration of ours"
        ))
        .hint("leave out --config and --recipe, or install 2.0.0 or later"));
    }
    Ok(())
}

/// `None` if no configuration is given, or the file holds it already.
pub fn config_write(state: &HostState, config: Option<&Config>) -> Option<ConfigWrite> {
    let config = config?;
    if state.config_file.holds(&config.text) {
        return None;
    }
    Some(ConfigWrite {
        text: config.text.clone(),
        origin: config.origin.clone(),
        replaces: match state.config_file {
            ConfigFile::Holds(_) => ReplacedConfig::File,
            ConfigFile::Absent | ConfigFile::Unreadable => ReplacedConfig::Nothing,
        },
        replaces_link: state.config_link.clone(),
    })
}

/// Whether the service is down, or runs another binary or configuration than it should.
pub fn start_is_due(state: &HostState, present: &Present, choices: &Choices) -> bool {
    if !present.health.service.is_active() || state.runs_replaced_binary {
        return true;
    }
    let Some(config) = &choices.config else {
        return false;
    };
    let runs_another = state
        .running_config
        .is_some_and(|digest| digest != config.digest());
    runs_another || !state.config_file.holds(&config.text)
}

pub fn plan(state: &HostState, present: &Present, choices: &Choices) -> Result<Plan> {
    refuse_config_for_vendor(choices, present.package.ours, present.version())?;
    let mut plan = Plan {
        from: Some(present.version().clone()),
        to: Some(present.version().clone()),
        ..Plan::default()
    };
    if let Some(config) = config_write(state, choices.config.as_ref()) {
        let mut read_only = state.read_only.clone();
        read_only.retain(|folder| folder == paths::CONFIG_DIR || folder == paths::STATE_DIR);
        require_writable(&read_only)?;
        plan.action = Operation::Reconfigure;
        plan.forward.push(Step::WriteConfig(config.clone()));
        plan.revert.push(Step::TakeBackConfig(config));
    }
    let Some(unit) = present.health.unit else {
        return Ok(plan);
    };
    if !start_is_due(state, present, choices) {
        return Ok(plan);
    }

    let service = &present.health.service;
    let mut wanted = unit_state::wanted_state(service, UnitKind::Daemon);
    if wanted.enabled && choices.command == Command::Install {
        wanted.active = true;
    }
    if let Some(reason) = unit_state::why_not_started(unit, service, wanted, state.start_policy) {
        plan.notes.push(reason);
        return Ok(plan);
    }
    if plan.action == Operation::None {
        plan.action = Operation::Start;
    }
    if choices.config.is_some() {
        plan.gates.push(Gate::ConfigIsInForce);
    }
    if service.is_active() {
        plan.forward.push(Step::RestartUnit(unit, wanted));
        if plan.action == Operation::Reconfigure {
            let text = choices.config.as_ref().map(|config| config.text.clone());
            plan.prepare.push(Step::KeepLiveSettings(text));
            plan.revert.push(Step::StopUnit(unit));
            plan.revert.push(Step::RestoreLiveSettings.best_effort());
            plan.revert.push(Step::RestartUnit(unit, wanted));
        }
    } else {
        plan.forward.push(Step::StartUnit(unit, wanted));
    }
    Ok(plan)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::installer::lifecycle::tests::examples::{host_with, set_unit, with_recipe};
    use crate::installer::lifecycle::unit_state::StartPolicy;
    use crate::types::Sha256;

    fn plan_on(state: &HostState, choices: &Choices) -> Plan {
        plan(state, state.present.as_ref().unwrap(), choices).unwrap()
    }

    fn configured_host(choices: &Choices) -> HostState {
        let config = choices.config.as_ref().unwrap();
        HostState {
            config_file: ConfigFile::Holds(config.text.clone().into()),
            running_config: Some(config.digest()),
            ..host_with("2.1.0")
        }
    }

    #[test]
    fn a_correct_host_gets_no_steps() {
        let plan = plan_on(&configured_host(&with_recipe()), &with_recipe());
        assert_eq!((plan.action, plan.forward), (Operation::None, vec![]));
    }

    #[test]
    fn a_new_configuration_is_written_and_the_service_restarted() {
        let mut state = host_with("2.1.0");
        state.config_file = ConfigFile::Holds("other".into());
        let plan = plan_on(&state, &with_recipe());
        assert_eq!(plan.action, Operation::Reconfigure);
        assert!(plan.lines()[0].contains("keeping the present one"));
        assert_eq!(plan.lines()[1], "restart rdma_agent.service");
        assert!(matches!(
            plan.revert[..],
            [Step::TakeBackConfig(_), .., Step::RestartUnit(..)]
        ));
    }

    #[test]
    fn a_service_with_a_stale_configuration_or_binary_is_restarted() {
        let mut stale_config = configured_host(&with_recipe());
        stale_config.running_config = Some(Sha256::of("another"));
        let mut stale_binary = configured_host(&with_recipe());
        stale_binary.runs_replaced_binary = true;
        for state in [stale_config, stale_binary] {
            assert_eq!(
                plan_on(&state, &with_recipe()).lines(),
                ["restart rdma_agent.service"]
            );
        }
    }

    #[test]
    fn install_starts_a_stopped_service_and_upgrade_does_not() {
        let mut state = host_with("2.1.0");
        set_unit(&mut state, "inactive", "enabled");
        let mut choices = Choices::default();
        assert_eq!(
            plan_on(&state, &choices).lines(),
            ["start rdma_agent.service"]
        );
        choices.command = Command::Upgrade;
        assert_eq!(plan_on(&state, &choices).forward, []);
    }

    #[test]
    fn a_service_that_may_not_start_is_left_with_a_note() {
        for (file, policy, reason) in [
            ("masked", StartPolicy::Allowed, "masked"),
            ("disabled", StartPolicy::Allowed, "disabled"),
            ("enabled", StartPolicy::Forbidden, "policy-rc.d"),
            ("enabled", StartPolicy::NoSystemd, "next boot"),
        ] {
            let mut state = host_with("2.1.0");
            set_unit(&mut state, "inactive", file);
            state.start_policy = policy;
            let plan = plan_on(&state, &Choices::default());
            assert_eq!(plan.forward, []);
            assert!(plan.notes[0].contains(reason), "{:?}", plan.notes);
        }
    }
}
