//! Progress and errors, on stderr.

use crate::types::{Error, Progress, text};
use console::Style;
use indicatif::{ProgressBar, ProgressStyle};
use std::io::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};

fn say(label: &str, style: Style, message: &str) {
    let line = format!(
        "{}{}\n",
        style.for_stderr().apply_to(label),
        text::printable(message)
    );
    // With the terminal gone, the work still has to finish.
    let _ = std::io::stderr().write_all(line.as_bytes());
}

pub fn print_error(error: &Error) {
    say("error: ", Style::new().red().bold(), &error.message);
    error
        .hint
        .iter()
        .for_each(|hint| say(" hint: ", Style::new().cyan(), hint));
}

pub struct Terminal {
    quiet: bool,
    verbose: bool,
    bar: Mutex<Option<ProgressBar>>,
}

impl Terminal {
    pub fn new(quiet: bool, verbose: bool) -> Self {
        Self {
            quiet,
            verbose,
            bar: Mutex::default(),
        }
    }

    fn bar(&self) -> MutexGuard<'_, Option<ProgressBar>> {
        self.bar.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn line(&self, label: &str, style: Style, message: &str) {
        match &*self.bar() {
            _ if self.quiet => (),
            Some(bar) => bar.suspend(|| say(label, style, message)),
            None => say(label, style, message),
        }
    }
}

impl Progress for Terminal {
    fn step(&self, message: &str) {
        self.line("", Style::new(), message);
    }

    fn warn(&self, message: &str) {
        self.line("warning: ", Style::new().yellow().bold(), message);
    }

    fn detail(&self, message: &str) {
        if self.verbose {
            self.line("  ", Style::new(), message);
        }
    }

    fn advance(&self, label: &str, done: u64, total: Option<u64>) {
        if self.quiet {
            return;
        }
        let mut bar = self.bar();
        let bar = bar.get_or_insert_with(|| {
            let template = if total.is_some() {
                "{bar:30} {percent:>3}% {msg}"
            } else {
                "{spinner} {msg}"
            };
            let style = ProgressStyle::with_template(template)
                .unwrap_or_else(|_| ProgressStyle::default_bar());
            total
                .map_or_else(ProgressBar::no_length, ProgressBar::new)
                .with_style(style)
        });
        bar.set_message(text::printable(label));
        bar.set_position(done);
    }

    fn finish(&self) {
        self.bar().take().inspect(|bar| bar.finish_and_clear());
    }
}
