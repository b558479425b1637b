//! Expands host ranges such as `gpu[001-010]`, as Slurm writes them, and folds names back into
//! ranges without loss. It does no I/O.

use crate::types::{Error, Result};
use std::collections::BTreeMap;

pub const MAX_HOSTS: usize = 1_000_000;
const MAX_NAME: usize = 253;
/// A longer number might not fit into a `u64`.
const MAX_DIGITS: usize = 18;

pub fn too_many() -> Error {
    Error::usage(format!("that is more than {MAX_HOSTS} hosts"))
        .hint("check the ranges for a slip, or audit the fleet in parts")
}

/// Safe as an argument of ssh, and in the commands that an ssh configuration builds from it.
pub fn is_host_name(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-:@".contains(&byte);
    (1..=MAX_NAME).contains(&name.len())
        && !name.starts_with(['-', '@'])
        && name.bytes().all(is_allowed)
}

/// The patterns of a list, which commas, semicolons and spaces separate outside brackets.
pub fn patterns(list: &str) -> impl Iterator<Item = &str> {
    let mut in_brackets = false;
    let is_separator = move |letter: char| {
        match letter {
            '[' => in_brackets = true,
            ']' => in_brackets = false,
            _ => {}
        }
        !in_brackets && (letter.is_whitespace() || letter == ',' || letter == ';')
    };
    list.split(is_separator)
        .map(|pattern| pattern.trim_matches(['"', '\'']))
        .filter(|pattern| !pattern.is_empty())
}

/// One range between brackets, such as `001-010` or `15`.
struct Range {
    low: u64,
    high: u64,
    /// Each number is padded with zeros to the width of the first.
    width: usize,
}

fn parse_number(digits: &str) -> Option<u64> {
    if digits.len() > MAX_DIGITS || digits.starts_with('+') {
        return None;
    }
    digits.parse().ok()
}

fn parse_range(text: &str) -> Option<Range> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let range = Range {
        low: parse_number(first.trim())?,
        high: parse_number(last.trim())?,
        width: first.trim().len(),
    };
    if range.low > range.high {
        return None;
    }
    Some(range)
}

/// The numbers in `001-010,015`, of which there may be at most `room`.
fn expand_ranges(ranges: &str, room: usize) -> Result<Vec<String>> {
    let mut numbers = Vec::new();
    for text in ranges.split(',') {
        let Some(Range { low, high, width }) = parse_range(text) else {
            let message = format!("[{ranges:.60}] is not a range of numbers from low to high");
            return Err(Error::usage(message).hint("write ranges like gpu[001-010,015]"));
        };
        if high - low >= room.saturating_sub(numbers.len()) as u64 {
            return Err(too_many());
        }
        for number in low..=high {
            numbers.push(format!("{number:0width$}"));
        }
    }
    Ok(numbers)
}

/// The names in a pattern with any number of brackets, such as `rack[1-2]gpu[01-16]`.
/// Lengths and counts are checked first, so that a slip cannot take all memory.
fn expand_pattern(pattern: &str, room: usize) -> Result<Vec<String>> {
    let invalid = || {
        Error::usage(format!("`{pattern:.60}` is not a host name or range"))
            .hint("names have letters, digits and . _ - : only, and ranges read gpu[001-010]")
    };
    let mut names = vec![String::new()];
    let mut rest = pattern;
    while let Some((literal, opened)) = rest.split_once('[') {
        let (ranges, after) = opened.split_once(']').ok_or_else(invalid)?;
        if names[0].len() + literal.len() >= MAX_NAME {
            return Err(invalid());
        }
        let numbers = expand_ranges(ranges, room / names.len())?;
        let mut longer = Vec::new();
        for name in &names {
            for number in &numbers {
                longer.push(format!("{name}{literal}{number}"));
            }
        }
        names = longer;
        rest = after;
    }
    if rest.len() > MAX_NAME {
        return Err(invalid());
    }
    for name in &mut names {
        name.push_str(rest);
        if !is_host_name(name) {
            return Err(invalid());
        }
    }
    Ok(names)
}

/// Adds the hosts of a list, as long as there are at most `MAX_HOSTS` in all.
pub fn expand_into(hosts: &mut Vec<String>, list: &str) -> Result<()> {
    for pattern in patterns(list) {
        if hosts.len() >= MAX_HOSTS {
            return Err(too_many());
        }
        hosts.extend(expand_pattern(pattern, MAX_HOSTS - hosts.len())?);
    }
    Ok(())
}

pub fn expand(list: &str) -> Result<Vec<String>> {
    let mut hosts = Vec::new();
    expand_into(&mut hosts, list)?;
    Ok(hosts)
}

/// What stands before a name's last number, that number, and what follows it.
/// A name without a usable number is all prefix.
fn split_at_last_number(name: &str) -> (&str, &str, &str) {
    let through_number = name.trim_end_matches(|letter: char| !letter.is_ascii_digit());
    let prefix = through_number.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let digits = &through_number[prefix.len()..];
    if digits.is_empty() || digits.len() > MAX_DIGITS {
        return (name, "", "");
    }
    (prefix, digits, &name[through_number.len()..])
}

/// A key for sorting that puts gpu2 before gpu10.
pub fn order(name: &str) -> impl Ord {
    let (prefix, digits, suffix) = split_at_last_number(name);
    (prefix, suffix, digits.len(), digits)
}

/// Consecutive numbers, as they are written.
struct Run<'a> {
    first: &'a str,
    last: &'a str,
}

impl Run<'_> {
    /// The next number must be padded as the run's first is, or the range would not give it back.
    fn continues_with(&self, digits: &str) -> bool {
        let Ok(last) = self.last.parse::<u64>() else {
            return false;
        };
        format!("{:0width$}", last + 1, width = self.first.len()) == digits
    }
}

/// Turns sorted numbers into `1-3,7`.
fn fold_numbers(numbers: &[&str]) -> String {
    let mut runs: Vec<Run> = Vec::new();
    for digits in numbers {
        match runs.last_mut() {
            Some(run) if run.continues_with(digits) => run.last = digits,
            _ => runs.push(Run {
                first: digits,
                last: digits,
            }),
        }
    }
    let mut ranges = Vec::new();
    for Run { first, last } in runs {
        if first == last {
            ranges.push(first.to_owned());
        } else {
            ranges.push(format!("{first}-{last}"));
        }
    }
    ranges.join(",")
}

/// A short list that `expand` turns back into these names, folded at their last number.
pub fn fold<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut families: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for name in names {
        let (prefix, digits, suffix) = split_at_last_number(name);
        // A host called `gpu` cannot be part of `gpu[1-2]`.
        let family = (prefix, suffix, digits.is_empty());
        families.entry(family).or_default().push(digits);
    }
    let mut folded = Vec::new();
    for ((prefix, suffix, _), mut numbers) in families {
        numbers.sort_unstable_by_key(|digits| (digits.len(), *digits));
        numbers.dedup();
        match numbers[..] {
            [only] => folded.push(format!("{prefix}{only}{suffix}")),
            _ => folded.push(format!("{prefix}[{}]{suffix}", fold_numbers(&numbers))),
        }
    }
    folded.join(",")
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    #[test]
    fn padding_and_bracket_lists_survive() {
        for (list, count, folded) in [
            ("a001,a2", 2, "a[2,001]"),
            ("b04-[09-10]", 2, "b04-[09-10]"),
            (
                "n[001,003],r[1-2]n[01-02]",
                6,
                "n[001,003],r1n[01-02],r2n[01-02]",
            ),
            (
                "gpu[8-11].lan; login 10.0.0.[1-2]",
                7,
                "10.0.0.[1-2],gpu[8-11].lan,login",
            ),
        ] {
            let hosts = expand(list).unwrap();
            assert_eq!(
                (hosts.len(), fold(hosts.iter().map(String::as_str)).as_str()),
                (count, folded)
            );
        }
    }

    #[test]
    fn options_shell_text_and_huge_ranges_are_refused() {
        for list in [
            "-oProxyCommand=x",
            "a$(b)",
            "a[1",
            "a[2-1]",
            "a[]",
            "a[1-99999999999]",
            "a[1-9999]b[1-9999]",
        ] {
            assert!(expand(list).is_err(), "{list}");
        }
    }

    proptest::proptest! {
        #[test]
        fn folding_loses_nothing(
            mut names in proptest::collection::btree_set("[ab]{0,2}[019]{0,3}[.x]?[01]?", 0..40)
        ) {
            names.remove("");
            let again = expand(&fold(names.iter().map(String::as_str))).unwrap();
            proptest::prop_assert_eq!(again.len(), names.len());
            proptest::prop_assert_eq!(BTreeSet::from_iter(again), names);
        }

        #[test]
        fn any_text_gives_names_or_an_error(text in "[a0-9\\[\\],é -]{0,14}") {
            for name in expand(&text).unwrap_or_default() {
                proptest::prop_assert!(is_host_name(&name));
            }
        }
    }
}
