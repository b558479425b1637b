//! Plans an `install` or `upgrade` on a host that has the right package already. At most the
//! configuration or the service needs a change. This module reads and writes nothing.

use super::value::Plan;
use crate::agent::config::Config;
use crate::installer::lifecycle::host_state::{ConfigFile, HostState, Present, require_writable};
use crate::installer::lifecycle::journal::Operation;
use crate::installer::lifecycle::request::{Choices, Command};
use crate::installer::lifecycle::step::{NewConfig, Step};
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

pub fn new_config(state: &HostState, config: &Config) -> NewConfig {
    let origin = config.origin.as_deref().unwrap_or("the defaults");
    let mut line = format!("write {} from {origin}", paths::CONFIG);
    if let Some(target) = &state.config_link {
        line += &format!(", in place of the link to {}", target.display());
    } else if matches!(state.config_file, ConfigFile::Holds(_)) {
        line += &format!(", keeping the present one as {}", paths::DISPLACED_CONFIG);
    }
    NewConfig {
        text: config.text.clone(),
        origin: config.origin.clone(),
        recipe: config.recipe_values(),
        line: Some(line).filter(|_| !state.config_file.holds(&config.text)),
    }
}

/// Whether the service is down, or runs another binary than it should.
pub fn start_is_due(state: &HostState, present: &Present) -> bool {
    !present.health.service.is_active() || state.runs_replaced_binary
}

pub fn plan(state: &HostState, present: &Present, choices: &Choices) -> Result<Plan> {
    refuse_config_for_vendor(choices, present.package.ours, present.version())?;
    let mut plan = Plan {
        from: Some(present.version().clone()),
        to: Some(present.version().clone()),
        ..Plan::default()
    };
    let Some(unit) = present.health.unit else {
        return Ok(plan);
    };
    let service = &present.health.service;
    let mut wanted = unit_state::wanted_state(service, UnitKind::Daemon);
    wanted.active |= wanted.enabled && choices.command == Command::Install;
    if start_is_due(state, present) {
        match unit_state::why_not_started(unit, service, wanted, state.start_policy) {
            Some(reason) => plan.notes.push(reason),
            None if service.is_active() => plan.forward.push(Step::RestartUnit(unit, wanted)),
            None => plan.forward.push(Step::StartUnit(unit, wanted)),
        }
    }
    if !plan.forward.is_empty() {
        plan.action = Operation::Start;
    }
    // A rerun gives a first configuration that was taken back another try.
    let is_rerun = choices.command == Command::Install;
    let rejected = state.rejected_config.as_ref().filter(|_| is_rerun);
    let Some(config) = choices.config.as_ref().or(rejected) else {
        return Ok(plan);
    };
    let mut new = new_config(state, config);
    let runs_another = state
        .running_config
        .is_some_and(|digest| digest != config.digest());
    if new.line.is_none() && !runs_another && plan.forward.is_empty() {
        return Ok(plan);
    }
    if runs_another {
        new.line
            .get_or_insert(format!("put {} in force", paths::CONFIG));
    }
    if new.line.is_some() {
        let mut read_only = state.read_only.clone();
        read_only.retain(|folder| folder == paths::CONFIG_DIR || folder == paths::STATE_DIR);
        require_writable(&read_only)?;
        plan.action = Operation::Reconfigure;
    }
    // A service that is down may need the new file in order to start.
    let position = if service.is_active() {
        plan.forward.len()
    } else {
        0
    };
    plan.forward.insert(position, Step::Configure(new, wanted));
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
    fn a_new_configuration_goes_through_the_gate_and_needs_no_restart() {
        let mut other_file = host_with("2.1.0");
        other_file.config_file = ConfigFile::Holds("other".into());
        let mut not_in_force = configured_host(&with_recipe());
        not_in_force.running_config = Some(Sha256::of("another"));
        for (state, line) in [
            (other_file, "keeping the present one"),
            (not_in_force, "in force"),
        ] {
            let plan = plan_on(&state, &with_recipe());
            assert_eq!(plan.action, Operation::Reconfigure);
            assert!(
                matches!(plan.forward[..], [Step::Configure(..)]) && plan.lines()[0].contains(line)
            );
        }
    }

    #[test]
    fn a_service_with_a_stale_binary_is_restarted() {
        let mut state = configured_host(&with_recipe());
        state.runs_replaced_binary = true;
        assert_eq!(
            plan_on(&state, &with_recipe()).lines(),
            ["restart rdma_agent.service"]
        );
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
