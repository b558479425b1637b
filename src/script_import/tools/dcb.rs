//! Reads iproute2's `dcb`.

use super::options::{integer, number, word_of};
use crate::script_import::effect::{Effect, Reason};
use crate::script_import::marks::{Naming, Nics};
use serde_json::Value;

type Read = fn(&str) -> Option<Value>;

pub fn effect(arguments: &[&str]) -> Effect {
    if arguments.contains(&"show") || arguments.contains(&"help") {
        return Effect::default();
    }
    let (object, verb, name, rest) = match *arguments {
        ["dcbx", "set", "dev", name, ref modes @ ..] => return dcbx(name, modes),
        [object, verb, "dev", name, ref rest @ ..] => (object, verb, name, rest),
        _ => return Effect::left_out(Reason::Unsupported),
    };
    let nics = &Nics::named(name, Naming::Interface);
    let group = match object {
        "pfc" => "qos.pfc",
        "ets" => "qos.ets",
        "app" => "qos.dscp_map",
        _ => return Effect::left_out(Reason::Unsupported),
    };
    if !["set", "add", "replace"].contains(&verb) {
        return Effect::unsettling(nics, group);
    }
    let mut effect = Effect::default();
    let mut table = None;
    for word in rest {
        let Some((index, text)) = word.split_once(':') else {
            table = table_named(word);
            if table.is_none() {
                effect.left_out = Some(Reason::Unsupported);
            }
            if !word.is_ascii() {
                return Effect::unsettling(nics, group);
            }
            continue;
        };
        let Some((key, last, read)) = table else {
            continue;
        };
        let indices = match (index, integer(index, 0..=last), read(text)) {
            ("all", _, Some(_)) => 0..=last,
            (_, Some(index), Some(_)) => index..=index,
            _ => return Effect::unsettling(nics, group),
        };
        for index in indices {
            effect.set(nics, &format!("{key}.{index}"), read(text));
        }
    }
    effect
}

/// The key of a table, its last index, and how to read its values.
fn table_named(name: &str) -> Option<(&'static str, u32, Read)> {
    Some(match name {
        "prio-pfc" => ("qos.pfc", 7, |text| match text {
            "on" => Some(1.into()),
            "off" => Some(0.into()),
            _ => None,
        }),
        "prio-tc" => ("qos.ets.prio_tc", 7, |text| number(text, 0..=7)),
        "tc-bw" => ("qos.ets.bandwidth", 7, |text| number(text, 0..=100)),
        "tc-tsa" => ("qos.ets.tsa", 7, |text| {
            word_of(text, &["ets", "strict", "vendor"])
        }),
        "dscp-prio" => ("qos.dscp_map", 63, |text| number(text, 0..=7)),
        _ => return None,
    })
}

fn dcbx(name: &str, modes: &[&str]) -> Effect {
    let nics = &Nics::named(name, Naming::Interface);
    if !matches!(modes, ["host", "ieee"] | ["ieee", "host"]) {
        return Effect::unsettling(nics, "qos.dcbx");
    }
    let mut effect = Effect::default();
    effect.set(nics, "qos.dcbx", Some("host".into()));
    effect
}
