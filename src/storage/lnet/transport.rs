//! Checks that LNet's networks use RDMA where they can, on interfaces that have an address.

use super::options::{self, Net, Options};
use crate::storage::host::Host;
use crate::types::{Finding, Status};

const WHY_TRANSPORT: &str = "tcp over an RDMA interface works, \
                             at a fraction of the speed and with far more CPU than o2ib.";
const WHY_ADDRESS: &str =
    "o2ib names a node by its interface's IP address, and does not start without one.";
/// The kinds of network besides o2ib.
const OTHER_KINDS: [&str; 5] = ["tcp", "lo", "kfi", "gni", "efa"];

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

fn switch_to_rdma(net: &Net, interface: &str, options: &mut Options, finding: &mut Finding) {
    let old = &net.name;
    let new = old.replacen("tcp", "o2ib", 1);
    finding.fault(
        Status::Fail,
        format!("{old}({interface}) uses TCP, not RDMA"),
        format!("Use {new}({interface}), on servers and clients alike."),
    );
    // The first interface tells this entry from others of the same name.
    if let Some(list) = options.lnet.get_mut("networks")
        && let Some(first) = net.interfaces.first()
    {
        *list = list.replace(&format!("{old}({first}"), &format!("{new}({first}"));
    }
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

pub fn check(host: &Host, options: &mut Options) -> Vec<Finding> {
    let mut transport = Finding::new("lnet-transport", WHY_TRANSPORT);
    let mut address = Finding::new("lnet-address", WHY_ADDRESS);
    let nets = options::networks(options.lnet.get("networks").map_or("", String::as_str));
    for net in &nets {
        if let Some(interface) = wasted_interface(host, net, &nets) {
            switch_to_rdma(net, interface, options, &mut transport);
        } else if net.name.starts_with("o2ib") {
            transport.see(Status::Pass, format!("{} uses RDMA", net.name));
            if net.interfaces.is_empty() {
                let default = options
                    .driver
                    .get("ipif_name")
                    .map_or("ib0", String::as_str);
                check_address(host, net, default, &mut address);
            }
            for interface in &net.interfaces {
                check_address(host, net, interface, &mut address);
            }
        } else if !OTHER_KINDS.iter().any(|kind| net.name.starts_with(kind)) {
            let evidence = format!("`{}` is not a kind of network", net.name);
            transport.fault(
                Status::Fail,
                evidence,
                "Write o2ib(INTERFACE), with the letter o.",
            );
        }
    }

    let has_ip2nets = options.lnet.contains_key("ip2nets");
    if has_ip2nets && options.lnet.contains_key("networks") {
        let evidence = "networks and ip2nets are both set, which LNet refuses";
        transport.fault(Status::Fail, evidence, "Keep one of them.");
        options.lnet.remove("networks");
    }
    let why_nothing = if has_ip2nets {
        "ip2nets chooses the networks"
    } else {
        "these options name no RDMA network"
    };
    vec![
        transport.or_else(Status::NotApplicable, why_nothing),
        address.or_else(Status::NotApplicable, why_nothing),
    ]
}
