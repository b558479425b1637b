//! Whole numbers whose range is checked when they are read.

use serde::{Deserialize, Serialize};
use std::fmt;

pub type Dscp = Ranged<0, 63>;
pub type Priority = Ranged<0, 7>;

/// The two low bits of a traffic class are for ECN.
pub fn dscp_of(traffic_class: u8) -> u8 {
    traffic_class >> 2
}

/// The priority that NICs give a DSCP unless they are told otherwise.
pub fn usual_priority(dscp: u8) -> u8 {
    dscp >> 3
}

/// The priorities of a mask that has bit n for priority n.
pub fn priorities_in(mask: u8) -> Vec<u8> {
    (0..8)
        .filter(|priority| mask >> priority & 1 == 1)
        .collect()
}

/// A whole number known to lie within `MIN..=MAX`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "i64", into = "u32")]
pub struct Ranged<const MIN: u32, const MAX: u32>(u32);

impl<const MIN: u32, const MAX: u32> Ranged<MIN, MAX> {
    /// A constant, whose range the compiler checks.
    pub const fn of<const VALUE: u32>() -> Self {
        const { assert!(MIN <= VALUE && VALUE <= MAX) };
        Self(VALUE)
    }

    pub fn get(self) -> u32 {
        self.0
    }

    pub fn byte(self) -> u8 {
        const { assert!(MAX <= 255) };
        self.0 as u8
    }
}

impl<const MIN: u32, const MAX: u32> TryFrom<i64> for Ranged<MIN, MAX> {
    type Error = String;

    fn try_from(value: i64) -> Result<Self, String> {
        match u32::try_from(value) {
            Ok(value) if (MIN..=MAX).contains(&value) => Ok(Self(value)),
            _ => Err(format!("{value} is out of range, expected {MIN} to {MAX}")),
        }
    }
}

impl<const MIN: u32, const MAX: u32> From<Ranged<MIN, MAX>> for u32 {
    fn from(value: Ranged<MIN, MAX>) -> u32 {
        value.0
    }
}

impl<const MIN: u32, const MAX: u32> fmt::Display for Ranged<MIN, MAX> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
