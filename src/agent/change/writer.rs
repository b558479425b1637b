//! Writes a generation's values to the NICs, and takes them back by the undo log.

use super::generations::{Generations, NOTHING, Origin, Pending};
use super::{undo, way_back};
use crate::agent::config::Config;
use crate::agent::engine::report::congestion_log;
use crate::agent::engine::{Item, Key, Lane, Options, Outcome, Overwritten, Undo};
use crate::agent::engine::{execute, memory::Memory, pass, plan_undo, undo_log};
use crate::host::boot_id;
use crate::sys::{Root, lock::Lock};
use crate::types::{Error, Progress, Result};

type Failed = Vec<(Overwritten, Error)>;

pub struct Writer<'a> {
    /// What was written.
    pub items: Vec<Item>,
    /// Of the last gated pass.
    pub outcomes: Vec<Outcome>,
    /// They keep the service from writing the new values first. `apply` takes the kernel's from the end.
    pub lane_locks: Vec<Lock>,
    /// The gated writes that failed and left their value as it was, so that there is nothing to put back.
    untouched: Vec<Key>,
    progress: &'a dyn Progress,
}

impl<'a> Writer<'a> {
    pub fn new(progress: &'a dyn Progress) -> Self {
        Self {
            items: Vec::new(),
            outcomes: Vec::new(),
            lane_locks: Vec::new(),
            untouched: Vec::new(),
            progress,
        }
    }

    pub fn mark(&mut self, all: &Generations, generation: u32) -> Result<()> {
        for lane in [Lane::Tools, Lane::Kernel] {
            self.lane_locks.push(execute::lock(lane, self.progress)?);
        }
        let mut mark = Overwritten::mark(generation);
        mark.boot_id = boot_id(&Root::live());
        mark.tables = Memory::load(&Root::live()).of_boot(&mark.boot_id).tables;
        undo_log::replace(&undo::marked(all, undo_log::load(), mark))
    }

    /// Puts back one lane's share of a mark's lines. Returns those that failed.
    fn put_back(
        &mut self,
        config: &Config,
        lane: Lane,
        mut lines: Vec<Overwritten>,
    ) -> Result<Failed> {
        lines.retain(|line| line.lane == lane);
        let mut failed = Vec::new();
        if lines.is_empty() {
            return Ok(failed);
        }
        let undo = Undo::new(config)?;
        for line in plan_undo(lines.clone()) {
            match undo.put_back(&line) {
                Ok(item) => self.items.extend(item),
                Err(_) if self.untouched.contains(&line.key()) => {}
                Err(error) => failed.push((line, error)),
            }
        }
        if lines.iter().any(Overwritten::is_routing) {
            self.progress.warn_of(undo.return_to_tables(&lines));
        }
        Ok(failed)
    }

    fn pass(&mut self, config: &Config, lane: Lane, options: Options) -> Result<Vec<Outcome>> {
        let pass = pass::run(
            config,
            lane,
            options,
            &mut Default::default(),
            self.progress,
        )?;
        let mut written = pass.report.items;
        written.retain(|item| item.action.is_some());
        congestion_log::record(written.iter(), self.progress);
        let is_new = |old: &Item| written.iter().any(|new| new.is_same_setting(old));
        self.items.retain(|old| !is_new(old));
        self.items.extend(written);
        Ok(pass.outcomes)
    }

    /// In each lane, puts back what a revert must and makes a gated pass.
    pub fn apply(
        &mut self,
        config: &Config,
        mut options: Options,
        lines: &[Overwritten],
    ) -> Result<()> {
        self.outcomes.clear();
        self.untouched.clear();
        for lane in Lane::BOTH {
            // One lane at a time, so that repairs go on while a slow tool is waited for.
            let _lock = match self.lane_locks.pop() {
                Some(lock) => lock,
                None => execute::lock(lane, self.progress)?,
            };
            let failed = self.put_back(config, lane, lines.into())?;
            options.ask_gateways = lane == Lane::Kernel;
            let outcomes = self.pass(config, lane, options)?;
            let refused = outcomes.iter().filter(|one| one.is_as_before_its_write());
            let refused = refused.map(|one| Overwritten::key_of(&one.decision.subject));
            self.untouched
                .extend(refused.chain(failed.iter().map(|(line, _)| line.key())));
            self.outcomes.extend(outcomes);
            if let Some((_, error)) = failed.into_iter().next() {
                return Err(error);
            }
        }
        Ok(())
    }

    /// Returns what could not be put back. Every step is safe to repeat.
    pub fn go_back(&mut self, all: &mut Generations, change: &Pending) -> Result<Vec<Error>> {
        self.items.clear();
        let (config, old) = (change.old.config()?, change.old.number);
        // The locks stay until the log is cut, so that it loses no write that was made meanwhile.
        let (mut locks, mut failed) = (Vec::new(), Vec::new());
        for lane in Lane::BOTH {
            locks.push(execute::lock_if_possible(lane, self.progress));
            let lines = way_back::of_change(all, change);
            failed.extend(self.put_back(&config, lane, lines)?);
        }
        let (failed, mut errors): (Vec<_>, Vec<_>) = failed.into_iter().unzip();
        // A first configuration may be older than the log's marks.
        if old == NOTHING && all.current == Some(change.new.number) {
            errors.extend(Undo::new(&change.new.config()?)?.clear_tables().err());
        }
        // Release 2.1.0 made no mark for its change, so the one in the log is older.
        if change.checkpoints.is_empty() {
            let log = undo::forgotten(undo_log::load(), old, &failed);
            self.progress.warn_of(undo_log::replace(&log));
        }
        let undo = Undo::new(&config)?;
        all.owed
            .extend(failed.into_iter().filter(|line| undo.is_held(line)));
        let options = Options {
            // Soon after a boot, the only default route may be a rail's.
            unattended: change.origin == Origin::Boot || change.boot_id != boot_id(&Root::live()),
            goes_back: true,
            ..Options::default()
        };
        for (lane, _lock) in Lane::BOTH.into_iter().zip(locks) {
            self.pass(&config, lane, options)?;
        }
        Ok(errors)
    }

    /// Puts back what a revert could not, where the NIC has returned and no job is on it.
    pub fn repay(&self, all: &mut Generations) -> Result<()> {
        let config = match all.current() {
            Some(current) => current.config()?,
            None => Config::parse("", None)?,
        };
        let _locks = execute::lock_both_if_possible(self.progress);
        let (undo, boot_id) = (Undo::new(&config)?, boot_id(&Root::live()));
        for line in std::mem::take(&mut all.owed) {
            // A boot has reset the values.
            if line.boot_id == boot_id && (undo.must_wait(&line) || undo.put_back(&line).is_err()) {
                all.owed.push(line);
            }
        }
        Ok(())
    }
}
