//! An mlx5 adapter's firmware registers, through mlxreg or mstreg.

use super::nic::Target;
use crate::config::values::Switch;
use crate::sys::process::{self, Program};
use crate::types::{Error, Result, Span, text};
use std::collections::BTreeMap;

pub const DCQCN_SLOT: u8 = 15;
const SLOT_INFO: u8 = 0;
const ENABLE: u8 = 1;
const DISABLE: u8 = 2;
const IS_ENABLED: u8 = 3;
const READ_PARAMETER: u8 = 6;
const WRITE_PARAMETER: u8 = 8;
const LIST_SLOTS: u8 = 0x10;

type Fields = BTreeMap<String, u32>;

pub struct Adapter {
    device: String,
    timeout: Span,
}

/// The firmware or the tool has no such register, as opposed to failing to read it.
pub fn is_unsupported(error: &Error) -> bool {
    ["Register not supported", "REG_NOT_SUPP"]
        .iter()
        .any(|words| error.message.contains(words))
}

fn field(fields: &Fields, name: &str) -> Result<u32> {
    fields
        .get(name)
        .copied()
        .ok_or_else(|| Error::failed(format!("the register has no field {name}")))
}

fn parse_table(output: &str) -> Fields {
    let row = |line: &str| {
        let (name, value) = line.split_once('|')?;
        Some((
            name.trim().to_owned(),
            u32::from_str_radix(value.trim().strip_prefix("0x")?, 16).ok()?,
        ))
    };
    output.lines().filter_map(row).collect()
}

/// Every version from 4.21 takes exactly these five.
fn indexes(slot: u8, parameter: u16) -> String {
    format!("local_port=1,pnat=0,lp_msb=0,algo_slot={slot},algo_param_index={parameter}")
}

fn select_field(switch: Switch) -> String {
    let name = text::name_of(switch);
    format!(
        "{}_field_select",
        if name.starts_with("roce_") {
            name.trim_end_matches("_en")
        } else {
            &name
        }
    )
}

impl Adapter {
    pub fn of(target: &Target, timeout: Span) -> Result<Self> {
        let address = target
            .pci
            .ok_or_else(|| Error::failed(format!("{} has no PCI address", target.netdev)))?;
        Ok(Self {
            device: address.to_string(),
            timeout,
        })
    }

    fn run(&self, tools: [&str; 2], arguments: &[&str]) -> Result<String> {
        let tool = tools.into_iter().find(|tool| process::find(tool).is_some());
        let tool = tool.ok_or_else(|| {
            Error::failed(format!(
                "neither {} is installed; the mstflint package has it",
                tools.join(" nor ")
            ))
        })?;
        Program::new(tool)
            .args(["-d", &self.device])
            .args(arguments)
            .timeout(self.timeout.0)
            .run()
    }

    fn register(&self, name: &str, arguments: &[&str]) -> Result<Fields> {
        self.run(
            ["mlxreg", "mstreg"],
            &[&["--reg_name", name], arguments].concat(),
        )
        .map(|output| parse_table(&output))
    }

    fn ask(&self, command: u8, slot: u8, parameter: u16) -> Result<Fields> {
        self.register(
            "PPCC",
            &[
                "--get",
                "--op",
                &format!("cmd_type={command}"),
                "--indexes",
                &indexes(slot, parameter),
            ],
        )
    }

    fn tell(&self, fields: &str, slot: u8, parameter: u16) -> Result<()> {
        self.register(
            "PPCC",
            &[
                "--set",
                fields,
                "--indexes",
                &indexes(slot, parameter),
                "--yes",
            ],
        )
        .map(drop)
    }

    /// The slots that hold an algorithm, and whether each is enabled.
    pub fn algorithms(&self) -> Result<BTreeMap<u8, bool>> {
        let listed = match self.ask(LIST_SLOTS, 0, 0) {
            Ok(fields) => Some(fields).filter(|fields| {
                fields
                    .iter()
                    .any(|(name, id)| name.starts_with("text[") && *id != 0)
            }),
            // Older firmware lacks the list, and is asked slot by slot.
            Err(error)
                if error.message.contains("bad parameter")
                    || error.message.contains("BAD_PARAM") =>
            {
                None
            }
            Err(error) => return Err(error),
        };
        let mut algorithms = BTreeMap::new();
        for slot in 0..=DCQCN_SLOT {
            let id = match &listed {
                Some(fields) => field(fields, &format!("text[{slot}]"))?,
                None => field(&self.ask(SLOT_INFO, slot, 0)?, "value")?,
            };
            if id != 0 {
                algorithms.insert(slot, self.is_enabled(slot)?);
            }
        }
        Ok(algorithms)
    }

    fn is_enabled(&self, slot: u8) -> Result<bool> {
        Ok(field(&self.ask(IS_ENABLED, slot, 0)?, "value")? != 0)
    }

    /// Reads it back at once, so that no algorithm is disabled on the strength of one that did not start.
    pub fn set_enabled(&self, slot: u8, enabled: bool) -> Result<()> {
        self.tell(
            &format!("cmd_type={}", if enabled { ENABLE } else { DISABLE }),
            slot,
            0,
        )?;
        if self.is_enabled(slot)? == enabled {
            Ok(())
        } else {
            Err(Error::failed(format!(
                "the firmware did not switch slot {slot}"
            )))
        }
    }

    pub fn parameter(&self, slot: u8, index: u16) -> Result<u32> {
        field(&self.ask(READ_PARAMETER, slot, index)?, "value")
    }

    pub fn set_parameter(&self, slot: u8, index: u16, value: u32) -> Result<()> {
        self.tell(
            &format!("cmd_type={WRITE_PARAMETER},value={value}"),
            slot,
            index,
        )
    }

    /// The current value of USER_PROGRAMMABLE_CC, not the next boot's.
    pub fn is_programmable(&self) -> Result<bool> {
        const NAME: &str = "USER_PROGRAMMABLE_CC";
        let output = self.run(["mlxconfig", "mstconfig"], &["-e", "query", NAME])?;
        let current = output
            .lines()
            .find_map(|line| line.split_once(NAME)?.1.split_whitespace().nth(1));
        current
            .map(|value| value.ends_with("(1)"))
            .ok_or_else(|| Error::failed(format!("mlxconfig did not report {NAME}")))
    }

    /// Those of `wanted` that this firmware can configure, and their values.
    pub fn switches(&self, wanted: impl Iterator<Item = Switch>) -> Result<BTreeMap<Switch, bool>> {
        let fields = self.register("ROCE_ACCL", &["--get"])?;
        if fields.is_empty() {
            return Err(Error::failed("the tool printed no register"));
        }
        let configurable = wanted.filter(|switch| fields.get(&select_field(*switch)) == Some(&1));
        configurable
            .map(|switch| Ok((switch, field(&fields, &text::name_of(switch))? != 0)))
            .collect()
    }

    pub fn set_switch(&self, switch: Switch, on: bool) -> Result<()> {
        let fields = format!(
            "{}={},{}=1",
            text::name_of(switch),
            u8::from(on),
            select_field(switch)
        );
        self.register("ROCE_ACCL", &["--set", &fields, "--yes"])
            .map(drop)
    }
}

#[cfg(test)]
mod tests {
    proptest::proptest! {
        #[test]
        fn names_match_whole(value: u32, noise in "[a-z|= x0\n]{0,40}") {
            let table = format!("{noise}\nparam_value1 | 0x00000007\nvalue        | {value:#010x}\n");
            proptest::prop_assert_eq!(super::parse_table(&table)["value"], value);
        }
    }
}
