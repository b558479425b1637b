//! Puts an audit on a page, in a summary that fits on a screen even for a large fleet.

use super::page::{Cell, Detail, Page, row};
use crate::fleet::audit::{ADVICE_ON_OUTLIERS, ADVICE_ON_PENDING, Audit, ConfigGroup, Group};
use crate::fleet::changes::Change;
use crate::fleet::hostlist;
use crate::fleet::outliers::{NOT_COMPARED, Outlier};
use crate::types::{SHORT_DIGEST, text};
use std::collections::BTreeSet;

/// How much of each list is shown.
#[derive(Clone, Copy)]
pub struct Limits {
    rows: usize,
    /// The length at which a list of host names is cut.
    names: usize,
}

impl Limits {
    pub fn of(detail: Detail) -> Self {
        match detail {
            Detail::Brief => Self {
                rows: 12,
                names: 70,
            },
            Detail::Full => Self {
                rows: usize::MAX,
                names: usize::MAX,
            },
        }
    }

    /// It cuts at a comma, since half a number would name another host.
    pub fn shorten(self, names: &str) -> String {
        for (position, _) in names.match_indices(',') {
            if position >= self.names {
                return format!("{},...", &names[..position]);
            }
        }
        names.into()
    }

    fn draw_hidden_count(self, page: &mut Page, total: usize) {
        if total > self.rows {
            page.line(format!("  and {} more; -v shows all", total - self.rows));
        }
    }
}

fn draw_groups(page: &mut Page, groups: &[&Group], limits: Limits) {
    for group in groups.iter().take(limits.rows) {
        let version = group.version.iter().map(ToString::to_string);
        let about = text::join(version.chain(group.cause.clone()), ", ");
        if !about.is_empty() {
            page.line(format!("  {about} ({})", text::count(group.count, "host")));
        }
        page.line(Cell::from(format!("    {}", limits.shorten(&group.folded))).dim());
    }
    limits.draw_hidden_count(page, groups.len());
}

fn draw_outliers(page: &mut Page, outliers: &[Outlier], limits: Limits) {
    if outliers.is_empty() {
        return;
    }
    page.heading("Odd ones out");
    let mut rows = Vec::new();
    for outlier in outliers.iter().take(limits.rows) {
        let usual = match &outlier.usual {
            Some(usual) => format!("{} have {usual}", outlier.usual_count),
            None => "no majority".into(),
        };
        rows.push(row![
            format!("  {}", outlier.fact),
            &outlier.value,
            Cell::from(usual).dim(),
            limits.shorten(&outlier.folded)
        ]);
    }
    page.table(&[], rows);
    limits.draw_hidden_count(page, outliers.len());
    page.line(format!("  {ADVICE_ON_OUTLIERS}"));
}

fn draw_configs(page: &mut Page, configs: &[ConfigGroup], limits: Limits) {
    if configs.is_empty() {
        return;
    }
    page.heading("Configurations");
    let mut rows = Vec::new();
    for group in configs.iter().take(limits.rows) {
        rows.push(row![
            format!("  {:.SHORT_DIGEST$}", group.digest),
            group.pending.as_deref().unwrap_or("in force"),
            limits.shorten(&group.folded)
        ]);
    }
    page.table(&[], rows);
    limits.draw_hidden_count(page, configs.len());
    if configs.iter().any(|group| group.pending.is_some()) {
        page.line(format!("  {ADVICE_ON_PENDING}"));
    }
}

fn draw_upgrades_and_regions(page: &mut Page, audit: &Audit, limits: Limits) {
    if !audit.upgrades.is_empty() {
        page.heading("Changes of version");
        let groups = audit.upgrades.iter().take(limits.rows);
        page.table(
            &[],
            groups.map(|group| {
                row![
                    format!("  {}", text::name_of(group.upgrade)),
                    limits.shorten(&group.folded),
                    group.note.as_deref().unwrap_or_default()
                ]
            }),
        );
        limits.draw_hidden_count(page, audit.upgrades.len());
    }
    if audit.regions.len() > 1 {
        page.heading("Regions");
        page.table(
            &[],
            audit
                .regions
                .iter()
                .take(limits.rows)
                .map(|(region, counts)| {
                    row![
                        format!("  {region}"),
                        text::join(
                            counts
                                .iter()
                                .map(|(verdict, count)| format!("{count} {verdict}")),
                            ", "
                        )
                    ]
                }),
        );
        limits.draw_hidden_count(page, audit.regions.len());
    }
}

fn draw_changes(page: &mut Page, changes: &[Change], limits: Limits) {
    if changes.is_empty() {
        page.heading("No verdict or version has changed");
        return;
    }
    page.heading("Changes");
    let mut rows = Vec::new();
    for change in changes {
        let from = change.from.as_deref().unwrap_or("not audited");
        let to = change.to.as_deref().unwrap_or("not audited");
        rows.push(row![
            format!("  {from} -> {to}"),
            limits.shorten(&change.folded)
        ]);
    }
    page.table(&[], rows);
}

pub fn draw(page: &mut Page, audit: &Audit, detail: Detail) {
    let limits = Limits::of(detail);
    let hosts = text::count(audit.hosts.len(), "host");
    page.heading(format!("{hosts} against version {}", audit.target));
    for (verdict, count) in &audit.counts {
        page.gap();
        let title = Cell::from(format!("{verdict}: {count}"));
        page.line(title.toned(verdict.status()).bold());
        let groups = audit.groups.iter();
        let groups: Vec<_> = groups.filter(|group| group.verdict == *verdict).collect();
        draw_groups(page, &groups, limits);
        let advice: BTreeSet<_> = groups
            .iter()
            .filter_map(|group| group.advice.as_ref())
            .collect();
        page.lines(
            advice
                .iter()
                .take(limits.rows)
                .map(|advice| format!("  {advice}")),
        );
    }
    draw_upgrades_and_regions(page, audit, limits);
    let flapping = Vec::from_iter(
        audit
            .hosts
            .iter()
            .filter_map(|host| Some(format!("{}: {}", host.host, host.details.flaps.as_ref()?))),
    );
    page.list("Links that flap", flapping.iter().take(limits.rows));
    limits.draw_hidden_count(page, flapping.len());
    draw_configs(page, &audit.configs, limits);
    draw_outliers(page, &audit.outliers, limits);
    let unread = audit
        .hosts
        .iter()
        .filter(|host| host.facts.contains_key(NOT_COMPARED));
    let unread = hostlist::fold(unread.map(|host| host.host.as_str()));
    if !unread.is_empty() {
        page.gap();
        page.line(format!(
            "PFC was not compared on {}: there is no `dcb` there, and no agent that manages PFC.",
            limits.shorten(&unread)
        ));
    }
    if let Some(changes) = &audit.changes {
        draw_changes(page, changes, limits);
    }
}
