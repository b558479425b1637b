//! Reads one host name with ranges in it, such as `rack[1-2]gpu[01-16]`.

use crate::types::{Error, Result};
use std::fmt::Write;

pub const MAX_HOSTS: usize = 1_000_000;
const MAX_NAME: usize = 253;
/// A longer number might not fit into a `u64`.
pub const MAX_DIGITS: usize = 18;
pub const IN_PARTS: &str = "check the ranges for a typing mistake, or audit the fleet in parts";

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
pub struct Pattern<'a> {
    text: &'a str,
    /// Each pair of brackets, with the text before it.
    brackets: Vec<(&'a str, Vec<Range>)>,
    ending: &'a str,
    pub count: usize,
}

fn invalid(pattern: &str) -> Error {
    Error::usage(format!("`{pattern:.60}` is not a host name or range")).hint(format!(
        "names have at most {MAX_NAME} letters, digits and . _ - : and ranges read gpu[001-010]"
    ))
}

impl<'a> Pattern<'a> {
    pub fn parse(text: &'a str) -> Result<Self> {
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
    pub fn visit(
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
