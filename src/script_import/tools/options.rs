//! Reads a tool's options and numbers.

use serde_json::Value;
use std::ops::RangeInclusive;

/// Pairs each option with its value, given as `-x 1`, `-x1`, `--name 1` or `--name=1`. The
/// `switches` take none. There is no result if a word is neither an option nor its value.
pub fn pairs<'a>(arguments: &[&'a str], switches: &[&str]) -> Option<Vec<(&'a str, &'a str)>> {
    let mut pairs = Vec::new();
    let mut words = arguments.iter().copied();
    while let Some(word) = words.next() {
        let pair = if switches.contains(&word) {
            (word, "")
        } else if word.starts_with("--") {
            word.split_once('=')
                .or_else(|| Some((word, words.next()?)))?
        } else if !word.starts_with('-') {
            return None;
        } else if word.len() > 2 {
            word.split_at_checked(2)?
        } else {
            (word, words.next()?)
        };
        pairs.push(pair);
    }
    Some(pairs)
}

/// The value of the last option that has one of these names.
pub fn value_of<'a>(pairs: &[(&str, &'a str)], names: &[&str]) -> Option<&'a str> {
    let pair = pairs.iter().rfind(|pair| names.contains(&pair.0))?;
    Some(pair.1)
}

/// A decimal number. One with a leading zero is refused, since some tools read it as octal.
pub fn integer(text: &str, range: RangeInclusive<u32>) -> Option<u32> {
    if text.len() > 1 && text.starts_with('0') {
        return None;
    }
    text.parse().ok().filter(|number| range.contains(number))
}

pub fn number(text: &str, range: RangeInclusive<u32>) -> Option<Value> {
    integer(text, range).map(Value::from)
}

pub fn mtu(text: &str) -> Option<Value> {
    number(text, 576..=65535)
}

pub fn word_of(text: &str, words: &[&str]) -> Option<Value> {
    words.contains(&text).then(|| text.into())
}
