//! Refuses values that the schema accepts and that cannot be applied. It does no I/O.
//!
//! What can be applied and is probably a mistake belongs in `warnings`.

use super::glob;
use super::mistakes::Source;
use super::schema::{
    Congestion, File, KERNEL_TABLES, NicSettings, Nics, Qos, Routing, Service, Topology,
};
use super::values::{Algorithm, Gateway, Scheduling, Trust};
use crate::types::{Result, Span};
use serde_json::Value;
use std::net::IpAddr;
use std::path::Path;

const BUILT_IN_DCQCN_SLOT: u32 = 15;

/// What is wrong, and the key to blame for it.
struct Contradiction {
    section: &'static str,
    key: &'static str,
    cause: String,
}

fn fault(section: &'static str, key: &'static str, cause: &str) -> Result<(), Contradiction> {
    Err(Contradiction {
        section,
        key,
        cause: cause.into(),
    })
}

/// Checks the host-wide keys, and the settings of a NIC that has no section of its own.
pub fn check_file(file: &File, base: &NicSettings, source: &Source) -> Result<()> {
    check_host(file)
        .and_then(|()| check_nic(base))
        .map_err(|fault| source.at_key(&[fault.section, fault.key], &fault.cause))
}

/// Checks `[nic.PATTERN]`, as it is `written` and as the `settings` that it leads to.
pub fn check_nic_section(
    pattern: &str,
    written: &Value,
    settings: &NicSettings,
    source: &Source,
) -> Result<()> {
    if let Some(cause) = glob::fault(pattern) {
        return Err(source.at_key(&["nic", pattern], &cause));
    }
    for key in ["tables", "priorities"] {
        if !written["routing"][key].is_null() {
            let cause = format!("{key} is host-wide and belongs under [routing]");
            return Err(source.at_key(&["nic", pattern, "routing", key], &cause));
        }
    }
    check_nic(settings)
        .map_err(|fault| source.at_key(&["nic", pattern, fault.section, fault.key], &fault.cause))
}

/// The section and the cause of what cannot be applied in one NIC's settings.
pub fn find_in(settings: &NicSettings) -> Option<(&'static str, String)> {
    let fault = check_nic(settings).err()?;
    Some((fault.section, fault.cause))
}

fn check_host(file: &File) -> Result<(), Contradiction> {
    check_patterns(&file.nics)?;
    check_host_routing(&file.routing)?;
    check_service(&file.service)?;
    check_topology(&file.topology)
}

fn check_nic(settings: &NicSettings) -> Result<(), Contradiction> {
    check_qos(&settings.qos)?;
    check_nic_routing(&settings.routing)?;
    check_congestion(&settings.congestion)
}

fn check_patterns(nics: &Nics) -> Result<(), Contradiction> {
    for (key, patterns) in [
        ("include", nics.include.as_deref().unwrap_or_default()),
        ("exclude", &nics.exclude),
        ("exclude_from_jobs", &nics.exclude_from_jobs),
        ("management", &nics.management),
    ] {
        if let Some(cause) = patterns.iter().find_map(|pattern| glob::fault(pattern)) {
            return fault("nics", key, &cause);
        }
    }
    Ok(())
}

fn check_host_routing(routing: &Routing) -> Result<(), Contradiction> {
    let [first, last] = routing.tables.map(|table| table.get());
    let overlaps_the_kernels = first <= *KERNEL_TABLES.end() && last >= *KERNEL_TABLES.start();
    if first > last || overlaps_the_kernels {
        let cause = "tables takes [first, last], clear of the kernel's own 253 to 255";
        return fault("routing", "tables", cause);
    }
    if !routing.priorities.is_sorted() {
        return fault("routing", "priorities", "priorities takes [first, last]");
    }
    let cause = "table and priority are for one NIC, under [nic.NAME.routing]";
    if routing.table.is_some() {
        return fault("routing", "table", cause);
    }
    if routing.priority.is_some() {
        return fault("routing", "priority", cause);
    }
    Ok(())
}

fn check_service(service: &Service) -> Result<(), Contradiction> {
    for (key, span) in [
        ("interval", service.interval),
        ("repair_window", service.repair_window),
        ("tool_timeout", service.tool_timeout),
    ] {
        if span < Span::seconds(1) {
            return fault("service", key, &format!("{key} must be 1s or more"));
        }
    }
    let textfile = service.prometheus_textfile.as_deref();
    check_absolute("service", "prometheus_textfile", textfile)
}

fn check_topology(topology: &Topology) -> Result<(), Contradiction> {
    check_absolute("topology", "template", topology.template.as_deref())?;
    if topology.template.is_some() && !topology.groups.is_empty() {
        let cause = "give either a template or groups, not both";
        return fault("topology", "template", cause);
    }
    Ok(())
}

fn check_absolute(
    section: &'static str,
    key: &'static str,
    path: Option<&Path>,
) -> Result<(), Contradiction> {
    if path.is_some_and(Path::is_relative) {
        return fault(section, key, &format!("{key} must be an absolute path"));
    }
    Ok(())
}

fn check_qos(qos: &Qos) -> Result<(), Contradiction> {
    if let Some(classes) = qos.ets.as_ref().and_then(|ets| ets.classes())
        && classes.iter().any(|class| class.0 == Scheduling::Ets)
    {
        let mut total = 0;
        for (scheduling, share) in classes {
            if scheduling == Scheduling::Ets {
                total += u32::from(share);
            }
        }
        if total != 100 {
            let cause = "the bandwidth of the `ets` classes must total 100";
            return fault("qos", "ets", cause);
        }
    }
    if qos.trust == Some(Trust::Pcp) && !qos.dscp_map.is_empty() {
        let cause = "dscp_map has no effect with trust = \"pcp\"";
        return fault("qos", "dscp_map", cause);
    }
    Ok(())
}

fn check_nic_routing(routing: &Routing) -> Result<(), Contradiction> {
    if let Gateway::Address(IpAddr::V6(_)) = routing.gateway {
        return fault("routing", "gateway", "an IPv6 gateway goes in gateway6");
    }
    if let Gateway::Address(IpAddr::V4(_)) = routing.gateway6 {
        return fault("routing", "gateway6", "an IPv4 gateway goes in gateway");
    }
    if let Some(table) = routing.table
        && KERNEL_TABLES.contains(&table.get())
    {
        return fault("routing", "table", "tables 253 to 255 are the kernel's own");
    }
    Ok(())
}

fn check_congestion(congestion: &Congestion) -> Result<(), Contradiction> {
    if let Some(slot) = congestion.slot
        && slot.get() == BUILT_IN_DCQCN_SLOT
    {
        let cause = "slot 15 is the built-in DCQCN; use algorithm = \"dcqcn\"";
        return fault("congestion", "slot", cause);
    }
    if !congestion.parameters.is_empty() && congestion.algorithm != Algorithm::Programmable {
        let cause =
            "parameters need algorithm = \"programmable\"; DCQCN's go under [congestion.dcqcn]";
        return fault("congestion", "parameters", cause);
    }
    Ok(())
}
