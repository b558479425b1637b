//! Reads NVIDIA's `mlnx_qos`.

use super::options::{self, number, word_of};
use crate::script_import::effect::{Effect, Reason};
use crate::script_import::marks::{Naming, Nics};
use serde_json::Value;

const WITHOUT_A_KEY: [&str; 6] = [
    "-r",
    "--ratelimit",
    "--prio2buffer",
    "--buffer_size",
    "--defltprio",
    "--max_buffer_size",
];

pub fn effect(arguments: &[&str]) -> Effect {
    let switches = ["-a", "-h", "--help", "--version"];
    let Some(pairs) = options::pairs(arguments, &switches) else {
        let named = arguments.windows(2).find(|pair| pair[0] == "-i");
        let nics = named.and_then(|pair| Nics::named(pair[1], Naming::Interface));
        return Effect::unsettling(&nics, "qos");
    };
    let interface = options::value_of(&pairs, &["-i", "--interface"]);
    let nics = &interface.and_then(|name| Nics::named(name, Naming::Interface));
    let mut effect = Effect::default();
    for &(option, text) in &pairs {
        match option {
            "-i" | "--interface" | "-a" | "-h" | "--help" | "--version" => {}
            "--trust" => {
                if text == "pcp" {
                    // Leaving DSCP trust empties the map.
                    effect.set(nics, "qos.dscp_map", Some(Value::Null));
                }
                effect.set(nics, "qos.trust", word_of(text, &["dscp", "pcp"]));
            }
            "-d" | "--dcbx" => match text {
                "get" => {}
                "os" => effect.set(nics, "qos.dcbx", Some("host".into())),
                "fw" => effect.set(nics, "qos.dcbx", Some("firmware".into())),
                _ => effect.set(nics, "qos.dcbx", None),
            },
            "--cable_len" => effect.set(nics, "qos.cable_length", number(text, 1..=999)),
            "-f" | "--pfc" => set_eight(&mut effect, nics, "qos.pfc", text, |on| number(on, 0..=1)),
            "-p" | "--prio_tc" => set_eight(&mut effect, nics, "qos.ets.prio_tc", text, |class| {
                number(class, 0..=7)
            }),
            "-t" | "--tcbw" => set_eight(&mut effect, nics, "qos.ets.bandwidth", text, |share| {
                number(share, 0..=100)
            }),
            "-s" | "--tsa" => {
                set_eight(&mut effect, nics, "qos.ets.tsa", text, |scheduling| {
                    word_of(scheduling, &["ets", "strict", "vendor"])
                });
                effect.set(nics, "qos.ets.is_mlx5", Some(true.into()));
            }
            "--dscp2prio" => match mapping(text) {
                Some((dscp, priority)) => {
                    effect.set(nics, &format!("qos.dscp_map.{dscp}"), Some(priority));
                }
                None => effect.set(nics, "qos.dscp_map", None),
            },
            _ if WITHOUT_A_KEY.contains(&option) => effect.left_out = Some(Reason::Unsupported),
            _ => return Effect::unsettling(nics, "qos"),
        }
    }
    // The tool stops at a value that it refuses, and it refuses these two options together.
    let has = |option| options::value_of(&pairs, &[option]).is_some();
    let has_bad_value = effect.writes.iter().any(|write| write.value.is_none());
    if has_bad_value || (has("--trust") && has("--dscp2prio")) {
        for write in &mut effect.writes {
            write.value = None;
        }
    }
    effect
}

fn set_eight(
    effect: &mut Effect,
    nics: &Option<Nics>,
    key: &str,
    list: &str,
    read: fn(&str) -> Option<Value>,
) {
    if list.split(',').count() != 8 {
        return effect.set(nics, key, None);
    }
    for (index, text) in list.split(',').enumerate() {
        effect.set(nics, &format!("{key}.{index}"), read(text));
    }
}

fn mapping(change: &str) -> Option<(u32, Value)> {
    let (dscp, priority) = change.strip_prefix("set,")?.split_once(',')?;
    Some((options::integer(dscp, 0..=63)?, number(priority, 0..=7)?))
}
