//! An audit as a spreadsheet, and as one self-contained web page.

use super::audit::Audit;
use crate::types::{Context, Result};
use serde_json::json;
use std::collections::BTreeSet;

/// A spreadsheet would run a cell that starts like a formula.
fn inert(cell: &str) -> String {
    if cell.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{cell}")
    } else {
        cell.into()
    }
}

pub fn csv(audit: &Audit) -> Result<String> {
    const MAX_FACT_COLUMNS: usize = 64;
    let facts: BTreeSet<_> = audit
        .hosts
        .iter()
        .flat_map(|host| host.facts.keys().map(String::as_str))
        .collect();
    let (facts, oddities) = (
        Vec::from_iter(facts.into_iter().take(MAX_FACT_COLUMNS)),
        audit.oddities(),
    );
    let mut writer = csv::Writer::from_writer(Vec::new());
    let header = ["host", "verdict", "version", "cause", "differs", "kind"];
    writer
        .write_record(header.iter().chain(&facts).map(|title| inert(title)))
        .cannot("write the CSV")?;
    for host in &audit.hosts {
        let (verdict, version) = (
            host.verdict.to_string(),
            host.version.as_ref().map(ToString::to_string),
        );
        let known = [
            Some(&host.host),
            Some(&verdict),
            version.as_ref(),
            host.cause.as_ref(),
            oddities.get(host.host.as_str()),
            Some(&host.kind),
        ];
        let cells = known
            .into_iter()
            .chain(facts.iter().map(|fact| host.facts.get(*fact)));
        writer
            .write_record(cells.map(|cell| inert(cell.map_or("", String::as_str))))
            .cannot("write the CSV")?;
    }
    Ok(String::from_utf8_lossy(&writer.into_inner().cannot("write the CSV")?).into())
}

pub fn html(audit: &Audit) -> Result<String> {
    let oddities = audit.oddities();
    let rows: Vec<_> = audit
        .hosts
        .iter()
        .map(|host| {
            (
                &host.host,
                host.verdict,
                &host.version,
                &host.cause,
                oddities.get(host.host.as_str()),
            )
        })
        .collect();
    let outliers: Vec<_> = audit
        .outliers
        .iter()
        .map(|odd| json!([odd.fact, odd.value, odd.usual, odd.hosts.len(), odd.folded]))
        .collect();
    let data = serde_json::to_string(&(audit.time, &audit.target, rows, outliers, &audit.changes))
        .cannot("encode the report")?;
    // With no `<` in it, the data cannot end its script element. The page puts it on screen as text only.
    Ok(include_str!("report.html").replace("\"DATA\"", &data.replace('<', "\\u003c")))
}
