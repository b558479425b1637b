//! Writes a generation's values to the NICs, and takes them back by the undo log.

use super::generations::{Generations, NOTHING, Origin, Pending};
use super::undo;
use crate::agent::config::Config;
use crate::agent::engine::plan::{Detail, Verdict};
use crate::agent::engine::report::congestion_log;
use crate::agent::engine::{Item, Lane, Options, Outcome, Overwritten, Undo};
use crate::agent::engine::{execute, pass, plan_undo, undo_log};
use crate::host::boot_id;
use crate::sys::{Root, lock::Lock};
use crate::types::{Error, Progress, Result};

/// What was written since that generation was left.
pub fn written_since(all: &Generations, target: u32) -> Vec<Overwritten> {
    undo::split(all, undo_log::load(), target).1
}

/// Of those lines, the ones that a pass with these outcomes would leave as they are.
pub fn undecided(mut lines: Vec<Overwritten>, outcomes: &[Outcome]) -> Vec<Overwritten> {
    for Outcome { decision, .. } in outcomes {
        // An ARP default accepts several values too.
        let accepts_others =
            decision.detail == Some(Detail::AcceptsOthers) || decision.subject.setting.is_arp();
        if decision.verdict != Verdict::NotApplicable && !accepts_others {
            let key = Overwritten::key_of(&decision.subject);
            lines.retain(|line| line.key() != key);
        }
    }
    // A pass also clears the tables that it has no use for.
    lines.retain(|line| !(line.nic.is_empty() && line.is_routing()));
    lines
}

pub struct Writer<'a> {
    /// What was written.
    pub items: Vec<Item>,
    /// Of the last gated pass.
    pub outcomes: Vec<Outcome>,
    /// They keep the service from writing the new values first. The kernel's is the last.
    pub lane_locks: Vec<Lock>,
    progress: &'a dyn Progress,
}

impl<'a> Writer<'a> {
    pub fn new(progress: &'a dyn Progress) -> Self {
        Self {
            items: Vec::new(),
            outcomes: Vec::new(),
            lane_locks: Vec::new(),
            progress,
        }
    }

    pub fn mark(&mut self, all: &Generations, generation: u32) -> Result<()> {
        for lane in [Lane::Tools, Lane::Kernel] {
            self.lane_locks.push(execute::lock(lane, self.progress)?);
        }
        undo_log::replace(&undo::marked(all, undo_log::load(), generation))
    }

    pub fn forget(&self, all: &Generations, since: u32, is_undone: impl Fn(&Overwritten) -> bool) {
        let _locks = execute::lock_both_if_possible(self.progress);
        let log = undo::forgotten(undo::split(all, undo_log::load(), since), is_undone);
        self.progress.warn_of(undo_log::replace(&log));
    }

    /// Whether the gated write failed and left the value as it was, so that there is nothing to put back.
    fn is_untouched(&self, line: &Overwritten) -> bool {
        self.outcomes.iter().any(|Outcome { decision, written }| {
            let verdict = written.as_ref().map(|written| &written.before.verdict);
            Overwritten::key_of(&decision.subject) == line.key()
                && verdict == Some(&decision.verdict)
        })
    }

    /// In each lane, puts back its share of the lines and makes a pass. Returns the lines that failed.
    pub fn enforce(
        &mut self,
        config: &Config,
        mut options: Options,
        lines: impl Fn() -> Vec<Overwritten>,
    ) -> Result<Vec<(Overwritten, Error)>> {
        let (progress, mut failed) = (self.progress, Vec::new());
        for lane in Lane::BOTH {
            // One lane at a time, so that repairs go on while a slow tool is waited for.
            let _lock = match self.lane_locks.pop() {
                None if options.is_gated => Some(execute::lock(lane, progress)?),
                held => held.or_else(|| execute::lock_if_possible(lane, progress)),
            };
            let undo = Undo::new(config)?;
            for line in plan_undo(lines().into_iter().filter(|line| line.lane == lane)) {
                match undo.put_back(&line) {
                    Ok(item) => self.items.extend(item),
                    Err(_) if self.is_untouched(&line) => {}
                    Err(error) => failed.push((line, error)),
                }
            }
            options.ask_gateways = options.is_gated && lane == Lane::Kernel;
            let pass = pass::run(config, lane, options, &mut Default::default(), progress)?;
            let mut written = pass.report.items;
            written.retain(|item| item.action.is_some());
            congestion_log::record(written.iter(), progress);
            let is_new = |old: &Item| written.iter().any(|new| new.is_same_setting(old));
            self.items.retain(|old| !is_new(old));
            self.items.extend(written);
            if options.is_gated {
                self.outcomes.extend(pass.outcomes);
            }
        }
        Ok(failed)
    }

    /// Returns what could not be put back. Every step is safe to repeat.
    pub fn go_back(&mut self, all: &mut Generations, change: &Pending) -> Result<Vec<Error>> {
        self.items.clear();
        let (config, old) = (change.old.config()?, change.old.number);
        let options = Options {
            // Soon after a boot, the only default route may be a rail's.
            unattended: change.origin == Origin::Boot || change.boot_id != boot_id(&Root::live()),
            ..Options::default()
        };
        let failed = self.enforce(&config, options, || written_since(all, old))?;
        let (mut lines, mut failures): (Vec<_>, Vec<_>) = failed.into_iter().unzip();
        // The service has followed addresses and routes since, and the log has only its first write of each.
        if old == NOTHING && all.current == Some(change.new.number) {
            let _locks = execute::lock_both_if_possible(self.progress);
            failures.extend(Undo::new(&change.new.config()?)?.clear_tables().err());
        }
        let is_undone = |line: &Overwritten| lines.iter().all(|other| other.key() != line.key());
        self.forget(all, old, is_undone);
        let undo = Undo::new(&config)?;
        lines.retain(|line| undo.is_held(line));
        all.owed.extend(lines);
        Ok(failures)
    }

    /// Puts back what a revert could not, where the NIC has returned and no job is on it.
    pub fn repay(&self, all: &mut Generations) -> Result<()> {
        let config = match all.current() {
            Some(current) => current.config()?,
            None => Config::parse("", None)?,
        };
        let _locks = execute::lock_both_if_possible(self.progress);
        let (undo, boot_id) = (Undo::new(&config)?, boot_id(&Root::live()));
        // A boot has reset the values.
        all.owed.retain(|line| line.boot_id == boot_id);
        let is_owed = |line: &Overwritten| undo.must_wait(line) || undo.put_back(line).is_err();
        all.owed.retain(is_owed);
        Ok(())
    }
}
