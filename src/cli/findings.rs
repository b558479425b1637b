//! Puts the findings of `doctor` and `storage` on a page.

use super::alike;
use super::page::{Cell, Detail, Page, row};
use crate::types::{Finding, Status};

/// The most lines of evidence that a finding shows without -v.
const MAX_EVIDENCE: usize = 8;

pub fn status_of(findings: &[Finding]) -> Status {
    Status::worst(findings.iter().map(|finding| finding.status))
}

/// A finding's evidence and, for a problem, why it matters and the remedy.
fn lines_of(finding: &Finding, detail: Detail) -> Vec<Cell> {
    let is_problem = finding.status > Status::Pass;
    let (decisive, others) = finding.evidence.split_at(finding.decisive);
    let mut evidence = alike::join_sentences(decisive);
    let mut hidden = 0;
    match detail {
        Detail::Full => evidence.extend(alike::join_sentences(others)),
        Detail::Brief => hidden = evidence.split_off(evidence.len().min(MAX_EVIDENCE)).len(),
    }
    let mut lines: Vec<_> = evidence.iter().map(Cell::from).collect();
    if hidden > 0 {
        lines.push(Cell::from(format!("and {hidden} more; -v shows all")).dim());
    }
    if is_problem || detail == Detail::Full {
        lines.push(Cell::from(format!("Why: {}", finding.why)).dim());
    }
    if is_problem && let Some(remedy) = &finding.remedy {
        lines.push(Cell::from(format!("Remedy: {remedy}")));
    }
    lines
}

pub fn draw<'a>(page: &mut Page, findings: impl IntoIterator<Item = &'a Finding>, detail: Detail) {
    let mut rows = Vec::new();
    for finding in findings {
        for (position, line) in lines_of(finding, detail).into_iter().enumerate() {
            let mut row = match position {
                0 => vec![
                    Cell::of_status(finding.status),
                    Cell::from(finding.id).bold(),
                ],
                _ => row!["", ""],
            };
            row.push(line);
            rows.push(row);
        }
    }
    page.table(&[], rows);
}

/// A last line such as "1 failed, 12 passed."
pub fn draw_tally(page: &mut Page, findings: &[Finding]) {
    let mut tally = Vec::new();
    for (status, label) in [
        (Status::Fail, "failed"),
        (Status::Warn, "with a warning"),
        (Status::Unknown, "unknown"),
        (Status::Pass, "passed"),
    ] {
        let count = findings
            .iter()
            .filter(|found| found.status == status)
            .count();
        if count > 0 {
            tally.push(format!("{count} {label}"));
        }
    }
    page.gap();
    if !tally.is_empty() {
        page.line(format!("{}.", tally.join(", ")));
    }
}

/// Puts findings with the same id and status together, so that their reason is said once.
pub fn merged<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Vec<Finding> {
    let mut merged: Vec<Finding> = Vec::new();
    for finding in findings {
        let key = |found: &Finding| (found.id, found.status, found.remedy.clone());
        let Some(alike) = merged.iter_mut().find(|known| key(known) == key(finding)) else {
            merged.push(finding.clone());
            continue;
        };
        for evidence in &finding.evidence[..finding.decisive] {
            alike.see(finding.status, evidence);
        }
    }
    merged
}
