//! Expands host ranges such as `gpu[001-010]`, as Slurm writes them, and folds names back into
//! ranges without loss. It does no I/O.

use crate::types::{Error, Result};
use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;

pub const MAX_HOSTS: usize = 1_000_000;
const MAX_NAME: usize = 253;
/// A longer number might not fit into a `u64`.
const MAX_DIGITS: usize = 18;
const MAX_NAME_BYTES: usize = 24 << 20;
/// Each mention of a host is one unit of work, and one more for each `WORK_UNIT` bytes of its name.
const MAX_WORK: usize = 4_000_000;
const WORK_UNIT: usize = 64;
const LARGE_RANGE: usize = 1000;
const IN_PARTS: &str = "check the ranges for a typing mistake, or audit the fleet in parts";

pub fn too_many() -> Error {
    Error::usage(format!("that is more than {MAX_HOSTS} hosts")).hint(IN_PARTS)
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
    step: u64,
    /// Each number is padded with zeros to the width of the first. It is `None` for letters.
    width: Option<usize>,
}

fn parse_number(digits: &str) -> Option<u64> {
    if digits.len() > MAX_DIGITS || digits.starts_with('+') {
        return None;
    }
    digits.parse().ok()
}

impl Range {
    /// Reads Slurm's `1-9`, ClusterShell's `1-9/2`, and Ansible's `1:9`, `1:9:2` and `a:f`.
    fn parse(text: &str) -> Option<Self> {
        let (first, rest) = text.split_once(['-', ':']).unwrap_or((text, text));
        let (last, step) = rest.split_once(['/', ':']).unwrap_or((rest, "1"));
        let (first, last) = (first.trim(), last.trim());
        let (low, high, width) = match (first.as_bytes(), last.as_bytes()) {
            (&[low], &[high]) if low.is_ascii_alphabetic() && text.contains(':') => {
                (low.into(), high.into(), None)
            }
            _ => (parse_number(first)?, parse_number(last)?, Some(first.len())),
        };
        let step = parse_number(step.trim())?;
        if low > high || step == 0 {
            return None;
        }
        Some(Self {
            low,
            high,
            step,
            width,
        })
    }

    fn count(&self) -> u64 {
        (self.high - self.low) / self.step + 1
    }

    fn write(&self, position: u64, name: &mut String) {
        let number = self.low + position * self.step;
        match self.width {
            Some(width) => drop(write!(name, "{number:0width$}")),
            None => name.push(char::from(number as u8)),
        }
    }
}

/// A name with any number of brackets, such as `rack[1-2]gpu[01-16]`. Its size is known before
/// any name is made, so that a slip cannot take all memory.
struct Pattern<'a> {
    text: &'a str,
    /// Each pair of brackets, with the text before it.
    brackets: Vec<(&'a str, Vec<Range>)>,
    ending: &'a str,
    count: usize,
}

fn invalid(pattern: &str) -> Error {
    Error::usage(format!("`{pattern:.60}` is not a host name or range")).hint(format!(
        "names have at most {MAX_NAME} letters, digits and . _ - : and ranges read gpu[001-010]"
    ))
}

impl<'a> Pattern<'a> {
    fn parse(text: &'a str) -> Result<Self> {
        let mut pattern = Self {
            text,
            brackets: Vec::new(),
            ending: text,
            count: 1,
        };
        while let Some((literal, opened)) = pattern.ending.split_once('[') {
            let (listed, after) = opened.split_once(']').ok_or_else(|| invalid(text))?;
            if pattern.brackets.len() == MAX_NAME {
                return Err(invalid(text));
            }
            let mut ranges = Vec::new();
            let mut count = 0;
            for written in listed.split(',') {
                let Some(range) = Range::parse(written) else {
                    let message = format!("[{listed:.60}] is not a range from low to high");
                    return Err(Error::usage(message).hint("write ranges like gpu[001-010,015]"));
                };
                count += range.count();
                if count > (MAX_HOSTS / pattern.count) as u64 {
                    return Err(too_many());
                }
                ranges.push(range);
            }
            pattern.count *= count as usize;
            pattern.brackets.push((literal, ranges));
            pattern.ending = after;
        }
        Ok(pattern)
    }

    /// Visits each name that begins with `name`, which covers the brackets before `position`.
    fn visit(
        &self,
        position: usize,
        name: &mut String,
        visit: &mut dyn FnMut(&str) -> Result<()>,
    ) -> Result<()> {
        let Some((literal, ranges)) = self.brackets.get(position) else {
            name.push_str(self.ending);
            if !is_host_name(name) {
                return Err(invalid(self.text));
            }
            return visit(name);
        };
        name.push_str(literal);
        let shared = name.len();
        for range in ranges {
            for number in 0..range.count() {
                name.truncate(shared);
                range.write(number, name);
                self.visit(position + 1, name, visit)?;
            }
        }
        Ok(())
    }
}

/// Whether a host was already known when it was named.
pub enum Mention {
    First,
    Repeated,
}

/// Expands the lists of one input, and keeps the memory and the time that they take within bounds.
#[derive(Default)]
pub struct Expander {
    hosts: usize,
    name_bytes: usize,
    work: usize,
    /// The large ranges so far. sinfo repeats one for each partition, and srun for each step.
    large_ranges: HashSet<String>,
}

impl Expander {
    /// Counts a host that was named outside any list.
    pub fn admit(&mut self, name: &str) -> Result<()> {
        self.hosts += 1;
        self.name_bytes += name.len();
        if self.hosts > MAX_HOSTS {
            return Err(too_many());
        }
        if self.name_bytes > MAX_NAME_BYTES {
            let message = "the hosts' names take more than 24 MiB together";
            return Err(Error::usage(message).hint(IN_PARTS));
        }
        Ok(())
    }

    /// Visits each host of the list, unless it is in a large range that was visited before.
    pub fn expand(&mut self, list: &str, visit: &mut dyn FnMut(&str) -> Mention) -> Result<()> {
        for text in patterns(list) {
            if self.large_ranges.contains(text) {
                continue;
            }
            let pattern = Pattern::parse(text)?;
            if pattern.count >= LARGE_RANGE {
                self.large_ranges.insert(text.into());
            }
            pattern.visit(0, &mut String::new(), &mut |name| {
                self.work += 1 + name.len() / WORK_UNIT;
                if self.work > MAX_WORK {
                    let message =
                        "the same hosts are named over and over, millions of times in all";
                    return Err(Error::usage(message).hint(IN_PARTS));
                }
                match visit(name) {
                    Mention::First => self.admit(name),
                    Mention::Repeated => Ok(()),
                }
            })?;
        }
        Ok(())
    }
}

/// Host names, each once whatever its case, in the order in which they were first named.
#[derive(Default)]
pub struct Names {
    names: Vec<String>,
    seen: HashSet<String>,
    expander: Expander,
}

impl Names {
    pub fn add(&mut self, list: &str) -> Result<()> {
        self.expander.expand(list, &mut |name| {
            if !self.seen.insert(name.to_ascii_lowercase()) {
                return Mention::Repeated;
            }
            self.names.push(name.into());
            Mention::First
        })
    }

    pub fn into_vec(self) -> Vec<String> {
        self.names
    }
}

/// Adds the hosts of a list, as long as there are at most `MAX_HOSTS` in all.
pub fn expand_into(hosts: &mut Vec<String>, list: &str) -> Result<()> {
    hosts.extend(expand(list)?);
    if hosts.len() > MAX_HOSTS {
        return Err(too_many());
    }
    Ok(())
}

pub fn expand(list: &str) -> Result<Vec<String>> {
    let mut names = Names::default();
    names.add(list)?;
    Ok(names.into_vec())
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
            ("a[01:05:2],b[1-5/4]", 5, "a[01,03,05],b[1,5]"),
            ("r[a:b]n[9:10]", 4, "ran[9-10],rbn[9-10]"),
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

    #[test]
    fn a_range_that_is_named_again_costs_nothing_and_overlapping_ones_have_a_limit() {
        let mut expander = Expander::default();
        let mut visits = 0;
        let mut count = |_: &str| {
            visits += 1;
            Mention::Repeated
        };
        expander
            .expand(&"a[1-1000],".repeat(9000), &mut count)
            .unwrap();
        expander.work = MAX_WORK - 10;
        let error = expander.expand("a[2-1001]", &mut count).unwrap_err();
        assert!(error.message.contains("over and over"));
        assert_eq!(visits, 1010);
    }

    #[test]
    fn long_names_have_a_limit_together() {
        let error = expand(&format!("{}[1-1000000]", "a".repeat(240))).unwrap_err();
        assert!(error.message.contains("24 MiB"));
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
        fn any_text_gives_names_or_an_error(text in "[a0-9\\[\\],:/é -]{0,14}") {
            for name in expand(&text).unwrap_or_default() {
                proptest::prop_assert!(is_host_name(&name));
            }
        }
    }
}
