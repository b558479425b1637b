//! Follows compound commands and redirections.

use super::flow::ShellWork;
use super::state::{ScopeKind, Shell};
use super::truth::Truth;
use super::variables::Variable;
use crate::script_import::marks::UNKNOWN;
use crate::script_import::syntax::tree::{Command, Part, Redirect, RunsAfter, Word};
use crate::script_import::tools;
use std::mem;

impl Shell {
    pub fn run(&mut self, command: &Command) {
        if !self.is_running() || !self.descend() {
            return;
        }
        match command {
            Command::Simple(simple) => {
                self.simple(simple);
                self.exit_on_error();
            }
            Command::Sequence(commands) => {
                if commands.is_empty() {
                    self.state.status = Truth::Yes;
                }
                for command in commands {
                    if !self.is_running() {
                        break;
                    }
                    self.run(command);
                }
            }
            Command::Chain(first, rest) => self.chain(first, rest),
            Command::Pipeline(stages) => self.pipeline(stages),
            Command::Not(inner) => {
                self.test(inner);
                if self.is_running() {
                    self.state.status = self.state.status.negated();
                }
            }
            Command::Subshell(inner) => self.in_subshell(&mut |shell| shell.run(inner)),
            Command::Redirected(inner, redirects, line) => {
                self.line = *line;
                self.redirected(redirects, &mut |shell| shell.run(inner));
            }
            Command::If(parts) => {
                self.test(&parts[0]);
                if self.is_running() {
                    self.branch(&mut |shell| shell.run(&parts[1]), &mut |shell| {
                        shell.run(&parts[2]);
                    });
                }
            }
            Command::For(name, words, body) => self.for_loop(name, words, body),
            Command::While(repeated) => self.while_loop(repeated),
            Command::Case(subject, arms) => {
                let subject = self.text(subject);
                self.case(&subject, arms);
            }
            Command::Function(name, body) => {
                self.set(&format!("{name}()"), Variable::Function(body.clone()));
                self.state.status = Truth::Yes;
            }
            Command::Arithmetic(expression) => {
                let expression = self.text(expression);
                let value = self.calculate(&expression);
                self.state.status = Truth::of(value.map(|number| number != 0));
                self.exit_on_error();
            }
            Command::Test(words) => {
                self.state.status = self.double_brackets(words);
                self.exit_on_error();
            }
        }
        self.ascend();
    }

    /// Runs a command whose failure the script deals with.
    pub fn test(&mut self, command: &Command) {
        let outer = mem::replace(&mut self.is_tested, true);
        self.run(command);
        self.is_tested = outer;
    }

    fn exit_on_error(&mut self) {
        let has_failed = self.state.status == Truth::No && self.is_running();
        if has_failed && self.state.exits_on_error && !self.is_tested {
            self.leave(ScopeKind::Process, 1);
        }
    }

    fn chain(&mut self, first: &Command, rest: &[(RunsAfter, Command)]) {
        self.test(first);
        for (index, (runs_after, command)) in rest.iter().enumerate() {
            if !self.is_running() {
                return;
            }
            let mut next = |shell: &mut Self| {
                if index + 1 == rest.len() {
                    shell.run(command);
                } else {
                    shell.test(command);
                }
            };
            match runs_after {
                RunsAfter::Success => self.branch(&mut next, &mut |_| {}),
                RunsAfter::Failure => self.branch(&mut |_| {}, &mut next),
            }
        }
    }

    fn pipeline(&mut self, stages: &[Command]) {
        let mut passed = self.state.input.clone();
        for stage in stages {
            let output = self.output_of(&mut |shell| {
                shell.in_subshell(&mut |shell| {
                    shell.state.input = passed.clone();
                    shell.run(stage);
                });
            });
            passed = output.into();
        }
        self.print(&passed);
    }

    fn case(&mut self, subject: &str, arms: &[(Vec<Word>, Command)]) {
        self.state.status = Truth::Yes;
        let Some(((patterns, body), later_arms)) = arms.split_first() else {
            return;
        };
        if !self.descend() {
            return;
        }
        let mut matches = Truth::No;
        for pattern in patterns {
            matches = matches.or(&self.matches(subject, pattern));
        }
        self.state.status = matches;
        self.branch(&mut |shell| shell.run(body), &mut |shell| {
            shell.case(subject, later_arms);
        });
        self.ascend();
    }

    pub fn redirected(&mut self, redirects: &[Redirect], action: ShellWork) {
        let line = self.line;
        let mut input = None;
        let mut file = None;
        for redirect in redirects {
            match redirect {
                Redirect::Output(path) => file = Some(self.words(std::slice::from_ref(path))),
                Redirect::OutputElsewhere => file = Some(Vec::new()),
                Redirect::InputText(text) => input = text.get().map(|word| self.text(word)),
                Redirect::Input(source) => {
                    input = Some(match &source[..] {
                        [Part::OutputAsFile(command)] => self.substitute(command),
                        _ => UNKNOWN.into(),
                    });
                }
                Redirect::Other => {}
            }
        }
        let outer_input = input.map(|text| mem::replace(&mut self.state.input, text.into()));
        if let Some(paths) = file {
            let text = self.output_of(action);
            self.line = line;
            match &paths[..] {
                [] => {}
                [path] => self.write_file(path, &text),
                _ => self.write_file(&format!("{}{UNKNOWN}", paths[0]), &text),
            }
        } else {
            action(self);
        }
        if let Some(outer) = outer_input {
            self.state.input = outer;
        }
    }

    pub fn write_file(&mut self, path: &str, text: &str) {
        let path = self.absolute(path);
        if self.spend(8 * text.len()) {
            self.record(tools::effect_of_write(&path, text));
        }
    }

    pub fn absolute(&mut self, path: &str) -> String {
        if path.starts_with('/') || path.starts_with(UNKNOWN) {
            return path.into();
        }
        format!("{}/{path}", self.text_of("PWD"))
    }

    /// What a command prints in a subshell.
    pub fn substitute(&mut self, command: &Command) -> String {
        let line = self.line;
        let output = self.output_of(&mut |shell| {
            shell.in_subshell(&mut |shell| {
                shell.state.exits_on_error = false;
                shell.run(command);
            });
        });
        self.line = line;
        self.substitutions += 1;
        output
    }
}
