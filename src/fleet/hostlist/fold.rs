//! Folds host names into ranges such as `gpu[001-010]`, and sorts them by number.

use super::pattern::MAX_DIGITS;
use std::collections::BTreeMap;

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
