//! Renders an audit as a spreadsheet, and as one self-contained web page. It writes no file.

use super::Host;
use super::audit::Audit;
use crate::types::{Context, Result, text};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet, HashMap};

const COLUMNS: [&str; 6] = ["host", "verdict", "version", "cause", "differs", "kind"];
/// These follow the facts, under their names in the JSON.
const DETAILS: [&str; 14] = [
    "upgrade",
    "upgrade_note",
    "signed",
    "package_sha256",
    "installed_at",
    "root_version",
    "restarts",
    "distro",
    "package_format",
    "nic_driver",
    "region",
    "channel",
    "channel_error",
    "flaps",
];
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

fn details_of(host: &Host) -> [String; DETAILS.len()] {
    let details = json!(host.details);
    DETAILS.map(|name| match &details[name] {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    })
}

pub fn csv(audit: &Audit) -> Result<String> {
    let facts = fact_columns(audit);
    let oddities = audit.oddities();
    let mut writer = csv::Writer::from_writer(Vec::new());
    write_row(&mut writer, &[&COLUMNS[..], &facts, &DETAILS].concat())?;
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
        let details = details_of(host);
        cells.extend(details.iter().map(String::as_str));
        write_row(&mut writer, &cells)?;
    }
    let bytes = writer.into_inner().cannot("write the CSV")?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

/// All else that the JSON has of a host, as `name: value` on each line.
fn about(host: &Host) -> String {
    let details = DETAILS.into_iter().zip(details_of(host));
    let facts = host
        .facts
        .iter()
        .map(|(name, value)| (name.as_str(), value.clone()));
    let all = details
        .chain([("kind", host.kind.clone())])
        .chain(facts)
        .filter(|(_, value)| !value.is_empty());
    text::join(all.map(|(name, value)| format!("{name}: {value}")), "\n")
}

/// The page's script takes its data as arrays, which keeps the page of a large fleet small.
pub fn html(audit: &Audit) -> Result<String> {
    let oddities = audit.oddities();
    let (mut rows, mut texts, mut known) = (Vec::new(), Vec::new(), HashMap::new());
    for host in &audit.hosts {
        let differs = oddities.get(host.host.as_str());
        rows.push((
            &host.host,
            host.verdict,
            &host.version,
            &host.cause,
            differs,
            *known.entry(about(host)).or_insert_with_key(|text| {
                texts.push(text.clone());
                texts.len() - 1
            }),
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
    let mut advice: BTreeMap<_, usize> = BTreeMap::new();
    for group in audit.groups.iter().filter(|group| group.advice.is_some()) {
        *advice.entry((group.verdict, &group.advice)).or_default() += group.count;
    }
    let advice = Vec::from_iter(
        advice
            .into_iter()
            .map(|((verdict, text), count)| (verdict, count, text)),
    );
    let data = (
        audit.time,
        &audit.target,
        rows,
        outliers,
        &audit.changes,
        advice,
        texts,
        &audit.configs,
        &audit.upgrades,
        &audit.regions,
    );
    let data = serde_json::to_string(&data).cannot("encode the report")?;
    // With no `<` in it, the data cannot end its script element. The page shows it as text only.
    let data = data.replace('<', "\\u003c");
    Ok(include_str!("report.html").replace("\"DATA\"", &data))
}
