//! Prints the answer of `fleet verify`. It writes only the web page that is asked for.

use super::context::{Context, Reply};
use super::page::{Cell, Detail, Page, row};
use crate::agent::packets::findings::LIMITS;
use crate::fleet::hostlist;
use crate::fleet::verify::{FleetProof, PortResult, picture};
use crate::sys::files;
use crate::types::{Result, Status, text};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

#[derive(Serialize)]
struct FleetVerifyDocument<'a> {
    status: Status,
    #[serde(flatten)]
    proof: &'a FleetProof,
    limits: &'static str,
}

fn draw_suspects(page: &mut Page, proof: &FleetProof, detail: Detail) {
    if proof.suspects.is_empty() {
        return;
    }
    page.heading("Suspects");
    let mut rows = Vec::new();
    let mut remedies = Vec::new();
    for suspect in &proof.suspects {
        let host = Cell::from(format!("  {}", suspect.host)).toned(Status::Fail);
        rows.push(vec![
            host,
            Cell::from(&suspect.nic),
            Cell::from(&suspect.cause),
        ]);
        if detail == Detail::Full {
            rows.extend(suspect.evidence.iter().map(|line| row!["", "", line]));
        }
        if !remedies.contains(&suspect.remedy) {
            remedies.push(suspect.remedy);
        }
    }
    page.table(&[], rows);
    page.list("What to do", remedies);
}

fn draw_fabric_faults(page: &mut Page, proof: &FleetProof, detail: Detail) {
    let shown = if detail == Detail::Full {
        usize::MAX
    } else {
        1
    };
    let mut lines = Vec::new();
    for fault in &proof.fabric_faults {
        lines.push(format!("{}: {}", fault.rail, fault.cause));
        lines.push(format!("  Affects {}", fault.affects));
        lines.extend(
            fault
                .evidence
                .iter()
                .take(shown)
                .map(|line| format!("  {line}")),
        );
    }
    page.list("Faults of the fabric, for which no host is to blame", lines);
}

fn draw_unknown(page: &mut Page, proof: &FleetProof) {
    let mut by_cause: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for host in &proof.hosts {
        if let Some(cause) = &host.unknown {
            by_cause.entry(cause.clone()).or_default().push(&host.host);
            continue;
        }
        for port in host
            .ports
            .iter()
            .filter(|port| port.result == PortResult::Untried)
        {
            let cause = format!("{} had no working peer or gateway to ping", port.nic);
            by_cause.entry(cause).or_default().push(&host.host);
        }
    }
    let groups = by_cause.into_iter();
    let lines = groups.map(|(cause, hosts)| format!("{}: {cause}", hostlist::fold(hosts)));
    page.list("Unknown", lines);
}

fn draw_unproven(page: &mut Page, proof: &FleetProof) {
    let mut by_cause: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for host in &proof.hosts {
        for cause in host
            .ports
            .iter()
            .filter_map(|port| port.rdma_unproven.as_ref())
        {
            by_cause.entry(cause).or_default().insert(&host.host);
        }
    }
    let lines = by_cause
        .into_iter()
        .map(|(cause, hosts)| format!("{}: {cause}", hostlist::fold(hosts)));
    page.list("Pings pass, and RDMA is not proved", lines);
}

pub fn deliver(context: &Context, proof: &FleetProof, html: Option<&Path>) -> Result<Reply> {
    let status = proof.status();
    // A file that cannot be written must not cost the result.
    let failure =
        html.and_then(|path| files::write(path, files::PUBLIC, picture::html(proof)).err());
    let verified = FleetVerifyDocument {
        status,
        proof,
        limits: LIMITS,
    };
    let reply = context.reply_despite(failure, &verified, |page| {
        let headline = format!(
            "Tried {} on {} of {}: {}.",
            text::count(proof.paths_tried, "path"),
            text::count(proof.rails.len(), "rail"),
            text::count(proof.hosts.len(), "host"),
            match status {
                Status::Pass => "all work".into(),
                _ => text::count(proof.suspects.len(), "suspect"),
            }
        );
        page.line(Cell::from(headline).bold());
        draw_suspects(page, proof, context.shared.detail());
        draw_fabric_faults(page, proof, context.shared.detail());
        draw_unknown(page, proof);
        draw_unproven(page, proof);
        page.gap();
        page.line(Cell::from(LIMITS).dim());
    })?;
    Ok(reply.exiting(status.exit()))
}
