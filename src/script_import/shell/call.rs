//! Follows a simple command to a function, a builtin or a program.

use super::state::{ScopeKind, Shell};
use super::truth::Truth;
use super::variables::Variable;
use super::{programs, sysfs};
use crate::script_import::effect::{Effect, Reason};
use crate::script_import::marks::{self, Count, UNKNOWN};
use crate::script_import::syntax::tree::{self, Command, Simple};
use crate::script_import::syntax::{self, Lines};
use crate::script_import::tools;

/// Programs that are taken to succeed, beside the tools that are read.
const SUCCEEDING: [&str; 8] = [
    "modprobe", "sleep", "mkdir", "logger", "touch", "mst", "echo", "printf",
];

pub fn base_name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}

/// The command that `sudo` and its like go on to run.
pub fn without_wrappers<'a>(mut words: &'a [&'a str]) -> &'a [&'a str] {
    while let [program, arguments @ ..] = words {
        words = match (base_name(program), arguments) {
            ("command", ["-v" | "-V", ..]) => break,
            ("sudo", ["-u", "root", rest @ ..] | ["-E" | "-n" | "-S" | "-i" | "--", rest @ ..])
            | ("timeout", [_, rest @ ..])
            | ("sudo" | "env" | "command" | "builtin" | "exec" | "nohup" | "time", rest) => rest,
            ("python" | "python2" | "python3", [script, ..]) if base_name(script) == "mlnx_qos" => {
                arguments
            }
            _ => break,
        };
    }
    words
}

impl Shell {
    pub fn simple(&mut self, simple: &Simple) {
        simple.was_reached.set(true);
        self.line = simple.line;
        let words = self.words(&simple.words);
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        self.redirected(&simple.redirects, &mut |shell| match words[..] {
            [] => shell.assign_only(simple),
            [builtin, ref arguments @ ..] if tree::is_declaration(builtin) => {
                shell.declare(builtin, arguments, &simple.assignments);
            }
            _ => {
                let mut hidden = Vec::new();
                for assignment in &simple.assignments {
                    hidden.push((&assignment.name, shell.get(&assignment.name)));
                    shell.assign(assignment);
                }
                shell.call(&words);
                for (name, variable) in hidden.into_iter().rev() {
                    shell.put_back(name, variable);
                }
            }
        });
    }

    /// The status is that of the last substitution, if there is one.
    fn assign_only(&mut self, simple: &Simple) {
        let substitutions = self.substitutions;
        for assignment in &simple.assignments {
            self.assign(assignment);
        }
        if self.substitutions == substitutions {
            self.state.status = Truth::Yes;
        }
    }

    fn call(&mut self, words: &[&str]) {
        match self.get(&format!("{}()", words[0])).as_deref() {
            Some(Variable::Function(body)) => return self.call_function(body, &words[1..]),
            Some(_) => return self.run_unseen_code(),
            None => {}
        }
        let [program, arguments @ ..] = without_wrappers(words) else {
            self.state.status = Truth::Yes;
            return;
        };
        let program = base_name(program);
        if !self.builtin(program, arguments) {
            self.program(program, arguments);
        }
        if words[0] == "exec" {
            self.leave(ScopeKind::Process, 1);
        }
    }

    fn call_function(&mut self, body: &Command, arguments: &[&str]) {
        let outer = (self.get("@"), self.calling_line);
        // A function such as `run() { "$@"; }` would otherwise be listed by a line that says nothing.
        if arguments.len() > 1 && tools::is_relevant(&arguments.join(" ")) {
            self.calling_line.get_or_insert(self.line);
        }
        self.set("@", Variable::array(arguments));
        self.within(ScopeKind::Function, &mut |shell| shell.run(body));
        self.put_back("@", outer.0);
        self.calling_line = outer.1;
    }

    fn program(&mut self, program: &str, arguments: &[&str]) {
        let input = self.state.input.clone();
        if !self.spend(input.len()) {
            return;
        }
        match (program, arguments) {
            ("sh" | "bash", ["-c" | "-ec", code]) => return self.other_shell(code),
            ("tee", _) => return self.tee(arguments, &input),
            _ => {}
        }
        let effect = tools::effect_of(program, arguments);
        let sets_known_values = effect.writes.iter().all(|write| write.value.is_some());
        let is_setting = !effect.writes.is_empty() && sets_known_values;
        let output = programs::output(program, arguments, &input);
        let is_any_change = tools::READ.contains(&program) && !effect.is_nothing();
        self.state.status = match (program, arguments) {
            ("ip", ["link", "show", name] | ["link", "show", "dev", name]) => {
                sysfs::exists(&format!("/sys/class/net/{name}"))
            }
            ("ip", [_, "set", ..]) => Truth::Yes,
            _ if is_setting || (is_any_change && effect.writes.is_empty()) => Truth::Yes,
            _ if output.is_some() || SUCCEEDING.contains(&program) => Truth::Yes,
            _ => Truth::Unknown,
        };
        self.record(effect);
        if program != "sleep" {
            self.print(output.as_deref().unwrap_or(UNKNOWN));
        }
    }

    fn tee(&mut self, arguments: &[&str], input: &str) {
        for path in arguments.iter().filter(|word| !word.starts_with('-')) {
            self.write_file(&marks::with_lists_as(path, Count::One), input);
        }
        self.print(input);
        self.state.status = Truth::Yes;
    }

    /// Which variables the new shell gets depends on `export` and on sudo's rules.
    fn other_shell(&mut self, code: &str) {
        self.in_subshell(&mut |shell| {
            shell.forget_variables();
            shell.set("@", Variable::array(&[]));
            shell.state.exits_on_error = false;
            shell.evaluate(code);
        });
    }

    pub fn evaluate(&mut self, code: &str) {
        if !self.spend(20 * code.len()) {
            return;
        }
        let line = self.line;
        match syntax::parse(code, Lines::AllOn(line)) {
            Ok(script) => self.run(&script.body),
            Err(_) => self.run_unseen_code(),
        }
        if marks::has_unknown(code) {
            self.forget_variables();
        }
    }

    pub fn run_unseen_code(&mut self) {
        self.record(Effect::left_out(Reason::OtherCode));
        self.forget_variables();
        self.print(UNKNOWN);
        self.state.status = Truth::Unknown;
    }
}
