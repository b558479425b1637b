//! Helpers that format text for people, and that keep foreign text harmless.

use std::fmt::Display;

/// How alike two names must be, from 0 to 1, before one is offered in place of the other.
const MIN_LIKENESS: f64 = 0.78;

/// Makes foreign text safe for a terminal or a log: no escapes, line breaks or reordering marks.
pub fn printable(text: &str) -> String {
    let reorders = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars()
        .map(|c| match c {
            '\t' | '\n' | '\r' => ' ',
            c if c.is_control() || reorders(c) => '\u{fffd}',
            c => c,
        })
        .collect()
}

pub fn join<T: Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    let texts: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    texts.join(separator)
}

/// Joins the first `most` items, and counts the rest: "a, b, and 3 more".
pub fn join_first<T: Display>(items: &[T], most: usize, separator: &str) -> String {
    let shown = join(items.iter().take(most), separator);
    if items.len() <= most {
        return shown;
    }
    format!("{shown}{separator}and {} more", items.len() - most)
}

/// "1 NIC", "2 NICs".
pub fn count(number: usize, noun: &str) -> String {
    match number {
        1 => format!("1 {noun}"),
        _ => format!("{number} {noun}s"),
    }
}

/// The name that an enum's variant has in JSON and in configuration files.
pub fn name_of(value: impl serde::Serialize) -> String {
    match serde_json::to_value(value) {
        Ok(serde_json::Value::String(name)) => name,
        _ => String::new(),
    }
}

/// The candidate that `typed` most likely meant.
pub fn closest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase().replace('-', "_");
    let mut best = None;
    let mut best_likeness = MIN_LIKENESS;
    for candidate in candidates {
        let likeness = strsim::jaro_winkler(&typed, &candidate.replace('-', "_"));
        if likeness > MIN_LIKENESS && likeness >= best_likeness {
            best = Some(candidate);
            best_likeness = likeness;
        }
    }
    best
}

/// One word for a POSIX shell.
pub fn shell_word(text: &str) -> String {
    shlex::try_quote(&printable(text))
        .map(Into::into)
        .unwrap_or_default()
}

/// The current time, to the second.
pub fn now() -> jiff::Timestamp {
    let now = jiff::Timestamp::now();
    jiff::Timestamp::from_second(now.as_second()).unwrap_or(now)
}

/// Text for SVG or HTML content.
pub fn markup_safe(text: &str) -> String {
    printable(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace(['\u{fffe}', '\u{ffff}'], "")
}
