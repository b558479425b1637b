//! The errors of one failure, each with the hosts at its ends.

use super::clock::Time;
use super::evidence::{Evidence, Sighting};
use super::hosts::{HostId, Hosts};
use super::signature::SignatureRole;

/// Errors with this much quiet between them belong to different failures. PyTorch waits for half
/// an hour by default.
const QUIET: Time = 3600;
/// How far two hosts' clocks, and their noticing of one event, may lie apart.
pub const SLACK: Time = 2;

#[derive(Clone, Copy)]
pub struct Report<'a> {
    pub host: HostId,
    pub peer: Option<HostId>,
    pub role: SignatureRole,
    pub time: Option<Time>,
    pub sighting: &'a Sighting,
}

impl Report<'_> {
    /// Whether the host was alive, and missed another.
    pub fn is_complaint(&self) -> bool {
        self.role.misses_a_peer() && self.peer != Some(self.host)
    }
}

/// The first and last time of the failure with the most complaints, or the later of two such.
fn main_failure(reports: &[Report]) -> Option<(Time, Time)> {
    let complaints = reports.iter().filter(|report| report.is_complaint());
    let mut times: Vec<_> = complaints.filter_map(|report| report.time).collect();
    times.sort_unstable();
    let failures = times.chunk_by(|earlier, later| later - earlier < QUIET);
    let main = failures.max_by_key(|times| times.len())?;
    Some((*main.first()?, *main.last()?))
}

pub fn gather<'a>(evidence: &'a Evidence, hosts: &mut Hosts) -> Vec<Report<'a>> {
    for sighting in &evidence.sightings {
        hosts.learn_peer(sighting);
    }
    let mut reports = Vec::new();
    for sighting in &evidence.sightings {
        if let Some(host) = hosts.subject(sighting, &evidence.files[sighting.file]) {
            reports.push(Report {
                host,
                peer: sighting.peer.as_ref().and_then(|peer| hosts.peer(peer)),
                role: sighting.error.role(),
                time: sighting.time,
                sighting,
            });
        }
    }
    if let Some((first, last)) = main_failure(&reports) {
        let is_near = |time: Time| time > first - QUIET && time < last + QUIET;
        reports.retain(|report| {
            report.role == SignatureRole::Setup || report.time.is_none_or(is_near)
        });
    }
    reports
}

/// Lowers `earliest` to `time`, where that is known.
pub fn keep_earliest(earliest: &mut Option<Time>, time: Option<Time>) {
    if time.is_some() && (earliest.is_none() || time < *earliest) {
        *earliest = time;
    }
}
