//! Follows loops: round by round where the script says how many there are, and otherwise by one
//! round that stands for them all.

use super::flow::ShellWork;
use super::state::{MAX_WORDS, ScopeKind, Shell};
use super::truth::Truth;
use super::variables::Variable;
use crate::script_import::marks::{self, Count, UNKNOWN};
use crate::script_import::syntax::tree::{self, Command, Loop, Word};

#[derive(Clone, Copy, PartialEq)]
enum Rounds {
    OneForEachNic,
    Unknown,
}

impl Shell {
    pub fn for_loop(&mut self, name: &str, words: &[Word], body: &Command) {
        let items = self.words(words);
        self.state.status = Truth::Yes;
        self.within(ScopeKind::Loop, &mut |shell| {
            for item in &items {
                if !shell.is_running() {
                    return;
                }
                let value = marks::with_lists_as(item, Count::One);
                let mut round = |shell: &mut Self| {
                    shell.set_text(name, &value.replace(marks::UNKNOWN_WORDS, UNKNOWN));
                    shell.round(body);
                };
                if item.contains(marks::UNKNOWN_WORDS) {
                    shell.repeat(Rounds::Unknown, &mut round);
                } else if marks::has_list(item) {
                    shell.repeat(Rounds::OneForEachNic, &mut round);
                } else {
                    round(shell);
                }
            }
        });
    }

    fn round(&mut self, body: &Command) {
        self.within(ScopeKind::Round, &mut |shell| shell.run(body));
    }

    pub fn while_loop(&mut self, repeated: &Loop) {
        let mut round = |shell: &mut Self| {
            shell.test(&repeated.condition);
            if !shell.is_running() {
                return;
            }
            let mut body = |shell: &mut Self| {
                shell.round(&repeated.body);
                let status = shell.state.status.clone();
                shell.test(&repeated.step);
                shell.state.status = status;
            };
            shell.branch(&mut body, &mut |shell| {
                shell.state.status = Truth::Yes;
                shell.leave(ScopeKind::Loop, 1);
            });
        };
        let input = self.state.input.clone();
        let reads_each_nic = only_reads(&repeated.condition)
            && marks::has(&input, Count::Lines)
            && input.lines().count() == 1;
        self.within(ScopeKind::Loop, &mut |shell| {
            if reads_each_nic {
                return shell.repeat(Rounds::OneForEachNic, &mut |shell| {
                    shell.state.input = marks::with_lists_as(&input, Count::One).into();
                    round(shell);
                });
            }
            for _ in 0..MAX_WORDS {
                let before = shell.state.clone();
                round(shell);
                if !shell.is_running() {
                    return;
                }
                if shell
                    .scopes
                    .last()
                    .is_some_and(|own| own.left_early.is_some())
                {
                    break;
                }
                if shell.differences(&before).is_empty() && shell.state.input == before.input {
                    // Every further round is the same, so what follows the loop never runs.
                    return shell.leave(ScopeKind::Process, 1);
                }
            }
            shell.repeat(Rounds::Unknown, &mut round);
        });
    }

    /// Follows one round in which every variable that any round changes is unknown.
    fn repeat(&mut self, mut rounds: Rounds, round: ShellWork) {
        let (steps, printed) = (self.steps.len(), self.output.len());
        loop {
            let before = self.state.clone();
            let exits = self.early_exits();
            self.possibly(rounds, round);
            // If a round can end the loop, the NICs after it may be left alone.
            if rounds == Rounds::OneForEachNic
                && (!self.is_running() || exits != self.early_exits())
            {
                rounds = Rounds::Unknown;
                self.leaving = None;
                self.state = before;
                self.steps.truncate(steps);
                continue;
            }
            let mut has_changed = self.state.has_unseen_variables != before.has_unseen_variables;
            for name in self.differences(&before) {
                let old = before.variables.get(&name);
                has_changed |= old.is_none_or(|old| **old != Variable::Unknown);
                self.set(&name, Variable::Unknown);
            }
            if !has_changed || self.gave_up.is_some() {
                break;
            }
            self.steps.truncate(steps);
        }
        self.doubt_output_since(printed);
    }

    fn possibly(&mut self, rounds: Rounds, round: ShellWork) {
        if rounds == Rounds::OneForEachNic {
            return round(self);
        }
        self.state.status = Truth::Unknown;
        self.branch(round, &mut |_| {});
    }

    fn early_exits(&self) -> usize {
        self.scopes.iter().map(|scope| scope.early_exits).sum()
    }
}

fn only_reads(condition: &Command) -> bool {
    let Command::Sequence(commands) = condition else {
        return false;
    };
    let [Command::Simple(simple)] = &commands[..] else {
        return false;
    };
    simple.words.first().and_then(|word| tree::bare(word)) == Some("read")
}
