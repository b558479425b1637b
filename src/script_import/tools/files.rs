//! Reads what is written to files of /sys and /proc/sys, directly or by `sysctl`.

use super::options::{self, number};
use super::unread::is_relevant;
use crate::agent::config::values::DcqcnParameter;
use crate::script_import::effect::{Effect, Reason};
use crate::script_import::marks::{self, Naming, Nics};
use serde_json::Value;

/// A NIC's name and its kind, a key, and the value.
type SysfsValue<'a> = (&'a str, Naming, String, Option<Value>);

pub fn effect_of_write(path: &str, text: &str) -> Effect {
    let text = text.trim();
    let mut parts: Vec<_> = path.split('/').collect();
    parts.retain(|part| !part.is_empty() && *part != ".");
    let Some((name, naming, key, value)) = setting_in(&parts, text) else {
        return effect_of_other_file(path, text);
    };
    let nics = match name {
        "all" if key.starts_with("arp.") => Some(Nics::every()),
        // This is only for interfaces that do not exist yet.
        "default" => return Effect::left_out(Reason::Unsupported),
        _ => Nics::named(name, naming),
    };
    let mut effect = Effect::default();
    if value.is_none() && marks::is_known(text) {
        effect.left_out = Some(Reason::BadValue);
    }
    // The priority that ends such a path may be unknown too.
    match key.split_once(marks::is_mark) {
        Some((known, _)) => effect.set(&nics, known.trim_end_matches('.'), None),
        None => effect.set(&nics, &key, value),
    }
    effect
}

fn effect_of_other_file(path: &str, text: &str) -> Effect {
    let is_kernels = path.starts_with("/sys/") || path.starts_with("/proc/sys/");
    let is_one_value = !text.is_empty() && !text.contains(' ') && marks::is_known(text);
    let may_be_kernels = path.starts_with(marks::is_mark) && (is_one_value || is_relevant(path));
    if is_kernels || may_be_kernels {
        return Effect::left_out(Reason::Unsupported);
    }
    let is_for_messages =
        path.starts_with("/dev/") || path.contains("log") || path.ends_with(marks::is_mark);
    if !is_for_messages && (is_relevant(text) || is_relevant(path)) {
        return Effect::left_out(Reason::Unsupported);
    }
    Effect::default()
}

fn setting_in<'a>(path: &[&'a str], text: &str) -> Option<SysfsValue<'a>> {
    let tos = || number(text, 0..=255);
    let (name, naming, (key, value)) = match *path {
        ["sys", "class", "net", name, ref file @ ..] => {
            (name, Naming::Interface, interface_setting(file, text)?)
        }
        [
            "sys",
            "class",
            "infiniband",
            name,
            "tc",
            "1",
            "traffic_class",
        ] => (name, Naming::Device, ("tos.verbs".into(), tos())),
        [
            "sys",
            "kernel",
            "config",
            "rdma_cm",
            name,
            "ports",
            "1",
            file,
        ] => {
            let setting = match file {
                "default_roce_tos" => ("tos.rdma_cm".into(), tos()),
                "default_roce_mode" => {
                    let is_v2 = text.eq_ignore_ascii_case("RoCE v2");
                    ("roce_version".into(), is_v2.then(|| 2.into()))
                }
                _ => return None,
            };
            (name, Naming::Device, setting)
        }
        ["sys", "kernel", "debug", "mlx5", name, "cc_params", file] => {
            let parameter = parameters().find(|known| known.debugfs == file)?;
            (name, Naming::Address, dcqcn_setting(parameter, text))
        }
        ["proc", "sys", "net", "ipv4", "conf", name, file] => {
            (name, Naming::Interface, arp_setting(file, text)?)
        }
        _ => return None,
    };
    Some((name, naming, key, value))
}

fn interface_setting(file: &[&str], text: &str) -> Option<(String, Option<Value>)> {
    Some(match *file {
        ["mtu"] => ("link.mtu".into(), options::mtu(text)),
        ["qos", "trust"] => ("qos.trust".into(), options::word_of(text, &["dscp", "pcp"])),
        ["ecn", side @ ("roce_np" | "roce_rp"), "enable", priority] => {
            if marks::is_known(priority) {
                options::integer(priority, 0..=7)?;
            }
            (format!("ecn.{side}.{priority}"), number(text, 0..=1))
        }
        ["ecn", side, name] => {
            let path = format!("{side}/{name}");
            dcqcn_setting(parameters().find(|known| known.ofed == path)?, text)
        }
        _ => return None,
    })
}

fn parameters() -> impl Iterator<Item = DcqcnParameter> {
    let notices = [DcqcnParameter::CNP_DSCP, DcqcnParameter::CNP_PRIORITY];
    DcqcnParameter::TUNABLE.into_iter().chain(notices)
}

fn dcqcn_setting(parameter: DcqcnParameter, text: &str) -> (String, Option<Value>) {
    let (section, most) = match parameter {
        DcqcnParameter::CNP_DSCP => ("congestion", 63),
        DcqcnParameter::CNP_PRIORITY => ("congestion", 7),
        _ => ("congestion.dcqcn", u32::MAX),
    };
    (format!("{section}.{parameter}"), number(text, 0..=most))
}

fn arp_setting(file: &str, text: &str) -> Option<(String, Option<Value>)> {
    let value = match file {
        "arp_ignore" => number(text, 0..=8),
        "arp_announce" | "rp_filter" => number(text, 0..=2),
        "arp_filter" | "accept_local" => options::integer(text, 0..=1).map(|on| (on == 1).into()),
        _ => return None,
    };
    Some((format!("arp.{}", file.trim_start_matches("arp_")), value))
}

pub fn effect_of_sysctl(arguments: &[&str]) -> Effect {
    let mut effect = Effect::default();
    for word in arguments {
        let Some((name, text)) = word.split_once('=') else {
            let is_short = word.starts_with('-') && !word.starts_with("--");
            let loads_file =
                (is_short && word.contains(['p', 'f'])) || ["--system", "--load"].contains(word);
            if loads_file || marks::has_unknown(word) {
                effect.left_out = Some(Reason::Unsupported);
            }
            continue;
        };
        // In a name with dots, a slash stands for the dot in a name such as eth0.100.
        let has_dots = name
            .trim_start_matches(char::is_alphabetic)
            .starts_with('.');
        let swapped = |character| match character {
            '.' if has_dots => '/',
            '/' if has_dots => '.',
            other => other,
        };
        let path: String = name.chars().map(swapped).collect();
        let one = effect_of_write(&format!("/proc/sys/{path}"), text);
        effect.writes.extend(one.writes);
        effect.left_out = effect.left_out.or(one.left_out);
    }
    effect
}
