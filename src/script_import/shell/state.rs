//! What the shell knows at one point of a script, and the bounds on its work.

use super::truth::Truth;
use super::variables::{Variable, Variables};
use crate::agent::config::{glob, limits};
use crate::script_import::effect::{Effect, ScriptCommand};
use crate::script_import::marks::{Nics, UNKNOWN};
use crate::script_import::syntax::SyntaxError;
use std::rc::Rc;

/// The work that one script may take. One unit is about that of copying a character.
const BUDGET: usize = 20_000_000;
const COST_OF_A_COMMAND: usize = 20;
const COST_OF_A_STEP: usize = 60;
const COST_OF_A_GLOB: usize = 16;
/// Deeper calls could overflow the stack.
const MAX_DEPTH: usize = 400;
/// The most words in one command, and the most rounds of one loop that are followed one by one.
pub const MAX_WORDS: usize = 4096;

/// What can differ between two ways through a script.
#[derive(Clone)]
pub struct State {
    pub variables: Rc<Variables>,
    pub status: Truth,
    /// What is left of standard input.
    pub input: Rc<str>,
    /// Whether code that we cannot see may have set variables.
    pub has_unseen_variables: bool,
    pub exits_on_error: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ScopeKind {
    Process,
    Function,
    Loop,
    Round,
}

/// What `exit`, `return`, `break` or `continue` can leave.
pub struct Scope {
    pub kind: ScopeKind,
    /// The state of the ways that have left already.
    pub left_early: Option<State>,
    /// How many ways have done so.
    pub early_exits: usize,
    /// Whether the script is still inside.
    pub is_inside: Truth,
    /// What a function's local variables hide.
    pub hidden: Vec<(Rc<str>, Option<Rc<Variable>>)>,
}

pub struct Shell {
    pub state: State,
    pub scopes: Vec<Scope>,
    /// The index of the scope that is being left.
    pub leaving: Option<usize>,
    /// Whether the branches that led here are taken.
    pub is_taken: Truth,
    /// Whether a failure is being tested for, so that `set -e` does not act on it.
    pub is_tested: bool,
    pub output: String,
    pub line: usize,
    /// The line of the innermost call of a function whose arguments look relevant.
    pub calling_line: Option<usize>,
    /// The variables whose attributes change what is assigned to them.
    pub converting: Vec<Rc<str>>,
    /// How many commands have been substituted so far.
    pub substitutions: usize,
    pub steps: Vec<ScriptCommand>,
    pub gave_up: Option<SyntaxError>,
    nics: Vec<Nics>,
    spent: usize,
    depth: usize,
}

impl Scope {
    pub fn new(kind: ScopeKind) -> Self {
        Self {
            kind,
            left_early: None,
            early_exits: 0,
            is_inside: Truth::Yes,
            hidden: Vec::new(),
        }
    }
}

impl Shell {
    pub fn new() -> Self {
        let mut shell = Self {
            state: State {
                variables: Rc::default(),
                status: Truth::Yes,
                input: UNKNOWN.into(),
                has_unseen_variables: false,
                exits_on_error: false,
            },
            scopes: vec![Scope::new(ScopeKind::Process)],
            leaving: None,
            is_taken: Truth::Yes,
            is_tested: false,
            output: String::new(),
            line: 1,
            calling_line: None,
            converting: Vec::new(),
            substitutions: 0,
            steps: Vec::new(),
            gave_up: None,
            nics: Vec::new(),
            spent: 0,
            depth: 0,
        };
        shell.set("@", Variable::Unknown);
        shell.set_text("IFS", " \t\n");
        shell.set_text("EUID", "0");
        shell.set_text("UID", "0");
        shell
    }

    pub fn give_up(&mut self, cause: &str) {
        self.gave_up.get_or_insert_with(|| SyntaxError {
            line: self.line,
            cause: cause.into(),
        });
    }

    /// Returns whether the work may be done.
    pub fn spend(&mut self, work: usize) -> bool {
        self.spent = self.spent.saturating_add(work);
        if self.spent > BUDGET {
            self.give_up("it takes too many steps to follow");
        }
        self.gave_up.is_none()
    }

    /// Returns whether the shell may go one level deeper. If so, `ascend` must follow.
    pub fn descend(&mut self) -> bool {
        if self.depth == MAX_DEPTH {
            self.give_up("its calls nest too deeply");
        }
        let may_descend = self.spend(COST_OF_A_COMMAND);
        self.depth += usize::from(may_descend);
        may_descend
    }

    pub fn ascend(&mut self) {
        self.depth -= 1;
    }

    pub fn is_running(&self) -> bool {
        self.leaving.is_none() && self.gave_up.is_none()
    }

    pub fn get(&mut self, name: &str) -> Option<Rc<Variable>> {
        let variable = self.state.variables.get(name).cloned();
        self.spend(variable.as_ref().map_or(0, |found| found.size() / 4));
        variable
    }

    /// A variable that the script has not set may come from the environment, and is unknown.
    pub fn text_of(&mut self, name: &str) -> String {
        match self.get(name) {
            Some(variable) => variable.element("0").unwrap_or_default().into(),
            None => UNKNOWN.into(),
        }
    }

    pub fn set(&mut self, name: &str, variable: Variable) {
        self.spend(variable.size() + self.converting.len());
        let is_unknown = self.converting.iter().any(|own| **own == *name);
        let variable = if is_unknown {
            Variable::Unknown
        } else {
            variable
        };
        self.put_back(name, Some(variable.into()));
    }

    pub fn set_text(&mut self, name: &str, text: &str) {
        self.set(name, Variable::scalar(text));
    }

    pub fn put_back(&mut self, name: &str, variable: Option<Rc<Variable>>) {
        if Rc::strong_count(&self.state.variables) > 1 {
            self.spend(2 * self.state.variables.len());
        }
        let variables = Rc::make_mut(&mut self.state.variables);
        match variable {
            Some(variable) => variables.insert(name.into(), variable),
            None => variables.remove(name),
        };
    }

    /// Code that we cannot see has run in this shell.
    pub fn forget_variables(&mut self) {
        self.state.has_unseen_variables = true;
        for (name, variable) in self.state.variables.clone().iter() {
            let is_kept = name.ends_with("()") || ["@", "IFS", "EUID", "UID"].contains(&&**name);
            if self.spend(2) && !is_kept && **variable != Variable::Unknown {
                self.set(name, Variable::Unknown);
            }
        }
    }

    pub fn print(&mut self, text: &str) {
        if self.spend(text.len()) {
            self.output.push_str(text);
        }
    }

    /// Whether the script gets to this point.
    pub fn is_reached(&self) -> Truth {
        let scopes = self.scopes.iter();
        scopes.fold(self.is_taken.clone(), |truth, scope| {
            truth.and(&scope.is_inside)
        })
    }

    pub fn record(&mut self, effect: Effect) {
        if effect.is_nothing() {
            return;
        }
        let nics = effect.writes.first().and_then(|write| write.nics.as_ref());
        if let Some(nics) = nics.filter(|_| self.nics.len() < limits::MAX_ENTRIES)
            && !self.nics.contains(nics)
        {
            self.nics.push(nics.clone());
        }
        let is_certain = match self.is_reached() {
            Truth::Yes => true,
            Truth::IfPresent(present) => effect
                .writes
                .iter()
                .all(|write| write.nics.as_ref() == Some(&present)),
            _ => false,
        };
        // The ledger compares each write with the same key of every other NIC.
        let has_globs = self.nics.iter().any(|nics| !glob::is_exact(&nics.pattern));
        let comparing = self.nics.len() * if has_globs { COST_OF_A_GLOB } else { 1 };
        self.spend(COST_OF_A_STEP + effect.writes.len() * (COST_OF_A_STEP + comparing));
        let mut lines = vec![self.line];
        lines.extend(self.calling_line);
        self.steps.push(ScriptCommand {
            lines,
            is_certain,
            effect,
        });
    }
}
