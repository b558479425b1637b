//! Turns a saved audit into waves, of which the first stands for every kind of host that will change.
//!
//! This module is pure.

use super::audit::DIGEST_FACT;
use super::{Host, HostVerdict, Target, Upgrade, hostlist};
use crate::types::{SHORT_DIGEST, Sha256};
use serde::Serialize;
use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, HashSet};
use std::str::FromStr;

/// With more kinds than this, the first wave has every value, and only the commonest combinations.
const USUAL_MOST_CANARIES: usize = 32;
/// Even for the values alone. Where each host has its own configuration, all would otherwise go first.
const MOST_CANARIES: WaveSize = WaveSize::Percent(5.0);
const GROWTH: usize = 3;
const TRAITS: usize = 6;

pub enum Goal {
    Version(Target),
    Config(Sha256),
}

#[derive(Debug, Clone, Copy)]
pub enum WaveSize {
    Hosts(usize),
    Percent(f64),
}

impl WaveSize {
    fn of(self, total: usize) -> usize {
        match self {
            Self::Hosts(count) => count,
            Self::Percent(percent) => ((total as f64 * percent / 100.0) as usize).max(1),
        }
    }
}

impl FromStr for WaveSize {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let size = match text.trim().strip_suffix('%') {
            Some(share) => share
                .trim()
                .parse()
                .ok()
                .filter(|share| *share > 0.0 && *share <= 100.0)
                .map(Self::Percent),
            None => text
                .trim()
                .parse()
                .ok()
                .filter(|count| *count > 0)
                .map(Self::Hosts),
        };
        size.ok_or("give a number of hosts such as 200, or a share such as 25%")
    }
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub wave: WaveSize,
    pub canaries: Option<WaveSize>,
}

/// What makes a release or a configuration work on one host and not on another.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Kind<'a> {
    distro: Option<&'a str>,
    package_format: Option<&'a str>,
    version: Option<&'a str>,
    machine: Option<&'a str>,
    nic_driver: Option<&'a str>,
    config: Option<&'a str>,
}

impl<'a> Kind<'a> {
    fn of(host: &'a Host) -> Self {
        let fact = |name| host.facts.get(name).map(String::as_str);
        Self {
            distro: host.details.distro.as_deref(),
            package_format: host.details.package_format.as_deref(),
            version: host.version.as_ref().map(|version| version.as_str()),
            machine: Some(host.kind.as_str()).filter(|kind| !kind.is_empty()),
            // Audits of 2.1.0 have only the driver's version.
            nic_driver: host.details.nic_driver.as_deref().or(fact("driver")),
            config: fact(DIGEST_FACT),
        }
    }

    fn values(&self) -> impl Iterator<Item = (usize, Option<&'a str>)> + use<'a> {
        let values: [_; TRAITS] = [
            self.distro,
            self.package_format,
            self.version,
            self.machine,
            self.nic_driver,
            self.config,
        ];
        values.into_iter().enumerate()
    }

    pub fn describe(&self) -> String {
        let config = self
            .config
            .map(|digest| format!("configuration {digest:.SHORT_DIGEST$}"));
        let words = [
            self.distro,
            self.package_format,
            self.version.or(Some("no agent")),
            self.machine,
            self.nic_driver,
            config.as_deref(),
        ];
        Vec::from_iter(words.into_iter().flatten()).join(", ")
    }
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Canary<'a> {
    pub host: &'a str,
    pub stands_for: Kind<'a>,
    /// How many hosts of that kind will change.
    pub count: usize,
    pub healthy: bool,
    /// All of those, with the best canary first.
    #[serde(skip)]
    pub kin: Vec<&'a str>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Wave<'a> {
    pub hosts: Vec<&'a str>,
    pub folded: String,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct LeftOut<'a> {
    pub host: &'a str,
    pub reason: String,
}

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Plan<'a> {
    pub kinds: usize,
    /// The values, such as a machine type, that no canary has, because there were too many.
    pub values_without_canary: usize,
    pub has_downgrades: bool,
    pub canaries: Vec<Canary<'a>>,
    pub waves: Vec<Wave<'a>>,
    pub left_out: Vec<LeftOut<'a>>,
}

fn reason_to_leave(host: &Host, goal: &Goal) -> Option<String> {
    let Some(version) = &host.version else {
        return match (host.verdict, goal) {
            (HostVerdict::Absent, Goal::Version(_)) => None,
            (HostVerdict::Absent, Goal::Config(_)) => Some("it has no agent".into()),
            (HostVerdict::NotNeeded, _) => Some("it has neither an agent nor RDMA hardware".into()),
            _ => Some(format!(
                "unreachable or unreadable: {}",
                host.cause.as_deref().unwrap_or("no reply")
            )),
        };
    };
    let target = match goal {
        Goal::Config(_) if version.is_before(2, 0) => {
            return Some("it has the vendor's agent".into());
        }
        Goal::Config(digest) => {
            return (Kind::of(host).config == Some(&digest.to_string()))
                .then(|| "it is already there".into());
        }
        Goal::Version(target) => target,
    };
    match (target.compare(version), host.details.upgrade) {
        (Ordering::Greater, _) if !target.is_exact && host.verdict != HostVerdict::Withdrawn => {
            Some(format!(
                "it is already past it, at {version}; --target ={} takes it down",
                target.version
            ))
        }
        (_, Some(Upgrade::Interrupted)) => None,
        (Ordering::Equal, _) => Some("it is already there".into()),
        (_, Some(Upgrade::Held)) => Some("it is held by its package manager".into()),
        _ => None,
    }
}

/// A faulty host would blur the verdict on the change.
fn is_healthy(host: &Host) -> bool {
    !matches!(host.verdict, HostVerdict::Unhealthy | HostVerdict::Unknown)
        && !matches!(
            host.details.upgrade,
            Some(Upgrade::Interrupted | Upgrade::OnTrial)
        )
}

/// Marks the kinds that get a canary: first those that bring the most new values, and then the commonest.
/// Also returns how many values are left over.
fn choose(kinds: &[Canary], most_for_values: usize, most: usize) -> (Vec<bool>, usize) {
    let mut missing: HashSet<_> = kinds
        .iter()
        .flat_map(|kind| kind.stands_for.values())
        .collect();
    let (mut chosen, mut count) = (vec![false; kinds.len()], 0);
    for gain in (0..=TRAITS).rev() {
        let most = if gain > 0 { most_for_values } else { most };
        for (kind, is_chosen) in kinds.iter().zip(&mut chosen) {
            if count < most
                && !*is_chosen
                && kind
                    .stands_for
                    .values()
                    .filter(|value| missing.contains(value))
                    .count()
                    >= gain
            {
                (*is_chosen, count) = (true, count + 1);
                for value in kind.stands_for.values() {
                    missing.remove(&value);
                }
            }
        }
    }
    (chosen, missing.len())
}

fn wave_of(mut hosts: Vec<&str>) -> Wave<'_> {
    hosts.sort_by_cached_key(|name| hostlist::order(name));
    Wave {
        folded: hostlist::fold(hosts.iter().copied()),
        hosts,
    }
}

pub fn plan<'a>(hosts: &'a [Host], goal: &Goal, limits: Limits) -> Plan<'a> {
    let mut hosts = Vec::from_iter(hosts);
    hosts.sort_by_cached_key(|host| hostlist::order(&host.host));
    let (mut plan, mut alike) = (Plan::default(), BTreeMap::<Kind, Vec<&Host>>::new());
    for host in hosts {
        match reason_to_leave(host, goal) {
            Some(reason) => plan.left_out.push(LeftOut {
                host: &host.host,
                reason,
            }),
            None => alike.entry(Kind::of(host)).or_default().push(host),
        }
    }
    if let Goal::Version(target) = goal {
        plan.has_downgrades = alike
            .values()
            .filter_map(|kin| kin[0].version.as_ref())
            .any(|version| target.compare(version).is_gt());
    }
    let mut kinds = Vec::from_iter(alike.into_iter().map(|(stands_for, mut kin)| {
        kin.sort_by_key(|host| !is_healthy(host));
        Canary {
            host: &kin[0].host,
            stands_for,
            count: kin.len(),
            healthy: is_healthy(kin[0]),
            kin: kin.iter().map(|host| &*host.host).collect(),
        }
    }));
    kinds.sort_by_key(|kind| (!kind.healthy, Reverse(kind.count)));
    let total = kinds.iter().map(|kind| kind.count).sum();
    let most = limits.canaries.map(|size| size.of(total));
    let usual_for_values = USUAL_MOST_CANARIES.max(MOST_CANARIES.of(total));
    let (chosen, missing) = choose(
        &kinds,
        most.unwrap_or(usual_for_values),
        most.unwrap_or(USUAL_MOST_CANARIES),
    );
    (plan.kinds, plan.values_without_canary) = (kinds.len(), missing);

    // Each wave takes an equal share of every kind, and so the kinds that had no canary come first.
    let mut rest = Vec::new();
    for (kind, is_chosen) in kinds.into_iter().zip(chosen) {
        let others = kind.kin.iter().enumerate().skip(is_chosen.into());
        rest.extend(others.map(|(place, host)| (place * total / kind.count, *host)));
        plan.canaries.extend(is_chosen.then_some(kind));
    }
    rest.sort_by_key(|(share, _)| *share);
    let mut rest = rest.into_iter().map(|(_, host)| host);
    let mut next = Vec::from_iter(plan.canaries.iter().map(|canary| canary.host));
    while !next.is_empty() {
        let size = (next.len() * GROWTH).min(limits.wave.of(total));
        plan.waves.push(wave_of(std::mem::replace(
            &mut next,
            rest.by_ref().take(size).collect(),
        )));
    }
    plan
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fleet::verdict::Details;

    const LIMITS: Limits = Limits {
        wave: WaveSize::Percent(25.0),
        canaries: None,
    };

    fn fleet(seed: u64) -> Vec<Host> {
        use HostVerdict::{Absent, NotNeeded, Outdated, Unhealthy, Unknown};
        let mut dice = fastrand::Rng::with_seed(seed);
        let (size, variety) = (dice.usize(0..300), dice.usize(1..6));
        let host = |number| {
            let mut pick = |prefix: &str| format!("{prefix}{}", dice.usize(..variety));
            let (distro, driver, kind, version) =
                (pick("os"), pick("nic"), pick("type"), pick("2.") + ".0-1");
            let verdict = [
                Outdated, Outdated, Outdated, Unhealthy, Unknown, Absent, NotNeeded,
            ][dice.usize(..7)];
            let upgrade = (dice.usize(..20) == 0).then_some(Upgrade::Held);
            let details = Details {
                distro: Some(distro.into()),
                nic_driver: Some(driver.into()),
                upgrade,
                ..Details::default()
            };
            let version = matches!(verdict, Outdated | Unhealthy)
                .then(|| version.parse().ok().map(Box::new))
                .flatten();
            Host {
                verdict,
                version,
                kind,
                details: details.into(),
                ..Host::unknown(&format!("gpu{number}"), "")
            }
        };
        (0..size).map(host).collect()
    }

    #[test]
    fn every_plan_covers_each_kind_and_names_each_host_once() {
        let goal = Goal::Version("2.3.0".parse().unwrap());
        for seed in 0..300 {
            let hosts = fleet(seed);
            let made = plan(&hosts, &goal, LIMITS);
            let planned = Vec::from_iter(made.waves.iter().flat_map(|wave| wave.hosts.clone()));
            let named: HashSet<_> = planned
                .iter()
                .copied()
                .chain(made.left_out.iter().map(|left| left.host))
                .collect();
            assert_eq!(
                (named.len(), planned.len() + made.left_out.len()),
                (hosts.len(), hosts.len())
            );

            let first = Vec::from_iter(hosts.iter().filter(|host| {
                made.waves
                    .first()
                    .is_some_and(|wave| wave.hosts.contains(&&*host.host))
            }));
            let values: HashSet<_> = first
                .iter()
                .flat_map(|host| Kind::of(host).values())
                .collect();
            assert_eq!(
                first.len(),
                made.kinds.min(USUAL_MOST_CANARIES),
                "seed {seed}"
            );
            for host in &hosts {
                let is_behind = host
                    .version
                    .as_ref()
                    .is_some_and(|version| version.is_before(2, 3));
                let is_due = host.verdict == HostVerdict::Absent
                    || (is_behind && host.details.upgrade.is_none());
                assert_eq!(planned.contains(&&*host.host), is_due, "seed {seed}");
                let canary = first
                    .iter()
                    .find(|canary| Kind::of(canary) == Kind::of(host));
                assert!(
                    !is_due || Kind::of(host).values().all(|value| values.contains(&value)),
                    "seed {seed}"
                );
                assert!(
                    !is_due
                        || canary.map_or(made.kinds > USUAL_MOST_CANARIES, |canary| is_healthy(
                            canary
                        )
                            >= is_healthy(host))
                );
            }
            let later = Vec::from_iter(made.waves.iter().skip(1).map(|wave| wave.hosts.len()));
            assert!(
                later.iter().all(|size| *size <= (planned.len() / 4).max(1))
                    && later.iter().rev().skip(1).rev().is_sorted()
            );
            let reversed = Vec::from_iter(hosts.iter().rev().cloned());
            assert_eq!(plan(&reversed, &goal, LIMITS), made);
        }
    }

    #[test]
    fn a_fleet_in_which_every_host_differs_does_not_go_first_as_a_whole() {
        let host = |number| Host {
            verdict: HostVerdict::Absent,
            kind: format!("type{number}"),
            ..Host::unknown(&format!("gpu{number}"), "")
        };
        let hosts = Vec::from_iter((0..2000).map(host));
        let made = plan(&hosts, &Goal::Version("2.3.0".parse().unwrap()), LIMITS);
        assert_eq!(
            (made.waves[0].hosts.len(), made.values_without_canary),
            (100, 1900)
        );
    }
}
