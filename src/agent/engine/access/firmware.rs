//! Reads and writes an mlx5 adapter's firmware registers, by running mlxreg or mstreg.

use super::firmware_tool::{self, CONFIG_TOOLS, REGISTER_TOOLS, Refusal};
use super::hardware;
use crate::agent::config::schema::Congestion;
use crate::agent::config::values::{Algorithm, Switch};
use crate::agent::engine::device::Target;
use crate::agent::engine::snapshot::{AlgorithmSlots, DCQCN_SLOT, Firmware, Reading};
use crate::sys::Root;
use crate::types::{Error, Result, Span, text};
use std::collections::BTreeMap;

// These are the commands of the PPCC register.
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

/// Reads the algorithm slots, and what else `wanted` needs given what they hold.
pub fn read_algorithm(target: &Target, wanted: &Congestion, timeout: Span) -> Firmware {
    let mut firmware = Firmware {
        algorithms: read_slots(target, timeout),
        ..Firmware::default()
    };
    let (Ok(adapter), Reading::Value(slots)) = (Adapter::of(target, timeout), &firmware.algorithms)
    else {
        return firmware;
    };
    let is_plain_dcqcn = slots
        .iter()
        .all(|(slot, enabled)| *enabled == (*slot == DCQCN_SLOT))
        && slots.contains_key(&DCQCN_SLOT);
    if !slots.is_empty() && (!is_plain_dcqcn || wanted.algorithm == Algorithm::Programmable) {
        firmware.is_programmable = reading(adapter.is_programmable());
    }
    let slot = wanted.slot_or_first();
    if slots.contains_key(&slot) {
        for index in wanted.parameters.keys() {
            firmware
                .parameters
                .insert(index.0, adapter.parameter(slot, index.0).into());
        }
    }
    firmware
}

fn read_slots(target: &Target, timeout: Span) -> Reading<AlgorithmSlots> {
    reading(Adapter::of(target, timeout).and_then(|adapter| adapter.algorithms()))
}

pub fn read_switches(target: &Target, timeout: Span) -> Reading<BTreeMap<Switch, bool>> {
    reading(Adapter::of(target, timeout).and_then(|adapter| adapter.switches()))
}

/// Firmware that lacks a register has none of the things that the register would list.
fn reading<T: Default>(result: Result<T>) -> Reading<T> {
    let error = match result {
        Ok(value) => return Reading::Value(value),
        Err(error) => error,
    };
    match (Refusal::of(&error), hardware::lockdown(&Root::live())) {
        (Refusal::NoSuchThing, _) => Reading::Value(T::default()),
        (Refusal::NoTool, _) => Reading::Unreachable(error.message),
        (_, Some(lockdown)) => Reading::Unreachable(format!("{lockdown}: {error}")),
        (_, None) => Reading::Failed(error.message),
    }
}

fn field(fields: &Fields, name: &str) -> Result<u32> {
    match fields.get(name) {
        Some(value) => Ok(*value),
        None => Err(Error::failed(format!("the register has no field {name}"))),
    }
}

pub fn parse_table(output: &str) -> Fields {
    let mut fields = Fields::new();
    for line in output.lines() {
        if let Some((name, value)) = line.split_once('|')
            && let Some(digits) = value.trim().strip_prefix("0x")
            && let Ok(value) = u32::from_str_radix(digits, 16)
        {
            fields.insert(name.trim().to_owned(), value);
        }
    }
    fields
}

/// Every version of the tool from 4.21 takes exactly these five.
fn indexes(slot: u8, parameter: u16) -> String {
    format!("local_port=1,pnat=0,lp_msb=0,algo_slot={slot},algo_param_index={parameter}")
}

/// The field that says whether a switch can be configured, and that a write is meant for it.
fn select_field(switch: Switch) -> String {
    let name = text::name_of(switch);
    if name.starts_with("roce_") {
        return format!("{}_field_select", name.trim_end_matches("_en"));
    }
    format!("{name}_field_select")
}

impl Adapter {
    pub fn of(target: &Target, timeout: Span) -> Result<Self> {
        match target.pci {
            Some(address) => Ok(Self {
                device: address.to_string(),
                timeout,
            }),
            None => Err(Error::failed(format!(
                "{} has no PCI address",
                target.netdev
            ))),
        }
    }

    fn run(&self, tools: [&'static str; 2], arguments: &[&str]) -> Result<String> {
        firmware_tool::run(tools, &self.device, arguments, self.timeout)
    }

    fn register(&self, name: &str, arguments: &[&str]) -> Result<Fields> {
        let output = self.run(REGISTER_TOOLS, &[&["--reg_name", name], arguments].concat())?;
        Ok(parse_table(&output))
    }

    fn ppcc_get(&self, command: u8, slot: u8, parameter: u16) -> Result<Fields> {
        let operation = format!("cmd_type={command}");
        self.register(
            "PPCC",
            &[
                "--get",
                "--op",
                &operation,
                "--indexes",
                &indexes(slot, parameter),
            ],
        )
    }

    fn ppcc_set(&self, fields: &str, slot: u8, parameter: u16) -> Result<()> {
        self.register(
            "PPCC",
            &[
                "--set",
                fields,
                "--indexes",
                &indexes(slot, parameter),
                "--yes",
            ],
        )?;
        Ok(())
    }

    /// Returns `None` if the firmware takes the request for a bad parameter.
    fn ppcc_get_if_valid(&self, command: u8, slot: u8) -> Result<Option<Fields>> {
        match self.ppcc_get(command, slot, 0) {
            Err(error) if Refusal::of(&error) == Refusal::BadParameter => Ok(None),
            other => other.map(Some),
        }
    }

    fn algorithms(&self) -> Result<AlgorithmSlots> {
        firmware_tool::require_tool_with_ppcc(self.timeout)?;
        // Old firmware cannot list its slots, and refuses to describe an empty one.
        let listed = self.ppcc_get_if_valid(LIST_SLOTS, 0)?;
        let mut algorithms = AlgorithmSlots::new();
        for slot in 0..=DCQCN_SLOT {
            let id = match &listed {
                Some(fields) => field(fields, &format!("text[{slot}]"))?,
                None => match self.ppcc_get_if_valid(SLOT_INFO, slot)? {
                    Some(fields) => field(&fields, "value")?,
                    None => 0,
                },
            };
            if id != 0 {
                algorithms.insert(slot, self.is_enabled(slot)?);
            }
        }
        Ok(algorithms)
    }

    fn is_enabled(&self, slot: u8) -> Result<bool> {
        Ok(field(&self.ppcc_get(IS_ENABLED, slot, 0)?, "value")? != 0)
    }

    /// Reads it back at once, so that no algorithm is disabled in favour of one that did not start.
    pub fn set_enabled(&self, slot: u8, enabled: bool) -> Result<()> {
        let command = if enabled { ENABLE } else { DISABLE };
        self.ppcc_set(&format!("cmd_type={command}"), slot, 0)?;
        if self.is_enabled(slot)? != enabled {
            return Err(Error::failed(format!(
                "the firmware did not switch slot {slot}"
            )));
        }
        Ok(())
    }

    fn parameter(&self, slot: u8, index: u16) -> Result<u32> {
        field(&self.ppcc_get(READ_PARAMETER, slot, index)?, "value")
    }

    pub fn set_parameter(&self, slot: u8, index: u16, value: u32) -> Result<()> {
        self.ppcc_set(
            &format!("cmd_type={WRITE_PARAMETER},value={value}"),
            slot,
            index,
        )
    }

    /// The current value of USER_PROGRAMMABLE_CC, not the next boot's.
    fn is_programmable(&self) -> Result<bool> {
        const NAME: &str = "USER_PROGRAMMABLE_CC";
        let output = self.run(CONFIG_TOOLS, &["-e", "query", NAME])?;
        match output
            .lines()
            .find_map(|line| line.split_once(NAME)?.1.split_whitespace().nth(1))
        {
            Some(current) => Ok(current.ends_with("(1)")),
            None => Err(Error::failed(format!("mlxconfig did not report {NAME}"))),
        }
    }

    /// The switches that this firmware can configure, and their values.
    fn switches(&self) -> Result<BTreeMap<Switch, bool>> {
        let fields = self.register("ROCE_ACCL", &["--get"])?;
        if fields.is_empty() {
            return Err(Error::failed("the tool printed no register"));
        }
        let mut switches = BTreeMap::new();
        for switch in Switch::ALL {
            if fields.get(&select_field(switch)) == Some(&1) {
                switches.insert(switch, field(&fields, &text::name_of(switch))? != 0);
            }
        }
        Ok(switches)
    }

    pub fn set_switch(&self, switch: Switch, on: bool) -> Result<()> {
        let fields = format!(
            "{}={},{}=1",
            text::name_of(switch),
            u8::from(on),
            select_field(switch)
        );
        self.register("ROCE_ACCL", &["--set", &fields, "--yes"])?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    proptest::proptest! {
        #[test]
        fn names_match_whole(value: u32, noise in "[a-z|= x0\n]{0,40}") {
            let table = format!("{noise}\nparam_value1 | 0x00000007\nvalue   | {value:#010x}\n");
            proptest::prop_assert_eq!(super::parse_table(&table)["value"], value);
        }
    }
}
