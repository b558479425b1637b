//! What must hold after a change for it to count. This module reads and writes nothing;
//! `execute::gates` watches the host.

use super::journal::RestorePoint;
use crate::agent::change::health::{Fault, Health, regressions};
use crate::types::{Span, Status, text};

#[derive(Debug, Clone, PartialEq)]
pub enum Gate {
    /// The service, if it was started, keeps one process for this long.
    ServiceStaysUp(Span),
    /// Within this time, neither the checker nor the pings find a fault that was not there before.
    NothingGetsWorse(Span),
    /// It neither keeps crashing nor hangs for this long. A watcher sees to that once the command has returned.
    Trial(Span),
}

/// What a checker that does not pass says about the cause.
#[derive(Debug)]
pub enum Complaint {
    Items(Vec<Fault>),
    /// A vendor's checker has nothing but its exit code.
    VendorsExitCode,
    /// Our checker lists no items, so it is broken itself.
    NoItems,
}

/// Stands for every item, where a check failed and nothing could tell why.
pub fn unexplained_fault() -> Fault {
    Fault::new(None, "check", Status::Fail)
}

/// Why a change must be taken back, if the checker that says `summary` has found something new.
pub fn what_got_worse(before: &RestorePoint, now: &Complaint, summary: &str) -> Option<String> {
    let passed_before = format!("the check passed before and now fails: {summary}");
    let known = match &before.faults_before {
        Some(known) if !known.contains(&unexplained_fault()) => known,
        _ if before.check_passed => return Some(passed_before),
        _ => return None,
    };
    let faults = match now {
        Complaint::Items(faults) => faults,
        _ if before.check_passed => return Some(passed_before),
        Complaint::NoItems => return Some(format!("the checker does not work: {summary}")),
        Complaint::VendorsExitCode => return None,
    };
    let [known, found] = [known, faults].map(|faults| Health {
        faults: faults.clone(),
        ..Health::default()
    });
    let new = regressions(&known, &found);
    if new.is_empty() {
        return None;
    }
    if before.check_passed && new.len() == faults.len() {
        return Some(passed_before);
    }
    let labels = text::join(new.into_iter().map(|worse| worse.sentence), ", ");
    Some(format!(
        "the check finds what was not wrong before: {labels}"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::installer::lifecycle::tests::examples::restore_point;

    fn fault(nic: &str, status: Status) -> Fault {
        Fault::new(Some(nic.into()), "link.state", status)
    }

    fn failing(nics: &[&str]) -> Vec<Fault> {
        nics.iter().map(|nic| fault(nic, Status::Fail)).collect()
    }

    fn judge(check_passed: bool, before: Option<Vec<Fault>>, now: Complaint) -> Option<String> {
        let point = RestorePoint {
            check_passed,
            faults_before: before,
            ..restore_point("2.0.0")
        };
        what_got_worse(&point, &now, "summary")
    }

    #[test]
    fn an_old_fault_does_not_block_even_if_the_old_checker_missed_it() {
        for check_passed in [false, true] {
            let now = Complaint::Items(failing(&["eth1"]));
            assert_eq!(judge(check_passed, Some(failing(&["eth1"])), now), None);
        }
    }

    #[test]
    fn an_old_fault_does_not_hide_a_new_one() {
        let now = Complaint::Items(failing(&["eth1", "eth2"]));
        let reason = judge(false, Some(failing(&["eth1"])), now).unwrap();
        assert!(reason.ends_with(": eth2 link.state"), "{reason}");
        assert!(judge(false, Some(failing(&["eth1"])), Complaint::NoItems).is_some());
    }

    #[test]
    fn from_unknown_to_failing_is_worse_and_the_reverse_is_not() {
        let unknown = || vec![fault("eth1", Status::Unknown)];
        assert!(judge(false, Some(unknown()), Complaint::Items(failing(&["eth1"]))).is_some());
        assert!(judge(false, Some(failing(&["eth1"])), Complaint::Items(unknown())).is_none());
    }

    #[test]
    fn without_items_on_one_side_only_the_exit_codes_are_compared() {
        for check_passed in [false, true] {
            let vendor = judge(check_passed, Some(vec![]), Complaint::VendorsExitCode);
            let begun_by_2_0_0 = judge(check_passed, None, Complaint::Items(failing(&["eth1"])));
            assert_eq!(vendor.is_some(), check_passed);
            assert_eq!(begun_by_2_0_0.is_some(), check_passed);
        }
        let now = Complaint::Items(failing(&["eth1"]));
        assert_eq!(judge(false, Some(vec![unexplained_fault()]), now), None);
    }
}
