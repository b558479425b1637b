//! Asks what a new configuration has made worse. This module is pure.

use crate::config::setting::SettingId;
use crate::engine::report::{Action, Item};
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

pub fn what_got_worse<'a>(before: &Before, after: &'a [Item]) -> Vec<&'a Item> {
    let mut worse = Vec::new();
    for item in after {
        if is_silent_gateway(item) {
            if had(&before.by_old, item, Status::Pass) {
                worse.push(item);
            }
            continue;
        }
        if item.status != Status::Fail || item.action == Some(Action::Deferred) {
            continue;
        }
        // A rail that only the new configuration manages may have been dead all along.
        let was_dead = is_about_the_link(item) && had(&before.by_new, item, Status::Fail);
        if !was_dead && !had(&before.by_old, item, Status::Fail) {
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
