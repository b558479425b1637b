//! Follows the builtins that change the shell itself.

use super::state::{ScopeKind, Shell};
use super::truth::Truth;
use super::variables::{Values, Variable};
use super::{conditions, programs};
use crate::script_import::marks::{self, Count, UNKNOWN, UNKNOWN_WORDS};

/// Files that scripts read in, and that set nothing which concerns a NIC.
const SYSTEM_FILES: [&str; 5] = [
    "/etc/os-release",
    "/etc/profile",
    "/etc/init.d/functions",
    "/etc/rc.d/init.d/functions",
    "/lib/lsb/init-functions",
];

impl Shell {
    /// Returns whether the command is such a builtin.
    pub fn builtin(&mut self, name: &str, arguments: &[&str]) -> bool {
        let last_status = std::mem::replace(&mut self.state.status, Truth::Yes);
        match (name, arguments) {
            (":" | "true" | "wait", _) => {}
            ("false", _) => self.state.status = Truth::No,
            ("[", [test @ .., "]"]) | ("test", test) => self.state.status = conditions::test(test),
            ("exit" | "return", _) => {
                self.state.status = match arguments.first() {
                    Some(code) => Truth::of(code.parse::<u8>().ok().map(|code| code == 0)),
                    None => last_status,
                };
                let kind = if name == "exit" {
                    ScopeKind::Process
                } else {
                    ScopeKind::Function
                };
                self.leave(kind, 1);
            }
            ("break" | "continue", _) => {
                let kind = if name == "break" {
                    ScopeKind::Loop
                } else {
                    ScopeKind::Round
                };
                match arguments.first().map_or(Ok(1), |levels| levels.parse()) {
                    Ok(levels @ 1..) => self.leave(kind, levels),
                    _ => self.give_up("it is not known how many loops this leaves"),
                }
            }
            ("shift", _) => self.shift(arguments.first().unwrap_or(&"1")),
            ("set", _) => self.set_options(arguments),
            ("unset", _) => self.unset(arguments),
            ("let", _) => {
                for expression in arguments {
                    let value = self.calculate(expression);
                    self.state.status = Truth::of(value.map(|number| number != 0));
                }
            }
            ("cd" | "pushd", [folder]) if *folder != "-" => {
                let folder = self.absolute(folder);
                self.set_text("PWD", &folder);
            }
            ("cd" | "pushd" | "popd", _) => self.set("PWD", Variable::Unknown),
            ("read", _) => self.read(arguments),
            ("mapfile" | "readarray", [options @ .., name]) => self.read_lines(options, name),
            ("printf", ["-v", name, rest @ ..]) => {
                let text = programs::output("printf", rest, "");
                self.set_text(name, text.as_deref().unwrap_or(UNKNOWN));
            }
            ("getopts", [_, name, ..]) => {
                for name in [name, "OPTARG", "OPTIND"] {
                    self.set(name, Variable::Unknown);
                }
                self.state.status = Truth::Unknown;
            }
            ("eval", _) => self.evaluate(&arguments.join(" ")),
            ("." | "source", [file]) if SYSTEM_FILES.contains(file) => {}
            ("." | "source", _) => self.run_unseen_code(),
            ("alias", _) => self.give_up("aliases are not supported"),
            _ => return false,
        }
        true
    }

    fn shift(&mut self, count: &str) {
        let Some(arguments) = self.get("@") else {
            return;
        };
        let arguments = arguments.all();
        let count = count.parse().unwrap_or(usize::MAX);
        let mut dropped = arguments.iter().take(count);
        if count == usize::MAX || dropped.any(|word| marks::hides_words(word)) {
            return self.set("@", Variable::Unknown);
        }
        match arguments.get(count..) {
            Some(rest) => self.set("@", Variable::array(rest)),
            None => self.state.status = Truth::No,
        }
    }

    fn set_options(&mut self, arguments: &[&str]) {
        for (place, word) in arguments.iter().enumerate() {
            let before = arguments[..place].last().copied().unwrap_or_default();
            if *word == "--" {
                return self.set("@", Variable::array(&arguments[place + 1..]));
            } else if word.starts_with(['-', '+']) {
                if word.contains('e') {
                    self.state.exits_on_error = word.starts_with('-');
                }
            } else if !before.ends_with('o') {
                return self.set("@", Variable::array(&arguments[place..]));
            } else if *word == "errexit" {
                self.state.exits_on_error = before.starts_with('-');
            }
        }
    }

    fn unset(&mut self, arguments: &[&str]) {
        for word in arguments.iter().filter(|word| !word.starts_with('-')) {
            match word.split_once(|next| next == '[' || marks::is_mark(next)) {
                _ if arguments[0] == "-f" => self.put_back(&format!("{word}()"), None),
                Some(("", _)) => self.forget_variables(),
                Some((array, _)) => self.set(array, Variable::Unknown),
                None => self.set(word, Variable::Values(Values::default())),
            }
        }
    }

    fn read_lines(&mut self, options: &[&str], name: &str) {
        let input = std::mem::replace(&mut self.state.input, "".into());
        if options != ["-t"] || marks::has(&input, Count::Words) || !self.spend(8 * input.len()) {
            return self.set(name, Variable::Unknown);
        }
        let input = marks::with_lists_as(&input, Count::Words).replace(UNKNOWN, UNKNOWN_WORDS);
        self.set(name, Variable::array(&input.lines().collect::<Vec<_>>()));
    }

    fn read(&mut self, arguments: &[&str]) {
        let (options, mut names): (Vec<&str>, Vec<&str>) =
            arguments.iter().partition(|word| word.starts_with('-'));
        let options = options.concat();
        if names.is_empty() {
            names.push("REPLY");
        }
        let input = self.state.input.clone();
        let (line, rest) = input.split_once('\n').unwrap_or((&input, ""));
        let separators = self.separators();
        let is_opaque = marks::has_unknown(&line.replace(&format!("({UNKNOWN})"), ""))
            || marks::has_list(line)
            || line.contains('\\')
            || !marks::is_known(&separators);
        if is_opaque || options.contains(|letter| !"-ra".contains(letter)) {
            for name in names {
                self.set(name, Variable::Unknown);
            }
            self.state.input = UNKNOWN.into();
            self.state.status = Truth::Unknown;
            return;
        }
        if !self.spend(input.len() + 8 * line.len()) {
            return;
        }
        self.state.status = Truth::of(Some(input.contains('\n')));
        self.state.input = rest.into();
        if options.contains('a') {
            let fields = fields(line, &separators, usize::MAX);
            return self.set(names[0], Variable::array(&fields));
        }
        let fields = fields(line, &separators, names.len());
        for (place, name) in names.iter().enumerate() {
            self.set_text(name, fields.get(place).unwrap_or(&""));
        }
    }
}

/// Splits a line as `read` does. The last of the `most` fields takes the rest.
fn fields<'a>(line: &'a str, separators: &str, most: usize) -> Vec<&'a str> {
    let is_separator = |character| separators.contains(character);
    let is_blank = |character: char| character.is_whitespace() && is_separator(character);
    let mut fields = Vec::new();
    let mut rest = line.trim_matches(is_blank);
    while !rest.is_empty() {
        let end = rest.find(is_separator).filter(|_| fields.len() + 1 < most);
        let (field, after) = rest.split_at(end.unwrap_or(rest.len()));
        fields.push(field);
        let after = after.trim_start_matches(is_blank);
        rest = after.strip_prefix(is_separator).unwrap_or(after);
        rest = rest.trim_start_matches(is_blank);
    }
    fields
}
