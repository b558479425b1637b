//! Says what a command or a write to a file sets. It does no I/O.
//!
//! To read another tool, give it a file here and an arm in `effect_of`.

mod dcb;
mod files;
mod ip;
mod mlnx_qos;
mod mlxreg;
mod options;
mod rdma_cm;
mod unread;

use super::effect::{Effect, Reason};
use super::marks;
pub use files::effect_of_write;
pub use unread::is_relevant;

/// The tools that are read, which a script is taken to find installed.
pub const READ: [&str; 9] = [
    "mlnx_qos",
    "cma_roce_tos",
    "cma_roce_mode",
    "dcb",
    "ip",
    "ifconfig",
    "sysctl",
    "mlxreg",
    "mstreg",
];

pub fn effect_of(program: &str, arguments: &[&str]) -> Effect {
    let mut effect = match program {
        "mlnx_qos" => mlnx_qos::effect(arguments),
        "cma_roce_tos" | "cma_roce_mode" => rdma_cm::effect(program, arguments),
        "dcb" => dcb::effect(arguments),
        "ip" => ip::effect(arguments),
        "ifconfig" => ip::effect_of_ifconfig(arguments),
        "sysctl" => files::effect_of_sysctl(arguments),
        "mlxreg" | "mstreg" => mlxreg::effect(arguments),
        "xargs" | "find" | "parallel" => effect_of_repeating(program, arguments),
        _ => unread::effect(program, arguments),
    };
    let lacks_value = effect.writes.iter().any(|write| write.value.is_none());
    if lacks_value && !arguments.iter().any(|word| marks::has_unknown(word)) {
        effect.left_out.get_or_insert(Reason::BadValue);
    }
    effect
}

/// These programs run a tool on NICs that we do not know.
fn effect_of_repeating(program: &str, arguments: &[&str]) -> Effect {
    let Some(place) = arguments.iter().position(|word| READ.contains(word)) else {
        return unread::effect(program, arguments);
    };
    let mut effect = effect_of(arguments[place], &arguments[place + 1..]);
    effect.left_out = Some(Reason::UnknownNic);
    for write in &mut effect.writes {
        write.nics = None;
    }
    effect
}
