//! Follows both ways of a branch that the script alone does not decide, and joins them again.

use super::state::{Scope, ScopeKind, Shell, State};
use super::truth::Truth;
use super::variables::Variable;
use crate::script_import::marks::UNKNOWN;
use std::mem;
use std::rc::Rc;

pub type ShellWork<'a> = &'a mut dyn FnMut(&mut Shell);

/// Where one way through a branch has got to.
struct Way {
    state: State,
    leaving: Option<usize>,
    is_taken: Truth,
}

impl Shell {
    /// Does one thing if the last command succeeded and the other if it failed.
    pub fn branch(&mut self, on_success: ShellWork, on_failure: ShellWork) {
        let condition = self.state.status.clone();
        match condition {
            Truth::Yes => return on_success(self),
            Truth::No => return on_failure(self),
            _ => {}
        }
        let printed = self.output.len();
        let success = self.try_way(condition.clone(), Truth::Yes, on_success);
        let failure = self.try_way(condition.negated(), Truth::No, on_failure);
        let keeps_status = success.leaving == failure.leaving
            && (&success.state.status, &failure.state.status) == (&Truth::Yes, &Truth::No);
        self.join(success, failure);
        if keeps_status {
            self.state.status = condition;
        }
        self.doubt_output_since(printed);
    }

    fn try_way(&mut self, is_taken: Truth, status: Truth, action: ShellWork) -> Way {
        let before = self.state.clone();
        let narrowed = self.is_taken.and(&is_taken);
        let outer = mem::replace(&mut self.is_taken, narrowed);
        self.state.status = status;
        action(self);
        self.is_taken = outer;
        Way {
            state: mem::replace(&mut self.state, before),
            leaving: self.leaving.take(),
            is_taken,
        }
    }

    /// Goes on with the way that leaves the fewest scopes. The other waits where it leads.
    fn join(&mut self, one: Way, other: Way) {
        let reach = |way: &Way| way.leaving.unwrap_or(usize::MAX);
        let (near, far) = if reach(&one) >= reach(&other) {
            (one, other)
        } else {
            (other, one)
        };
        self.state = near.state;
        self.leaving = near.leaving;
        let Some(target) = far.leaving.filter(|_| far.leaving != near.leaving) else {
            return self.merge(&far.state);
        };
        // A script that fails without a NIC is meant for hosts that have it.
        let fails = target == 0 && far.state.status == Truth::No;
        if fails && matches!(far.is_taken, Truth::IfAbsent(_)) {
            return;
        }
        let going_on = mem::replace(&mut self.state, far.state);
        if let Some(earlier) = self.scopes[target].left_early.take() {
            self.merge(&earlier);
        }
        let scope = &mut self.scopes[target];
        scope.left_early = Some(mem::replace(&mut self.state, going_on));
        scope.early_exits += 1;
        scope.is_inside = scope.is_inside.and(&near.is_taken);
    }

    /// Makes unknown whatever differs in the other state.
    pub fn merge(&mut self, other: &State) {
        for name in self.differences(other) {
            self.set(&name, Variable::Unknown);
        }
        let state = &mut self.state;
        if state.status != other.status {
            state.status = Truth::Unknown;
        }
        if state.input != other.input {
            state.input = UNKNOWN.into();
        }
        state.has_unseen_variables |= other.has_unseen_variables;
        state.exits_on_error |= other.exits_on_error;
        self.spend(other.input.len());
    }

    /// The names of the variables that differ in the other state.
    pub fn differences(&mut self, other: &State) -> Vec<Rc<str>> {
        let (own, other) = (self.state.variables.clone(), &other.variables);
        let mut names = Vec::new();
        if Rc::ptr_eq(&own, other) || !self.spend(4 * (own.len() + other.len())) {
            return names;
        }
        for (name, variable) in own.iter() {
            let is_same = |theirs| Rc::ptr_eq(variable, theirs) || variable == theirs;
            if !other.get(name).is_some_and(is_same) {
                names.push(name.clone());
            }
        }
        names.extend(
            other
                .keys()
                .filter(|name| !own.contains_key(*name))
                .cloned(),
        );
        names
    }

    pub fn doubt_output_since(&mut self, length: usize) {
        if self.output.len() > length {
            self.output.truncate(length);
            self.output.push_str(UNKNOWN);
        }
    }

    pub fn within(&mut self, kind: ScopeKind, action: ShellWork) {
        let (index, printed) = (self.scopes.len(), self.output.len());
        self.scopes.push(Scope::new(kind));
        action(self);
        let Some(scope) = self.scopes.pop() else {
            return;
        };
        self.leaving = self.leaving.filter(|target| *target != index);
        if let Some(state) = scope.left_early {
            let stayed = Way {
                state: self.state.clone(),
                leaving: self.leaving,
                is_taken: scope.is_inside.clone(),
            };
            let left = Way {
                state,
                leaving: None,
                is_taken: scope.is_inside.negated(),
            };
            self.join(stayed, left);
            self.doubt_output_since(printed);
        }
        for (name, variable) in scope.hidden.into_iter().rev() {
            self.put_back(&name, variable);
        }
    }

    /// Starts to leave the `levels` innermost scopes of this kind, but no process or function.
    pub fn leave(&mut self, kind: ScopeKind, levels: usize) {
        let mut left = 0;
        for (index, scope) in self.scopes.iter().enumerate().rev() {
            let ends_search = scope.kind == ScopeKind::Process
                || (scope.kind == ScopeKind::Function && kind != ScopeKind::Process);
            let returns_from_process = kind == ScopeKind::Function && ends_search;
            if scope.kind == kind || returns_from_process {
                self.leaving = Some(index);
                left += 1;
            }
            if left == levels || ends_search {
                return;
            }
        }
    }

    /// Runs the action in a copy of the shell, of which only the status comes back.
    pub fn in_subshell(&mut self, action: ShellWork) {
        let before = self.state.clone();
        self.within(ScopeKind::Process, action);
        let status = self.state.status.clone();
        self.state = State { status, ..before };
    }

    pub fn output_of(&mut self, action: ShellWork) -> String {
        let outer = mem::take(&mut self.output);
        action(self);
        mem::replace(&mut self.output, outer)
    }
}
