//! Finds the RDMA errors in a job's logs, and the host that caused them. It reads each log once.
//!
//! `scan` finds the lines with a phrase of a `signature`, and `tally` reads them into `evidence`.
//! Then `hosts` works out who is who, and `conclusion` weighs the `faults` against the `pattern`.

mod clock;
mod conclusion;
mod evidence;
mod faults;
mod hosts;
mod message;
mod pattern;
mod report;
mod scan;
mod sieve;
mod signature;
pub mod source;
mod speaker;
mod tally;
#[cfg(test)]
mod tests;

pub use conclusion::Suspect;
use hosts::Hosts;
use scan::{MatchedLine, Scanner};
use serde::Serialize;
use sieve::Sieve;
use std::io::{self, Read};
pub use tally::Event;
use tally::Tally;

#[derive(Serialize)]
pub struct Peer {
    pub peer: String,
    pub errors: usize,
    /// The host that has this address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
}

#[derive(Serialize)]
pub struct Explanation {
    pub files: usize,
    pub lines: u64,
    /// In the order of their first appearance.
    pub events: Vec<Event>,
    /// The most often named first, which says nothing about guilt.
    pub peers: Vec<Peer>,
    /// The most likely first.
    pub suspects: Vec<Suspect>,
    /// Why there is no suspect, although there are errors.
    pub undecided: Option<String>,
    /// What was left unread or unused.
    pub notes: Vec<String>,
}

impl Explanation {
    pub fn could_be_caused_by(&self, finding: &str) -> bool {
        let mut related = self.events.iter().flat_map(|event| event.related);
        related.any(|id| id == finding)
    }
}

pub struct Explainer {
    sieve: Sieve,
    tally: Tally,
    lines: u64,
    pub notes: Vec<String>,
}

impl Explainer {
    pub fn new() -> Self {
        Self {
            sieve: tally::sieve(),
            tally: Tally::new(),
            lines: 0,
            notes: Vec::new(),
        }
    }

    /// What was read before an error still counts.
    pub fn read(&mut self, name: &str, log: &mut dyn Read) -> io::Result<()> {
        self.tally.begin_file(name);
        let mut visit = |found: MatchedLine| self.tally.add_line(&found);
        let mut scanner = Scanner::new(&self.sieve, &mut visit);
        let outcome = scanner.scan(log);
        self.lines += scanner.lines;
        outcome
    }

    pub fn finish(mut self) -> Explanation {
        let evidence = &self.tally.evidence;
        let mut hosts = Hosts::learn(evidence);
        let reports = report::gather(evidence, &mut hosts);
        let conclusion = conclusion::judge(evidence, &hosts, &reports);
        if evidence.is_partial {
            self.notes.push(
                "There were too many different errors, so the later ones were counted but not \
                 used to find suspects. Give the logs of one run at a time."
                    .into(),
            );
        }
        let mut peers = Vec::new();
        for (peer, errors) in self.tally.peers {
            let host = hosts.name_behind(&peer);
            peers.push(Peer { peer, errors, host });
        }
        peers.sort_unstable_by(|a, b| (b.errors, &a.peer).cmp(&(a.errors, &b.peer)));
        Explanation {
            files: evidence.files.len(),
            lines: self.lines,
            events: self.tally.events,
            peers,
            suspects: conclusion.suspects,
            undecided: conclusion.undecided,
            notes: self.notes,
        }
    }
}
