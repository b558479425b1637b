//! A seeded model of a fabric with faults, against which the analysis is tested and timed.

use crate::agent::packets::RoundTrip;
use crate::agent::packets::{Path, PathOutcome, PingedAs, Rail, RailState};
use crate::fleet::verify::FleetProof;
use crate::fleet::verify::edge::PortFault;
use crate::fleet::verify::mesh::{self, Member};
use crate::types::Status;
use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv4Addr};

const HOSTS_ON_A_SWITCH: usize = 32;

/// A host's number and a rail's.
type Place = (usize, usize);

#[derive(Clone, Copy, PartialEq)]
enum Layout {
    /// Each rail is one subnet, with no gateway.
    Switched,
    /// Each switch has a subnet and is its gateway.
    Routed,
}

struct Fabric {
    hosts: usize,
    rails: usize,
    layout: Layout,
    faults: BTreeMap<Place, PortFault>,
    /// Faults between a switch and the spine, by the switch's number and the rail's.
    uplink_faults: BTreeMap<Place, PortFault>,
    random_loss: f64,
    random: fastrand::Rng,
}

fn address(rail: usize, switch: usize, last: usize) -> IpAddr {
    Ipv4Addr::from_bits(0x0a00_0000 + ((rail << 20) + (switch << 8) + last) as u32).into()
}

impl Fabric {
    fn new(hosts: usize, rails: usize, layout: Layout) -> Self {
        Self {
            hosts,
            rails,
            layout,
            faults: BTreeMap::new(),
            uplink_faults: BTreeMap::new(),
            random_loss: 0.0,
            random: fastrand::Rng::with_seed(1),
        }
    }

    fn rail(&self, (host, number): Place) -> Rail {
        let switch = host / HOSTS_ON_A_SWITCH;
        let own = address(number, switch, host % HOSTS_ON_A_SWITCH + 2);
        let mut rail = Rail {
            answers_rdma: true,
            ..Rail::example(number as u8)
        };
        let prefix = if self.layout == Layout::Routed {
            24
        } else {
            12
        };
        rail.addresses = vec![ipnet::IpNet::new(own, prefix).unwrap()];
        rail.gateways = vec![address(number, switch, 1)];
        rail.gateways.retain(|_| self.layout == Layout::Routed);
        match self.faults.get(&(host, number)) {
            Some(PortFault::NoLink) => rail.state = RailState::NoCarrier,
            Some(PortFault::OtherMtu) => rail.mtu = 1500,
            _ => {}
        }
        rail
    }

    fn faults_between(&self, rail: usize, from: usize, to: Option<usize>) -> Vec<PortFault> {
        let ends = [Some(from), to].into_iter().flatten();
        let mut faults = Vec::from_iter(ends.filter_map(|host| self.faults.get(&(host, rail))));
        let switches = [from, to.unwrap_or(from)].map(|host| host / HOSTS_ON_A_SWITCH);
        if switches[0] != switches[1] {
            faults.extend(
                switches
                    .iter()
                    .filter_map(|switch| self.uplink_faults.get(&(*switch, rail))),
            );
        }
        faults.into_iter().copied().collect()
    }

    /// Pings a peer, or the gateway, with as many packets as `verify` sends.
    fn ping(
        &mut self,
        rail: &Rail,
        (from, number): Place,
        to: Option<usize>,
        target: IpAddr,
    ) -> Path {
        let role = if to.is_some() {
            PingedAs::Peer
        } else {
            PingedAs::Gateway
        };
        let mut path = Path::new(rail, role, rail.addresses[0].addr(), target, target);
        let faults = self.faults_between(number, from, to);
        let is_swapped = |host| self.faults.get(&(host, number)) == Some(&PortFault::SwappedCables);
        let is_switched = self.layout == Layout::Switched;
        let is_crossed = faults.contains(&PortFault::SwappedCables)
            && !(is_switched && is_swapped(from) && to.is_some_and(is_swapped));
        if is_crossed || faults.contains(&PortFault::DeadPort) {
            path.outcome = PathOutcome::NoNeighbour;
            if !faults.contains(&PortFault::DeadPort) && (is_swapped(from) || is_switched) {
                path.found_on = Some(format!("eth{}", number ^ 1));
            }
            return path;
        }
        let is_small =
            faults.contains(&PortFault::SmallMtu) || faults.contains(&PortFault::OtherMtu);
        path.largest = Some(if is_small { 1500 } else { rail.mtu });
        path.dscp_returned = Some(if faults.contains(&PortFault::DscpChanged) {
            0
        } else {
            26
        });
        let loss = self.random_loss
            + if faults.contains(&PortFault::Loss) {
                0.1
            } else {
                0.0
            };
        // Drawing the gaps between losses is much faster than a draw for each packet.
        let mut gap = || (1.0 - self.random.f64()).ln() / (1.0 - loss - f64::EPSILON).ln();
        let mut next_loss = gap();
        path.sent = if next_loss < 60.0 { 180 } else { 60 };
        while next_loss < f64::from(path.sent) {
            path.lost += 1;
            next_loss += gap();
        }
        path.outcome = path.outcome_of_figures();
        // A filter at a host sees only the requests to it, since replies have class 0.
        let is_filtered =
            to.and_then(|to| self.faults.get(&(to, number))) == Some(&PortFault::RdmaClassDropped);
        (path.rdma, path.rdma_passes_with_class_0) = match to {
            None => (RoundTrip::Untried, false),
            Some(_) if faults.contains(&PortFault::RdmaBlocked) => (RoundTrip::Silent, false),
            Some(_) if is_filtered => (RoundTrip::Silent, true),
            Some(_) => (RoundTrip::Ok, false),
        };
        path
    }

    fn members(&mut self) -> Vec<Member> {
        let mut members = Vec::new();
        for host in 0..self.hosts {
            let mut member = Member {
                name: format!("gpu{host}"),
                ..Member::default()
            };
            for number in 0..self.rails {
                let rail = self.rail((host, number));
                if let (RailState::Ready, Some(gateway)) = (rail.state, rail.gateways.first()) {
                    let path = self.ping(&rail, (host, number), None, *gateway);
                    member.proof.paths.push(path);
                }
                member.proof.rails.push(rail);
            }
            members.push(member);
        }
        for rail in mesh::rails_of(&members) {
            for (from, to) in rail.pairs(&members) {
                let (from, to) = (rail.ports[from], rail.ports[to]);
                let target = to.address(&members).unwrap();
                let path = self.ping(
                    from.rail(&members),
                    (from.host, from.nic),
                    Some(to.host),
                    target,
                );
                members[from.host].proof.paths.push(path);
            }
        }
        members
    }

    fn verify(&mut self) -> FleetProof {
        FleetProof::of(&self.members())
    }

    /// 10,000 hosts with 8 rails, 20 faulty ports, and 0.2% of all other packets lost.
    fn large(seed: u64) -> Self {
        let layout = [Layout::Switched, Layout::Routed][seed as usize % 2];
        let mut fabric = Self::new(10_000, 8, layout);
        fabric.random = fastrand::Rng::with_seed(seed);
        fabric.random_loss = 0.002;
        while fabric.faults.len() < 19 {
            let (host, rail) = (fabric.random.usize(..10_000), fabric.random.usize(..8));
            let fault = ALL_FAULTS[fabric.random.usize(..ALL_FAULTS.len())];
            fabric.faults.insert((host, rail), fault);
            if fault == PortFault::SwappedCables {
                fabric.faults.insert((host, rail ^ 1), fault);
            }
        }
        fabric
    }

    /// How many faults were named rightly, and how many ports wrongly.
    fn score(&self, proof: &FleetProof) -> (usize, usize) {
        let mut truth = BTreeSet::new();
        for ((host, rail), fault) in &self.faults {
            truth.insert((format!("gpu{host}"), format!("eth{rail}"), *fault));
        }
        let named = proof.suspects.iter();
        let named = named.map(|suspect| (suspect.host.clone(), suspect.nic.clone(), suspect.kind));
        let right = named.filter(|suspect| truth.contains(suspect)).count();
        (right, proof.suspects.len() - right)
    }
}

const ALL_FAULTS: [PortFault; 9] = [
    PortFault::RdmaBlocked,
    PortFault::RdmaClassDropped,
    PortFault::NoLink,
    PortFault::OtherMtu,
    PortFault::SwappedCables,
    PortFault::DeadPort,
    PortFault::SmallMtu,
    PortFault::DscpChanged,
    PortFault::Loss,
];
const LAYOUTS: [Layout; 2] = [Layout::Switched, Layout::Routed];
const OF_A_SWITCH: [PortFault; 4] = [
    PortFault::DeadPort,
    PortFault::SmallMtu,
    PortFault::DscpChanged,
    PortFault::Loss,
];

#[test]
fn each_fault_is_named_alone_in_fleets_of_every_size() {
    for (hosts, layout) in [3, 4, 6, 7, 33, 100]
        .into_iter()
        .flat_map(|hosts| LAYOUTS.map(|layout| (hosts, layout)))
    {
        assert_eq!(
            Fabric::new(hosts, 2, layout).verify().status(),
            Status::Pass
        );
        for fault in ALL_FAULTS {
            let mut fabric = Fabric::new(hosts, 2, layout);
            fabric.faults.insert((hosts - 1, 1), fault);
            let proof = fabric.verify();
            assert_eq!(fabric.score(&proof), (1, 0), "{fault:?} among {hosts}");
            assert!(proof.fabric_faults.is_empty(), "{:?}", proof.fabric_faults);
        }
    }
}

#[test]
fn a_moved_host_that_keeps_its_gateway_is_named_and_not_the_switches() {
    let mut members = Fabric::new(40, 1, Layout::Routed).members();
    let [moved, neighbour] = [5, 6].map(|host| members[host].proof.rails[0].addresses[0].addr());
    for path in members
        .iter_mut()
        .flat_map(|member| &mut member.proof.paths)
    {
        let ends = [path.source, path.target];
        if ends.contains(&moved) && !ends.contains(&neighbour) {
            (path.outcome, path.lost) = (PathOutcome::NoNeighbour, path.sent);
        }
    }
    let proof = FleetProof::of(&members);
    let named = Vec::from_iter(proof.suspects.iter().map(|one| (&*one.host, one.kind)));
    assert_eq!(named, [("gpu5", PortFault::WrongGateway)]);
    assert!(proof.fabric_faults.is_empty());
}

#[test]
fn two_hosts_with_the_same_fault_are_both_named() {
    for fault in ALL_FAULTS {
        for second in 1..6 {
            let mut fabric = Fabric::new(6, 1, Layout::Switched);
            fabric
                .faults
                .extend([((0, 0), fault), ((second, 0), fault)]);
            let proof = fabric.verify();
            assert_eq!(fabric.score(&proof), (2, 0), "{fault:?} on 0 and {second}");
        }
    }
}

fn assert_blames_the_fabric(mut fabric: Fabric, fault: PortFault) {
    let proof = fabric.verify();
    assert!(proof.suspects.is_empty(), "{fault:?}: {:?}", proof.suspects);
    assert_eq!(proof.status(), Status::Fail, "{fault:?}");
    assert!(proof.fabric_faults.iter().all(|found| found.rail == "eth1"));
}

#[test]
fn no_host_is_named_for_a_rail_a_switch_or_an_uplink() {
    for layout in LAYOUTS {
        for fault in OF_A_SWITCH.into_iter().chain([PortFault::NoLink]) {
            for (hosts, faulty) in [(6, 0..6), (6, 3..6), (300, 0..300), (300, 32..64)] {
                let mut fabric = Fabric::new(hosts, 2, layout);
                fabric.faults.extend(faulty.map(|host| ((host, 1), fault)));
                assert_blames_the_fabric(fabric, fault);
            }
        }
        for fault in OF_A_SWITCH {
            for hosts in [300, 3000] {
                let mut fabric = Fabric::new(hosts, 2, layout);
                fabric.uplink_faults.insert((2, 1), fault);
                assert_blames_the_fabric(fabric, fault);
            }
        }
    }
}

#[test]
fn two_hosts_alone_cannot_tell_which_is_at_fault() {
    let mut fabric = Fabric::new(2, 2, Layout::Switched);
    fabric.faults.insert((0, 1), PortFault::DeadPort);
    assert_blames_the_fabric(fabric, PortFault::DeadPort);
}

#[test]
fn a_port_with_nobody_to_ping_is_not_a_pass() {
    assert_eq!(
        Fabric::new(1, 2, Layout::Switched).verify().status(),
        Status::Unknown
    );
}

#[test]
fn twenty_faults_among_ten_thousand_hosts_are_named_and_no_healthy_port_is() {
    let mut fabric = Fabric::large(0);
    let proof = fabric.verify();
    assert_eq!(fabric.score(&proof), (fabric.faults.len(), 0));
    assert!(proof.fabric_faults.is_empty(), "{:?}", proof.fabric_faults);
}

#[test]
#[ignore = "tests/bench runs it"]
#[expect(clippy::print_stdout, reason = "the benchmark reads this line")]
fn benchmark_of_the_analysis() {
    let (mut faults, mut right, mut wrong, mut seconds) = (0, 0, 0, Vec::new());
    for seed in 1..=20 {
        let mut fabric = Fabric::large(seed);
        let members = fabric.members();
        let start = std::time::Instant::now();
        let proof = FleetProof::of(&members);
        seconds.push(start.elapsed().as_secs_f64());
        let score = fabric.score(&proof);
        (faults, right, wrong) = (
            faults + fabric.faults.len(),
            right + score.0,
            wrong + score.1,
        );
    }
    let figures =
        serde_json::json!({ "faults": faults, "right": right, "wrong": wrong, "seconds": seconds });
    println!("\nfigures: {figures}");
}

#[test]
fn a_peer_that_cannot_answer_rdma_is_named_and_not_blamed() {
    let mut fabric = Fabric::new(8, 2, Layout::Switched);
    fabric.faults.insert((3, 1), PortFault::RdmaBlocked);
    let mut members = fabric.members();
    members[3].proof.rails[1].answers_rdma = false;
    for path in members[3]
        .proof
        .paths
        .iter_mut()
        .filter(|path| path.nic == "eth1")
    {
        path.rdma = RoundTrip::Untried;
    }
    let proof = FleetProof::of(&members);
    let unproven = proof
        .hosts
        .iter()
        .filter(|host| host.ports.iter().any(|port| port.rdma_unproven.is_some()));
    assert_eq!(Vec::from_iter(unproven.map(|host| &host.host)), ["gpu3"]);
    assert!(proof.suspects.is_empty() && proof.fabric_faults.is_empty());
}
