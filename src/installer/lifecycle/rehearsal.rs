//! Runs the planner of a verified package on this host, before anything changes.
//!
//! It asks by `plan --json` and `recipes --json`, which every release has and which only read.

use super::host_state::HostState;
use super::request::Choices;
use super::session::Session;
use crate::agent::change::InForce;
use crate::agent::config::Config;
use crate::agent::engine::{self, Item};
use crate::installer::package::{self, VerifiedPackage};
use crate::sys::own_copy::{self, InMemory};
use crate::sys::{Root, process, process::Program, systemd};
use crate::types::{Error, Exit, Result, paths, text};
use serde_json::Value;
use std::path::Path;
use std::time::Duration;

/// A plan may wait for firmware tools.
const DEADLINE: Duration = Duration::from_secs(60);
const WRITES_NAMED: usize = 3;
const COPY: &str = "/usr/libexec/rdma-agent/rehearsal";

#[derive(Default)]
pub struct Rehearsal {
    /// The new release's whole plan, if it was asked.
    pub items: Option<Vec<Item>>,
    /// The configuration with the new release's values for its recipe, if that is to be put in force.
    pub config: Option<Config>,
    /// Why the change must not go on, though the release runs.
    pub refusal: Option<Error>,
}

fn ask(program: &Path, arguments: &[&str], input: &str) -> Result<Value> {
    let run = Program::new(program)
        .args(arguments)
        .args(["--json"])
        .input(input)
        .timeout(DEADLINE)
        .output();
    let cannot_run = |cause: String| {
        Error::failed(format!(
            "cannot run on this host: {}",
            cause.replace(&*program.to_string_lossy(), "it")
        ))
        .hint("tell its publisher, or install another version")
    };
    let output = run.map_err(|error| cannot_run(error.message))?;
    let answer: Value = serde_json::from_str(&output.stdout).unwrap_or_default();
    match answer["error"]["message"].as_str() {
        Some(cause) if output.code == Some(Exit::Usage as i32) => Err(Error::failed(format!(
            "refuses the configuration: {}",
            cause.replace("/dev/stdin", paths::CONFIG)
        ))
        .hint("give one that it takes with --config, or install another version")),
        Some(cause) => Err(cannot_run(cause.into())),
        None if output.succeeded() && answer.is_object() => Ok(answer),
        None => Err(cannot_run(output.complaint())),
    }
}

fn plan_of(program: &Path, config: Option<&Config>) -> Result<Vec<Item>> {
    let mut answer = match config {
        Some(config) => ask(program, &["plan", "--config", "/dev/stdin"], &config.text)?,
        None => ask(program, &["plan"], "")?,
    };
    serde_json::from_value(answer["items"].take())
        .map_err(|error| Error::failed(format!("gives no plan that can be read: {error}")))
}

/// The writes of the `new` release that the `installed` one would not make too.
fn unasked(new: &[Item], installed: &[Item]) -> Vec<String> {
    let is_shared = |item: &Item| {
        installed.iter().any(|old| {
            old.action.is_some() && old.is_same_setting(item) && old.wanted == item.wanted
        })
    };
    let writes = new
        .iter()
        .filter(|item| item.action.is_some() && !is_shared(item));
    writes
        .map(|item| format!("{} from {} to {}", item.label(), item.found, item.wanted))
        .collect()
}

/// The configuration to plan by. One that 2.1.0 put in force keeps its values, so the new release reads that itself.
fn config_to_plan(state: &HostState, choices: &Choices) -> Option<Config> {
    let in_force = || InForce::read(&Root::live()).ok().map(|found| found.config);
    let config = choices
        .config
        .clone()
        .or(state.own_config.clone())
        .or_else(in_force);
    config.filter(|config| !config.leaves_vlan_mtu)
}

fn with_recipe_of(program: &Path, config: &Config) -> Option<Config> {
    let answer = ask(program, &["recipes", config.file.recipe.as_ref()?], "").ok()?;
    let values = answer.pointer("/recipes/0/settings")?;
    Config::parse_with(&config.text, config.origin.as_deref(), Some(values)).ok()
}

fn rehearse(
    program: &Path,
    state: &HostState,
    choices: &Choices,
    package: &VerifiedPackage,
) -> Result<Rehearsal> {
    let (config, new) = (config_to_plan(state, choices), &package.identity.version);
    let items = plan_of(program, config.as_ref())?;
    let mut rehearsal = Rehearsal {
        items: Some(items.clone()),
        ..Rehearsal::default()
    };
    let mut writes = Vec::new();
    if let Some(old) = state.present.as_ref().filter(|old| old.package.ours) {
        // The topology file is no NIC's, and 2.2.0 lays out the same routing with other rules.
        let has_other_rules = old.version().is_before(2, 2) != new.is_before(2, 2);
        let is_exempt = |item: &Item| {
            item.setting.starts_with("topology.")
                || (has_other_rules && item.setting.starts_with("routing."))
        };
        let items = Vec::from_iter(
            items
                .into_iter()
                .filter(|item| item.action.is_some() && !is_exempt(item)),
        );
        if !items.is_empty() {
            // If the installed program is broken, this one knows best what it would repair.
            let own_plan = |_| -> Result<_> {
                let config = config.clone().map_or_else(
                    || InForce::read(&Root::live()).map(|found| found.config),
                    Ok,
                )?;
                Ok(engine::preview(&Root::live(), &config, engine::Options::default())?.items)
            };
            writes = unasked(
                &items,
                &plan_of(paths::BINARY.as_ref(), config.as_ref()).or_else(own_plan)?,
            );
        }
    }
    if !writes.is_empty() && !choices.accept_changes {
        let writes = text::join_first(&writes, WRITES_NAMED, "; ");
        rehearsal.refusal = Some(
            Error::failed(format!("{new} would change {writes}; nothing was changed"))
                .hint("if the switches are ready for that, add --accept-changes"),
        );
    } else if !writes.is_empty() || choices.config.is_some() {
        rehearsal.config = config.and_then(|config| with_recipe_of(program, &config));
    }
    Ok(rehearsal)
}

fn rehearse_package(
    state: &HostState,
    choices: &Choices,
    package: &VerifiedPackage,
) -> Result<Rehearsal> {
    let bytes = package::binary_of(package.path(), package.identity.format)
        .map_err(|error| Error::failed(format!("cannot run on this host: {error}")))?;
    if let Ok(program) = InMemory::new(&bytes)
        && process::find(program.path()).is_some()
    {
        return rehearse(&program.path(), state, choices, package);
    }
    // With vm.memfd_noexec, the kernel runs nothing from memory.
    let copy = own_copy::keep(&bytes, &[COPY.into()], |_| Ok(()))?;
    let rehearsal = rehearse(&copy, state, choices, package);
    own_copy::remove(&copy);
    rehearsal
}

/// A first install and a repair are rehearsed only for a dry run's plan, and nothing may block `is_escape`,
/// the way off a withdrawn version.
pub fn run(
    session: &Session,
    state: &HostState,
    choices: &Choices,
    package: &VerifiedPackage,
    is_escape: bool,
) -> Result<Rehearsal> {
    let version = &package.identity.version;
    let replaces = state
        .present
        .as_ref()
        .is_some_and(|old| old.version() != version);
    if !package.ours || !systemd::is_running() || (!replaces && session.may_write()) {
        return Ok(Rehearsal::default());
    }
    session.progress.step(&format!("rehearsing {version}"));
    let mut rehearsal = rehearse_package(state, choices, package).or_else(|mut error| {
        error.message = format!("{version} {}; nothing was changed", error.message);
        if replaces && !is_escape {
            return Err(error);
        }
        Ok(Rehearsal {
            refusal: Some(error),
            ..Rehearsal::default()
        })
    })?;
    if let Some(refusal) = rehearsal.refusal.take_if(|_| is_escape || !replaces) {
        session
            .progress
            .warn(refusal.message.trim_end_matches("; nothing was changed"));
    }
    Ok(rehearsal)
}

#[test]
fn only_a_write_that_the_installed_release_would_not_make_needs_the_flag() {
    let mtu = |nic: &str, wanted| Item::to_change(Some(nic.into()), "link.mtu", "1500", wanted);
    let mut right = mtu("eth3", "9000");
    right.action = None;
    let installed = [mtu("eth1", "4200"), mtu("eth2", "4200"), right.clone()];
    assert_eq!(unasked(&installed, &installed), [""; 0]);
    assert_eq!(
        unasked(
            &[
                mtu("eth1", "4200"),
                mtu("eth2", "9000"),
                mtu("eth3", "9000"),
                right
            ],
            &installed
        ),
        [
            "eth2 link.mtu from 1500 to 9000",
            "eth3 link.mtu from 1500 to 9000"
        ]
    );
}
