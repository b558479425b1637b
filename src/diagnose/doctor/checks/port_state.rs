//! Checks that each port in use is active, and as fast as the other ports of its model.

use crate::agent::engine::{PortUse, Survey};
use crate::diagnose::doctor::facts::{HostFacts, NO_RDMA};
use crate::host::nvswitch::Bridge;
use crate::host::rdma::{RdmaDevice, RdmaPort};
use crate::types::{Finding, Status};

const WHY: &str = "NCCL skips a port that is not active, \
                   and a collective runs at the rate of its slowest link.";

/// A port, with what is needed to compare it with others.
struct Port<'a> {
    device: &'a RdmaDevice,
    port: &'a RdmaPort,
    board_id: Option<String>,
}

impl Port<'_> {
    fn pci_id(&self) -> Option<u32> {
        self.device.pci.as_ref().map(|pci| pci.device)
    }

    fn is_like(&self, other: &Port) -> bool {
        self.board_id == other.board_id
            && self.pci_id() == other.pci_id()
            && self.port.link_layer == other.port.link_layer
    }

    /// The highest rate of the active ports that are like this one.
    fn best_rate_among(&self, ports: &[Port]) -> Option<u32> {
        let alike = ports
            .iter()
            .filter(|other| other.port.is_active() && self.is_like(other));
        alike.filter_map(|other| other.port.gigabits()).max()
    }
}

fn judge_rate(name: &str, rate: Option<u32>, best: Option<u32>, finding: &mut Finding) {
    match (rate, best) {
        (Some(rate), Some(best)) if rate < best => finding.fault(
            Status::Warn,
            format!("{name} runs at {rate} Gb/s, and similar ports at {best}"),
            "Check its cable and the switch port's speed.",
        ),
        (Some(rate), _) => finding.see(Status::Pass, format!("ports are active at {rate} Gb/s")),
        (None, _) => finding.see(Status::Pass, "ports are active"),
    }
}

fn judge(own: &Port, all: &[Port], finding: &mut Finding) {
    let name = format!("{}:{}", own.device.name, own.port.port);
    match own.port.state.as_deref() {
        None => finding.see(
            Status::Unknown,
            format!("the state of {name} cannot be read"),
        ),
        Some("ACTIVE") => judge_rate(
            &name,
            own.port.gigabits(),
            own.best_rate_among(all),
            finding,
        ),
        Some("INIT") => {
            let remedy = "Start the fabric's subnet manager.";
            finding.fault(Status::Fail, format!("{name} is INIT"), remedy);
        }
        Some(state) => {
            let remedy = "Check the cable, the switch port and `rdma-agent port list`. \
                          Name an unused port in [nics] exclude.";
            finding.fault(Status::Fail, format!("{name} is {state}"), remedy);
        }
    }
}

pub fn check(facts: &HostFacts) -> Finding {
    let mut finding = Finding::new("port-state", WHY);
    let mut ports = Vec::new();
    let bridge = Bridge::find(facts.root);
    for device in facts.rdma.iter().filter(|device| !bridge.has(device)) {
        for port in &device.ports {
            let board_id = facts.board_id(device);
            ports.push(Port {
                device,
                port,
                board_id,
            });
        }
    }
    if ports.is_empty() {
        return finding.or_else(Status::NotApplicable, NO_RDMA);
    }
    let config = facts.config.as_ref().ok();
    let survey = config.and_then(|config| Survey::take(facts.root, config).ok());
    for own in &ports {
        let is_picked = config.is_none_or(|config| {
            PortUse::of(survey.as_ref(), config, own.device, own.port).is_picked
        });
        if is_picked {
            judge(own, &ports, &mut finding);
        }
    }
    finding.or_else(Status::NotApplicable, "the configuration selects no port")
}
