//! Shows progress, warnings and errors. It writes only to stderr.

use crate::sys::systemd;
use crate::types::{Error, Progress, text};
use console::Style;
use indicatif::{ProgressBar, ProgressStyle};
use std::io::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// These are syslog's priorities.
#[derive(Clone, Copy)]
enum Level {
    Error = 3,
    Warning = 4,
    Step = 6,
    Detail = 7,
}

fn say(level: Level, label: &str, style: Style, message: &str) {
    let mut priority = String::new();
    if systemd::stderr_is_the_journal() {
        priority = format!("<{}>", level as u8);
    }
    let line = format!(
        "{priority}{}{}\n",
        style.for_stderr().apply_to(label),
        text::printable(message)
    );
    // With the terminal gone, the work still has to finish.
    let _ = std::io::stderr().write_all(line.as_bytes());
}

pub fn print_error(error: &Error) {
    say(
        Level::Error,
        "error: ",
        Style::new().red().bold(),
        &error.message,
    );
    for line in &error.output {
        say(Level::Error, "         ", Style::new(), line);
    }
    if let Some(state) = &error.state {
        say(Level::Error, "state: ", Style::new().cyan(), state);
    }
    if let Some(hint) = &error.hint {
        say(Level::Error, " hint: ", Style::new().cyan(), hint);
    }
}

/// A bar if the total is known, and otherwise a spinner.
fn new_bar(total: Option<u64>) -> ProgressBar {
    let (bar, template) = match total {
        Some(total) => (ProgressBar::new(total), "{bar:30} {percent:>3}% {msg}"),
        None => (ProgressBar::no_length(), "{spinner} {msg}"),
    };
    match ProgressStyle::with_template(template) {
        Ok(style) => bar.with_style(style),
        Err(_) => bar,
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Verbosity {
    Quiet,
    Normal,
    Verbose,
}

pub struct Terminal {
    verbosity: Verbosity,
    bar: Mutex<Option<ProgressBar>>,
}

impl Terminal {
    pub fn new(verbosity: Verbosity) -> Self {
        Self {
            verbosity,
            bar: Mutex::default(),
        }
    }

    fn bar(&self) -> MutexGuard<'_, Option<ProgressBar>> {
        self.bar.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn line(&self, level: Level, label: &str, style: Style, message: &str) {
        if self.verbosity == Verbosity::Quiet {
            return;
        }
        match &*self.bar() {
            Some(bar) => bar.suspend(|| say(level, label, style, message)),
            None => say(level, label, style, message),
        }
    }
}

impl Progress for Terminal {
    fn step(&self, message: &str) {
        self.line(Level::Step, "", Style::new(), message);
    }

    fn warn(&self, message: &str) {
        self.line(
            Level::Warning,
            "warning: ",
            Style::new().yellow().bold(),
            message,
        );
    }

    fn detail(&self, message: &str) {
        if self.verbosity == Verbosity::Verbose {
            self.line(Level::Detail, "  ", Style::new(), message);
        }
    }

    fn advance(&self, label: &str, done: u64, total: Option<u64>) {
        if self.verbosity == Verbosity::Quiet {
            return;
        }
        let mut bar = self.bar();
        let bar = bar.get_or_insert_with(|| new_bar(total));
        bar.set_message(text::printable(label));
        bar.set_position(done);
    }

    fn finish(&self) {
        if let Some(bar) = self.bar().take() {
            bar.finish_and_clear();
        }
    }
}
