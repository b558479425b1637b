//! Durations as people write them in flags and in the configuration.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use std::{fmt, str::FromStr, time::Duration};

/// Keeps every deadline far from the end of the clock.
const LONGEST: Duration = Duration::from_secs(100 * 366 * 86_400);

/// A duration as people write it: `3s`, `10m`, or bare seconds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span(pub Duration);

impl Span {
    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let duration = match text.parse::<f64>() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            Err(_) => humantime::parse_duration(text).ok(),
        };
        match duration {
            Some(duration) if duration <= LONGEST => Ok(Self(duration)),
            _ => Err(format!(
                "`{text}` is not a duration of up to 100 years; write it like 3s, 10m or 90d"
            )),
        }
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        // TOML and JSON may give bare seconds as a number.
        let text = match serde_json::Value::deserialize(deserializer)? {
            serde_json::Value::String(text) => text,
            other => other.to_string(),
        };
        text.parse().map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_units_and_bare_seconds() {
        assert_eq!("10m".parse(), Ok(Span::seconds(600)));
        assert_eq!("90".parse(), Ok(Span::seconds(90)));
        for bad in ["-1", "nan", "1e30", "soon", "", "999999999y"] {
            assert!(bad.parse::<Span>().is_err(), "{bad}");
        }
    }
}
