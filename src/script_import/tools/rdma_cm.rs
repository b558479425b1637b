//! Reads `cma_roce_tos` and `cma_roce_mode`.

use super::options::{self, number, value_of};
use crate::script_import::effect::{Effect, Reason};
use crate::script_import::marks::{Naming, Nics};

pub fn effect(program: &str, arguments: &[&str]) -> Effect {
    let (option, key, range) = match program {
        "cma_roce_tos" => ("-t", "tos.rdma_cm", 0..=255),
        _ => ("-m", "roce_version", 2..=2),
    };
    let pairs = options::pairs(arguments, &["-h"]);
    let is_known = |pair: &(&str, &str)| ["-d", "-p", "-h", option].contains(&pair.0);
    let Some(pairs) = pairs.filter(|pairs| pairs.iter().all(is_known)) else {
        return Effect::unsettling(&None, key);
    };
    let Some(text) = value_of(&pairs, &[option]) else {
        return Effect::default();
    };
    // A device's name would pick all of its ports.
    if value_of(&pairs, &["-p"]).is_some_and(|port| port != "1") {
        return Effect::left_out(Reason::Unsupported);
    }
    let nics = value_of(&pairs, &["-d"]).and_then(|name| Nics::named(name, Naming::Device));
    let mut effect = Effect::default();
    effect.set(&nics, key, number(text, range));
    effect
}
