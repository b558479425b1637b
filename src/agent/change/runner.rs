//! Carries out the machine's effects, and answers it with what became of them.

use super::gate::Gate;
use super::generations::{FileContent, Generation, Generations, NOTHING, Origin, Pending, Phase};
use super::health::{Fault, Health};
use super::machine::{self, Effect, Event};
use super::{file, record, undo};
use crate::agent::config::Config;
use crate::agent::engine::back_off::RepairLimiter;
use crate::agent::engine::options::{Lane, Options};
use crate::agent::engine::overwritten::{Key, Overwritten, plan_undo};
use crate::agent::engine::plan::Detail;
use crate::agent::engine::plan::Verdict;
use crate::agent::engine::report::{Action, Item, Published, congestion_log};
use crate::agent::engine::undo::{Undo, remove_rules_that_give_way};
use crate::agent::engine::verify::Outcome;
use crate::agent::engine::{execute, pass, undo_log};
use crate::agent::history;
use crate::sys::{Root, lock::Lock, watchdog};
use crate::types::{Error, Exit, Progress, Result, Span};

/// What a command did, or would do.
#[derive(Default)]
pub struct Changed {
    /// The generation that is in force afterwards.
    pub generation: u32,
    /// Empty if there is nothing to do.
    pub steps: Vec<String>,
    pub items: Vec<Item>,
    pub notes: Vec<String>,
    pub deferred: Vec<Fault>,
    pub confirm_by: Option<jiff::Timestamp>,
}

/// What the effects of a proposal need.
pub struct Proposal<'a> {
    pub config: Config,
    pub file: FileContent,
    /// What a revert puts back before its pass.
    pub undo: Vec<Overwritten>,
    pub options: Options,
    pub gate: Gate<'a>,
}

/// A line of the undo log that could not be put back.
type Unrestored = (Key, Item);

pub struct Runner<'a> {
    pub all: Generations,
    pub changed: Changed,
    /// Why the change is being taken back.
    cause: Option<Error>,
    /// What could not be taken back.
    failures: Vec<String>,
    /// The last passes of the proposal.
    outcomes: Vec<Outcome>,
    /// The kernel's is the last.
    lane_locks: Vec<Lock>,
    _lock: Option<Lock>,
    progress: &'a dyn Progress,
}

/// The lines that a return to `target` puts back, since its own pass would leave them.
pub fn undecided_by(target: &Generation, all: &Generations) -> Result<Vec<Overwritten>> {
    let owners = Vec::from_iter(all.left_for(target).into_iter().map(Some));
    if owners.is_empty() {
        return Ok(Vec::new());
    }
    let mut log = undo_log::load();
    if all.pending.is_none() {
        log = undo::closed(all, log, all.current.unwrap_or(NOTHING));
    }
    let config = target.config()?;
    let outcomes = pass::look(&Root::live(), &config, Options::default())?.outcomes;
    let decisions = outcomes
        .iter()
        .map(|outcome| &outcome.decision)
        .filter(|decision| {
            decision.verdict != Verdict::NotApplicable
                && decision.detail != Some(Detail::AcceptsOthers)
        });
    let decided = Vec::from_iter(decisions.map(|decision| Overwritten::key_of(&decision.subject)));
    let mut lines = undo::written_by(all, log, &owners);
    // A pass also clears the tables that it has no use for.
    // An ARP default accepts several values, so a pass would leave the present one.
    lines.retain(|line| {
        (!decided.contains(&line.key()) || line.setting.starts_with("arp."))
            && !(line.nic.is_empty() && line.is_routing())
    });
    Ok(lines)
}

impl<'a> Runner<'a> {
    /// Without `wait`, it takes no lock, and is good only for a dry run.
    pub fn open(wait: Option<Span>, progress: &'a dyn Progress) -> Result<Self> {
        let lock = wait.map(|wait| record::lock(wait, progress)).transpose()?;
        Ok(Self {
            all: record::recover(&Root::live()),
            changed: Changed::default(),
            cause: None,
            failures: Vec::new(),
            outcomes: Vec::new(),
            lane_locks: Vec::new(),
            _lock: lock,
            progress,
        })
    }

    /// Takes back a change that is over, and returns it.
    pub fn tick(&mut self) -> Result<Option<Pending>> {
        let over = self
            .all
            .pending
            .clone()
            .filter(|pending| pending.why_over(&record::clock(&Root::live())).is_some());
        self.run(Event::Tick, None)?;
        self.changed = Changed::default();
        let repaid = self.put_back_what_is_owed();
        self.warn_of(repaid);
        Ok(over)
    }

    fn put_back_what_is_owed(&mut self) -> Result<()> {
        if self.all.owed.is_empty() || self.all.pending.is_some() {
            return Ok(());
        }
        let config = Config::parse("", None)?;
        let config = self.all.current().map_or(Ok(config), Generation::config)?;
        let _locks =
            [Lane::Tools, Lane::Kernel].map(|lane| execute::lock_if_possible(lane, self.progress));
        let (undo, boot_id) = (Undo::new(&config)?, crate::host::boot_id(&Root::live()));
        // A boot has reset the values, and a NIC that is back with a job on it keeps them until that ends.
        self.all.owed.retain(|line| {
            let waits = undo
                .planned(line, false)
                .is_some_and(|item| item.action == Some(Action::Deferred));
            line.boot_id == boot_id
                && (waits
                    || undo
                        .put_back(line)
                        .is_some_and(|item| item.action == Some(Action::Failed)))
        });
        record::save_if_changed(&self.all)
    }

    /// Runs the machine until it rests. The error says whether the change was refused, or taken back, and how wholly.
    pub fn run(&mut self, first: Event, proposal: Option<&Proposal>) -> Result<()> {
        let mut event = Some(first);
        while let Some(now) = event.take() {
            let (state, effects) = machine::next(&self.all, now, &record::clock(&Root::live()))?;
            for effect in effects {
                match self.perform(effect, &state, proposal) {
                    Ok(answer) => event = answer,
                    Err(error) if self.all.pending.is_none() => {
                        self.lane_locks.clear();
                        return Err(error);
                    }
                    Err(error) => {
                        event = Some(Event::Failed(error.to_string()));
                        self.cause = Some(error);
                        break;
                    }
                }
            }
        }
        self.lane_locks.clear();
        // The service of 2.1.0 would take the rules of our passes for another tool's.
        if !self.changed.items.is_empty() && runs_an_older_service() {
            self.warn_of(
                Config::parse("", None).and_then(|config| remove_rules_that_give_way(&config)),
            );
        }
        self.changed.generation = self
            .all
            .in_force(&crate::host::boot_id(&Root::live()))
            .map_or(NOTHING, |found| found.number);
        if let Some(Phase::Unconfirmed { until, .. }) =
            self.all.pending.as_ref().map(|pending| &pending.phase)
        {
            self.changed.confirm_by = Some(*until);
        }
        self.ending(proposal.is_some())
    }

    fn ending(&mut self, is_gated: bool) -> Result<()> {
        let target = match self.changed.generation {
            NOTHING => "the settings that the host had".into(),
            number => format!("generation {number}"),
        };
        let (cause, failures) = (self.cause.take(), std::mem::take(&mut self.failures));
        if !failures.is_empty() {
            let cause = cause.map_or(String::new(), |cause| format!("{cause}; "));
            let message = format!(
                "{cause}the return to {target} is incomplete: {}",
                failures.join("; ")
            );
            return Err(Error::new(Exit::NeedsPerson, message)
                .hint("`rdma-agent history` shows what each setting was before"));
        }
        let Some(cause) = cause else {
            return Ok(());
        };
        if is_gated && self.outcomes.is_empty() {
            return Err(
                cause.hint("nothing was changed; remove the cause and run the command again")
            );
        }
        let hint = cause
            .hint
            .as_deref()
            .unwrap_or("correct the configuration; --dry-run shows what it changes");
        Err(Error::new(Exit::RolledBack, format!("{cause}; went back to {target}")).hint(hint))
    }

    fn perform(
        &mut self,
        effect: Effect,
        state: &Generations,
        proposal: Option<&Proposal>,
    ) -> Result<Option<Event>> {
        match (effect, proposal) {
            (Effect::StartWatchdog, _) => watchdog::start(
                "Revert an unfinished rdma-agent configuration",
                &["config", "guard"],
            )?,
            (Effect::CloseLog(generation), _) => {
                // Repairs go on while a slow tool is waited for.
                for lane in [Lane::Tools, Lane::Kernel] {
                    self.lane_locks.push(execute::lock(lane, self.progress)?);
                }
                undo_log::replace(&undo::closed(&self.all, undo_log::load(), generation))?;
            }
            (Effect::Save, _) => {
                record::save(state)?;
                self.all.clone_from(state);
            }
            (Effect::SaveAtLeastUntilBoot, _) => {
                let saved = record::save(state).or_else(|_| record::save_until_boot(state));
                self.failures.extend(saved.err().map(|error| error.message));
                self.all.clone_from(state);
            }
            (Effect::WriteFile, Some(proposal)) => {
                file::put(&proposal.file, &self.all, self.progress)?
            }
            (Effect::Apply, Some(proposal)) => drop(self.pass(proposal, &proposal.undo)?),
            (Effect::SwitchService, Some(proposal)) => {
                let switched = Published::switch_service(Some(proposal.config.digest()));
                // A release that is being left may well be broken.
                if self
                    .all
                    .pending
                    .as_ref()
                    .is_none_or(|pending| pending.origin != Origin::Rollback)
                {
                    switched?;
                }
            }
            (Effect::Judge, Some(proposal)) => return self.judge(proposal).map(Some),
            (Effect::MergeLog(left), Some(proposal)) => {
                let _locks = [Lane::Tools, Lane::Kernel]
                    .map(|lane| execute::lock_if_possible(lane, self.progress));
                let undone = Vec::from_iter(proposal.undo.iter().map(Overwritten::key));
                self.warn_of(undo_log::replace(&undo::merged(
                    undo_log::load(),
                    &left,
                    &undone,
                    state.current.unwrap_or(NOTHING),
                )));
            }
            (Effect::GoBack, _) => return Ok(Some(self.go_back())),
            (Effect::Record(entry), _) => history::record(&[entry], self.progress),
            (Effect::TellService, _) => self.warn_of(Published::switch_service(None)),
            (effect, None) => return Err(Error::failed(format!("{effect:?} needs a proposal"))),
        }
        Ok(None)
    }

    fn warn_of(&self, result: Result<()>) {
        if let Err(error) = result {
            self.progress.warn(&error.message);
        }
    }

    /// Puts back one lane's lines and makes its pass. Returns the outcomes, and the lines that failed.
    fn enforce(
        &mut self,
        config: &Config,
        lines: &[Overwritten],
        lane: Lane,
        options: Options,
    ) -> Result<(Vec<Outcome>, Vec<Unrestored>)> {
        let undo = Undo::new(config)?;
        let mut failed = Vec::new();
        for line in plan_undo(lines.iter().filter(|line| line.lane == lane).cloned()) {
            match undo.put_back(&line) {
                Some(item) if item.action == Some(Action::Failed) => {
                    failed.push((line.key(), item))
                }
                item => self.changed.items.extend(item),
            }
        }
        let options = Options {
            ask_gateways: options.is_gated && lane == Lane::Kernel,
            ..options
        };
        let pass = pass::run(
            config,
            lane,
            options,
            &mut RepairLimiter::default(),
            self.progress,
        )?;
        let written = Vec::from_iter(
            pass.report
                .items
                .into_iter()
                .filter(|item| item.action.is_some()),
        );
        congestion_log::record(written.iter(), self.progress);
        self.changed
            .items
            .retain(|known| !written.iter().any(|item| item.is_same_setting(known)));
        self.changed.items.extend(written);
        Ok((pass.outcomes, failed))
    }

    fn pass(&mut self, proposal: &Proposal, lines: &[Overwritten]) -> Result<Health> {
        self.outcomes.clear();
        for lane in Lane::BOTH {
            let _lock = match self.lane_locks.pop() {
                Some(lock) => lock,
                None => execute::lock(lane, self.progress)?,
            };
            let (outcomes, failed) =
                self.enforce(&proposal.config, lines, lane, proposal.options)?;
            self.outcomes.extend(outcomes);
            if let Some((_, item)) = failed.first() {
                return Err(Error::failed(failure_of(item)));
            }
        }
        Ok(Health::of(&self.outcomes))
    }

    pub fn judge(&mut self, proposal: &Proposal) -> Result<Event> {
        let first = if self.outcomes.is_empty() {
            self.pass(proposal, &[])?
        } else {
            Health::of(&self.outcomes)
        };
        let after = proposal
            .gate
            .judge(&proposal.config, first, || self.pass(proposal, &[]))?;
        self.changed.notes.extend(proposal.gate.note(&after));
        self.changed.deferred = after.deferred;
        Ok(Event::Passed {
            is_whole: self.changed.deferred.is_empty(),
        })
    }

    /// For a dry run of the revert of a change that is pending.
    pub fn planned_way_back(&self, change: &Pending) -> Result<Vec<Item>> {
        let config = change.old.config()?;
        let (undoer, lines) = (
            Undo::new(&config)?,
            undo::written_by(&self.all, undo_log::load(), &[None]),
        );
        Ok(plan_undo(lines)
            .iter()
            .filter_map(|line| undoer.planned(line, true))
            .collect())
    }

    /// Goes on past errors. Every step is safe to repeat.
    fn go_back(&mut self) -> Event {
        self.lane_locks.clear();
        self.changed.items.clear();
        if let Some(change) = self.all.pending.clone() {
            let restored = [
                file::put(&change.old_file, &self.all, self.progress),
                self.restore_values(&change),
            ];
            self.failures.extend(
                restored
                    .into_iter()
                    .filter_map(|result| result.err().map(|error| error.message)),
            );
        }
        let file = Config::load(&Root::live(), None)
            .ok()
            .map(|file| file.digest());
        Event::WentBack {
            file,
            failures: self.failures.clone(),
        }
    }

    fn restore_values(&mut self, change: &Pending) -> Result<()> {
        let config = change.old.config()?;
        let left = self.all.left_for(&change.old);
        let owners = Vec::from_iter(left.iter().copied().map(Some).chain([None]));
        // Soon after a boot, the only default route may be a rail's.
        let unattended =
            change.origin == Origin::Boot || change.boot_id != crate::host::boot_id(&Root::live());
        // A revert that has failed made these writes first, so they are taken back last.
        let mut reverted = if left.is_empty() {
            undecided_by(&change.new, &self.all)?
        } else {
            Vec::new()
        };
        reverted.reverse();
        // A service that does not follow the record by itself would write the new values again.
        if runs_an_older_service() {
            self.warn_of(Published::switch_service(Some(change.old.digest)));
        }
        let mut failed_keys = Vec::new();
        for lane in Lane::BOTH {
            let _lock = execute::lock_if_possible(lane, self.progress);
            let mut lines = Vec::from_iter(reverted.iter().map(Overwritten::reversed));
            lines.extend(undo::written_by(&self.all, undo_log::load(), &owners));
            let (_, failed) = self.enforce(
                &config,
                &lines,
                lane,
                Options {
                    unattended,
                    ..Options::default()
                },
            )?;
            for (key, item) in failed
                .into_iter()
                .filter(|(key, _)| !is_untouched(key, &self.outcomes))
            {
                self.failures.push(failure_of(&item));
                failed_keys.push(key);
            }
        }
        let _locks =
            [Lane::Tools, Lane::Kernel].map(|lane| execute::lock_if_possible(lane, self.progress));
        if !failed_keys.is_empty() {
            let undo = Undo::new(&config)?;
            let lines = plan_undo(undo::written_by(&self.all, undo_log::load(), &owners));
            self.all
                .owed
                .extend(lines.into_iter().filter(|line| undo.is_held(line)));
        }
        // The service has followed addresses and routes since, and the log has only its first write of each.
        if change.old.number == NOTHING && !left.is_empty() {
            let cleared = Undo::new(&change.new.config()?)?.clear_tables();
            self.failures.extend(
                cleared
                    .filter(|item| item.action == Some(Action::Failed))
                    .as_ref()
                    .map(failure_of),
            );
        }
        self.warn_of(undo_log::replace(&undo::taken_back(
            &self.all,
            undo_log::load(),
            &owners,
            &failed_keys,
        )));
        Ok(())
    }
}

fn runs_an_older_service() -> bool {
    Published::of_running_service().is_some_and(|service| service.reloads.is_none())
}

fn failure_of(item: &Item) -> String {
    format!(
        "{}: {}",
        item.label(),
        item.note.as_deref().unwrap_or_default()
    )
}

/// Whether the proposal's write failed and left the value as it was, so that there is nothing to put back.
fn is_untouched(key: &Key, outcomes: &[Outcome]) -> bool {
    outcomes.iter().any(|outcome| {
        Overwritten::key_of(&outcome.decision.subject) == *key
            && outcome
                .written
                .as_ref()
                .is_some_and(|written| written.before.verdict == outcome.decision.verdict)
    })
}
