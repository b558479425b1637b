//! Picks out the hosts whose own lines show a cause: a fault, a wrong setup or an early exit.

use super::clock::Time;
use super::hosts::{HostId, Hosts};
use super::pattern::MAX_CULPRITS;
use super::report::{Report, SLACK, keep_earliest};
use super::signature::{KNOWN, SignatureRole};

/// A driver may notice a fault this long after the job does: a firmware command has 60 s.
const NOTICE: Time = 90;
/// Processes that end this close together end for one reason.
const TOGETHER: Time = 5;

pub fn first_complaint(reports: &[Report]) -> Option<Time> {
    let complaints = reports.iter().filter(|report| report.is_complaint());
    complaints.filter_map(|report| report.time).min()
}

/// Each host's earliest report, where one with a time comes before one without.
fn one_for_each_host<'a>(
    reports: &mut dyn Iterator<Item = &'a Report<'a>>,
    hosts: &Hosts,
) -> Vec<&'a Report<'a>> {
    let mut firsts = vec![None::<&Report>; hosts.all.len()];
    for report in reports {
        let order = |report: &Report| report.time.unwrap_or(Time::MAX);
        if firsts[report.host].is_none_or(|first| order(report) < order(first)) {
            firsts[report.host] = Some(report);
        }
    }
    firsts.into_iter().flatten().collect()
}

/// Keeps the reports that came first, if all have a time.
fn keep_first_wave(reports: &mut Vec<&Report>) {
    if let Some(Some(first)) = reports.iter().map(|report| report.time).min() {
        reports.retain(|report| report.time <= Some(first + TOGETHER));
    }
}

/// What many hosts report at once is the fault of something that they share.
fn is_shared(count: usize, hosts: &Hosts) -> bool {
    count > MAX_CULPRITS || (count > 1 && count * 2 > hosts.count_with_log())
}

/// The reports with this role that only a few hosts make.
pub fn rare<'a>(reports: &'a [Report], role: SignatureRole, hosts: &Hosts) -> Vec<&'a Report<'a>> {
    let deadline = first_complaint(reports).map_or(Time::MAX, |first| first + NOTICE);
    let mut rare = Vec::new();
    for signature in KNOWN.iter() {
        let mut own = reports.iter().filter(|report| {
            report.role == role
                && std::ptr::eq(report.sighting.error.signature, signature)
                && report.time <= Some(deadline)
        });
        let mut own = one_for_each_host(&mut own, hosts);
        if role == SignatureRole::Fault && is_shared(own.len(), hosts) {
            keep_first_wave(&mut own);
        }
        if !is_shared(own.len(), hosts) {
            rare.extend(own);
        }
    }
    rare
}

/// The exits of processes that had no complaint about another host, if they are few.
pub fn unprovoked_exits<'a>(reports: &'a [Report], hosts: &Hosts) -> Vec<&'a Report<'a>> {
    let mut complaints = vec![Vec::new(); hosts.all.len()];
    let mut exit_times = vec![None; hosts.all.len()];
    for report in reports {
        if report.is_complaint() || report.role == SignatureRole::Effect {
            complaints[report.host].push(report);
        } else if report.role == SignatureRole::Exit {
            keep_earliest(&mut exit_times[report.host], report.time);
        }
    }
    let first = first_complaint(reports).unwrap_or(Time::MAX - SLACK);
    let is_unprovoked = |exit: &&Report| {
        let time = exit_times[exit.host];
        let task = exit.sighting.speaker.task;
        let provokes = |complaint: &&Report| {
            let other_task = complaint.sighting.speaker.task;
            let is_same_process = task.is_none() || other_task.is_none() || task == other_task;
            let is_later = time.is_some() && complaint.time > time.map(|time| time + SLACK);
            is_same_process && !is_later
        };
        time <= Some(first + SLACK) && !complaints[exit.host].iter().any(provokes)
    };
    let all = reports
        .iter()
        .filter(|report| report.role == SignatureRole::Exit);
    let mut exits = one_for_each_host(&mut all.filter(is_unprovoked), hosts);
    keep_first_wave(&mut exits);
    // A launcher ends the other processes when one fails, so two exits are already too many.
    if exits.len() > 1 {
        exits.clear();
    }
    exits
}

/// The host of the ranks that stayed silent while nearly all others timed out on a collective.
pub fn absent_host(reports: &[Report], hosts: &Hosts) -> Option<HostId> {
    let mut is_waiting = vec![false; hosts.all.len()];
    let mut waiting_ranks = Vec::new();
    for report in reports
        .iter()
        .filter(|report| report.role == SignatureRole::Wait)
    {
        is_waiting[report.host] = true;
        waiting_ranks.extend(report.sighting.speaker.rank.map(|rank| rank as usize));
    }
    waiting_ranks.sort_unstable();
    if is_waiting.iter().filter(|&&waits| waits).count() < 2 {
        return None;
    }
    let has_ranks = !waiting_ranks.is_empty();
    let mut absent = None;
    for &(rank, host) in &hosts.ranks {
        let waits = match has_ranks {
            true => waiting_ranks.binary_search(&(rank as usize)).is_ok(),
            false => is_waiting[host],
        };
        if !waits && *absent.get_or_insert(host) != host {
            return None;
        }
    }
    absent
}
