//! Plans a `rollback`, which is the revert of the last change of package. This module reads and
//! writes nothing.

use super::switch::Switch;
use super::value::Plan;
use crate::installer::lifecycle::host_state::{HostState, require_writable, respect_hold};
use crate::installer::lifecycle::journal::{Operation, RestorePoint, Transaction};
use crate::installer::lifecycle::step::Step;
use crate::types::{Error, Result, Span, Version, VersionRequest, paths};

/// The change to take back, and where that leads.
#[derive(Debug)]
pub struct Return {
    pub transaction: Transaction,
    pub restore_point: RestorePoint,
}

fn nothing_to_return_to(why: &str) -> Error {
    Error::failed(format!("there is no version to go back to: {why}"))
        .hint("use `rdma-agent install VERSION --allow-downgrade`")
}

/// An unfinished change that has a way back.
fn interrupted(state: &HostState) -> Option<Transaction> {
    let pending = state.journal.pending.clone()?;
    let listed = state.present.as_ref();
    let finished_version = listed.and_then(|present| present.package.finished_version());
    if pending.from.is_none() || pending.is_overtaken_by(finished_version) {
        return None;
    }
    Some(pending)
}

/// The change that installed the present version, or `None` if it was taken back already.
fn last_change(state: &HostState) -> Result<Option<Transaction>> {
    let Some(present) = &state.present else {
        return Err(nothing_to_return_to("nothing is installed"));
    };
    let version = present.version();
    let Some(current) = state.journal.release_of(version) else {
        let why = format!("{version} was not installed by this program");
        return Err(nothing_to_return_to(&why).hint(
            "go back with the tool that installed it: `apt-get install rdma-agent=VERSION` or `dnf \
             downgrade rdma-agent`; or use `rdma-agent install VERSION --allow-downgrade`",
        ));
    };
    if state.journal.rolled_back {
        return Ok(None);
    }
    respect_hold(version, present.hold.as_deref())?;
    Ok(Some(Transaction {
        action: Operation::Rollback,
        started: state.now,
        to: current.clone(),
        from: state.journal.previous.clone(),
        unit: present.wanted_unit_state(),
        config: None,
        checkpoint: None,
        going_back: None,
        blames_release: false,
        recipe: None,
        trial: None,
    }))
}

/// Whether the host has that version, or is halfway to it or back from it.
pub fn has(state: &HostState, version: &VersionRequest) -> bool {
    match interrupted(state) {
        Some(pending) => version.matches(&pending.to.version),
        None => state
            .present
            .as_ref()
            .is_some_and(|present| version.matches(present.version())),
    }
}

/// `None` if the host has gone back already. `refused` lists the withdrawn versions.
pub fn choose(state: &HostState, refused: &[Version]) -> Result<Option<Return>> {
    let change = match interrupted(state) {
        Some(pending) => Some(pending),
        None => last_change(state)?,
    };
    let Some(mut transaction) = change else {
        return Ok(None);
    };
    transaction.action = Operation::Rollback;
    if !transaction.blames_release {
        transaction.going_back = Some("it was asked for".into());
    }
    let Some(restore_point) = transaction.from.clone() else {
        return Err(nothing_to_return_to(
            "this is the first version that was installed here",
        ));
    };
    let old = &restore_point.release.version;
    if refused.contains(old) {
        return Err(
            Error::failed(format!("{old} was withdrawn by its publisher"))
                .hint("add --allow-yanked to go back to it anyway"),
        );
    }
    require_writable(&state.read_only)?;
    Ok(Some(Return {
        transaction,
        restore_point,
    }))
}

/// `other` is the version to go back from, if the host does not have it.
pub fn plan_nothing(state: &HostState, other: Option<&VersionRequest>) -> Plan {
    let mut plan = Plan::default();
    if let Some(present) = &state.present {
        let version = present.version();
        plan.from = Some(version.clone());
        plan.to = Some(version.clone());
        plan.notes.push(match other {
            Some(other) => format!("The host does not have {other}."),
            None => format!("The host has gone back to {version} already."),
        });
    }
    plan
}

/// `file_name` and `installed_size` are those of the old package in the cache.
pub fn plan(
    state: &HostState,
    chosen: Return,
    file_name: &str,
    installed_size: u64,
    settle: Span,
) -> Plan {
    let mut prepare = vec![
        Step::RequireFile(chosen.restore_point.backup),
        Step::RequireSpace(paths::BINARY, installed_size),
    ];
    // A return that was under way may have restored the old configuration already.
    let pending = state.journal.pending.as_ref();
    if pending.is_none_or(|pending| pending.going_back.is_none()) {
        prepare.extend([Step::SetConfigAside, Step::ReturnToOldConfig]);
    }
    let from = chosen.transaction.to.version.clone();
    let switch = Switch {
        previous_label: format!("{file_name} from the cache"),
        ..Switch::of(chosen.transaction, settle)
    };
    Plan {
        from: Some(from),
        to: Some(chosen.restore_point.release.version),
        source: Some(chosen.restore_point.release.source),
        prepare,
        ..switch.plan()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::installer::lifecycle::tests::examples::{
        SETTLE, host_with, release, restore_point, transaction,
    };

    fn upgraded_host() -> HostState {
        let mut state = host_with("2.1.0");
        state.journal.previous = Some(restore_point("2.0.0"));
        state
    }

    fn plan_on(state: &HostState) -> Plan {
        let chosen = choose(state, &[]).unwrap().unwrap();
        plan(state, chosen, "old.deb", 1, SETTLE)
    }

    #[test]
    fn it_goes_back_one_step_and_keeps_the_configuration_in_force() {
        let plan = plan_on(&upgraded_host());
        assert_eq!(
            plan.lines(),
            [
                "install old.deb from the cache",
                "restore the configuration and state from /backup.tar.gz"
            ]
        );
        assert_eq!(plan.to, Some(release("2.0.0").version));
        assert!(plan.prepare.contains(&Step::SetConfigAside));
    }

    #[test]
    fn an_interrupted_return_is_continued_without_displacing_the_kept_configuration() {
        let mut pending = transaction(Some("2.0.5"), "2.1.0");
        pending.going_back = Some("it crashed".into());
        let mut state = upgraded_host();
        state.journal.pending = Some(pending);
        let plan = plan_on(&state);
        assert_eq!(plan.to, Some(release("2.0.5").version));
        assert!(!plan.prepare.contains(&Step::SetConfigAside));
    }

    #[test]
    fn a_pending_change_that_a_third_version_has_overtaken_is_ignored() {
        let mut state = upgraded_host();
        state.journal.pending = Some(transaction(Some("1.1.10"), "1.1.11"));
        assert_eq!(plan_on(&state).to, Some(release("2.0.0").version));
    }

    #[test]
    fn a_second_rollback_has_nothing_to_do() {
        let mut state = upgraded_host();
        state.journal.rolled_back = true;
        assert!(choose(&state, &[]).unwrap().is_none());
    }

    #[test]
    fn each_refusal_names_its_cause() {
        let mut by_hand = upgraded_host();
        by_hand.journal.current = None;
        let mut held = upgraded_host();
        held.present.as_mut().unwrap().hold = Some("unhold".into());
        for (state, cause) in [
            (HostState::default(), "nothing is installed"),
            (host_with("2.1.0"), "the first"),
            (by_hand, "not installed by this program"),
            (held, "held"),
            (upgraded_host(), "withdrawn"),
        ] {
            let error = choose(&state, &[release("2.0.0").version]).unwrap_err();
            assert!(error.message.contains(cause), "{error}");
        }
    }
}
