//! Judges an edit that the service first read at boot.
//!
//! Such an edit is in force from the first pass, which is the one moment when no job is in the way.
//! Nothing works yet that could get worse, so the gate comes later, once the rails are up. It then
//! compares with what the generation before would find on the host as it is now, so that a host
//! which was moved to other switches keeps its new file.

use super::edit::{self, Choice};
use super::generations::{Generations, OldFile};
use super::{gate, going_back, record};
use crate::agent::config::Config;
use crate::agent::engine::options::Lane;
use crate::sys::Root;
use crate::types::{Progress, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Patience {
    WaitForRails,
    JudgeNow,
}

pub enum Judgement {
    NotYet,
    Kept,
    TakenBack(Box<Choice>),
}

pub fn judge(running: &Config, patience: Patience, progress: &dyn Progress) -> Result<Judgement> {
    let Ok(_lock) = record::lock(edit::LOCK_WAIT, progress) else {
        return Ok(Judgement::NotYet);
    };
    let mut all = Generations::load(&Root::live())?;
    if all.pending.is_some() {
        return Ok(Judgement::NotYet);
    }
    let new = all.current().filter(|new| all.unproven == Some(new.number));
    let old = new.and_then(|new| all.find(new.parent?));
    let (Some(new), Some(old)) = (new.cloned(), old.cloned()) else {
        return Ok(Judgement::Kept);
    };
    let old_config = record::config_of(&old)?;
    let trial = edit::trial(running, progress);
    let before = trial.look_before(&old_config)?;
    if patience == Patience::WaitForRails && gate::host_is_still_starting(&before) {
        return Ok(Judgement::NotYet);
    }
    let Err(error) = trial.run(&before) else {
        all.unproven = None;
        all.save()?;
        return Ok(Judgement::Kept);
    };
    let mut pending = going_back::way_back(&all, new, old, &error.message, &[Lane::Kernel])?;
    pending.old_file = OldFile::LeftAlone;
    let choice = edit::reject(&mut all, pending, old_config, &error, progress);
    edit::save(&all, &choice, progress);
    Ok(Judgement::TakenBack(Box::new(choice)))
}
