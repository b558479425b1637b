//! The words and names that configuration keys take. This module is plain data.

use crate::types::{serde_as_text, text};
use serde::{Deserialize, Serialize};
use std::{fmt, net::IpAddr, str::FromStr};

macro_rules! choice {
    ($name:ident { $($(#[$mark:meta])* $variant:ident),* } $(, $derive:ident)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize $(, $derive)*)]
        #[serde(rename_all = "snake_case")]
        #[allow(clippy::enum_variant_names, reason = "they are the words of the configuration")]
        pub enum $name { $($(#[$mark])* $variant),* }
    };
}

choice!(Trust { Dscp, Pcp });
choice!(DcbxOwner { Host, Firmware });
choice!(Scheduling {
    Ets,
    Strict,
    Vendor
});
choice!(
    Algorithm {
        Auto,
        Dcqcn,
        Programmable,
        #[default]
        Unmanaged
    },
    Default
);
choice!(
    Peermem {
        #[default]
        Check,
        Require,
        Load
    },
    Default
);
choice!(Switch {
    RoceAdpRetransEn,
    RoceTxWindowEn,
    RoceSlowRestartEn,
    RoceSlowRestartIdleEn,
    AdaptiveRoutingForcedEn,
    SelectiveRepeatForcedEn
});

impl Switch {
    pub const ALL: [Self; 6] = [
        Self::RoceAdpRetransEn,
        Self::RoceTxWindowEn,
        Self::RoceSlowRestartEn,
        Self::RoceSlowRestartIdleEn,
        Self::AdaptiveRoutingForcedEn,
        Self::SelectiveRepeatForcedEn,
    ];
}

pub(super) fn unknown_name<'a>(
    kind: &str,
    typed: &str,
    known: impl Iterator<Item = &'a str>,
) -> String {
    format!(
        "unknown {kind} `{typed}`, expected one of {}",
        text::join(known.map(|name| format!("`{name}`")), ", ")
    )
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Gateway {
    #[default]
    Auto,
    FirstHost,
    None,
    Address(IpAddr),
}

impl FromStr for Gateway {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(match text {
            "auto" => Self::Auto,
            "first-host" => Self::FirstHost,
            "none" => Self::None,
            _ => Self::Address(text.parse().map_err(|_| {
                format!(
                    "unknown gateway `{text}`, expected `auto`, `first-host`, `none` or an address"
                )
            })?),
        })
    }
}

impl fmt::Display for Gateway {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::FirstHost => f.write_str("first-host"),
            Self::None => f.write_str("none"),
            Self::Address(address) => address.fmt(f),
        }
    }
}

serde_as_text!(Gateway);

/// A number used as a key, which TOML can only write as text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Number<const MAX: u16>(pub u16);

impl<const MAX: u16> TryFrom<String> for Number<MAX> {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
            .ok()
            .filter(|number| *number <= MAX)
            .map(Self)
            .ok_or_else(|| format!("the key `{text}` is not a number from 0 to {MAX}"))
    }
}

impl<const MAX: u16> From<Number<MAX>> for String {
    fn from(number: Number<MAX>) -> Self {
        number.0.to_string()
    }
}

/// A DCQCN parameter: its file under OFED's `ecn/`, its file in debugfs, and the firmware's default.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct DcqcnParameter {
    pub ofed: &'static str,
    pub debugfs: &'static str,
    pub default: u32,
}

const fn parameter(ofed: &'static str, debugfs: &'static str, default: u32) -> DcqcnParameter {
    DcqcnParameter {
        ofed,
        debugfs,
        default,
    }
}

impl DcqcnParameter {
    pub const CNP_DSCP: Self = parameter("roce_np/cnp_dscp", "np_cnp_dscp", 48);
    pub const CNP_PRIORITY: Self = parameter("roce_np/cnp_802p_prio", "np_cnp_prio", 6);
    pub const CNP_PRIORITY_MODE: Self = parameter("roce_np/cnp_prio_mode", "np_cnp_prio_mode", 0);
    pub const TUNABLE: [Self; 17] = [
        parameter("roce_rp/clamp_tgt_rate", "rp_clamp_tgt_rate", 0),
        parameter(
            "roce_rp/clamp_tgt_rate_after_time_inc",
            "rp_clamp_tgt_rate_ati",
            1,
        ),
        parameter("roce_rp/rpg_time_reset", "rp_time_reset", 300),
        parameter("roce_rp/rpg_byte_reset", "rp_byte_reset", 32767),
        parameter("roce_rp/rpg_threshold", "rp_threshold", 1),
        parameter("roce_rp/rpg_ai_rate", "rp_ai_rate", 5),
        parameter("roce_rp/rpg_hai_rate", "rp_hai_rate", 50),
        parameter("roce_rp/rpg_max_rate", "rp_max_rate", 0),
        parameter("roce_rp/rpg_min_rate", "rp_min_rate", 1),
        parameter("roce_rp/rpg_min_dec_fac", "rp_min_dec_fac", 50),
        parameter("roce_rp/rpg_gd", "rp_gd", 11),
        parameter(
            "roce_rp/rate_to_set_on_first_cnp",
            "rp_rate_to_set_on_first_cnp",
            0,
        ),
        parameter("roce_rp/dce_tcp_g", "rp_dce_tcp_g", 1019),
        parameter(
            "roce_rp/initial_alpha_value",
            "rp_initial_alpha_value",
            1023,
        ),
        parameter("roce_rp/dce_tcp_rtt", "rp_dce_tcp_rtt", 1),
        parameter(
            "roce_rp/rate_reduce_monitor_period",
            "rp_rate_reduce_monitor_period",
            4,
        ),
        parameter(
            "roce_np/min_time_between_cnps",
            "np_min_time_between_cnps",
            4,
        ),
    ];

    /// Its key in the configuration.
    pub fn name(self) -> &'static str {
        if self == Self::CNP_PRIORITY {
            return "cnp_priority";
        }
        self.ofed.rsplit('/').next().unwrap_or(self.ofed)
    }
}

impl FromStr for DcqcnParameter {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut all = Self::TUNABLE.into_iter();
        all.find(|known| known.name() == text).ok_or_else(|| {
            unknown_name("parameter", text, Self::TUNABLE.into_iter().map(Self::name))
        })
    }
}

impl fmt::Display for DcqcnParameter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

serde_as_text!(DcqcnParameter);
