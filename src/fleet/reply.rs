//! The probe's one line: `@rdma-agent-probe/1|key=value|...|end`.

use crate::types::text;

pub const MARK: &str = "@rdma-agent-probe/";
const START: &str = "@rdma-agent-probe/1|";
const END: &str = "|end";
pub const MAX_LENGTH: usize = 16 << 10;

#[derive(Clone, Copy)]
pub struct Reply<'a>(&'a str);

impl<'a> Reply<'a> {
    /// The first in a line, and what a collector has put before it.
    pub fn find(line: &'a str) -> Option<(&'a str, Self)> {
        let (prefix, rest) = line.split_once(START)?;
        // A reply has no quotes, so one ends it where a collector has wrapped it in JSON.
        let fields = rest.split('"').next()?.rsplit_once(END)?.0;
        (fields.len() <= MAX_LENGTH).then_some((prefix, Self(fields)))
    }

    pub fn fields(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.0
            .split('|')
            .filter_map(|field| field.split_once('='))
            .filter(|(_, value)| !value.is_empty())
    }

    pub fn get(self, key: &str) -> Option<&'a str> {
        self.fields()
            .find_map(|(name, value)| (name == key).then_some(value))
    }
}

/// Short enough for a table, and safe for a terminal.
pub fn excerpt(foreign: &str) -> String {
    text::printable(console::strip_ansi_codes(foreign).trim())
        .chars()
        .take(240)
        .collect()
}
