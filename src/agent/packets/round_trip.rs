//! Makes an RDMA round trip on a path to a peer, and remembers which peers have answered.

use super::path::RoundTrip;
use super::{Path, PathOutcome, PingedAs, Rail};
use crate::host::machine;
use crate::sys::{self, Root, files, rdma_lookup, state_file};
use crate::types::{paths, text};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::time::Duration;

/// The kernel would wait over a minute. Each try is a new lookup.
const PATIENCE_MILLISECONDS: [u64; 3] = [200, 400, 900];
/// After this, another machine may well have the address.
const REMEMBERED_HOURS: i64 = 7 * 24;
const MOST_REMEMBERED: usize = 1024;

fn is_answered(path: &Path, traffic_class: Option<u8>) -> io::Result<bool> {
    for patience in PATIENCE_MILLISECONDS.map(Duration::from_millis) {
        if rdma_lookup::is_answered(path.source, path.target, traffic_class, patience)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn why_untried(path: &Path, rail: Option<&Rail>) -> Option<&'static str> {
    match path.outcome {
        _ if path.role == PingedAs::Gateway => Some("a gateway has no RDMA device"),
        // The kernel can hang on a lookup that it cannot send.
        PathOutcome::Untried | PathOutcome::NoNeighbour | PathOutcome::NoAnswer => {
            Some("no ping has come back")
        }
        _ if rail.is_none_or(|rail| !rail.has_verbs) => {
            Some("this rail has no RoCE or InfiniBand device")
        }
        _ => None,
    }
}

pub fn try_path(path: &mut Path, rails: &[Rail]) {
    path.rdma_reason =
        why_untried(path, rails.iter().find(|rail| rail.nic == path.nic)).map(Into::into);
    if path.rdma_reason.is_some() {
        return;
    }
    match is_answered(path, path.traffic_class) {
        Ok(true) => path.rdma = RoundTrip::Ok,
        Ok(false) => {
            path.rdma = RoundTrip::Silent;
            path.rdma_passes_with_class_0 =
                path.traffic_class != Some(0) && is_answered(path, Some(0)).unwrap_or(false);
            // The peer may just have been busy.
            if path.rdma_passes_with_class_0
                && is_answered(path, path.traffic_class).unwrap_or(false)
            {
                (path.rdma, path.rdma_passes_with_class_0) = (RoundTrip::Ok, false);
            }
        }
        Err(error) if error.kind() == ErrorKind::NotFound => {
            path.rdma_reason = Some("the module rdma_ucm is not loaded here".into())
        }
        Err(error) => path.rdma_reason = Some(format!("the kernel would not send it: {error}")),
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Answered {
    peers: BTreeMap<IpAddr, Timestamp>,
}

/// Notes who has answered, and tells each silent path when its peer last did.
pub fn compare_with_earlier(paths: &mut [Path]) {
    let (root, now) = (Root::live(), text::now());
    let stored: Answered = state_file::load(&root, paths::RDMA_PEERS)
        .unwrap_or_default()
        .filter(|_| !machine::state_is_of_another(&root))
        .unwrap_or_default();
    let mut known = stored.clone();
    known
        .peers
        .retain(|_, time| now.duration_since(*time).as_hours() < REMEMBERED_HOURS);
    for path in paths.iter().filter(|path| path.rdma == RoundTrip::Ok) {
        if known.peers.len() < MOST_REMEMBERED || known.peers.contains_key(&path.target) {
            known.peers.insert(path.target, now);
        }
    }
    for path in paths
        .iter_mut()
        .filter(|path| path.rdma == RoundTrip::Silent)
    {
        path.rdma_last_answer = known.peers.get(&path.target).copied();
    }
    if known != stored && sys::is_root() && files::is_present(paths::STATE_DIR) {
        // Without the file, a later silence is still a warning.
        let _ = crate::agent::clone::claim_state()
            .and_then(|()| state_file::save(paths::RDMA_PEERS, &known));
    }
}

#[test]
fn every_released_format_opens_whole() {
    state_file::assert_opens_whole::<Answered>("rdma-peers.json");
}
