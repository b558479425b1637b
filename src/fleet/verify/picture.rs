//! Renders the hosts by their rails as one self-contained web page, which has no script.

use super::result::HostReport;
use super::{FleetProof, PortResult};
use crate::agent::packets::findings::LIMITS;
use crate::types::text::{self, markup_safe};

fn row(cells: &[&str]) -> String {
    let cells = cells
        .iter()
        .map(|cell| format!("<td>{}</td>", markup_safe(cell)));
    format!("<tr>{}</tr>\n", text::join(cells, ""))
}

fn section(title: &str, rows: &str) -> String {
    if rows.is_empty() {
        return String::new();
    }
    format!("<section><h2>{title}</h2><table>\n{rows}</table></section>\n")
}

fn square(result: Option<PortResult>) -> &'static str {
    match result {
        None => "<i></i>",
        Some(PortResult::Works) => "<i class=works></i>",
        Some(PortResult::Untried) => "<i class=untried>?</i>",
        Some(PortResult::Affected) => "<i class=affected>!</i>",
        Some(PortResult::Suspect) => "<i class=suspect>×</i>",
    }
}

fn strip(host: &HostReport, rails: &[String]) -> String {
    let mut squares = String::new();
    for rail in rails {
        let on_rail = host.ports.iter().filter(|port| port.rail == *rail);
        let mut result = on_rail.map(|port| port.result).max();
        if host.ports.is_empty() {
            result = Some(PortResult::Untried);
        }
        squares += square(result);
    }
    format!(
        "<div><span>{}</span>{squares}</div>\n",
        markup_safe(&host.host)
    )
}

pub fn html(proof: &FleetProof) -> String {
    let (mut suspects, mut faults, mut unknown) = (String::new(), String::new(), String::new());
    for suspect in &proof.suspects {
        suspects += &row(&[&suspect.host, &suspect.nic, &suspect.cause, suspect.remedy]);
    }
    for fault in &proof.fabric_faults {
        faults += &row(&[&fault.rail, &fault.cause, &fault.affects]);
    }
    let mut strips = String::new();
    for host in &proof.hosts {
        strips += &strip(host, &proof.rails);
        if let Some(cause) = &host.unknown {
            unknown += &row(&[&host.host, cause]);
        }
    }
    let body = format!(
        "<p>{}, {} and {}, at {}. {LIMITS}</p>\n{}{}\
         <section><h2>Hosts by rails</h2><p>From left to right: {}.</p>\n\
         <p>{} works {} suspect {} affected by the fabric {} not tried</p>\n\
         <div id=map>\n{strips}</div></section>\n{}",
        text::count(proof.hosts.len(), "host"),
        text::count(proof.rails.len(), "rail"),
        text::count(proof.paths_tried, "path"),
        text::now(),
        section("Suspects", &suspects),
        section("Faults of the fabric", &faults),
        markup_safe(&proof.rails.join(", ")),
        square(Some(PortResult::Works)),
        square(Some(PortResult::Suspect)),
        square(Some(PortResult::Affected)),
        square(Some(PortResult::Untried)),
        section("Unknown hosts", &unknown),
    );
    include_str!("picture.html").replace("BODY", &body)
}
