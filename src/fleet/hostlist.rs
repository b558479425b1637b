//! Slurm-style host ranges, expanded and folded without loss.

use crate::types::{Error, Result};
use std::collections::BTreeMap;

pub const MAX_HOSTS: usize = 1_000_000;
const MAX_NAME: usize = 253;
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
    let mut inside = false;
    let separates = move |letter: char| {
        inside = (inside || letter == '[') && letter != ']';
        !inside && (letter.is_whitespace() || ",;".contains(letter))
    };
    list.split(separates)
        .map(|pattern| pattern.trim_matches(['"', '\'']))
        .filter(|pattern| !pattern.is_empty())
}

fn numbers(ranges: &str, room: usize) -> Result<Vec<String>> {
    let mut found = Vec::new();
    for range in ranges.split(',') {
        let (first, last) = range
            .split_once('-')
            .map_or((range.trim(), range.trim()), |(first, last)| {
                (first.trim(), last.trim())
            });
        let number = |digits: &str| {
            digits
                .parse::<u64>()
                .ok()
                .filter(|_| digits.len() <= MAX_DIGITS && !digits.starts_with('+'))
        };
        let (low, high) = number(first)
            .zip(number(last))
            .filter(|(low, high)| low <= high)
            .ok_or_else(|| {
                Error::usage(format!(
                    "[{ranges:.60}] is not a range of numbers from low to high"
                ))
                .hint("write ranges like gpu[001-010,015]")
            })?;
        if high - low >= room.saturating_sub(found.len()) as u64 {
            return Err(too_many());
        }
        found.extend((low..=high).map(|number| format!("{number:0width$}", width = first.len())));
    }
    Ok(found)
}

fn expand_pattern(pattern: &str, room: usize) -> Result<Vec<String>> {
    let invalid = || {
        Error::usage(format!("`{pattern:.60}` is not a host name or range"))
            .hint("names have letters, digits and . _ - : only, and ranges read gpu[001-010]")
    };
    let (mut names, mut rest) = (vec![String::new()], pattern);
    while let Some((before, inside)) = rest.split_once('[') {
        let (ranges, after) = inside
            .split_once(']')
            .filter(|_| names[0].len() + before.len() < MAX_NAME)
            .ok_or_else(invalid)?;
        let numbers = numbers(ranges, room / names.len())?;
        names = names
            .iter()
            .flat_map(|name| {
                numbers
                    .iter()
                    .map(move |number| format!("{name}{before}{number}"))
            })
            .collect();
        rest = after;
    }
    if rest.len() > MAX_NAME {
        return Err(invalid());
    }
    names.iter_mut().for_each(|name| name.push_str(rest));
    if names.iter().all(|name| is_host_name(name)) {
        Ok(names)
    } else {
        Err(invalid())
    }
}

pub fn expand_into(hosts: &mut Vec<String>, list: &str) -> Result<()> {
    for pattern in patterns(list) {
        let room = MAX_HOSTS
            .checked_sub(hosts.len())
            .filter(|room| *room > 0)
            .ok_or_else(too_many)?;
        hosts.extend(expand_pattern(pattern, room)?);
    }
    Ok(())
}

pub fn expand(list: &str) -> Result<Vec<String>> {
    let mut hosts = Vec::new();
    expand_into(&mut hosts, list).map(|()| hosts)
}

/// A name around its last number.
fn parts(name: &str) -> (&str, &str, &str) {
    let head = name.trim_end_matches(|letter: char| !letter.is_ascii_digit());
    let prefix = head.trim_end_matches(|letter: char| letter.is_ascii_digit());
    match &head[prefix.len()..] {
        digits if digits.is_empty() || digits.len() > MAX_DIGITS => (name, "", ""),
        digits => (prefix, digits, &name[head.len()..]),
    }
}

/// Puts gpu2 before gpu10.
pub fn order(name: &str) -> (&str, &str, usize, &str) {
    let (prefix, digits, suffix) = parts(name);
    (prefix, suffix, digits.len(), digits)
}

pub fn fold<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut families: BTreeMap<_, Vec<&str>> = BTreeMap::new();
    for (prefix, digits, suffix) in names.into_iter().map(parts) {
        families
            .entry((prefix, suffix, digits.is_empty()))
            .or_default()
            .push(digits);
    }
    let fold_family = |((prefix, suffix, _), mut numbers): ((&str, &str, bool), Vec<&str>)| {
        numbers.sort_unstable_by_key(|digits| (digits.len(), *digits));
        numbers.dedup();
        let mut runs: Vec<(&str, &str)> = Vec::new();
        for digits in &numbers {
            // The next in a run is written as wide as the run's first.
            let follows = |first: &str, last: &str| {
                last.parse::<u64>().is_ok_and(|last| {
                    format!("{:0width$}", last + 1, width = first.len()) == *digits
                })
            };
            match runs.last_mut() {
                Some((first, last)) if follows(first, last) => *last = digits,
                _ => runs.push((digits, digits)),
            }
        }
        let ranges: Vec<_> = runs
            .iter()
            .map(|(first, last)| {
                if first == last {
                    (*first).into()
                } else {
                    format!("{first}-{last}")
                }
            })
            .collect();
        if numbers.len() == 1 {
            format!("{prefix}{}{suffix}", numbers[0])
        } else {
            format!("{prefix}[{}]{suffix}", ranges.join(","))
        }
    };
    families
        .into_iter()
        .map(fold_family)
        .collect::<Vec<_>>()
        .join(",")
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
        fn folding_loses_nothing(names in proptest::collection::btree_set("[ab]{0,2}[019]{0,3}[.x]?[01]?", 0..40)) {
            let names: BTreeSet<String> = names.into_iter().filter(|name| !name.is_empty()).collect();
            let again = expand(&fold(names.iter().map(String::as_str))).unwrap();
            proptest::prop_assert_eq!(again.len(), names.len());
            proptest::prop_assert_eq!(BTreeSet::from_iter(again), names);
        }

        #[test]
        fn any_text_gives_names_or_an_error(text in "[a0-9\\[\\],é -]{0,14}") {
            proptest::prop_assert!(expand(&text).unwrap_or_default().iter().all(|name| is_host_name(name)));
        }
    }
}
