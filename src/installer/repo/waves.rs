//! The schedule by which a release reaches a channel's hosts. This module is pure.

use crate::types::{Sha256, Span, text};
use std::{fmt, str::FromStr};

const MOST_WAVES: usize = 20;
const EVERYONE: f64 = 100.0;

#[derive(Debug, Clone, Copy, PartialEq)]
struct Wave {
    /// The share of all hosts that have had their turn once this wave has begun.
    percent: f64,
    after: Span,
}

/// Such as `1%,10%@4h,100%@2d`. If the last is below 100%, the other hosts never get a turn.
#[derive(Debug, Clone, PartialEq)]
pub struct Waves(Vec<Wave>);

impl Default for Waves {
    fn default() -> Self {
        Self(vec![Wave {
            percent: EVERYONE,
            after: Span::seconds(0),
        }])
    }
}

impl Waves {
    /// How long after the start the host with this seed has its turn.
    pub fn delay_for(&self, seed: Sha256) -> Option<Span> {
        let [a, b, c, d, ..] = seed.0;
        let place = f64::from(u32::from_be_bytes([a, b, c, d])) / 2f64.powi(32) * EVERYONE;
        self.0
            .iter()
            .find(|wave| place < wave.percent)
            .map(|wave| wave.after)
    }

    /// How long after the start every host has had its turn.
    pub fn length(&self) -> Option<Span> {
        self.0
            .last()
            .filter(|wave| wave.percent >= EVERYONE)
            .map(|wave| wave.after)
    }
}

fn parse_wave(text: &str) -> Result<Wave, String> {
    let (share, after) = text.split_once('@').unwrap_or((text, "0"));
    let percent = share
        .trim()
        .strip_suffix('%')
        .and_then(|number| number.trim().parse().ok());
    let Some(percent) = percent.filter(|percent| *percent > 0.0 && *percent <= EVERYONE) else {
        return Err(format!(
            "`{}` is not a share above 0% and up to 100%",
            share.trim()
        ));
    };
    if after
        .trim()
        .parse::<f64>()
        .is_ok_and(|number| number != 0.0)
    {
        return Err(format!("`{}` needs a unit, such as h or d", after.trim()));
    }
    Ok(Wave {
        percent,
        after: after.trim().parse()?,
    })
}

impl FromStr for Waves {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let refusal = |cause| format!("{cause}; write waves like 1%,10%@4h,100%@2d");
        let parts = text
            .split([',', ';'])
            .filter(|part| !part.trim().is_empty());
        let waves: Vec<Wave> = parts
            .map(parse_wave)
            .collect::<Result<_, _>>()
            .map_err(refusal)?;
        if waves.is_empty() || waves.len() > MOST_WAVES {
            return Err(refusal(format!("there must be 1 to {MOST_WAVES} waves")));
        }
        if !waves.is_sorted_by(|one, next| one.percent < next.percent && one.after < next.after) {
            return Err(refusal(
                "each wave needs a larger share and a later time than the one before".into(),
            ));
        }
        Ok(Self(waves))
    }
}

impl fmt::Display for Waves {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let show = |wave: &Wave| match wave.after.0.is_zero() {
            true => format!("{}%", wave.percent),
            false => format!("{}%@{}", wave.percent, wave.after).replace(' ', ""),
        };
        out.write_str(&text::join(self.0.iter().map(show), ","))
    }
}

crate::types::serde_as_text!(Waves);

#[test]
fn waves_read_as_people_type_them_and_must_grow() {
    let read = |text: &str| text.parse::<Waves>().map(|waves| waves.to_string());
    for typed in ["0.5%,10%@90m,100%@2d", " 0.5 % ; 10% @ 1h 30m, 100%@2days,"] {
        assert_eq!(read(typed).as_deref(), Ok("0.5%,10%@1h30m,100%@2days"));
    }
    for wrong in [
        "",
        "10",
        "0%",
        "101%",
        "NaN%",
        "1%,10%",
        "10%,1%@1h",
        "1%@2h,9%@1h",
        "1%@soon",
        "1%,100%@4",
    ] {
        assert!(read(wrong).is_err(), "{wrong}");
    }
}
