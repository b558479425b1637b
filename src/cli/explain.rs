//! `doctor --explain`: reads the logs that are named, and shows the suspects and the errors.

use super::context::{Context, Reply};
use super::page::{Cell, Detail, Page, row};
use super::{findings, input};
use crate::diagnose::doctor::{self, HostFacts};
use crate::diagnose::explain::source::{self, LogContent};
use crate::diagnose::explain::{Event, Explainer, Explanation, Suspect};
use crate::types::{Context as _, Error, Finding, Result, Status, text};
use serde::Serialize;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

const MAX_PEERS_SHOWN: usize = 10;

#[derive(Serialize)]
struct ExplainDocument<'a> {
    #[serde(flatten)]
    explained: &'a Explanation,
    findings: &'a [Finding],
}

/// A folder may hold anything, so what is no log there is left out rather than refused.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Named,
    InFolder,
}

fn read_file(explainer: &mut Explainer, path: &Path, origin: Origin) -> Result<()> {
    let name = input::name(path);
    let outcome = match source::open(input::open(path)?) {
        Ok(LogContent::Packed(command)) => {
            let word = text::shell_word(&name);
            let hint = format!("run `{command} {word} | rdma-agent doctor --explain -`");
            if origin == Origin::Named {
                let message = format!("{name} is packed, and not with gzip");
                return Err(Error::usage(message).hint(hint));
            }
            let note = format!("{name} was left out, as it is packed. If it is a log, {hint}.");
            explainer.notes.push(note);
            Ok(())
        }
        Ok(LogContent::Binary(_)) if origin == Origin::InFolder => {
            let note = format!("{name} was left out, as it is not text. Name it to have it read.");
            explainer.notes.push(note);
            Ok(())
        }
        Ok(LogContent::Text(mut log) | LogContent::Binary(mut log)) => {
            explainer.read(&name, &mut log)
        }
        Err(error) => Err(error),
    };
    match outcome {
        // A job that is killed leaves its gzip file without an end.
        Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
            let note = format!("{name} is cut short, and was read as far as it goes.");
            explainer.notes.push(note);
            Ok(())
        }
        outcome => outcome.cannot(format_args!("read {name}")),
    }
}

fn read_all(paths: &[PathBuf]) -> Result<Explanation> {
    let mut explainer = Explainer::new();
    for path in paths {
        if path != Path::new(input::STDIN) && path.is_dir() {
            for file in source::files_in(path)? {
                read_file(&mut explainer, &file, Origin::InFolder)?;
            }
        } else {
            read_file(&mut explainer, path, Origin::Named)?;
        }
    }
    Ok(explainer.finish())
}

fn draw_suspect(page: &mut Page, place: usize, suspect: &Suspect) {
    let mut title = format!("Suspect {place}: {}", suspect.host);
    if let Some(nic) = &suspect.nic {
        title += &format!(", {nic}");
    }
    page.heading(title);
    let mut rows = vec![row!["  Why", suspect.reason.as_str()]];
    for quote in &suspect.evidence {
        let line = format!("{}:{}: {}", quote.file, quote.line, quote.text);
        rows.push(row!["  Line", Cell::from(line).dim()]);
    }
    rows.push(row!["  Next", suspect.advice.as_str()]);
    page.table(&[], rows);
}

fn draw_event(page: &mut Page, event: &Event, files: usize) {
    page.heading(format!("{}: {}", event.kind, event.meaning));
    let times = text::count(event.count as usize, "time");
    let mut seen = format!("{times}, first on line {}", event.first_line);
    if files > 1 {
        seen += &format!(" of {}", event.file);
    }
    for (words, detail) in [
        ("host", &event.host),
        ("NIC", &event.nic),
        ("toward", &event.peer),
    ] {
        if let Some(detail) = detail {
            seen += &format!(", {words} {detail}");
        }
    }
    let rows = [
        row!["  Seen", seen],
        row!["  Example", Cell::from(&event.example).dim()],
        row!["  Advice", event.advice.as_str()],
    ];
    page.table(&[], rows);
}

fn draw_explanation(page: &mut Page, explained: &Explanation) {
    if explained.events.is_empty() {
        let lines = text::count(explained.lines as usize, "line");
        page.line(format!("No known RDMA error is in these {lines}."));
    }
    for (index, suspect) in explained.suspects.iter().enumerate() {
        draw_suspect(page, index + 1, suspect);
    }
    page.list("No suspect", explained.undecided.as_slice());
    for is_effect in [false, true] {
        for event in &explained.events {
            if event.effect == is_effect {
                draw_event(page, event, explained.files);
            }
        }
    }
    let mut peers = Vec::new();
    for peer in explained.peers.iter().take(MAX_PEERS_SHOWN) {
        let host = peer.host.as_deref().unwrap_or_default();
        peers.push(format!("{:>6}  {}  {host}", peer.errors, peer.peer));
    }
    let title = format!(
        "Errors by peer ({} in all; a peer that gave up early is named often too)",
        explained.peers.len()
    );
    page.list(&title, peers.as_slice());
    page.list("Notes", explained.notes.as_slice());
}

/// Shows the findings on this host that could have caused a log's errors.
fn draw_related(page: &mut Page, related: &[Finding], detail: Detail) {
    if related.is_empty() {
        return;
    }
    page.heading("On this host");
    let (passed, others): (Vec<_>, Vec<_>) = related
        .iter()
        .partition(|finding| finding.status == Status::Pass);
    match detail {
        Detail::Full => findings::draw(page, related, detail),
        Detail::Brief => findings::draw(page, others, detail),
    }
    if !passed.is_empty() && findings::status_of(related) == Status::Pass {
        let ids = text::join(passed.iter().map(|finding| finding.id), ", ");
        page.line(format!(
            "No fault in {ids}. Look at the peers, then at the switches: \
             `rdma-agent fleet verify` tries the paths between them."
        ));
    }
}

pub fn run(context: &Context, logs: &[PathBuf], facts: &HostFacts) -> Result<Reply> {
    let explained = read_all(logs)?;
    let mut related = doctor::examine(facts);
    related.retain(|finding| explained.could_be_caused_by(finding.id));
    let answer = ExplainDocument {
        explained: &explained,
        findings: &related,
    };
    context.reply(&answer, |page| {
        draw_explanation(page, &explained);
        draw_related(page, &related, context.shared.detail());
    })
}
