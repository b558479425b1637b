//! Keeps an upgrade that release 2.0.0 drives from being rolled back for an old fault.
//!
//! That release compares only exit codes: its own check before, and ours after. It cannot see a
//! dead rail, so it would blame the upgrade for one. This module reads the journal and the
//! lifecycle's lock, and changes nothing.

use super::lifecycle::journal::Journal;
use crate::agent::engine::{Item, Report};
use crate::sys::{Root, lock};
use crate::types::{Exit, Status, paths};

const UNSEEN_GROUPS: [&str; 4] = ["nics.", "link.state", "link.address", "routing.gateway"];

/// Turns the faults that release 2.0.0 cannot see into warnings, while it is upgrading to us.
///
/// Never call this while holding the lifecycle's lock, because asking about a lock drops it.
pub fn excuse_unseen_faults(root: &Root, report: &mut Report) {
    if !root.is_live() || !report.items.iter().any(is_unseen_fault) || !is_at_work(root) {
        return;
    }
    for item in &mut report.items {
        if is_unseen_fault(item) {
            item.status = Status::Warn;
        }
    }
    let note = "Release 2.0.0 is upgrading this host. Faults that it could not see count as \
                warnings until it has finished.";
    report.notes.push(note.into());
}

fn is_unseen_fault(item: &Item) -> bool {
    let is_in_unseen_group = UNSEEN_GROUPS
        .iter()
        .any(|group| item.setting.starts_with(group));
    // That release passed over a NIC whose QoS could not be read.
    let is_unread_qos = item.setting.starts_with("qos.") && item.status == Status::Unknown;
    item.status.exit() != Exit::Done && (is_in_unseen_group || is_unread_qos)
}

fn is_at_work(root: &Root) -> bool {
    let pending = Journal::load(root).ok().and_then(|journal| journal.pending);
    let began_the_change = pending
        .and_then(|transaction| transaction.from)
        .is_some_and(|from| from.faults_before.is_none());
    // A journal that a crash left behind must not hide a fault for ever.
    began_the_change && lock::holder(paths::LIFECYCLE_LOCK).is_some()
}

#[test]
fn only_faults_of_the_new_kinds_are_excused() {
    let item = |setting, status| Item {
        status,
        ..Item::to_change(None, setting, "found", "wanted")
    };
    assert!(is_unseen_fault(&item("link.state", Status::Fail)));
    assert!(is_unseen_fault(&item("routing.gateway6", Status::Fail)));
    assert!(is_unseen_fault(&item("qos.pfc", Status::Unknown)));
    assert!(!is_unseen_fault(&item("qos.pfc", Status::Fail)));
    assert!(!is_unseen_fault(&item("link.mtu", Status::Fail)));
    assert!(!is_unseen_fault(&item("link.state", Status::Pass)));
}
