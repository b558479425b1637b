//! Asks which paths a change of configuration has made worse. This module is pure.

use super::findings::{describe, describe_round_trip};
use super::{Path, PathOutcome, PingedAs, Proof, RoundTrip};
use crate::types::Status;

const SILENT: u8 = 3;

/// How badly the path is broken, where 0 is not at all.
fn damage(path: &Path) -> u8 {
    if path.is_silent() {
        return SILENT;
    }
    match path.outcome {
        PathOutcome::SmallMtu => 2,
        _ => u8::from(path.status() == Status::Fail),
    }
}

fn was_tried(path: &Path) -> bool {
    path.outcome != PathOutcome::Untried
}

/// A rail's gateway is the same path even if its address has changed.
fn counterpart<'a>(path: &Path, others: &'a Proof) -> Option<&'a Path> {
    others.paths.iter().find(|other| {
        let is_same_target = match path.role {
            PingedAs::Gateway => other.target.is_ipv4() == path.target.is_ipv4(),
            PingedAs::Peer => other.target == path.target,
        };
        other.nic == path.nic && other.role == path.role && is_same_target
    })
}

/// Whether the path carries the rail's old MTU, and not its new one.
fn has_outgrown(path: &Path, before: &Proof) -> bool {
    let was_too_large = |rail: &super::Rail| rail.nic == path.nic && Some(rail.mtu) > path.largest;
    path.outcome == PathOutcome::SmallMtu && !before.rails.iter().any(was_too_large)
}

/// A sentence for each path that is worse after the change.
pub fn what_got_worse(before: &Proof, after: &Proof) -> Vec<String> {
    let mut worse = Vec::new();
    for path in &after.paths {
        let is_worse = match counterpart(path, before).filter(|old| was_tried(old)) {
            Some(old) if path.outcome == PathOutcome::Untried => damage(old) < SILENT,
            // The address may be another, from which large packets have never had to come back.
            Some(old) if old.is_silent() => has_outgrown(path, before),
            Some(old) => damage(path) > damage(old),
            // A path that nobody tried before may have been silent all along.
            None => has_outgrown(path, before),
        };
        if is_worse {
            worse.push(describe(path));
        } else if path.rdma != RoundTrip::Ok
            && counterpart(path, before).is_some_and(|old| old.rdma == RoundTrip::Ok)
        {
            worse.push(describe_round_trip(path));
        }
    }
    for old in &before.paths {
        let is_still_managed = after.rails.iter().any(|rail| rail.nic == old.nic);
        let has_worked = old.role == PingedAs::Peer && was_tried(old) && damage(old) < SILENT;
        if is_still_managed && has_worked && counterpart(old, after).is_none() {
            worse.push(format!("{} has lost its route to {}", old.nic, old.target));
        }
    }
    worse
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::packets::Rail;

    fn is_worse(role: PingedAs, before: Option<PathOutcome>, after: Option<PathOutcome>) -> bool {
        let proof = |outcome: Option<PathOutcome>| Proof {
            rails: vec![Rail::example(1)],
            paths: Vec::from_iter(outcome.map(|outcome| Path::example(1, role, outcome))),
            untried: Vec::new(),
        };
        !what_got_worse(&proof(before), &proof(after)).is_empty()
    }

    #[test]
    fn an_old_fault_neither_blocks_a_change_nor_hides_a_new_one() {
        use PathOutcome::{DscpChanged, NoAnswer, Ok, SmallMtu, Untried};
        assert!(is_worse(PingedAs::Gateway, Some(Ok), Some(SmallMtu)));
        assert!(!is_worse(PingedAs::Gateway, Some(SmallMtu), Some(SmallMtu)));
        assert!(is_worse(PingedAs::Peer, Some(SmallMtu), Some(NoAnswer)));
        assert!(!is_worse(PingedAs::Gateway, Some(Ok), Some(DscpChanged)));
        assert!(is_worse(PingedAs::Peer, Some(Ok), Some(DscpChanged)));
        assert!(is_worse(PingedAs::Peer, Some(Ok), None));
        assert!(!is_worse(PingedAs::Peer, None, Some(NoAnswer)));
        for after in [Some(Untried), Some(NoAnswer), None] {
            assert!(!is_worse(PingedAs::Peer, Some(Untried), after));
        }
    }
}

#[test]
fn a_round_trip_is_worse_only_where_one_worked() {
    let proof = |rdma| Proof {
        paths: vec![Path {
            rdma,
            ..Path::example(1, PingedAs::Peer, PathOutcome::Ok)
        }],
        ..Proof::default()
    };
    let all = [RoundTrip::Ok, RoundTrip::Silent, RoundTrip::Untried];
    let counts =
        all.map(|before| all.map(|after| what_got_worse(&proof(before), &proof(after)).len()));
    assert_eq!(counts, [[0, 1, 1], [0; 3], [0; 3]]);
}
