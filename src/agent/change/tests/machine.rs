//! The machine's table, and its properties on a simulated host that fails, dies and boots.

use super::examples::{config, generation, with_generations};
use crate::agent::change::generations::{
    Clock, FileContent, Generation, Generations, Origin, Pending, Phase,
};
use crate::agent::change::machine::{Effect, Event, next};
use crate::types::Span;
use jiff::Timestamp;
use proptest::prelude::*;

const CONFIRM_WITHIN: u64 = 60;

fn clock(boot: u32, uptime_seconds: u64) -> Clock {
    Clock {
        time: Timestamp::UNIX_EPOCH,
        boot_id: boot.to_string(),
        uptime_seconds,
    }
}

fn change(all: &Generations, new: Generation, origin: Origin, clock: &Clock) -> Pending {
    let old = all.current().unwrap().clone();
    let mut change = Pending::new(origin, old, new, clock.boot_id.clone());
    if !matches!(origin, Origin::Reload | Origin::Boot) {
        change.old_file = FileContent::Absent;
    }
    change
}

fn name_of(all: &Generations) -> String {
    match all.pending.as_ref().map(|pending| &pending.phase) {
        None if all.unproven.is_some() => "unproven".into(),
        None => format!("at {}", all.current.unwrap()),
        Some(Phase::Trying) => "trying".into(),
        Some(Phase::Unconfirmed { .. }) => "waiting".into(),
        Some(Phase::GoingBack { .. }) => "back".into(),
    }
}

#[test]
fn each_state_and_event_leads_where_the_table_says() {
    let (now, settled) = (clock(1, 0), with_generations(1));
    let step = |state: &Generations, event| next(state, event, &now).unwrap().0;
    let propose = |origin, confirm_within| {
        Event::Propose(
            Pending {
                confirm_within,
                ..change(&settled, generation(&settled, 9000), origin, &now)
            }
            .into(),
        )
    };
    let passed = |is_whole| Event::Passed { is_whole };
    let trying = step(&settled, propose(Origin::Command, None));
    let trying_to_wait = step(
        &settled,
        propose(Origin::Command, Some(Span::seconds(CONFIRM_WITHIN))),
    );
    let waiting = step(&trying_to_wait, passed(true));
    let (back, unproven) = (
        step(&trying, Event::Tick),
        step(&settled, propose(Origin::Boot, None)),
    );
    let (late, booted) = (clock(1, CONFIRM_WITHIN + 1), clock(2, 0));
    let states = [
        &settled,
        &unproven,
        &trying,
        &trying_to_wait,
        &waiting,
        &back,
    ];
    #[rustfmt::skip]
    let table = [
        (propose(Origin::Package, None), &now,    ["trying",   "trying",   "-",        "-",       "-",       "-"]),
        (propose(Origin::Boot, None),    &now,    ["unproven", "unproven", "-",        "-",       "-",       "-"]),
        (passed(true),                   &now,    ["at 1",     "at 2",     "at 2",     "waiting", "-",       "-"]),
        (passed(false),                  &now,    ["at 1",     "unproven", "unproven", "waiting", "-",       "-"]),
        (Event::Failed("worse".into()),  &now,    ["-",        "-",        "back",     "back",    "back",    "back"]),
        (Event::Confirm,                 &now,    ["-",        "-",        "back",     "back",    "at 2",    "back"]),
        (Event::Confirm,                 &late,   ["-",        "-",        "back",     "back",    "back",    "back"]),
        (Event::Tick,                    &now,    ["at 1",     "unproven", "back",     "back",    "waiting", "back"]),
        (Event::Tick,                    &late,   ["at 1",     "unproven", "back",     "back",    "back",    "back"]),
        (Event::Tick,                    &booted, ["at 1",     "unproven", "back",     "back",    "back",    "back"]),
        (Event::WentBack { file: None, failures: String::new() }, &now, ["at 1", "unproven", "-", "-", "-", "at 1"]),
    ];
    for (event, clock, expected) in table {
        let found = states.map(|state| {
            next(state, event.clone(), clock).map_or("-".into(), |(all, _)| name_of(&all))
        });
        assert_eq!(found, expected, "{event:?} at {clock:?}");
    }
}

#[test]
fn a_file_that_stays_after_a_failure_is_rejected_and_for_good_if_a_command_tried_it() {
    let (now, settled) = (clock(1, 0), with_generations(1));
    let new = generation(&settled, 9000);
    let rejection = |origin, file| {
        let events = [
            Event::Propose(change(&settled, new.clone(), origin, &now).into()),
            Event::Tick,
            Event::WentBack {
                file,
                failures: String::new(),
            },
        ];
        let end = events.into_iter().fold(settled.clone(), |all, event| {
            next(&all, event, &now).unwrap().0
        });
        end.rejected.map(|rejected| rejected.is_final)
    };
    assert_eq!(rejection(Origin::Command, None), None);
    assert_eq!(rejection(Origin::Command, Some(new.digest)), Some(true));
    assert_eq!(rejection(Origin::Reload, Some(new.digest)), Some(false));
}

#[derive(Debug, Clone)]
enum Step {
    Propose {
        origin: Origin,
        is_good: bool,
        waits: bool,
        back_to: Option<usize>,
    },
    Confirm,
    Wait(u64),
    Boot,
}

/// The effect of this number fails, or the process dies before it.
#[derive(Debug, Clone, Copy)]
struct Mishap {
    at: usize,
    is_kill: bool,
}

struct Host {
    record: Generations,
    clock: Clock,
    /// The configuration whose values the NICs have.
    values: String,
    /// The configurations that a gate has passed, and the first.
    good: Vec<String>,
    is_next_good: bool,
}

impl Host {
    fn run(&mut self, first: Event, mishap: Option<Mishap>) {
        let (mut event, mut count) = (Some(first), 0);
        while let Some(Ok((state, effects))) =
            event.take().map(|now| next(&self.record, now, &self.clock))
        {
            for effect in effects {
                count += 1;
                let can_fail = matches!(
                    effect,
                    Effect::StartWatchdog
                        | Effect::MarkLog(_)
                        | Effect::Save
                        | Effect::WriteFile
                        | Effect::Apply
                        | Effect::Judge
                );
                match mishap.filter(|mishap| mishap.at == count) {
                    Some(Mishap { is_kill: true, .. }) => return,
                    Some(_) if can_fail => {
                        event = Some(Event::Failed("an effect failed".into()));
                        break;
                    }
                    _ => event = self.perform(&effect, &state),
                }
            }
        }
    }

    fn perform(&mut self, effect: &Effect, state: &Generations) -> Option<Event> {
        let pending = || {
            self.record
                .pending
                .clone()
                .expect("a write needs a stored change")
        };
        match effect {
            Effect::Save | Effect::SaveAtLeastUntilBoot => self.record = state.clone(),
            Effect::Apply => self.values = pending().new.text,
            Effect::Judge if self.is_next_good => {
                self.good.push(self.values.clone());
                return Some(Event::Passed { is_whole: true });
            }
            Effect::Judge => return Some(Event::Failed("worse".into())),
            Effect::GoBack(_) => {
                self.values = pending().old.text;
                return Some(Event::WentBack {
                    file: None,
                    failures: String::new(),
                });
            }
            _ => {}
        }
        None
    }

    /// The service's first pass, and the late judgement of an edit.
    fn boot(&mut self, edit: Option<Generation>, mishap: Option<Mishap>) {
        self.clock = clock(self.clock.boot_id.parse::<u32>().unwrap() + 1, 0);
        if let Some(new) = edit {
            self.run(
                Event::Propose(change(&self.record, new, Origin::Boot, &self.clock).into()),
                mishap,
            );
        }
        self.values = self
            .record
            .in_force(&self.clock.boot_id)
            .unwrap()
            .text
            .clone();
        let Some(new) = self
            .record
            .unproven
            .and_then(|number| self.record.find(number))
            .cloned()
        else {
            return;
        };
        if self.is_next_good {
            self.good.push(new.text);
            return self.run(Event::Passed { is_whole: true }, None);
        }
        let (old, phase) = (
            self.record.find(new.parent.unwrap()).unwrap().clone(),
            Phase::GoingBack {
                reason: "worse".into(),
            },
        );
        self.run(
            Event::Propose(
                Pending {
                    old,
                    phase,
                    ..change(&self.record, new, Origin::Boot, &self.clock)
                }
                .into(),
            ),
            mishap,
        );
    }

    fn take(&mut self, step: &Step, mtu: u32, mishap: Option<Mishap>) {
        match *step {
            Step::Propose {
                origin,
                is_good,
                waits,
                back_to,
            } => {
                self.is_next_good = is_good;
                let fresh = generation(&self.record, mtu);
                if origin == Origin::Boot {
                    return self.boot(Some(fresh), mishap);
                }
                let new = back_to
                    .and_then(|index| self.record.kept.get(index).cloned())
                    .unwrap_or(fresh);
                let confirm_within = waits.then_some(Span::seconds(CONFIRM_WITHIN));
                self.run(
                    Event::Propose(
                        Pending {
                            confirm_within,
                            ..change(&self.record, new, origin, &self.clock)
                        }
                        .into(),
                    ),
                    mishap,
                );
            }
            Step::Confirm => self.run(Event::Confirm, mishap),
            Step::Wait(seconds) => self.clock.uptime_seconds += seconds,
            Step::Boot => self.boot(None, mishap),
        }
    }
}

fn any_step() -> impl Strategy<Value = Step> {
    let origin = proptest::sample::select(
        &[
            Origin::Command,
            Origin::Reload,
            Origin::Boot,
            Origin::Package,
            Origin::Rollback,
        ][..],
    );
    let proposal = (
        origin,
        any::<bool>(),
        any::<bool>(),
        proptest::option::of(0..4usize),
    );
    prop_oneof![
        4 => proposal.prop_map(|(origin, is_good, waits, back_to)| Step::Propose { origin, is_good, waits, back_to }),
        2 => Just(Step::Confirm),
        2 => (0..2 * CONFIRM_WITHIN).prop_map(Step::Wait),
        1 => Just(Step::Boot),
    ]
}

fn any_mishap() -> impl Strategy<Value = Option<Mishap>> {
    proptest::option::of(
        (1..14usize, any::<bool>()).prop_map(|(at, is_kill)| Mishap { at, is_kill }),
    )
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(25), ..ProptestConfig::default() })]

    #[test]
    fn the_host_ends_on_a_good_generation_and_no_change_outlives_its_deadline(steps in proptest::collection::vec((any_step(), any_mishap(), any_mishap()), 1..12)) {
        let first = config(1500).text;
        let mut host = Host { record: with_generations(1), clock: clock(1, 0), values: first.clone(), good: vec![first], is_next_good: true };
        let mut waiting_since = None;
        for (mtu, (step, mishap, watchdogs_mishap)) in (2000..).zip(&steps) {
            host.take(step, mtu, *mishap);
            // A watchdog that dies is followed by another.
            host.run(Event::Tick, *watchdogs_mishap);
            host.run(Event::Tick, None);
            match &host.record.pending {
                Some(pending) => {
                    let since = *waiting_since.get_or_insert(host.clock.uptime_seconds);
                    prop_assert!(pending.boot_id == host.clock.boot_id && host.clock.uptime_seconds <= since + CONFIRM_WITHIN);
                }
                None => { waiting_since = None; prop_assert_eq!(&host.values, &host.record.current().unwrap().text); }
            }
            prop_assert!(host.good.contains(&host.values), "{} was never judged good", host.values);
        }
        host.clock.uptime_seconds += CONFIRM_WITHIN + 1;
        host.run(Event::Tick, None);
        prop_assert!(host.record.pending.is_none() && host.good.contains(&host.values));
    }
}

#[test]
fn the_last_twenty_are_kept_and_the_one_to_go_back_to_however_old() {
    let mut all = with_generations(25);
    assert_eq!((all.kept[0].number, all.current), (6, Some(25)));
    for mtu in 2000..2025 {
        all.commit(all.find(6).unwrap().clone());
        all.commit(generation(&all, mtu));
    }
    assert_eq!(
        (all.kept.len(), all.kept[0].number, all.kept[1].number),
        (20, 6, 32)
    );
}

#[test]
fn a_file_that_a_rollback_restored_is_its_old_generation_again() {
    let mut all = with_generations(3);
    all.catch_up(&config(1501), Timestamp::UNIX_EPOCH);
    assert_eq!((all.current, all.kept.len()), (Some(2), 3));
    all.catch_up(&config(9000), Timestamp::UNIX_EPOCH);
    assert_eq!(
        all.current()
            .map(|current| (current.number, current.parent)),
        Some((4, Some(2)))
    );
}
