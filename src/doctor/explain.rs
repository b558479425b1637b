//! What the errors in an NCCL, perftest or kernel log mean, and which peers they name.

use crate::sys::files;
use serde::Serialize;
use std::collections::{BTreeMap, HashMap};
use std::io::{self, Read};
use std::net::IpAddr;

const MAX_LINE: usize = 64 << 10;
const MAX_PEERS: usize = 100_000;
const RETRIES_EXCEEDED: u32 = 12;
const FLUSHED: u32 = 5;

#[derive(Clone, Copy, Serialize)]
pub struct Meaning {
    pub meaning: &'static str,
    pub advice: &'static str,
    /// The ids of the findings that could be the cause.
    pub related: &'static [&'static str],
}

const fn means(
    meaning: &'static str,
    advice: &'static str,
    related: &'static [&'static str],
) -> Meaning {
    Meaning {
        meaning,
        advice,
        related,
    }
}

const PATH: &[&str] = &["settings", "gid-index", "port-state", "counters"];
const NO_ANSWER: &str = "Check the GID, route, MTU and QoS at both ends, and whether the peer died or its link flapped. \
                         A larger NCCL_IB_TIMEOUT rides out congestion.";
const JOB_BUG: &str = "Look for an earlier error on the peer; otherwise it is a fault in the program or a mix of library versions.";

fn meaning_of_status(status: u32) -> Meaning {
    match status {
        1 => means("a message was longer than its buffer", JOB_BUG, &[]),
        2 => means(
            "a request did not suit its queue pair",
            JOB_BUG,
            &["driver", "firmware"],
        ),
        4 => means(
            "the NIC could not reach local memory",
            "With GPU memory, suspect ACS, the IOMMU or peer memory.",
            &["acs", "peer-memory"],
        ),
        FLUSHED => means(
            "requests were flushed after another error",
            "This is an effect. Look for the first error, on any host.",
            &[],
        ),
        9 => means(
            "the peer refused the request as invalid",
            "Compare the MTU and the library versions at both ends.",
            &["settings"],
        ),
        10 => means(
            "the peer refused access to its memory",
            "The peer may have freed it on its way out; otherwise suspect ACS there.",
            &["acs", "peer-memory"],
        ),
        11 => means(
            "the peer could not carry out the request",
            "Run `rdma-agent doctor` on the peer, and look at ACS and peer memory.",
            &["acs", "peer-memory"],
        ),
        RETRIES_EXCEEDED => means("the peer did not answer", NO_ANSWER, PATH),
        13 => means(
            "the peer had no receive buffer ready",
            "The peer's process is stuck or too slow; the network is working.",
            &["counters"],
        ),
        _ => means(
            "a work request failed",
            "`enum ibv_wc_status` in rdma-core's verbs.h names the status.",
            &["driver", "firmware"],
        ),
    }
}

/// A kind of error, the words that mark it (one of each list), and what it means.
type Sign = (
    &'static str,
    &'static [&'static str],
    &'static [&'static str],
    Meaning,
);

#[rustfmt::skip]
const SIGNS: [Sign; 10] = [
    ("memory-registration", &["reg_mr", "reg_dmabuf_mr", "allocate mr", "register mr"], &["bad address", "invalid argument"],
        means("memory could not be registered", "For GPU memory, the NIC needs nvidia_peermem or dma-buf.", &["peer-memory", "acs"])),
    ("memory-limit", &["reg_mr", "allocate mr", "register mr", "create_cq", "create_qp", "rlimit_memlock"], &["fail", "couldn't", "cannot", "rlimit_memlock is"],
        means("memory could not be pinned", "Lift the memlock limit of whatever starts the job.", &["memlock", "peer-memory"])),
    ("connection-setup", &["modify_qp", "modify qp"], &["fail"],
        means("the peer's address could not be resolved", "Check the GID index, the route and ARP at both ends.", PATH)),
    ("module-mismatch", &["disagrees about version of symbol", "unknown symbol ib_", "unknown symbol rdma_", "could not insert"], &["symbol", "invalid argument"],
        means("a module was built against another RDMA stack", "Rebuild it against the installed stack.", &["ofed-conflict", "driver"])),
    ("no-device", &["net/ib : no device found", "no ib devices found", "ib device"], &["no device found", "devices found", "not found"],
        means("the program found no RDMA device by that name", "Compare its device list with `rdma-agent detect`.", &["driver", "udev-naming", "port-state"])),
    ("link-down", &["mlx5", "got async"], &["link down", "port error", "cable unplugged"],
        means("a link went down", "Check the cable; a change of PFC also takes a link down.", &["port-state", "counters"])),
    ("power", &["insufficient power"], &["pcie slot"], means("the adapter's slot gives too little power", "Check the slot and the adapter's power cable.", &["pcie-link"])),
    ("temperature", &["port module event"], &["high temperature"], means("a transceiver is too hot", "Check the cooling, and replace the transceiver.", &["port-state"])),
    ("firmware", &["access_reg", "health compromised"], &["failed", "health compromised"],
        means("the adapter's firmware does not answer", "Power-cycle the host, and update the firmware.", &["firmware", "driver"])),
    ("topology-file", &["xml parse", "xml topology", "xml import"], &["error", "wrong", "expected", "unexpected", "mismatch"],
        means("NCCL could not read a topology file", "Replace it with the output of `rdma-agent topo --format xml`.", &["topology-file"])),
];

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

fn after<'a>(line: &'a str, words: &str) -> Option<&'a str> {
    line.split_once(words).map(|(_, rest)| rest)
}

/// From `status=12`, `status=ibv_wc_retry_exc_err(12)`, `failed status 12:` and `completion ... with error 12`.
fn status_in(line: &str) -> Option<u32> {
    let of_completion = || {
        line.contains("completion").then(|| {
            ["status=", "with error ", "status "]
                .iter()
                .find_map(|words| after(line, words))
        })?
    };
    let rest = after(line, "failed status ")
        .or_else(of_completion)
        .or_else(|| after(line, "status=").filter(|_| line.contains("vendor")));
    let named = || {
        line.contains("retry counter exceeded")
            .then_some(if line.contains("rnr") {
                13
            } else {
                RETRIES_EXCEEDED
            })
    };
    let number = |rest: &str| {
        let digits = if rest.starts_with(|first: char| first.is_ascii_digit()) {
            rest
        } else {
            after(rest, "(")?
        };
        digits
            .split(|letter: char| !letter.is_ascii_digit())
            .next()?
            .parse()
            .ok()
    };
    rest.and_then(number)
        .or_else(named)
        .filter(|status| (1..=32).contains(status))
}

fn peer_in(line: &str) -> Option<String> {
    let word = |rest: &str| {
        rest.split([' ', '<', ','])
            .next()
            .filter(|name| (1..=253).contains(&name.len()))
            .map(String::from)
    };
    let gid = || {
        Some(
            word(after(line, "remotegid")?.trim_start_matches(['s', ' ']))?
                .parse::<IpAddr>()
                .ok()?
                .to_canonical()
                .to_string(),
        )
    };
    after(line, "from peer ").and_then(word).or_else(gid)
}

pub fn explain(log: impl Read) -> io::Result<Explanation> {
    let (mut lines, mut events, mut peers, mut lower) = (
        0,
        BTreeMap::<String, Event>::new(),
        HashMap::<String, u64>::new(),
        String::new(),
    );
    files::for_each_line(log, MAX_LINE, |line| {
        lines += 1;
        line.clone_into(&mut lower);
        lower.make_ascii_lowercase();
        // A log pasted from a mail or a ticket.
        if lower.contains('\u{a0}') {
            lower = lower.replace('\u{a0}', " ");
        }
        let has = |any: &[&str]| any.iter().any(|words| lower.contains(words));
        let status = status_in(&lower);
        let of_sign = || {
            SIGNS
                .iter()
                .find(|(_, first, second, _)| has(first) && has(second))
                .map(|(kind, .., meaning)| ((*kind).into(), *meaning))
        };
        let Some((kind, meaning)) = status
            .map(|status| (format!("status-{status}"), meaning_of_status(status)))
            .or_else(of_sign)
        else {
            return;
        };
        let example = || {
            console::strip_ansi_codes(line)
                .trim()
                .chars()
                .take(300)
                .collect()
        };
        events
            .entry(kind)
            .or_insert_with_key(|kind| Event {
                kind: kind.clone(),
                count: 0,
                first_line: lines,
                example: example(),
                meaning,
            })
            .count += 1;
        // A flush names whoever happened to be connected.
        if let Some(peer) = peer_in(&lower).filter(|peer| {
            status != Some(FLUSHED) && (peers.len() < MAX_PEERS || peers.contains_key(peer))
        }) {
            *peers.entry(peer).or_default() += 1;
        }
    })?;
    let (mut events, mut peers) = (
        Vec::from_iter(events.into_values()),
        Vec::from_iter(
            peers
                .into_iter()
                .map(|(peer, errors)| Peer { peer, errors }),
        ),
    );
    events.sort_by_key(|event| event.first_line);
    peers.sort_by(|one, other| {
        other
            .errors
            .cmp(&one.errors)
            .then(one.peer.cmp(&other.peer))
    });
    Ok(Explanation {
        lines,
        events,
        peers,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_is_understood() {
        for (line, kind) in [
            (
                "NCCL WARN NET/IB : Got completion from peer 10.0.0.1<4242> with error 12, opcode 0, len 0, vendor err 129",
                "status-12",
            ),
            (
                "NCCL WARN NET/IB: Got completion from peer 10.0.0.1<4242> with status=12 opcode=0 len=0 vendor err 129 (Recv)",
                "status-12",
            ),
            (
                "NET/IB: Got CQE with status=IBV_WC_RETRY_EXC_ERR(12) opcode=IBV_WC_SEND(0) vendor_err=129",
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
        fn any_log_is_read(log in "(completion|status=|from peer |remotegid|[(0-9é<: \r\n\0]){0,40}") {
            let explained = explain(log.as_bytes()).unwrap();
            proptest::prop_assert!(explained.events.iter().map(|event| event.count).sum::<u64>() <= explained.lines);
        }
    }
}
