//! Finds the RDMA errors in an NCCL, perftest or kernel log, and the peers that they name.
//! It reads the log once, a line at a time, and nothing else.

use super::meanings::{self, FLUSHED, Meaning, RECEIVER_NOT_READY, RETRIES_EXCEEDED};
use crate::sys::files;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::io::{self, Read};
use std::net::IpAddr;

const MAX_LINE: usize = 64 << 10;
const MAX_EXAMPLE: usize = 300;
const MAX_PEERS: usize = 100_000;
const MAX_HOST_NAME: usize = 253;
const MAX_STATUS: u32 = 32;

/// All the lines that show one kind of error.
#[derive(Serialize)]
pub struct Event {
    pub kind: String,
    pub count: u64,
    pub first_line: u64,
    pub example: String,
    #[serde(flatten)]
    pub meaning: Meaning,
}

#[derive(Serialize)]
pub struct Peer {
    pub peer: String,
    pub errors: u64,
}

#[derive(Serialize)]
pub struct Explanation {
    pub lines: u64,
    /// In the order of their first appearance, which puts a cause before its effects.
    pub events: Vec<Event>,
    /// The most often named first.
    pub peers: Vec<Peer>,
}

impl Explanation {
    pub fn could_be_caused_by(&self, finding: &str) -> bool {
        self.events
            .iter()
            .any(|event| event.meaning.related.contains(&finding))
    }
}

fn after<'a>(line: &'a str, words: &str) -> Option<&'a str> {
    line.split_once(words).map(|(_, rest)| rest)
}

/// The rest of the line from where a work request's status stands.
fn status_text(line: &str) -> Option<&str> {
    if let Some(rest) = after(line, "failed status ") {
        return Some(rest);
    }
    // Many programs print a status, so the line must also show that it is about RDMA.
    if line.contains("completion") {
        let introductions = ["status=", "with error ", "status "];
        return introductions.iter().find_map(|words| after(line, words));
    }
    after(line, "status=").filter(|_| line.contains("vendor"))
}

/// The number in `12: wr_id 0`, or in `ibv_wc_retry_exc_err(12)`.
fn status_number(mut text: &str) -> Option<u32> {
    if !text.starts_with(|first: char| first.is_ascii_digit()) {
        text = after(text, "(")?;
    }
    let digits = text.split(|letter: char| !letter.is_ascii_digit()).next()?;
    digits.parse().ok()
}

fn status_in(line: &str) -> Option<u32> {
    match status_text(line).and_then(status_number) {
        Some(status @ 1..=MAX_STATUS) => Some(status),
        Some(_) => None,
        None if !line.contains("retry counter exceeded") => None,
        None if line.contains("rnr") => Some(RECEIVER_NOT_READY),
        None => Some(RETRIES_EXCEEDED),
    }
}

fn name_at_start(text: &str) -> Option<&str> {
    let name = text.split([' ', '<', ',']).next()?;
    if name.is_empty() || name.len() > MAX_HOST_NAME {
        return None;
    }
    Some(name)
}

fn peer_in(line: &str) -> Option<String> {
    if let Some(name) = after(line, "from peer ").and_then(name_at_start) {
        return Some(name.into());
    }
    // NCCL writes `remoteGid` or `remoteGids`, and an IPv4 address in its IPv6 form.
    let rest = after(line, "remotegid")?.trim_start_matches(['s', ' ']);
    let address: IpAddr = name_at_start(rest)?.parse().ok()?;
    Some(address.to_canonical().to_string())
}

fn example_from(line: &str) -> String {
    let plain = console::strip_ansi_codes(line);
    plain.trim().chars().take(MAX_EXAMPLE).collect()
}

/// What the lines so far have shown.
#[derive(Default)]
struct Tally {
    lines: u64,
    events: BTreeMap<String, Event>,
    peers: HashMap<String, u64>,
}

impl Tally {
    fn add_line(&mut self, line: &str) {
        self.lines += 1;
        let mut lower = line.to_ascii_lowercase();
        // A log that was pasted from a mail or a ticket has no-break spaces.
        if lower.contains('\u{a0}') {
            lower = lower.replace('\u{a0}', " ");
        }
        let status = status_in(&lower);
        if let Some(status) = status {
            self.add_event(
                format!("status-{status}"),
                meanings::of_status(status),
                line,
            );
        } else if let Some(sign) = meanings::sign_in(&lower) {
            self.add_event(sign.kind.into(), sign.meaning, line);
        } else {
            return;
        }
        // A flush names whoever happened to be connected.
        if status != Some(FLUSHED)
            && let Some(peer) = peer_in(&lower)
        {
            self.add_peer(peer);
        }
    }

    fn add_event(&mut self, kind: String, meaning: Meaning, line: &str) {
        let event = self.events.entry(kind).or_insert_with_key(|kind| Event {
            kind: kind.clone(),
            count: 0,
            first_line: self.lines,
            example: example_from(line),
            meaning,
        });
        event.count += 1;
    }

    fn add_peer(&mut self, peer: String) {
        if self.peers.len() < MAX_PEERS || self.peers.contains_key(&peer) {
            *self.peers.entry(peer).or_default() += 1;
        }
    }

    fn into_explanation(self) -> Explanation {
        let mut events: Vec<_> = self.events.into_values().collect();
        events.sort_by_key(|event| event.first_line);
        let mut peers = Vec::new();
        for (peer, errors) in self.peers {
            peers.push(Peer { peer, errors });
        }
        peers.sort_by_cached_key(|peer| (Reverse(peer.errors), peer.peer.clone()));
        Explanation {
            lines: self.lines,
            events,
            peers,
        }
    }
}

pub fn explain(log: impl Read) -> io::Result<Explanation> {
    let mut tally = Tally::default();
    files::for_each_line(log, MAX_LINE, |line| tally.add_line(line))?;
    Ok(tally.into_explanation())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_is_understood() {
        for (line, kind) in [
            (
                "NCCL WARN NET/IB : Got completion from peer 10.0.0.1<4242> \
                 with error 12, opcode 0, len 0, vendor err 129",
                "status-12",
            ),
            (
                "NCCL WARN NET/IB: Got completion from peer 10.0.0.1<4242> \
                 with status=12 opcode=0 len=0 vendor err 129 (Recv)",
                "status-12",
            ),
            (
                "NET/IB: Got CQE with status=IBV_WC_RETRY_EXC_ERR(12) \
                 opcode=IBV_WC_SEND(0) vendor_err=129",
                "status-12",
            ),
            (" Failed status 12: wr_id 0 syndrom 0x81", "status-12"),
            (
                "Failed status transport retry counter exceeded (12) for wr_id 2",
                "status-12",
            ),
            ("NET/IB : Got completion with error 4, opcode 1", "status-4"),
            (
                "NCCL WARN Call to ibv_reg_mr failed with error Cannot allocate memory",
                "memory-limit",
            ),
            (
                "NCCL WARN Call to ibv_reg_mr_iova2 failed with error Bad address",
                "memory-registration",
            ),
            ("Couldn't allocate\u{a0}MR", "memory-limit"),
            (
                "Call to ibv_modify_qp failed with 110 Connection timed out",
                "connection-setup",
            ),
            (
                "modprobe: ERROR: could not insert 'mango_aux_rdma': Invalid argument",
                "module-mismatch",
            ),
            (
                "[ 9.1] mb_ib: disagrees about version of symbol ib_register_device",
                "module-mismatch",
            ),
        ] {
            assert_eq!(
                explain(line.as_bytes()).unwrap().events[0].kind,
                kind,
                "{line}"
            );
        }
        assert!(
            explain(&b"job status=12\nexit status 12\nNCCL INFO ibv_reg_mr ok\n"[..])
                .unwrap()
                .events
                .is_empty()
        );
    }

    proptest::proptest! {
        #[test]
        fn any_log_is_read(
            log in "(completion|status=|from peer |remotegid|[(0-9é<: \r\n\0]){0,40}"
        ) {
            let explained = explain(log.as_bytes()).unwrap();
            let events: u64 = explained.events.iter().map(|event| event.count).sum();
            proptest::prop_assert!(events <= explained.lines);
        }
    }
}
