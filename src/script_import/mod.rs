//! Reads the settings out of a site's shell scripts, without running them. It does no I/O.
//!
//! `syntax` parses a script, and `shell` follows it as bash would, as far as the script alone
//! tells. `tools` says what each command sets, `ledger` keeps the last values, and `assemble` makes
//! a configuration of them. Whatever is in doubt on the way is left out, and its line is listed.

mod assemble;
mod effect;
mod ledger;
mod marks;
mod shell;
mod syntax;
#[cfg(test)]
mod tests;
mod tools;

use crate::agent::config::draft::Draft;
use effect::Reason;
use ledger::Ledger;
use serde::Serialize;

/// How much of a line is repeated in the list.
const QUOTED_CHARACTERS: usize = 200;

/// A line that may set something which the configuration does not hold.
#[derive(Debug, Clone, Serialize)]
pub struct Skipped {
    pub file: String,
    pub line: usize,
    pub text: String,
    pub reason: String,
}

impl std::fmt::Display for Skipped {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self {
            file,
            line,
            text,
            reason,
        } = self;
        write!(out, "{file}:{line}: {text}  # {reason}")
    }
}

pub struct Script {
    pub name: String,
    pub text: String,
}

#[derive(Debug, Default)]
pub struct Import {
    pub draft: Draft,
    pub not_understood: Vec<Skipped>,
}

impl Import {
    pub fn of(scripts: &[Script]) -> Self {
        let mut ledger = Ledger::default();
        let mut failures = Vec::new();
        for (number, script) in scripts.iter().enumerate() {
            match shell::follow(&script.text) {
                Ok(steps) => {
                    for step in steps {
                        ledger.record(number, step);
                    }
                }
                Err(error) => {
                    let last_line = script.text.lines().count();
                    let place = (number, error.line.min(last_line));
                    ledger.listed.add(&[place], Reason::ScriptUnread);
                    failures.push((place, error.cause));
                    for line in lines_of_code(&script.text) {
                        ledger.listed.add(&[(number, line)], Reason::ScriptUnread);
                    }
                }
            }
        }
        let mut listed = std::mem::take(&mut ledger.listed);
        let draft = assemble::draft(&ledger, &mut listed);
        let mut not_understood = Vec::new();
        for (number, script) in scripts.iter().enumerate() {
            let lines: Vec<_> = script.text.lines().collect();
            for (place, reason) in listed.0.iter().filter(|entry| entry.0.0 == number) {
                not_understood.push(Skipped {
                    file: script.name.clone(),
                    line: place.1,
                    text: quote(lines.get(place.1.saturating_sub(1)..).unwrap_or_default()),
                    reason: match failures.iter().find(|failure| failure.0 == *place) {
                        Some((_, cause)) => format!("{cause}, so {}", reason.text()),
                        None => reason.text().into(),
                    },
                });
            }
        }
        Self {
            draft,
            not_understood,
        }
    }
}

/// The numbers of the lines that look relevant, in a script that cannot be followed.
fn lines_of_code(text: &str) -> Vec<usize> {
    let mut numbers = Vec::new();
    for (index, line) in text.lines().enumerate() {
        if !line.trim_start().starts_with('#') && tools::is_relevant(line) {
            numbers.push(index + 1);
        }
    }
    numbers
}

/// The first of `lines`, joined with those that continue it.
fn quote(lines: &[&str]) -> String {
    let mut text = String::new();
    for line in lines.iter().take(QUOTED_CHARACTERS) {
        let continued = line.strip_suffix('\\');
        text.extend(
            continued
                .unwrap_or(line)
                .trim()
                .chars()
                .take(QUOTED_CHARACTERS),
        );
        if continued.is_none() || text.len() >= QUOTED_CHARACTERS {
            break;
        }
        text.push(' ');
    }
    text.chars().take(QUOTED_CHARACTERS).collect()
}
