//! Judges each write by what the host says afterwards. This module is pure.

use super::execute::Attempt;
use super::plan::{Decision, Verdict};

/// How one setting stands at the end of a pass.
#[derive(Debug, Clone)]
pub struct Outcome {
    pub decision: Decision,
    /// `None` if the pass did not write it.
    pub written: Option<Written>,
}

#[derive(Debug, Clone)]
pub struct Written {
    /// The decision that the write came from.
    pub before: Decision,
    pub failure: Option<String>,
}

impl From<Decision> for Outcome {
    fn from(decision: Decision) -> Self {
        Self {
            decision,
            written: None,
        }
    }
}

impl Outcome {
    pub fn is_as_before_its_write(&self) -> bool {
        let before = self.written.as_ref().map(|written| &written.before.verdict);
        before == Some(&self.decision.verdict)
    }

    pub fn failure(&self) -> Option<&String> {
        self.written.as_ref()?.failure.as_ref()
    }
}

/// `planned` is the plan that was executed, and `after` is the plan made afterwards.
pub fn verify(planned: &[Decision], attempts: Vec<Attempt>, after: Vec<Decision>) -> Vec<Outcome> {
    let mut outcomes: Vec<Outcome> = after.into_iter().map(Outcome::from).collect();
    for held in planned
        .iter()
        .filter(|decision| decision.verdict == Verdict::BackedOff)
    {
        if let Some(position) = position_of(&outcomes, held) {
            outcomes[position].decision = held.clone();
        }
    }
    for attempt in attempts {
        let before = attempt.decision;
        let position = position_of(&outcomes, &before).unwrap_or_else(|| {
            // Some settings are reported only while they are wrong.
            let mut after = before.clone();
            if attempt.failure.is_none() {
                after.verdict = Verdict::Correct;
                after.found.clone_from(&before.wanted);
            }
            outcomes.push(after.into());
            outcomes.len() - 1
        });
        let outcome = &mut outcomes[position];
        let failure = attempt.failure.or_else(|| failure_seen(&outcome.decision));
        outcome.written = Some(Written { before, failure });
    }
    outcomes
}

fn position_of(outcomes: &[Outcome], decision: &Decision) -> Option<usize> {
    outcomes
        .iter()
        .position(|outcome| outcome.decision.subject.is_same(&decision.subject))
}

/// Why a write that was accepted does not count, if it does not.
fn failure_seen(after: &Decision) -> Option<String> {
    match after.verdict {
        Verdict::Unknown | Verdict::NeedsRoot => after.note.clone(),
        Verdict::Change(_) | Verdict::Deferred(_) => {
            Some("the write was accepted, and reading it back shows no change".into())
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::config::setting::SettingId;
    use crate::agent::engine::plan::{Change, Expectation};
    use crate::agent::engine::report::{Action, Item};
    use crate::types::Status;

    fn item_after(
        failure: Option<&str>,
        after: Option<fn(Expectation) -> Decision>,
    ) -> (Status, Option<Action>) {
        let expected = Expectation::of_host(SettingId::Mtu, 4200);
        let decision = expected.clone().change(1500, Change::now([], []));
        let attempt = Attempt {
            decision,
            failure: failure.map(Into::into),
        };
        let outcomes = verify(
            &[],
            vec![attempt],
            Vec::from_iter(after.map(|decide| decide(expected))),
        );
        let item = Item::from(&outcomes[0]);
        (item.status, item.action)
    }

    #[test]
    fn a_write_counts_only_if_it_was_accepted_and_reads_back() {
        let failed = (Status::Fail, Some(Action::Failed));
        let changed = (Status::Pass, Some(Action::Changed));
        assert_eq!(
            item_after(None, Some(|expected| expected.correct(4200))),
            changed
        );
        assert_eq!(item_after(None, None), changed);
        assert_eq!(
            item_after(
                None,
                Some(|expected| expected.change(1500, Change::now([], [])))
            ),
            failed
        );
        assert_eq!(
            item_after(Some("refused"), Some(|expected| expected.correct(4200))),
            failed
        );
        assert_eq!(item_after(Some("refused"), None), failed);
    }
}
