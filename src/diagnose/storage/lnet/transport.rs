//! Checks that LNet's networks use RDMA where they can, on interfaces that have an address.

use super::modprobe::MAX_VALUE;
use super::networks::{Net, networks};
use super::options::ModuleOptions;
use super::yaml::Interface;
use crate::diagnose::storage::host::Host;
use crate::types::{Finding, Status};

const WHY_TRANSPORT: &str = "tcp over an RDMA interface works, \
                             at a fraction of the speed and with far more CPU than o2ib.";
const WHY_ADDRESS: &str =
    "o2ib names a node by its interface's IP address, and does not start without one.";
const KINDS: [&str; 6] = ["o2ib", "tcp", "lo", "kfi", "gni", "efa"];

fn has_rdma(host: &Host, interface: &str) -> bool {
    host.device_behind(interface).is_some()
        || interface.starts_with("ib")
        || host
            .network
            .named(interface)
            .is_some_and(|link| link.infiniband)
}

/// An interface of a tcp network that could use RDMA, and that no o2ib network has.
fn wasted_interface<'a>(host: &Host, net: &'a Net, all: &[Net]) -> Option<&'a String> {
    if !net.name.starts_with("tcp") {
        return None;
    }
    let is_in_o2ib = |interface| {
        all.iter()
            .any(|other| other.name.starts_with("o2ib") && other.interfaces.contains(interface))
    };
    let mut interfaces = net.interfaces.iter();
    interfaces.find(|interface| has_rdma(host, interface) && !is_in_o2ib(*interface))
}

fn check_address(host: &Host, net: &Net, name: &str, finding: &mut Finding) {
    let Some(link) = host.network.named(name) else {
        let remedy = "`rdma-agent detect` lists the interfaces; IPoIB needs ib_ipoib.";
        finding.fault(
            Status::Fail,
            format!("this host has no interface {name}"),
            remedy,
        );
        return;
    };
    if !link.up {
        let remedy = format!("Bring {name} up before LNet starts.");
        finding.fault(Status::Fail, format!("{name} is down"), remedy);
        return;
    }
    match host.addresses_on(name).as_deref() {
        None => finding.see(Status::Unknown, "a capture holds no addresses"),
        Some([]) => {
            let remedy = format!("Give {name} an IP address.");
            finding.fault(Status::Fail, format!("{name} has no address"), remedy);
        }
        Some([first, ..]) => finding.see(Status::Pass, format!("{}@{}", first.addr(), net.name)),
    }
}

fn is_a_kind_of_network(name: &str) -> bool {
    KINDS.contains(&name.trim_end_matches(|letter: char| letter.is_ascii_digit()))
}

/// The two findings so far.
struct TransportReview<'a> {
    host: &'a Host,
    transport: Finding,
    address: Finding,
}

impl<'a> TransportReview<'a> {
    fn new(host: &'a Host) -> Self {
        Self {
            host,
            transport: Finding::new("lnet-transport", WHY_TRANSPORT),
            address: Finding::new("lnet-address", WHY_ADDRESS),
        }
    }

    /// Returns the name that the network should have, if it is another.
    fn check(&mut self, net: &Net, all: &[Net], default_interface: &str) -> Option<String> {
        let old = &net.name;
        if !is_a_kind_of_network(old) {
            let evidence = format!("`{old:.40}` is not a kind of network");
            let remedy = "Write o2ib(INTERFACE), in small letters and with the letter o.";
            self.transport.fault(Status::Fail, evidence, remedy);
            let new = old.to_lowercase().replacen("02ib", "o2ib", 1);
            return Some(new).filter(|new| is_a_kind_of_network(new));
        }
        if let Some(interface) = wasted_interface(self.host, net, all) {
            let new = old.replacen("tcp", "o2ib", 1);
            self.transport.fault(
                Status::Fail,
                format!("{old}({interface}) uses TCP, not RDMA"),
                format!("Use {new}({interface}), on servers and clients alike."),
            );
            return Some(new);
        }
        if old.starts_with("o2ib") {
            self.transport.see(Status::Pass, format!("{old} uses RDMA"));
            if net.interfaces.is_empty() {
                check_address(self.host, net, default_interface, &mut self.address);
            }
            for interface in &net.interfaces {
                check_address(self.host, net, interface, &mut self.address);
            }
        }
        None
    }

    fn into_findings(self, has_ip2nets: bool) -> [Finding; 2] {
        let why_nothing = if has_ip2nets {
            "ip2nets chooses the networks"
        } else {
            "these settings name no RDMA network"
        };
        [self.transport, self.address].map(|own| own.or_else(Status::NotApplicable, why_nothing))
    }
}

pub fn check_options(host: &Host, options: &mut ModuleOptions) -> [Finding; 2] {
    let mut review = TransportReview::new(host);
    let default_interface = options
        .driver
        .get("ipif_name")
        .map_or("ib0", String::as_str);
    // A longer list is reported as one that the kernel refuses.
    if let Some(list) = options.lnet.get_mut("networks")
        && list.len() <= MAX_VALUE
    {
        let nets = networks(list);
        for net in &nets {
            if let Some(new) = review.check(net, &nets, default_interface) {
                // The first interface tells this entry from others of the same name.
                let first = net
                    .interfaces
                    .first()
                    .map_or(String::new(), |name| format!("({name}"));
                *list = list.replacen(&format!("{}{first}", net.name), &format!("{new}{first}"), 1);
            }
        }
    }
    let has_ip2nets = options.lnet.contains_key("ip2nets");
    if has_ip2nets && options.lnet.remove("networks").is_some() {
        let evidence = "networks and ip2nets are both set, which LNet refuses";
        review
            .transport
            .fault(Status::Fail, evidence, "Keep one of them.");
    }
    review.into_findings(has_ip2nets)
}

/// `nets` has the network of each interface, and gets the corrected names.
pub fn check_interfaces(host: &Host, interfaces: &[Interface], nets: &mut [Net]) -> [Finding; 2] {
    let mut review = TransportReview::new(host);
    for (position, interface) in interfaces.iter().enumerate() {
        let net = &interface.net;
        if interface.status.as_deref() == Some("down") {
            let evidence = format!("LNet has {}({}) down", net.name, net.interfaces.join(","));
            review
                .address
                .fault(Status::Fail, evidence, "Check the interface's link.");
        }
        if !interface.is_conditional
            && let Some(new) = review.check(net, nets, "ib0")
        {
            nets[position].name = new;
        }
    }
    review.into_findings(interfaces.iter().any(|interface| interface.is_conditional))
}
