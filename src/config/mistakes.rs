//! Errors in a configuration file: the line, the cause, and what was probably meant.

use super::schema::{File, NicSettings};
use super::values::{Algorithm, Gateway, Scheduling, Trust};
use super::{Config, flattened, glob};
use crate::types::{Error, Result, Span, text};
use toml::de::{DeTable, DeValue};

pub struct Source<'a> {
    pub text: &'a str,
    pub name: &'a str,
}

impl Source<'_> {
    fn at(&self, offset: usize, cause: &str) -> Error {
        let number = self
            .text
            .bytes()
            .take(offset)
            .filter(|byte| *byte == b'\n')
            .count();
        let line: String = self
            .text
            .lines()
            .nth(number)
            .unwrap_or_default()
            .trim()
            .chars()
            .take(80)
            .collect();
        let hint = suggestion(cause).unwrap_or_else(|| match line.contains(['=', '[']) {
            true => format!("correct `{line}`"),
            false => format!(
                "`{line}` is neither `key = value` nor a `[section]`; start a remark with #"
            ),
        });
        Error::usage(format!("{}, line {}: {cause}", self.name, number + 1)).hint(hint)
    }

    pub fn explain(&self, error: &toml::de::Error) -> Error {
        self.at(
            error.span().map_or(0, |span| span.start),
            &error
                .message()
                .replace("unknown field", "unknown key")
                .replace("variant", "value"),
        )
    }

    /// Blames the deepest part of `path` that the file has.
    pub fn at_key(&self, path: &[&str], cause: &str) -> Error {
        let document = DeTable::parse(self.text)
            .map(toml::Spanned::into_inner)
            .unwrap_or_default();
        let (mut table, mut offset) = (&document, 0);
        for name in path {
            let Some((key, value)) = table.iter().find(|(key, _)| key.get_ref() == name) else {
                break;
            };
            offset = key.span().start;
            let DeValue::Table(inner) = value.get_ref() else {
                break;
            };
            table = inner;
        }
        self.at(offset, cause)
    }
}

/// Reads serde's "unknown key `a`, expected one of `b`, `c`".
fn suggestion(cause: &str) -> Option<String> {
    let mut quoted = cause
        .strip_prefix("unknown ")?
        .split('`')
        .skip(1)
        .step_by(2);
    let typed = quoted.next()?;
    let all_keys = flattened(&serde_json::to_value(File::default()).ok()?);
    let elsewhere = all_keys
        .keys()
        .filter_map(|key| key.rsplit_once('.'))
        .find(|(_, key)| key.eq_ignore_ascii_case(typed));
    let here: Vec<_> = quoted.collect();
    match elsewhere.filter(|_| {
        cause.starts_with("unknown key") && !here.iter().any(|key| key.eq_ignore_ascii_case(typed))
    }) {
        Some((section, key)) => Some(format!("`{key}` belongs under [{section}]")),
        None => text::closest(typed, here).map(|meant| format!("did you mean `{meant}`?")),
    }
}

/// Values that are each valid and cannot hold together.
pub fn contradictions(config: &Config, source: &Source) -> Result<()> {
    let file = &config.file;
    let refuse = |path: &[&str], cause: &str| Err(source.at_key(path, cause));
    let lists = [
        ("include", file.nics.include.as_deref().unwrap_or_default()),
        ("exclude", &file.nics.exclude),
        ("management", &file.nics.management),
    ];
    for (key, patterns) in lists {
        if let Some(fault) = patterns.iter().find_map(|pattern| glob::fault(pattern)) {
            return refuse(&["nics", key], &fault);
        }
    }
    let [first, last] = file.routing.tables.map(|table| table.get());
    if first > last || (first <= 255 && last >= 253) {
        return refuse(
            &["routing", "tables"],
            "tables takes [first, last], clear of the kernel's own 253 to 255",
        );
    }
    if !file.routing.priorities.is_sorted() {
        return refuse(&["routing", "priorities"], "priorities takes [first, last]");
    }
    if file.routing.table.is_some() || file.routing.priority.is_some() {
        return refuse(
            &["routing", "table"],
            "table and priority are for one NIC, under [nic.NAME.routing]",
        );
    }
    for (key, span) in [
        ("interval", file.service.interval),
        ("repair_window", file.service.repair_window),
        ("tool_timeout", file.service.tool_timeout),
    ] {
        if span < Span::seconds(1) {
            return refuse(&["service", key], &format!("{key} must be 1s or more"));
        }
    }
    for (path, value) in [
        (
            ["service", "prometheus_textfile"],
            &file.service.prometheus_textfile,
        ),
        (["topology", "template"], &file.topology.template),
    ] {
        if value.as_ref().is_some_and(|value| value.is_relative()) {
            return refuse(&path, &format!("{} must be an absolute path", path[1]));
        }
    }
    if file.topology.template.is_some() && !file.topology.groups.is_empty() {
        return refuse(
            &["topology", "template"],
            "give either a template or groups, not both",
        );
    }
    if let Some((path, cause)) = nic_contradiction(&config.base) {
        return refuse(&path, cause);
    }
    for pattern in file.nic.keys() {
        let routing = &config.written["nic"][pattern]["routing"];
        if let Some(fault) = glob::fault(pattern) {
            return refuse(&["nic", pattern], &fault);
        } else if let Some(key) = ["tables", "priorities"]
            .into_iter()
            .find(|key| !routing[key].is_null())
        {
            return refuse(
                &["nic", pattern, "routing", key],
                &format!("{key} is host-wide and belongs under [routing]"),
            );
        } else if let Some(([section, key], cause)) =
            nic_contradiction(&config.overridden(&[pattern])?)
        {
            return refuse(&["nic", pattern, section, key], cause);
        }
    }
    Ok(())
}

fn nic_contradiction(settings: &NicSettings) -> Option<([&'static str; 2], &'static str)> {
    let NicSettings {
        qos,
        routing,
        congestion,
        ..
    } = settings;
    let shares: Vec<_> = qos
        .ets
        .iter()
        .flat_map(|ets| ets.tsa.iter().zip(ets.bandwidth))
        .filter(|(tsa, _)| **tsa == Scheduling::Ets)
        .collect();
    let is_v6 = |gateway| {
        if let Gateway::Address(address) = gateway {
            Some(address.is_ipv6())
        } else {
            None
        }
    };
    let checks = [
        (
            !shares.is_empty() && shares.iter().map(|(_, share)| share.get()).sum::<u32>() != 100,
            ["qos", "ets"],
            "the bandwidth of the `ets` classes must total 100",
        ),
        (
            qos.trust == Some(Trust::Pcp) && !qos.dscp_map.is_empty(),
            ["qos", "dscp_map"],
            "dscp_map has no effect with trust = \"pcp\"",
        ),
        (
            is_v6(routing.gateway) == Some(true),
            ["routing", "gateway"],
            "an IPv6 gateway goes in gateway6",
        ),
        (
            is_v6(routing.gateway6) == Some(false),
            ["routing", "gateway6"],
            "an IPv4 gateway goes in gateway",
        ),
        (
            routing
                .table
                .is_some_and(|table| (253..=255).contains(&table.get())),
            ["routing", "table"],
            "tables 253 to 255 are the kernel's own",
        ),
        (
            congestion.slot.is_some_and(|slot| slot.get() == 15),
            ["congestion", "slot"],
            "slot 15 is the built-in DCQCN; use algorithm = \"dcqcn\"",
        ),
        (
            !congestion.parameters.is_empty() && congestion.algorithm != Algorithm::Programmable,
            ["congestion", "parameters"],
            "parameters need algorithm = \"programmable\"; DCQCN's go under [congestion.dcqcn]",
        ),
    ];
    checks
        .into_iter()
        .find(|(broken, ..)| *broken)
        .map(|(_, path, cause)| (path, cause))
}
