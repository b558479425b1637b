//! How findings read, for `doctor` and `storage`.

use super::page::{Cell, Page, row};
use crate::types::{Finding, Status, text};

/// Without -v.
const MAX_EVIDENCE: usize = 8;

pub fn status_of(findings: &[Finding]) -> Status {
    Status::worst(findings.iter().map(|finding| finding.status))
}

pub fn draw<'a>(page: &mut Page, findings: impl IntoIterator<Item = &'a Finding>, verbose: bool) {
    let rows_of = |finding: &Finding| {
        let is_problem = finding.status > Status::Pass;
        let shown = if verbose {
            finding.evidence.len()
        } else {
            finding.decisive.min(MAX_EVIDENCE)
        };
        let mut lines: Vec<_> = finding
            .evidence
            .iter()
            .take(shown)
            .map(Cell::from)
            .collect();
        lines.extend((finding.decisive > shown).then(|| {
            Cell::from(format!(
                "and {} more; -v shows all",
                finding.decisive - shown
            ))
            .dim()
        }));
        lines.extend(
            (is_problem || verbose).then(|| Cell::from(format!("Why: {}", finding.why)).dim()),
        );
        lines.extend(
            finding
                .remedy
                .iter()
                .filter(|_| is_problem)
                .map(|remedy| Cell::from(format!("Remedy: {remedy}"))),
        );
        let mut first = Some(row![
            Cell::of_status(finding.status),
            Cell::from(finding.id).bold()
        ]);
        lines
            .into_iter()
            .map(|line| [first.take().unwrap_or_else(|| row!["", ""]), vec![line]].concat())
            .collect::<Vec<_>>()
    };
    page.table(&[], findings.into_iter().flat_map(rows_of));
}

pub fn draw_tally(page: &mut Page, findings: &[Finding]) {
    let labels = [
        (Status::Fail, "failed"),
        (Status::Warn, "with a warning"),
        (Status::Unknown, "unknown"),
        (Status::Pass, "passed"),
    ];
    let counts = labels.map(|(status, label)| {
        (
            findings
                .iter()
                .filter(|finding| finding.status == status)
                .count(),
            label,
        )
    });
    let tally = text::join(
        counts
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, label)| format!("{count} {label}")),
        ", ",
    );
    page.gap();
    page.lines((!tally.is_empty()).then(|| format!("{tally}.")));
}
