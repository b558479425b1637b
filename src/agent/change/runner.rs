//! Carries out the machine's effects, and answers it with what became of them.

use super::gate::Gate;
use super::generations::{FileContent, Generations, NOTHING, Origin, Pending};
use super::health::{Fault, Health};
use super::machine::{self, Effect, Event};
use super::{file, record, way_back, writer::Writer};
use crate::agent::config::Config;
use crate::agent::engine::{self, Item, Options, Overwritten, Published};
use crate::agent::history::{self, Entry, Kind};
use crate::agent::packets::Peer;
use crate::sys::{Root, lock::Lock, watchdog};
use crate::types::{Error, Exit, Progress, Result, Span, paths, text};

const WATCHDOG: &str = "Revert an unfinished rdma-agent configuration";

/// Who asks for a change, and how.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub origin: Origin,
    /// False for a dry run.
    pub may_write: bool,
    pub disrupt: bool,
    pub confirm_within: Option<Span>,
    /// The peers that `--verify` has named.
    pub verify: Option<&'a [Peer]>,
    /// For the configuration's lock.
    pub wait: Span,
    pub progress: &'a dyn Progress,
}

impl<'a> Request<'a> {
    pub fn of(origin: Origin, wait: Span, progress: &'a dyn Progress) -> Self {
        Self {
            origin,
            may_write: true,
            disrupt: false,
            confirm_within: None,
            verify: None,
            wait,
            progress,
        }
    }
}

/// What a command did, or would do.
#[derive(Default)]
pub struct Changed {
    /// The generation that is in force afterwards.
    pub generation: u32,
    /// `None` if there is nothing to do.
    pub step: Option<String>,
    pub items: Vec<Item>,
    pub notes: Vec<String>,
    pub deferred: Vec<Fault>,
    pub confirm_by: Option<jiff::Timestamp>,
}

impl Changed {
    pub fn planned(generation: u32, step: Option<String>, items: Vec<Item>) -> Self {
        Self {
            generation,
            step,
            items,
            ..Self::default()
        }
    }
}

/// What the effects of a proposal need.
pub struct Proposal<'a> {
    pub gate: Gate<'a>,
    pub options: Options,
    pub file: FileContent,
    /// What a revert puts back before its pass.
    pub undo: Vec<Overwritten>,
}

pub struct Runner<'a> {
    pub all: Generations,
    pub request: Request<'a>,
    changed: Changed,
    /// What could not be taken back.
    failures: Vec<Error>,
    writer: Writer<'a>,
    _lock: Option<Lock>,
}

impl<'a> Runner<'a> {
    pub fn open(request: Request<'a>) -> Result<Self> {
        let lock = || Lock::transient(paths::CONFIG_LOCK, request.wait, request.progress);
        Ok(Self {
            _lock: request.may_write.then(lock).transpose()?,
            all: record::recover(&Root::live()),
            request,
            changed: Changed::default(),
            failures: Vec::new(),
            writer: Writer::new(request.progress),
        })
    }

    /// Takes back a change that is over, and returns it.
    pub fn tick(&mut self) -> Result<Option<Pending>> {
        let pending = self.all.pending.clone();
        self.run(Event::Tick, None)?;
        if self.all.pending.is_none() && !self.all.owed.is_empty() {
            let repaid = self.writer.repay(&mut self.all);
            let saved = repaid.and_then(|()| record::save_if_changed(&self.all));
            self.request.progress.warn_of(saved);
        }
        Ok(pending.filter(|_| self.all.pending.is_none()))
    }

    /// Runs the machine until it rests.
    pub fn run(&mut self, first: Event, proposal: Option<&Proposal>) -> Result<Changed> {
        let (root, mut event, mut cause) = (Root::live(), Some(first), None);
        while let Some(now) = event.take() {
            let (state, effects) = machine::next(&self.all, now, &record::clock(&root))?;
            for effect in effects {
                match self.perform(effect, &state, proposal) {
                    Ok(answer) => event = answer,
                    Err(error) if self.all.pending.is_none() => {
                        self.writer.lane_locks.clear();
                        return Err(error);
                    }
                    Err(error) => {
                        (event, cause) = (Some(Event::Failed(error.to_string())), Some(error));
                        break;
                    }
                }
            }
        }
        let mut changed = std::mem::take(&mut self.changed);
        changed.items = std::mem::take(&mut self.writer.items);
        // The service of 2.1.0 would take the rules of our passes for another tool's.
        if !changed.items.is_empty() && runs_an_older_service() {
            let removed = engine::remove_rules_that_give_way(&Config::parse("", None)?);
            self.request.progress.warn_of(removed);
        }
        let in_force = self.all.in_force(&crate::host::boot_id(&root));
        changed.generation = in_force.map_or(NOTHING, |found| found.number);
        changed.confirm_by = self.all.pending.as_ref().and_then(Pending::deadline);
        self.require_success(cause, changed.generation, proposal.is_some())?;
        Ok(changed)
    }

    /// The error says whether the change was refused, or taken back, and how wholly.
    fn require_success(&mut self, cause: Option<Error>, now: u32, is_gated: bool) -> Result<()> {
        let target = match now {
            NOTHING => "the settings that the host had".into(),
            number => format!("generation {number}"),
        };
        if !self.failures.is_empty() {
            let cause = cause.map_or(String::new(), |cause| format!("{cause}; "));
            let failures = text::join(self.failures.drain(..), "; ");
            let message = format!("{cause}the return to {target} is incomplete: {failures}");
            let hint = "`rdma-agent history` shows what each setting was before";
            return Err(Error::new(Exit::NeedsPerson, message).hint(hint));
        }
        let Some(cause) = cause else {
            return Ok(());
        };
        if is_gated && self.writer.outcomes.is_empty() {
            let hint = "nothing was changed; remove the cause and run the command again";
            return Err(cause.hint(hint));
        }
        let error = Error::new(Exit::RolledBack, format!("{cause}; went back to {target}"));
        let hint = "correct the configuration; --dry-run shows what it changes";
        Err(error.hint(cause.hint.unwrap_or(hint.into())))
    }

    fn perform(
        &mut self,
        effect: Effect,
        state: &Generations,
        proposal: Option<&Proposal>,
    ) -> Result<Option<Event>> {
        let progress = self.request.progress;
        match (effect, proposal) {
            (Effect::StartWatchdog, _) => watchdog::start(WATCHDOG, &["config", "guard"])?,
            (Effect::MarkLog(left), _) => self.writer.mark(&self.all, left)?,
            (Effect::Save, _) => {
                record::save(state)?;
                self.all.clone_from(state);
            }
            (Effect::SaveAtLeastUntilBoot, _) => {
                let saved = record::save(state).or_else(|_| record::save_until_boot(state));
                self.failures.extend(saved.err());
                self.all.clone_from(state);
            }
            (Effect::WriteFile, Some(proposal)) => file::put(&proposal.file, &self.all, progress)?,
            (Effect::Apply, Some(proposal)) => {
                way_back::log_reversals(&self.all, &proposal.undo)?;
                self.pass(proposal, &proposal.undo)?;
                let switched = Published::switch_service(Some(proposal.gate.config.digest()));
                // A release that is being left may well be broken.
                if self.request.origin != Origin::Rollback {
                    switched?;
                }
            }
            (Effect::Judge, Some(proposal)) => return self.judge(proposal).map(Some),
            (Effect::GoBack(change), _) => return Ok(Some(self.go_back(&change))),
            (Effect::Record(numbers, outcome, note), _) => {
                let [from, to] = numbers.map(|number| format!("generation {number}"));
                let mut entry = Entry::new(Kind::Configuration, "config", from, to, outcome);
                entry.note = Some(note);
                history::record(&[entry], progress);
            }
            (Effect::TellService, _) => progress.warn_of(Published::switch_service(None)),
            (effect, None) => return Err(Error::failed(format!("{effect:?} needs a proposal"))),
        }
        Ok(None)
    }

    fn pass(&mut self, proposal: &Proposal, undo: &[Overwritten]) -> Result<Health> {
        let config = &proposal.gate.config;
        self.writer.apply(config, proposal.options, undo)?;
        Ok(Health::of(&self.writer.outcomes))
    }

    pub fn judge(&mut self, proposal: &Proposal) -> Result<Event> {
        if self.writer.outcomes.is_empty() {
            self.pass(proposal, &[])?;
        }
        let first = Health::of(&self.writer.outcomes);
        let after = proposal.gate.judge(first, || self.pass(proposal, &[]))?;
        self.changed.notes.extend(proposal.gate.note(&after));
        let is_whole = after.deferred.is_empty();
        self.changed.deferred = after.deferred;
        Ok(Event::Passed { is_whole })
    }

    /// Goes on past errors.
    fn go_back(&mut self, change: &Pending) -> Event {
        let progress = self.request.progress;
        self.writer.lane_locks.clear();
        let restored = file::put(&change.old_file, &self.all, progress);
        self.failures.extend(restored.err());
        // A service that does not follow the record by itself would write the new values again.
        if runs_an_older_service() {
            progress.warn_of(Published::switch_service(Some(change.old.digest)));
        }
        match self.writer.go_back(&mut self.all, change) {
            Ok(failures) => self.failures.extend(failures),
            Err(error) => self.failures.push(error),
        }
        Event::WentBack {
            file: file::load().ok().map(|file| file.digest()),
            failures: text::join(&self.failures, "; "),
        }
    }
}

fn runs_an_older_service() -> bool {
    Published::of_running_service().is_some_and(|service| service.reloads.is_none())
}
