//! Renders an audit as a spreadsheet, and as one self-contained web page. It writes no file.

use super::audit::Audit;
use crate::types::{Context, Result};
use serde_json::json;
use std::collections::BTreeSet;

const COLUMNS: [&str; 6] = ["host", "verdict", "version", "cause", "differs", "kind"];
/// Hosts choose the names of their facts, so there could be any number of them.
const MAX_FACT_COLUMNS: usize = 64;

/// A spreadsheet would run a cell that starts like a formula.
fn as_plain_text(cell: &str) -> String {
    if cell.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{cell}")
    } else {
        cell.into()
    }
}

fn fact_columns(audit: &Audit) -> Vec<&str> {
    let mut names = BTreeSet::new();
    for host in &audit.hosts {
        names.extend(host.facts.keys().map(String::as_str));
    }
    names.into_iter().take(MAX_FACT_COLUMNS).collect()
}

fn write_row(writer: &mut csv::Writer<Vec<u8>>, cells: &[&str]) -> Result<()> {
    let cells = cells.iter().map(|cell| as_plain_text(cell));
    writer.write_record(cells).cannot("write the CSV")
}

pub fn csv(audit: &Audit) -> Result<String> {
    let facts = fact_columns(audit);
    let oddities = audit.oddities();
    let mut writer = csv::Writer::from_writer(Vec::new());
    write_row(&mut writer, &[&COLUMNS[..], &facts].concat())?;
    for host in &audit.hosts {
        let verdict = host.verdict.to_string();
        let version = host.version.as_ref().map(ToString::to_string);
        let mut cells = vec![
            host.host.as_str(),
            &verdict,
            version.as_deref().unwrap_or_default(),
            host.cause.as_deref().unwrap_or_default(),
            oddities.get(host.host.as_str()).map_or("", String::as_str),
            &host.kind,
        ];
        for fact in &facts {
            cells.push(host.facts.get(*fact).map_or("", String::as_str));
        }
        write_row(&mut writer, &cells)?;
    }
    let bytes = writer.into_inner().cannot("write the CSV")?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

/// The page's script takes its data as arrays, which keeps the page of a large fleet small.
pub fn html(audit: &Audit) -> Result<String> {
    let oddities = audit.oddities();
    let mut rows = Vec::new();
    for host in &audit.hosts {
        let differs = oddities.get(host.host.as_str());
        rows.push((
            &host.host,
            host.verdict,
            &host.version,
            &host.cause,
            differs,
        ));
    }
    let mut outliers = Vec::new();
    for odd in &audit.outliers {
        outliers.push(json!([
            odd.fact,
            odd.value,
            odd.usual,
            odd.hosts.len(),
            odd.folded
        ]));
    }
    let mut advice = Vec::new();
    for (verdict, count) in &audit.counts {
        advice.extend(
            verdict
                .advice(&audit.target)
                .map(|advice| (verdict, count, advice)),
        );
    }
    let data = (
        audit.time,
        &audit.target,
        rows,
        outliers,
        &audit.changes,
        advice,
    );
    let data = serde_json::to_string(&data).cannot("encode the report")?;
    // With no `<` in it, the data cannot end its script element. The page shows it as text only.
    let data = data.replace('<', "\\u003c");
    Ok(include_str!("report.html").replace("\"DATA\"", &data))
}
