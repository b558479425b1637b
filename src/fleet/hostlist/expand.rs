//! Expands lists of host ranges into names, within bounds of memory and time.

use super::pattern::{IN_PARTS, MAX_HOSTS, Pattern, too_many};
use crate::types::{Error, Result};
use std::collections::HashSet;

const MAX_NAME_BYTES: usize = 24 << 20;
/// Each mention of a host is one unit of work, and one more for each `WORK_UNIT` bytes of its name.
const MAX_WORK: usize = 4_000_000;
const WORK_UNIT: usize = 64;
const LARGE_RANGE: usize = 1000;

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

#[cfg(test)]
mod tests {
    use super::*;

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
}
