//! Reads what `mlxreg` and `mstreg` write to the register ROCE_ACCL.

use super::options::{self, value_of};
use crate::agent::config::values::Switch;
use crate::script_import::effect::{Effect, Reason};
use crate::script_import::marks::{Naming, Nics};
use crate::types::{PciAddress, text};

pub fn effect(arguments: &[&str]) -> Effect {
    let switches = ["-y", "--yes", "-g", "--get", "--show_regs", "-h", "-v"];
    let Some(pairs) = options::pairs(arguments, &switches) else {
        return Effect::left_out(Reason::Unsupported);
    };
    let Some(fields) = value_of(&pairs, &["-s", "--set"]) else {
        return Effect::default();
    };
    let nics = value_of(&pairs, &["-d", "--device"]).and_then(device);
    match value_of(&pairs, &["--reg_name"]) {
        Some("ROCE_ACCL") => {}
        Some("PFCC") => return Effect::unsettling(&nics, "qos.pfc"),
        Some("QPTS") => return Effect::unsettling(&nics, "qos.trust"),
        _ => return Effect::left_out(Reason::Unsupported),
    }
    let mut effect = Effect::default();
    for field in fields.split(',') {
        let Some((name, value)) = field.trim().split_once('=') else {
            return Effect::unsettling(&nics, "roce_accl");
        };
        let is_switch = |name| Switch::ALL.iter().any(|known| text::name_of(known) == name);
        let is_on = match value {
            "1" | "0x1" => Some(true.into()),
            "0" | "0x0" => Some(false.into()),
            _ => None,
        };
        if is_switch(name) {
            effect.set(&nics, &format!("roce_accl.{name}"), is_on);
        } else if !name.ends_with("_field_select") {
            effect.left_out = Some(Reason::Unsupported);
        }
    }
    // Without the option, the tool asks first, and writes nothing if nobody answers.
    if value_of(&pairs, &["-y", "--yes"]).is_none() {
        effect.left_out = Some(Reason::Conditional);
        for write in &mut effect.writes {
            write.value = None;
        }
    }
    effect
}

fn device(word: &str) -> Option<Nics> {
    if !word.contains(':') {
        return Nics::named(word, Naming::Device).or_else(|| Nics::named(word, Naming::Address));
    }
    let address: PciAddress = word.parse().ok()?;
    Nics::named(&address.to_string(), Naming::Address)
}
