//! Asks what a new configuration has made worse. This module is pure.

use crate::agent::config::setting::SettingId;
use crate::agent::engine::report::{Action, Item};
use crate::types::Status;

fn is_one_of(item: &Item, settings: [SettingId; 2]) -> bool {
    settings
        .iter()
        .any(|setting| item.setting == setting.to_string())
}

pub fn is_about_the_link(item: &Item) -> bool {
    is_one_of(item, [SettingId::LinkState, SettingId::LinkAddress])
}

fn is_silent_gateway(item: &Item) -> bool {
    is_one_of(item, [SettingId::Gateway, SettingId::Gateway6])
        && matches!(item.status, Status::Warn | Status::Fail)
}

/// The host before any write, as the old and as the new configuration sees it.
pub struct Before {
    pub by_old: Vec<Item>,
    pub by_new: Vec<Item>,
}

fn had(items: &[Item], item: &Item, status: Status) -> bool {
    items
        .iter()
        .any(|old| old.is_same_setting(item) && old.status == status)
}

/// A value that the old configuration had only not written yet, as after a boot, was no fault.
fn failed_already(by_old: &[Item], item: &Item) -> bool {
    by_old.iter().any(|old| {
        old.is_same_setting(item)
            && old.status == Status::Fail
            && (old.action.is_none() || old.wanted == item.wanted)
            && !has_fewer_rails(old, item)
    })
}

fn has_fewer_rails(old: &Item, new: &Item) -> bool {
    let rails = |item: &Item| item.found.parse::<usize>().ok();
    new.setting == SettingId::NicCount.to_string() && rails(new) < rails(old)
}

/// Whether a NIC, a link, an address or a gateway that worked before the boot is still missing.
pub fn host_is_still_starting(before: &Before) -> bool {
    let is_missing = |item: &Item| {
        (is_about_the_link(item) || item.setting.starts_with("nics."))
            && matches!(item.status, Status::Fail | Status::Unknown)
    };
    let has_stopped = |item: &Item| is_silent_gateway(item) && item.status == Status::Fail;
    before.by_old.iter().chain(&before.by_new).any(is_missing)
        || before.by_old.iter().any(has_stopped)
}

pub fn what_got_worse<'a>(before: &Before, after: &'a [Item]) -> Vec<&'a Item> {
    let mut worse = Vec::new();
    for item in after {
        if is_silent_gateway(item) {
            if had(&before.by_old, item, Status::Pass) {
                worse.push(item);
            }
            continue;
        }
        // A write can fail and leave its setting unreadable, so that the status is only unknown.
        let is_failing = item.status == Status::Fail || item.action == Some(Action::Failed);
        if !is_failing || item.action == Some(Action::Deferred) {
            continue;
        }
        // A rail that only the new configuration manages may have been dead all along.
        let was_dead = is_about_the_link(item) && had(&before.by_new, item, Status::Fail);
        if !was_dead && !failed_already(&before.by_old, item) {
            worse.push(item);
        }
    }
    worse
}

#[cfg(test)]
mod tests {
    use super::*;

    fn item(setting: &str, status: Status) -> Item {
        Item {
            status,
            ..Item::to_change(Some("eth1".into()), setting, "found", "wanted")
        }
    }

    fn is_worse(setting: &str, by_old: Option<Status>, after: Status) -> bool {
        let before = Before {
            by_old: Vec::from_iter(by_old.map(|status| item(setting, status))),
            by_new: vec![item(setting, after)],
        };
        !what_got_worse(&before, &[item(setting, after)]).is_empty()
    }

    #[test]
    fn a_failure_counts_unless_it_was_there() {
        assert!(is_worse("link.mtu", None, Status::Fail));
        assert!(is_worse("link.mtu", Some(Status::Pass), Status::Fail));
        assert!(!is_worse("link.mtu", Some(Status::Fail), Status::Fail));
        assert!(!is_worse("link.mtu", Some(Status::Pass), Status::Warn));
        assert!(!is_worse("link.state", None, Status::Fail));
    }

    #[test]
    fn a_value_that_was_not_written_yet_does_not_hide_one_that_is_refused() {
        let before = Before {
            by_old: vec![Item::to_change(None, "link.mtu", "1500", "4200")],
            by_new: Vec::new(),
        };
        let refused = [Item::to_change(None, "link.mtu", "1500", "9999")];
        assert_eq!(what_got_worse(&before, &refused).len(), 1);
    }

    #[test]
    fn a_failed_write_counts_even_if_its_setting_can_no_longer_be_read() {
        let before = Before {
            by_old: vec![item("congestion.slot", Status::Pass)],
            by_new: Vec::new(),
        };
        let unreadable = [Item {
            action: Some(Action::Failed),
            ..item("congestion.slot", Status::Unknown)
        }];
        assert_eq!(what_got_worse(&before, &unreadable).len(), 1);
    }

    #[test]
    fn one_dead_rail_does_not_hide_the_loss_of_others() {
        let working = |rails| Item {
            action: None,
            ..Item::to_change(None, "nics.count", rails, "16 NICs")
        };
        let before = Before {
            by_old: vec![working("15")],
            by_new: Vec::new(),
        };
        assert!(what_got_worse(&before, &[working("15")]).is_empty());
        assert_eq!(what_got_worse(&before, &[working("9")]).len(), 1);
    }

    #[test]
    fn a_boot_is_judged_once_what_worked_is_back() {
        let waits = |setting, status| {
            host_is_still_starting(&Before {
                by_old: vec![item(setting, status)],
                by_new: Vec::new(),
            })
        };
        for setting in ["link.address", "nics.presence", "routing.gateway"] {
            assert!(waits(setting, Status::Fail) && !waits(setting, Status::Warn));
        }
        assert!(waits("nics.selection", Status::Unknown) && !waits("link.mtu", Status::Fail));
    }

    #[test]
    fn a_silent_gateway_counts_only_where_one_answered() {
        assert!(is_worse(
            "routing.gateway6",
            Some(Status::Pass),
            Status::Warn
        ));
        assert!(!is_worse(
            "routing.gateway",
            Some(Status::Warn),
            Status::Warn
        ));
        assert!(!is_worse("routing.gateway", None, Status::Warn));
    }
}
