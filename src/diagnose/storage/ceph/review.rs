//! Compares the messenger settings with the host's devices, addresses and GIDs.
//! Where the right value is known, it also notes a correction.

use super::settings::{self, DEVICE, GID, PORT, Sections, TRAFFIC_CLASS, View};
use crate::agent::config::Config;
use crate::agent::engine::{PortUse, Survey};
use crate::diagnose::storage::host::Host;
use crate::host::gid::Gid;
use crate::host::rdma::{PortRef, RdmaDevice, RdmaPort};
use crate::sys::Root;
use crate::types::{Finding, Status, dscp_of, text};
use ipnet::IpNet;

const RDMA: &str = "async+rdma";

/// The findings so far. Each kind of OSD adds its evidence to the same five.
pub struct CephReview<'a> {
    root: &'a Root,
    host: &'a Host,
    config: Option<&'a Config>,
    survey: Option<Survey>,
    transport: Finding,
    device: Finding,
    address: Finding,
    gid: Finding,
    class: Finding,
    /// The right values, by section and key.
    pub corrections: Sections,
    /// The GID tables that have been read, since thousands of OSDs may name one port.
    gid_tables: Vec<(PortRef, Vec<Gid>)>,
}

fn parse_networks(list: &str) -> Option<Vec<IpNet>> {
    let words = list
        .split([',', ';', ' ', '\t'])
        .filter(|word| !word.is_empty());
    words.map(|word| word.parse().ok()).collect()
}

impl<'a> CephReview<'a> {
    pub fn new(root: &'a Root, host: &'a Host, config: Option<&'a Config>) -> Self {
        Self {
            root,
            host,
            config,
            survey: config.and_then(|config| Survey::take(root, config).ok()),
            transport: Finding::new(
                "ceph-transport",
                "Any other value leaves replication on TCP, or stops the daemon.",
            ),
            device: Finding::new(
                "ceph-device",
                "A daemon aborts at its start if the device is unknown or its port is not active.",
            ),
            address: Finding::new(
                "ceph-address",
                "Daemons set up each RDMA connection over IP, also on InfiniBand.",
            ),
            gid: Finding::new(
                "ceph-gid",
                "The default, index 0, is RoCE v1, which routers and DSCP-based QoS do not carry.",
            ),
            class: Finding::new(
                "ceph-traffic-class",
                "With another DSCP, Ceph's traffic misses the lossless queue.",
            ),
            corrections: Sections::new(),
            gid_tables: Vec::new(),
        }
    }

    /// Checks the settings of one kind of OSD.
    pub fn check(&mut self, view: &View) {
        self.check_transport(view);
        self.check_what_aborts(view);
        let Some(device) = self.check_device(view) else {
            return;
        };
        let Some(port) = self.check_port(view, device) else {
            return;
        };
        self.check_address(view, port);
        if port.is_infiniband() || port.transport.why_no_roce().is_some() {
            return;
        }
        let roce_port = PortRef {
            device: device.name.clone(),
            port: port.port,
            netdev: port.netdev.clone(),
            transport: port.transport,
        };
        self.check_gid(view, &roce_port);
        self.check_traffic_class(view, device, port);
    }

    fn correct(&mut self, view: &View, key: &'static str, value: impl ToString) {
        let section = view.section_for(key);
        settings::set(&mut self.corrections, section, key, &value.to_string());
    }

    pub fn note_own_sections_only(&mut self) {
        let evidence = "only the OSDs with ms_ settings in a section of their own were checked";
        self.transport.see(Status::Pass, evidence);
    }

    /// No setting is in force if Ceph refuses the file.
    pub fn note_refusal(&mut self) {
        let evidence = "no transport is in force, since Ceph refuses the file";
        self.transport.see(Status::Fail, evidence);
    }

    fn check_transport(&mut self, view: &View) {
        let written = view.get("ms_cluster_type").or(view.get("ms_type"));
        let transport = written.unwrap_or("async+posix");
        let evidence = format!("the cluster network uses {transport:.80}");
        // Ceph only looks for these two words in the value.
        if transport.contains("async") && transport.contains("rdma") {
            self.transport.see(Status::Pass, evidence);
            return;
        }
        let remedy = format!("Set ms_cluster_type = {RDMA} for every OSD, and restart them.");
        self.transport.fault(Status::Fail, evidence, remedy);
        self.correct(view, "ms_cluster_type", RDMA);
    }

    /// The pairs of values at which an OSD aborts, by Ceph's Infiniband.cc and RDMAStack.cc.
    fn check_what_aborts(&mut self, view: &View) {
        let (queue, pool, manager) = (
            "ms_async_rdma_receive_queue_len",
            "ms_async_rdma_receive_buffers",
            "ms_async_rdma_cm",
        );
        let number = |key, default| {
            view.get(key)
                .map_or(Some(default), |value| value.parse::<u64>().ok())
        };
        if let (Some(length), Some(buffers @ 1..)) = (number(queue, 4096), number(pool, 32768))
            && length > buffers
        {
            let evidence = format!(
                "an OSD aborts, because its receive queue of {length} is longer than its {buffers} buffers"
            );
            self.transport.fault(
                Status::Fail,
                evidence,
                format!("Raise {pool}, or lower {queue}."),
            );
            self.correct(view, pool, length.saturating_mul(8));
        }
        let is_on = view.get(manager).is_some_and(|value| {
            value.eq_ignore_ascii_case("true") || value.parse().is_ok_and(|number: i64| number != 0)
        });
        if is_on && view.get("ms_async_rdma_type") != Some("iwarp") {
            self.transport.fault(
                Status::Fail,
                format!("an OSD aborts, because {manager} is on without iWARP"),
                format!("Set {manager} = false."),
            );
            self.correct(view, manager, false);
        }
    }

    /// Returns the device that is named or, if the name is wrong, the one that should be.
    fn check_device(&mut self, view: &View) -> Option<&'a RdmaDevice> {
        let host = self.host;
        let named = view.get(DEVICE);
        if let Some(device) = host.rdma.iter().find(|device| named == Some(&device.name)) {
            return Some(device);
        }
        let preferred = host.preferred_port().map(|(device, _)| device);
        let Some(name) = named else {
            return self.check_unnamed_device(view, preferred);
        };
        if name.contains('$') {
            let evidence = format!("{name:.80} has a variable, which Ceph fills in for each OSD");
            self.device.see(Status::Unknown, evidence);
            return None;
        }
        let behind_interface = host.device_behind(name);
        let evidence = match behind_interface {
            Some(_) => format!("{name} is an interface, not an RDMA device"),
            None => format!("this host has no RDMA device {name:.80}"),
        };
        self.device
            .fault(Status::Fail, evidence, self.how_to_name_a_device());
        let device = behind_interface.or(preferred)?;
        self.correct(view, DEVICE, &device.name);
        Some(device)
    }

    fn how_to_name_a_device(&self) -> String {
        if self.host.rdma.is_empty() {
            return "Load the adapter's driver.".into();
        }
        let names = self.host.rdma.iter().map(|device| &device.name);
        format!("Name one of {}.", text::join(names, ", "))
    }

    /// Without a name, Ceph takes the first device that libibverbs lists.
    fn check_unnamed_device(
        &mut self,
        view: &View,
        preferred: Option<&'a RdmaDevice>,
    ) -> Option<&'a RdmaDevice> {
        let (status, effect) = match &self.host.rdma[..] {
            [only] => return Some(only),
            [] => (Status::Fail, "this host has no RDMA device"),
            [first, ..] if !first.ports.iter().any(RdmaPort::is_active) => (
                Status::Fail,
                "Ceph takes the first device, which has no active port",
            ),
            _ => (Status::Warn, "Ceph takes whichever device is listed first"),
        };
        let evidence = format!("{DEVICE} is not set, and {effect}");
        self.device
            .fault(status, evidence, self.how_to_name_a_device());
        self.correct(view, DEVICE, &preferred?.name);
        preferred
    }

    fn check_port(&mut self, view: &View, device: &'a RdmaDevice) -> Option<&'a RdmaPort> {
        let number = view.get(PORT).unwrap_or("1").parse().ok();
        let Some(port) = device.ports.iter().find(|port| Some(port.port) == number) else {
            let evidence = format!("{} has no such port", device.name);
            self.device
                .fault(Status::Fail, evidence, format!("Correct {PORT}."));
            return None;
        };
        let state = port.state.as_deref().unwrap_or("in no known state");
        let evidence = format!("{}:{} is {state}", device.name, port.port);
        if port.is_active() {
            self.device.see(Status::Pass, evidence);
        } else {
            let remedy = "Bring the port up before an OSD starts.";
            self.device.fault(Status::Fail, evidence, remedy);
        }
        Some(port)
    }

    fn check_address(&mut self, view: &View, port: &RdmaPort) {
        let finding = &mut self.address;
        let remedy = if port.is_infiniband() {
            "Load ib_ipoib, and give its interface an address in the cluster network."
        } else {
            "Give the interface an address in the cluster network."
        };
        let Some(netdev) = &port.netdev else {
            finding.fault(Status::Fail, "the port has no interface", remedy);
            return;
        };
        let written = view.get("cluster_network").or(view.get("public_network"));
        let written = written.unwrap_or_default();
        let Some(networks) = parse_networks(written) else {
            let evidence = format!("`{written}` is not a list of networks");
            finding.fault(Status::Fail, evidence, "Write networks like 10.1.0.0/24.");
            return;
        };
        let Some(addresses) = self.host.addresses_on(netdev) else {
            finding.see(Status::Unknown, "a capture holds no addresses");
            return;
        };
        let Some(first) = addresses.first() else {
            finding.fault(Status::Fail, format!("{netdev} has no address"), remedy);
            return;
        };
        if networks.is_empty() {
            let remedy = "Set it to the RDMA interface's network.";
            finding.fault(Status::Fail, "cluster_network is not set", remedy);
            self.correct(view, "cluster_network", first.trunc());
            return;
        }
        for address in addresses.iter().map(IpNet::addr) {
            if networks.iter().any(|network| network.contains(&address)) {
                finding.see(Status::Pass, format!("{netdev} has {address} in {written}"));
                return;
            }
        }
        let addresses = text::join(addresses, ", ");
        let evidence = format!("{netdev} has {addresses}, outside {written}");
        finding.fault(Status::Fail, evidence, remedy);
    }

    fn routable_gids(&mut self, port: &PortRef) -> Vec<Gid> {
        if let Some((_, gids)) = self.gid_tables.iter().find(|(own, _)| own == port) {
            return gids.clone();
        }
        let gids = Vec::from_iter(Gid::all(self.root, port).filter(Gid::is_routable));
        self.gid_tables.push((port.clone(), gids.clone()));
        gids
    }

    fn check_gid(&mut self, view: &View, port: &PortRef) {
        let routable = self.routable_gids(port);
        let written = view.get(GID).unwrap_or("0");
        if let Some(gid) = routable.iter().find(|gid| written.parse() == Ok(gid.index)) {
            let evidence = format!("index {written} is RoCE v2 with {}", gid.address);
            self.gid.see(Status::Pass, evidence);
            return;
        }
        if !self.root.exists(port.dir().join("gid_attrs")) {
            self.gid
                .see(Status::Unknown, "the GID table cannot be read");
            return;
        }
        let device = &port.device;
        let evidence =
            format!("index {written} on {device} is not RoCE v2 with a routable address");
        // An IPv4 address is preferred.
        let Some(right) = routable.iter().min_by_key(|gid| gid.address.is_ipv6()) else {
            self.gid.fault(
                Status::Fail,
                evidence,
                "Give the interface an address first.",
            );
            return;
        };
        self.gid.fault(
            Status::Fail,
            evidence,
            format!("Set {GID} = {}.", right.index),
        );
        self.correct(view, GID, right.index);
    }

    fn check_traffic_class(&mut self, view: &View, device: &RdmaDevice, port: &RdmaPort) {
        let class_of = |config| PortUse::of(self.survey.as_ref(), config, device, port).tos;
        let Some(configured) = self.config.and_then(class_of) else {
            self.class.see(
                Status::NotApplicable,
                "the agent's configuration sets no DSCP",
            );
            return;
        };
        let wanted = dscp_of(configured);
        let written = view.get(TRAFFIC_CLASS).unwrap_or("96");
        let meaning = match written.parse().map(dscp_of) {
            Ok(dscp) if dscp == wanted => {
                let evidence = format!("traffic class {written} is DSCP {dscp}");
                self.class.see(Status::Pass, evidence);
                return;
            }
            Ok(dscp) => format!("DSCP {dscp}"),
            Err(_) => "no traffic class".into(),
        };
        let evidence =
            format!("{TRAFFIC_CLASS} = {written} means {meaning}, and this host uses {wanted}");
        let remedy = format!(
            "Set {TRAFFIC_CLASS} = {configured}; \
             despite its name, it takes the whole traffic class."
        );
        self.class.fault(Status::Fail, evidence, remedy);
        self.correct(view, TRAFFIC_CLASS, configured);
    }

    pub fn into_findings(self) -> Vec<Finding> {
        let mut findings = vec![self.transport, self.device];
        for finding in [self.address, self.gid, self.class] {
            findings.push(finding.or_else(Status::NotApplicable, "there is no RoCE port to check"));
        }
        findings
    }
}
