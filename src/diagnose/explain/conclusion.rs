//! Weighs the hosts' own faults against the pattern of errors between them, and names suspects.

use super::clock::Time;
use super::evidence::{Evidence, Quote};
use super::faults;
use super::hosts::{Host, HostId, Hosts};
use super::pattern::Pattern;
use super::report::Report;
use super::signature::SignatureRole;
use crate::types::text;
use serde::Serialize;

const MAX_QUOTES: usize = 4;
/// A fault that came longer than this before the first error toward a peer may have healed.
const RECENT: Time = 300;

#[derive(Serialize)]
pub struct Suspect {
    /// Its name, or its address if the logs give no name.
    pub host: String,
    pub nic: Option<String>,
    /// The kind of the event on this host, or `no-answer`, `own-adapter` or `absent`.
    pub cause: String,
    pub reason: String,
    pub advice: String,
    /// The lines that accuse it.
    pub evidence: Vec<Quote>,
}

pub struct Conclusion {
    /// The most likely first.
    pub suspects: Vec<Suspect>,
    /// Why there is no suspect, and what to do then.
    pub undecided: Option<String>,
}

struct Case<'a> {
    evidence: &'a Evidence,
    hosts: &'a Hosts,
    reports: &'a [Report<'a>],
    pattern: Pattern<'a>,
    /// The hosts that the pattern alone singles out.
    centres: Vec<HostId>,
    faults: Vec<&'a Report<'a>>,
    setups: Vec<&'a Report<'a>>,
    exit: Option<&'a Report<'a>>,
}

impl<'a> Case<'a> {
    fn new(evidence: &'a Evidence, hosts: &'a Hosts, reports: &'a [Report]) -> Self {
        // Connections also close when a launcher clears up, so they count only if nothing else does.
        let mut pattern = Pattern::new(reports, &[SignatureRole::Path], hosts);
        let mut centres = pattern.culprits();
        if centres.is_empty() {
            pattern = Pattern::new(
                reports,
                &[SignatureRole::Path, SignatureRole::PeerLeft],
                hosts,
            );
            centres = pattern.culprits();
        }
        let mut setups = Vec::new();
        if hosts.count_with_log() > 1 {
            setups = faults::rare(reports, SignatureRole::Setup, hosts);
        }
        let mut roles = evidence.sightings.iter().map(|seen| seen.error.role());
        let is_cancelled =
            roles.any(|role| role == SignatureRole::Cancel) && pattern.edges.is_empty();
        let exit = faults::unprovoked_exits(reports, hosts).pop();
        Self {
            evidence,
            hosts,
            reports,
            pattern,
            centres,
            faults: faults::rare(reports, SignatureRole::Fault, hosts),
            setups,
            exit: exit.filter(|_| !is_cancelled),
        }
    }

    fn has(&self, role: SignatureRole) -> bool {
        let mut sightings = self.evidence.sightings.iter();
        sightings.any(|sighting| sighting.error.role() == role)
    }

    /// Whether the pattern points at no host, or at an address that may well be this host's.
    fn may_be_the_centre(&self, host: HostId) -> bool {
        let is_bare_address = |&centre: &HostId| !self.hosts.all[centre].has_log;
        !self.hosts.all[host].has_address && self.centres.iter().all(is_bare_address)
    }

    /// Whether a fault is known to belong to this failure. A kernel's log reaches back to the boot.
    fn is_current(&self, fault: &Report) -> bool {
        if self.may_be_the_centre(fault.host) {
            return true;
        }
        let is_recent = match (fault.time, faults::first_complaint(self.reports)) {
            (Some(time), Some(first)) => time + RECENT >= first,
            _ => fault.sighting.speaker.pid.is_some(),
        };
        is_recent && self.pattern.touches(fault.host)
    }

    /// Whether an exit came first, or else is the only thing that can account for the errors.
    fn is_cause(&self, exit: &Report) -> bool {
        if exit.time.is_some() && exit.time < faults::first_complaint(self.reports) {
            return true;
        }
        // An error whose writer is unknown may be the one that ended this very process.
        let all = self
            .evidence
            .sightings
            .iter()
            .filter(|seen| seen.error.role().misses_a_peer());
        let of_known_hosts = self.reports.iter().filter(|report| {
            report.role.misses_a_peer() && !self.hosts.all[report.host].is_nameless
        });
        all.count() == of_known_hosts.count()
            && (self.pattern.edges.is_empty() || self.pattern.is_explained_by(&[exit.host]))
    }

    /// The hosts to blame, the most likely first. A host may come twice.
    fn ranking(&self) -> Vec<HostId> {
        let (mut current, mut doubtful) = (Vec::new(), Vec::new());
        for fault in &self.faults {
            if self.centres.contains(&fault.host) {
                current.insert(0, fault.host);
            } else if self.is_current(fault) {
                current.push(fault.host);
            } else {
                doubtful.push(fault.host);
            }
        }
        if !current.is_empty() {
            return current;
        }
        let mut ranking = self.centres.clone();
        if let Some(exit) = self.exit
            && (ranking.is_empty() || self.may_be_the_centre(exit.host))
            && self.is_cause(exit)
        {
            ranking.insert(0, exit.host);
        }
        ranking.extend(doubtful);
        if ranking.is_empty() {
            ranking.extend(self.setups.iter().map(|setup| setup.host));
        }
        if ranking.is_empty() && !self.has(SignatureRole::Path) {
            ranking.extend(faults::absent_host(self.reports, self.hosts));
        }
        ranking
    }

    /// The line of a host's own that best shows what happened to it.
    fn own_cause(&self, host: HostId) -> Option<&'a Report<'a>> {
        let causes = self.faults.iter().chain(&self.setups).chain(&self.exit);
        causes.copied().find(|report| report.host == host)
    }

    /// The errors between a host and its witnesses, one for each.
    fn errors_around(&self, host: HostId) -> Vec<&'a Report<'a>> {
        let witnesses = self.pattern.witnesses(host);
        let mut is_wanted = vec![false; self.hosts.all.len()];
        for witness in witnesses {
            is_wanted[witness] = true;
        }
        let mut errors = Vec::new();
        for edge in self.pattern.edges.iter().filter(|edge| edge.from == host) {
            if std::mem::take(&mut is_wanted[edge.to]) {
                errors.push(edge.report);
            }
        }
        for edge in self.pattern.edges.iter().filter(|edge| edge.to == host) {
            if std::mem::take(&mut is_wanted[edge.from]) {
                errors.push(edge.report);
            }
        }
        errors
    }

    /// The NIC that all of a host's own errors toward peers went through.
    fn failing_nic(&self, host: HostId) -> Option<String> {
        let own = self.pattern.edges.iter().filter(|edge| edge.from == host);
        let mut nics = own.filter_map(|edge| edge.report.sighting.nic.as_ref());
        let first = nics.next()?;
        nics.all(|nic| nic == first).then(|| first.clone())
    }

    /// Describes a host from the other hosts' lines, and its own errors toward them.
    fn describe_by_pattern(&self, host: HostId) -> Suspect {
        let name = &self.hosts.all[host].name;
        let mut errors = self.errors_around(host);
        let others = text::count(errors.len(), "other host");
        let (cause, reason, advice);
        if errors.is_empty() {
            cause = "absent";
            reason = "The other hosts' ranks timed out on a collective, and a rank here did not."
                .to_string();
            advice = format!(
                "Find out what that rank on {name} was doing: read the end of its output, \
                 `dmesg -T` and `nvidia-smi` there. This does not show a network fault."
            );
            errors.extend(
                self.reports
                    .iter()
                    .find(|report| report.role == SignatureRole::Wait),
            );
        } else if self.pattern.is_silent(host) {
            cause = "no-answer";
            reason = format!("{others} lost it, and it reports no error toward any of them.");
            advice = format!(
                "On {name}, see whether the process or the host died: read the end of its output \
                 and `dmesg -T`, and run `rdma-agent doctor`."
            );
        } else {
            cause = "own-adapter";
            reason =
                format!("Its traffic with {others} failed, and no other host fails like that.");
            advice = format!(
                "On {name}, run `rdma-agent doctor` and `rdma-agent verify`, \
                 then check the cable and the switch port."
            );
        }
        let quotes = errors.iter().take(MAX_QUOTES);
        Suspect {
            host: name.clone(),
            nic: self.failing_nic(host),
            cause: cause.into(),
            reason,
            advice,
            evidence: quotes
                .map(|error| self.evidence.quote(error.sighting))
                .collect(),
        }
    }

    fn describe(&self, host: HostId) -> Suspect {
        let mut suspect = self.describe_by_pattern(host);
        let Some(Report { sighting, .. }) = self.own_cause(host) else {
            return suspect;
        };
        let signature = sighting.error.signature;
        let own_reason = format!("On this host, {}.", signature.meaning);
        if self.pattern.witnesses(host).is_empty() {
            suspect.reason = own_reason;
            suspect.evidence.clear();
        } else {
            suspect.reason = format!("{own_reason} {}", suspect.reason);
        }
        suspect.evidence.insert(0, self.evidence.quote(sighting));
        suspect.evidence.truncate(MAX_QUOTES);
        suspect.nic = sighting.nic.clone().or(suspect.nic);
        suspect.cause = sighting.error.kind().into();
        suspect.advice = signature.advice.clone();
        suspect
    }

    fn why_undecided(&self) -> Option<String> {
        let name = |host: HostId| match &self.hosts.all[host] {
            host if host.is_nameless => format!("the writer of {}", host.name),
            host => host.name.clone(),
        };
        if let Some(first) = self.pattern.edges.first() {
            let ends = [first.from, first.to];
            let mut edges = self.pattern.edges.iter();
            if edges.all(|edge| ends.contains(&edge.from) && ends.contains(&edge.to)) {
                return Some(format!(
                    "The first errors lie between {} and {}, and either end or the way between \
                     them can be at fault. Add the other hosts' logs, \
                     or run `rdma-agent verify PEER` at one end.",
                    name(first.from),
                    name(first.to)
                ));
            }
            let has_addresses = |host: &Host| host.has_log && host.has_address;
            let mut text = "The errors single out no host. If many hosts failed at once, look at \
                            the switches, and run `rdma-agent fleet verify`."
                .to_string();
            if !ends.iter().all(|&end| has_addresses(&self.hosts.all[end])) {
                text += " These logs do not say which host has which address; \
                         give every host's log, from a run with NCCL_DEBUG=INFO.";
            }
            return Some(text);
        }
        let text = if self.has(SignatureRole::Fault) {
            "Several hosts report the same fault, or its lines name no host. \
             Look at what the hosts share, such as a switch or the job itself."
        } else if self.has(SignatureRole::Path) {
            "The errors do not name their peers. Run `rdma-agent fleet verify` on the job's hosts."
        } else if self.has(SignatureRole::Wait) {
            "A collective timed out with no RDMA error beside it, which does not show a network \
             fault. Look at the ranks that logged no timeout."
        } else if self.evidence.sightings.is_empty() {
            return None;
        } else {
            "Nothing sets one host apart from the others. Follow the advice for each error."
        };
        Some(text.into())
    }
}

pub fn judge(evidence: &Evidence, hosts: &Hosts, reports: &[Report]) -> Conclusion {
    let case = Case::new(evidence, hosts, reports);
    let mut named = Vec::new();
    for host in case.ranking() {
        if hosts.all[host].is_nameless {
            // The hosts after it are less likely, and must not come first in its place.
            if named.is_empty() {
                let undecided = format!(
                    "The errors point at the writer of {}, but its lines name no host. \
                     Follow the advice for each error on the host where that log was taken.",
                    hosts.all[host].name
                );
                return Conclusion {
                    suspects: Vec::new(),
                    undecided: Some(undecided),
                };
            }
        } else if !named.contains(&host) {
            named.push(host);
        }
    }
    Conclusion {
        suspects: named.iter().map(|&host| case.describe(host)).collect(),
        undecided: case.why_undecided().filter(|_| named.is_empty()),
    }
}
