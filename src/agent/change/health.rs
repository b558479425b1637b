//! The one meaning of "worse", for configurations and packages. This module is pure.

use crate::agent::config::setting::Nature;
use crate::agent::engine::plan::{Detail, Verdict};
use crate::agent::engine::{Item, Outcome};
use crate::agent::packets::{Proof, worse};
use crate::types::{Status, text};
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Cause {
    /// Also stands for what another program has reported, or a journal has stored.
    #[default]
    Other,
    Link,
    Inventory,
    WorkingRails(usize),
    SilentGateway,
    /// The value that has yet to be written.
    Unwritten(String),
    /// The value that could not be written.
    Refused(String),
}

/// An item of `check` that fails or is unknown. Its stored fields are named as in `check --json`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub nic: Option<String>,
    pub setting: String,
    pub status: Status,
    #[serde(skip)]
    pub cause: Cause,
    #[serde(skip)]
    pub complaint: Option<String>,
}

#[derive(Debug, Clone, Default)]
pub struct Health {
    pub faults: Vec<Fault>,
    /// The settings whose writes wait for jobs.
    pub deferred: Vec<Fault>,
    /// The gateways that answer ARP or NDP.
    pub answering: Vec<Fault>,
    pub pings: Proof,
}

#[derive(Debug, PartialEq)]
pub struct Regression {
    pub cause: Cause,
    pub sentence: String,
}

impl Fault {
    pub fn new(nic: Option<String>, setting: &str, status: Status) -> Self {
        Self {
            nic,
            setting: setting.into(),
            status,
            cause: Cause::Other,
            complaint: None,
        }
    }

    fn is_same_setting(&self, other: &Self) -> bool {
        self.nic == other.nic && self.setting == other.setting
    }

    fn excuses(&self, new: &Self) -> bool {
        let is_as_bad = match (&self.cause, &new.cause) {
            (Cause::WorkingRails(before), Cause::WorkingRails(now)) => now >= before,
            // A value that had only not been written yet, as after a boot, says nothing of another.
            (Cause::Unwritten(before), Cause::Unwritten(now) | Cause::Refused(now)) => {
                before == now
            }
            _ => true,
        };
        // Little can be read of a NIC that is down.
        let is_of_a_dead_rail =
            self.cause == Cause::Link && self.nic == new.nic && new.status == Status::Unknown;
        is_of_a_dead_rail || (self.is_same_setting(new) && self.status >= new.status && is_as_bad)
    }
}

impl From<&Outcome> for Fault {
    fn from(outcome: &Outcome) -> Self {
        let (decision, item) = (&outcome.decision, Item::from(outcome));
        let mut fault = Self::new(item.nic.clone(), &item.setting, item.status);
        fault.cause = match (decision.subject.setting.nature(), decision.detail) {
            _ if outcome.failure().is_some() => Cause::Refused(decision.wanted.clone()),
            _ if decision.change().is_some() => Cause::Unwritten(decision.wanted.clone()),
            (_, Some(Detail::WorkingRails(count))) => Cause::WorkingRails(count),
            (Nature::Inventory, _) => Cause::Inventory,
            (Nature::Link, _) => Cause::Link,
            (Nature::Gateway, _) if item.status != Status::Unknown => Cause::SilentGateway,
            _ => Cause::Other,
        };
        fault.complaint = Some(match (item.status, &item.note) {
            // No packet can show this in time, since the neighbours still know our link address.
            (Status::Pass, _) if decision.detail == Some(Detail::CutsOffLater) => {
                fault.status = Status::Fail;
                format!("{} = {} would cut the host off", item.label(), item.found)
            }
            (Status::Fail, Some(note)) => format!("{} ({note})", item.complaint()),
            _ => item.complaint(),
        });
        fault
    }
}

impl Health {
    pub fn of(outcomes: &[Outcome]) -> Self {
        let mut health = Self::default();
        for outcome in outcomes {
            let fault = Fault::from(outcome);
            let is_deferred = matches!(outcome.decision.verdict, Verdict::Deferred(_));
            match (&fault.cause, fault.status) {
                (Cause::Unwritten(_), _) if is_deferred => health.deferred.push(fault),
                (Cause::SilentGateway, Status::Pass) => health.answering.push(fault),
                (Cause::SilentGateway, Status::Warn) => health.faults.push(fault),
                (_, Status::Unknown | Status::Fail) => health.faults.push(fault),
                _ => {}
            }
        }
        health
    }

    /// Adds the links, gateways and pings of the rails that only `other` has.
    pub fn with_further_rails(mut self, mut other: Self) -> Self {
        other.faults.retain(|fault| fault.cause == Cause::Link);
        self.faults.extend(other.faults);
        self.faults.append(&mut self.deferred);
        self.answering.extend(other.answering);
        let (paths, mut further) = (&mut self.pings.paths, other.pings.paths);
        further.retain(|path| paths.iter().all(|known| known.nic != path.nic));
        paths.extend(further);
        self.pings.rails.extend(other.pings.rails);
        self
    }

    /// Whether a NIC, a link, an address or a gateway that worked before the boot is still missing.
    pub fn is_still_starting(&self) -> bool {
        self.faults.iter().any(|fault| match fault.cause {
            Cause::Other | Cause::Unwritten(_) | Cause::Refused(_) => false,
            _ => fault.status >= Status::Unknown,
        })
    }
}

pub fn regressions(before: &Health, after: &Health) -> Vec<Regression> {
    let is_worse = |new: &&Fault| match new.cause {
        Cause::SilentGateway => before.answering.iter().any(|old| old.is_same_setting(new)),
        _ => !before.faults.iter().any(|old| old.excuses(new)),
    };
    let faults = after.faults.iter().filter(is_worse).map(|fault| {
        let label = text::join(fault.nic.iter().chain([&fault.setting]), " ");
        (
            fault.cause.clone(),
            fault.complaint.clone().unwrap_or(label),
        )
    });
    let paths = worse::what_got_worse(&before.pings, &after.pings).into_iter();
    let all = faults.chain(paths.map(|sentence| (Cause::Other, sentence)));
    Vec::from_iter(all.map(|(cause, sentence)| Regression { cause, sentence }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use Status::{Fail, Unknown, Warn};

    fn fault(setting: &str, status: Status, cause: Cause) -> Fault {
        Fault {
            cause,
            ..Fault::new(Some("eth1".into()), setting, status)
        }
    }

    fn health(faults: &[Fault]) -> Health {
        Health {
            faults: faults.into(),
            ..Health::default()
        }
    }

    fn is_worse(before: &[Fault], after: Fault) -> bool {
        !regressions(&health(before), &health(&[after])).is_empty()
    }

    #[test]
    fn what_fails_or_has_become_unknown_is_worse_unless_it_was_as_bad() {
        let pfc = |status| fault("qos.pfc", status, Cause::Other);
        for status in [Unknown, Fail] {
            assert!(is_worse(&[], pfc(status)) && !is_worse(&[pfc(Fail)], pfc(status)));
            assert!(is_worse(
                &[fault("link.mtu", Fail, Cause::Other)],
                pfc(status)
            ));
        }
        assert!(is_worse(&[pfc(Unknown)], pfc(Fail)));
    }

    #[test]
    fn a_dead_rail_excuses_only_what_cannot_be_read_of_it() {
        let dead = [fault("link.state", Fail, Cause::Link)];
        assert!(!is_worse(&dead, fault("qos.pfc", Unknown, Cause::Other)));
        assert!(is_worse(&dead, fault("link.mtu", Fail, Cause::Other)));
    }

    #[test]
    fn a_value_that_was_not_written_yet_does_not_hide_one_that_is_refused() {
        let before = [fault("link.mtu", Fail, Cause::Unwritten("4200".into()))];
        let refused = |value: &str| fault("link.mtu", Fail, Cause::Refused(value.into()));
        assert!(is_worse(&before, refused("9999")) && !is_worse(&before, refused("4200")));
    }

    #[test]
    fn one_dead_rail_does_not_hide_the_loss_of_others() {
        let working = |rails| fault("nics.count", Fail, Cause::WorkingRails(rails));
        assert!(!is_worse(&[working(15)], working(15)) && is_worse(&[working(15)], working(9)));
    }

    #[test]
    fn a_silent_gateway_counts_only_where_one_answered() {
        let silent = fault("routing.gateway", Warn, Cause::SilentGateway);
        let before = Health {
            answering: vec![silent.clone()],
            ..Health::default()
        };
        assert_eq!(
            regressions(&before, &health(std::slice::from_ref(&silent))).len(),
            1
        );
        assert!(!is_worse(&[], silent));
    }

    #[test]
    fn a_boot_is_judged_once_what_worked_is_back() {
        let waits = |status, cause| health(&[fault("any", status, cause)]).is_still_starting();
        assert!(
            waits(Fail, Cause::Link)
                && waits(Unknown, Cause::Inventory)
                && waits(Fail, Cause::SilentGateway)
        );
        assert!(
            !waits(Warn, Cause::SilentGateway) && !waits(Fail, Cause::Unwritten("4200".into()))
        );
    }
}
