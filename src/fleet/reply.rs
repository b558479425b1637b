//! The probe, and the one line that it prints: `@rdma-agent-probe/1|key=value|...|end`.

use crate::host::driver::Driver;
use crate::types::text;
use std::sync::LazyLock;

/// The shell script that each host runs.
pub static PROBE: LazyLock<String> = LazyLock::new(|| {
    // These are `case` patterns for VENDOR:CLASS:DEVICE.
    let mut patterns = Vec::new();
    for driver in Driver::all().iter().filter(|driver| driver.always_rdma) {
        let vendor = driver.vendor;
        if driver.devices.is_empty() {
            patterns.push(format!("{vendor:#06x}:0x02*"));
        }
        for device in &driver.devices {
            patterns.push(format!("{vendor:#06x}:*:{device:#06x}"));
        }
    }
    include_str!("probe.sh").replace("ADAPTERS_OF_KNOWN_DRIVERS", &patterns.join(" | "))
});

/// What a reply of any format starts with.
pub const MARK: &str = "@rdma-agent-probe/";
const START: &str = "@rdma-agent-probe/1|";
const END: &str = "|end";
pub const MAX_LENGTH: usize = 16 << 10;
const MAX_EXCERPT: usize = 240;

/// The fields of one reply.
#[derive(Clone, Copy)]
pub struct ProbeReply<'a>(&'a str);

impl<'a> ProbeReply<'a> {
    /// What a collector has put before the first reply in a line, and that reply.
    pub fn find(line: &'a str) -> Option<(&'a str, Self)> {
        let (prefix, rest) = line.split_once(START)?;
        // A reply has no quotes, so one ends it where a collector has wrapped it in JSON.
        let unquoted = rest.split('"').next()?;
        let (fields, _) = unquoted.rsplit_once(END)?;
        if fields.len() > MAX_LENGTH {
            return None;
        }
        Some((prefix, Self(fields)))
    }

    /// Each name with its value. An empty value counts as absent.
    pub fn fields(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.0
            .split('|')
            .filter_map(|field| field.split_once('='))
            .filter(|(_, value)| !value.is_empty())
    }

    pub fn get(self, key: &str) -> Option<&'a str> {
        let (_, value) = self.fields().find(|(name, _)| *name == key)?;
        Some(value)
    }
}

/// Makes a host's text short enough for a table, and safe for a terminal.
pub fn excerpt(foreign: &str) -> String {
    let plain = text::printable(console::strip_ansi_codes(foreign).trim());
    plain.chars().take(MAX_EXCERPT).collect()
}
