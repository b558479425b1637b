//! The undo log on a simulated host whose NICs each have one value.

use super::examples::{generation, with_generations};
use crate::agent::change::generations::{Checkpoint, Generations, NOTHING};
use crate::agent::change::undo::{forgotten, marked, since};
use crate::agent::engine::{Overwritten, originals, plan_undo};
use proptest::prelude::*;
use std::collections::BTreeMap;

const NICS: usize = 3;
const AT_FIRST: [u32; NICS] = [1500; NICS];

fn line(nic: usize, from: u32, to: u32) -> Overwritten {
    Overwritten {
        nic: nic.to_string(),
        value: from.to_string(),
        written: to.to_string(),
        ..Overwritten::example(from, to)
    }
}

#[derive(Default)]
struct Host {
    all: Generations,
    log: Vec<Overwritten>,
    values: [u32; NICS],
}

impl Host {
    fn new() -> Self {
        Self {
            values: AT_FIRST,
            ..Self::default()
        }
    }

    fn current(&self) -> u32 {
        self.all.current.unwrap_or(NOTHING)
    }

    fn leave(&mut self) {
        let mark = Overwritten::mark(self.current());
        self.log = marked(&self.all, self.log.clone(), mark);
    }

    fn write(&mut self, nic: usize, value: u32) {
        self.log.push(line(nic, self.values[nic], value));
        self.values[nic] = value;
    }

    fn apply(&mut self, nic: usize, value: u32) {
        self.leave();
        self.write(nic, value);
        self.all.commit(generation(&self.all, value));
    }

    fn since(&self, target: u32) -> Vec<Overwritten> {
        plan_undo(since(&self.all, self.log.clone(), target))
    }

    fn after_undoing(&self, lines: Vec<Overwritten>) -> [u32; NICS] {
        let mut values = self.values;
        for line in lines {
            values[line.nic.parse::<usize>().unwrap()] = line.value.parse().unwrap();
        }
        values
    }

    fn go_back(&mut self) {
        self.values = self.after_undoing(self.since(self.current()));
        self.log = forgotten(self.log.clone(), self.current(), &[]);
    }

    fn try_revert(&mut self, target: u32) {
        let undone = self.since(target);
        self.leave();
        self.log.extend(undone.iter().map(Overwritten::reversal));
        self.values = self.after_undoing(undone);
    }

    fn revert(&mut self, target: u32) {
        self.try_revert(target);
        self.all.commit(self.all.find(target).unwrap().clone());
    }

    fn after_a_restore(&self) -> [u32; NICS] {
        self.after_undoing(originals(self.log.clone()))
    }
}

#[derive(Debug, Clone, Copy)]
enum Step {
    Apply,
    FailToApply,
    Revert,
    FailToRevert,
}

fn any_steps() -> impl Strategy<Value = Vec<(Step, usize, u32, usize)>> {
    use Step::{Apply, FailToApply, FailToRevert, Revert};
    let step =
        proptest::sample::select(&[Apply, Apply, Apply, FailToApply, Revert, FailToRevert][..]);
    proptest::collection::vec((step, 0..NICS, 1500..1504u32, 0..20usize), 1..90)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: proptest::test_runner::RngSeed::Fixed(25), ..ProptestConfig::default() })]

    #[test]
    fn the_log_leads_back_to_each_generation_and_to_the_host_as_it_was(steps in any_steps()) {
        let (mut host, mut had) = (Host::new(), BTreeMap::new());
        for (step, nic, value, index) in steps {
            let before = host.values;
            let other = host.all.kept.get(index).map(|kept| kept.number).filter(|number| *number != host.current());
            match (step, other) {
                (Step::Revert, Some(target)) => host.revert(target),
                (Step::FailToRevert, Some(target)) => { host.try_revert(target); host.go_back(); }
                (Step::FailToApply, _) => { host.leave(); host.write(nic, value); host.go_back(); }
                _ => { host.apply(nic, value); had.insert(host.current(), host.values); }
            }
            prop_assert_eq!(host.values, had.get(&host.current()).copied().unwrap_or(before));
            for kept in host.all.kept.iter().filter(|kept| kept.number != host.current()) {
                prop_assert_eq!(host.after_undoing(host.since(kept.number)), had[&kept.number]);
            }
            prop_assert_eq!(host.after_a_restore(), AT_FIRST);
        }
    }
}

#[test]
fn the_log_stops_growing() {
    let mut host = Host::new();
    let lengths = [30, 30].map(|count| {
        for _ in 0..count {
            host.apply(0, host.values[0] + 1);
            host.leave();
            host.write(1, 9000);
            host.go_back();
        }
        host.log.len()
    });
    assert_eq!(lengths[0], lengths[1]);
}

#[test]
fn a_value_that_was_put_back_is_its_owners_again() {
    let mut host = Host::new();
    host.apply(0, 2000);
    host.apply(0, 3000);
    host.apply(1, 4000);
    host.revert(2);
    host.values[1] = 1400;
    assert_eq!(host.after_undoing(host.since(1)), [2000, 1400, 1500]);
    assert_eq!(host.after_a_restore(), [1500, 1400, 1500]);
}

#[test]
fn a_revert_reaches_past_a_reinstall_whether_or_not_the_removal_restored() {
    for restores in [false, true] {
        let mut host = Host::new();
        host.apply(0, 2000);
        host.apply(0, 3000);
        if restores {
            (host.values, host.log) = (AT_FIRST, Vec::new());
        }
        let at_removal = host.values;
        host.all.current = None;
        host.apply(1, 4000);
        let back_to = |target| host.after_undoing(host.since(target));
        assert_eq!(back_to(NOTHING), at_removal);
        assert_eq!(back_to(1), [if restores { 1500 } else { 2000 }, 1500, 1500]);
        assert_eq!(back_to(2)[1], 1500);
    }
}

#[test]
fn a_generation_that_was_taken_back_is_reached_by_its_parent() {
    let mut host = Host::new();
    host.apply(0, 2000);
    host.apply(1, 3000);
    host.all.commit(host.all.find(1).unwrap().clone());
    host.go_back();
    host.apply(2, 4000);
    assert_eq!(host.after_undoing(host.since(2)), [2000, 1500, 1500]);
}

#[test]
fn the_checkpoints_of_release_2_1_0_stand_for_marks() {
    let checkpoint = |values, stored| Checkpoint {
        values,
        originals_stored: Some(stored),
        ..Checkpoint::default()
    };
    let mut host = Host {
        all: with_generations(3),
        // The second NIC came later, under generation 2.
        log: vec![line(0, 1500, 4200), line(1, 1400, 9000)],
        values: [8000, 8000, 1500],
    };
    host.all.kept[1].checkpoint = Some(checkpoint(vec![line(0, 4200, 9000)], 1));
    let both = vec![line(0, 9000, 8000), line(1, 9000, 8000)];
    host.all.kept[2].checkpoint = Some(checkpoint(both, 2));
    host.apply(2, 7000);
    let back = [3, 2, 1].map(|target| host.after_undoing(host.since(target)));
    assert_eq!(
        back,
        [[8000, 8000, 1500], [9000, 9000, 1500], [4200, 1400, 1500]]
    );
    host.revert(2);
    host.revert(1);
    assert_eq!(
        (host.values, host.after_a_restore()),
        (back[2], [1500, 1400, 1500])
    );
}
