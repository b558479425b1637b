//! Ceph with an RDMA cluster network.

use super::ceph_file::{Conf, View};
use super::{Advice, File, Host};
use crate::config::Config;
use crate::host::rdma::{PortRef, RdmaPort};
use crate::host::{gid::Gid, memlock};
use crate::sys::Root;
use crate::types::{Finding, Result, Status, text};
use ipnet::IpNet;
use std::collections::BTreeMap;

const HOST_FILE: &str = "/etc/ceph/ceph.conf";
const RDMA: &str = "async+rdma";
const DEVICE: &str = "ms_async_rdma_device_name";
const GID: &str = "ms_async_rdma_gid_idx";
/// Despite its name, Ceph writes this unshifted as the whole traffic class.
const TRAFFIC_CLASS: &str = "ms_async_rdma_dscp";
const OSD_UNIT: &str = "system/ceph-osd@.service";

struct Review<'a> {
    root: &'a Root,
    host: Host,
    config: Option<&'a Config>,
    transport: Finding,
    device: Finding,
    address: Finding,
    gid: Finding,
    class: Finding,
    /// By section and key.
    corrections: BTreeMap<String, BTreeMap<&'static str, String>>,
}

impl Review<'_> {
    fn correct(&mut self, view: &View, key: &'static str, value: impl ToString) {
        let section = view.find(key).map_or(
            if view.section == "osd" {
                "global"
            } else {
                view.section
            },
            |(_, section)| section,
        );
        self.corrections
            .entry(section.into())
            .or_default()
            .insert(key, value.to_string());
    }

    fn transport(&mut self, view: &View) {
        match view
            .get("ms_cluster_type")
            .or(view.get("ms_type"))
            .unwrap_or("async+posix")
        {
            RDMA => self
                .transport
                .see(Status::Pass, format!("the cluster network uses {RDMA}")),
            other => {
                self.transport.fault(
                    Status::Fail,
                    format!("the cluster network uses {other}"),
                    format!("Set ms_cluster_type = {RDMA} for every OSD, and restart them."),
                );
                self.correct(view, "ms_cluster_type", RDMA);
            }
        }
    }

    /// The device's name and the port, as they are or as they should be.
    fn device(&mut self, view: &View) -> Option<(String, RdmaPort)> {
        let (named, number) = (
            view.get(DEVICE),
            view.get("ms_async_rdma_port_num")
                .map_or(Some(1), |number| number.parse().ok()),
        );
        let of_netdev = self.host.rdma.iter().find(|device| {
            named.is_some()
                && device
                    .ports
                    .iter()
                    .any(|port| port.netdev.as_deref() == named)
        });
        let exact = self
            .host
            .rdma
            .iter()
            .find(|device| Some(device.name.as_str()) == named)
            .cloned();
        let guess = of_netdev
            .or_else(|| {
                self.host.rdma.iter().find(|device| {
                    self.host
                        .first_port()
                        .is_some_and(|(name, _)| name == device.name)
                })
            })
            .cloned();
        if exact.is_none() {
            let evidence = match named {
                None => format!("{DEVICE} is not set"),
                Some(name) if of_netdev.is_some() => {
                    format!("{name} is an interface, not an RDMA device")
                }
                Some(name) => format!("this host has no RDMA device {name}"),
            };
            let names = Some(text::join(
                self.host.rdma.iter().map(|device| &device.name),
                ", ",
            ))
            .filter(|names| !names.is_empty());
            self.device.fault(
                Status::Fail,
                evidence,
                names.map_or("Load the adapter's driver.".into(), |names| {
                    format!("Name one of {names}.")
                }),
            );
            guess
                .iter()
                .for_each(|device| self.correct(view, DEVICE, &device.name));
        }
        let device = exact.or(guess)?;
        let Some(port) = device
            .ports
            .into_iter()
            .find(|port| Some(port.port) == number)
        else {
            self.device.fault(
                Status::Fail,
                format!("{} has no such port", device.name),
                "Correct ms_async_rdma_port_num.",
            );
            return None;
        };
        let state = format!(
            "{}:{} is {}",
            device.name,
            port.port,
            port.state.as_deref().unwrap_or("in no known state")
        );
        if port.is_active() {
            self.device.see(Status::Pass, state)
        } else {
            self.device.fault(
                Status::Fail,
                state,
                "Bring the port up before an OSD starts.",
            )
        }
        Some((device.name, port))
    }

    fn address(&mut self, view: &View, port: &RdmaPort) {
        let listed = view
            .get("cluster_network")
            .or(view.get("public_network"))
            .unwrap_or_default();
        let networks: Result<Vec<IpNet>, _> = listed
            .split([',', ' '])
            .filter(|net| !net.is_empty())
            .map(str::parse)
            .collect();
        let remedy = if port.is_infiniband() {
            "Load ib_ipoib, and give its interface an address in the cluster network."
        } else {
            "Give the interface an address in the cluster network."
        };
        let Some(netdev) = &port.netdev else {
            return self
                .address
                .fault(Status::Fail, "the port has no interface", remedy);
        };
        match (
            networks.as_deref(),
            self.host.addresses_on(netdev).as_deref(),
        ) {
            (Err(_), _) => self.address.fault(
                Status::Fail,
                format!("`{listed}` is not a list of networks"),
                "Write networks like 10.1.0.0/24.",
            ),
            (_, None) => self
                .address
                .see(Status::Unknown, "a capture holds no addresses"),
            (_, Some([])) => {
                self.address
                    .fault(Status::Fail, format!("{netdev} has no address"), remedy)
            }
            (Ok([]), Some([first, ..])) => {
                self.address.fault(
                    Status::Fail,
                    "cluster_network is not set",
                    "Set it to the RDMA interface's network.",
                );
                self.correct(view, "cluster_network", first.trunc());
            }
            (Ok(networks), Some(addresses)) => match addresses
                .iter()
                .find(|address| networks.iter().any(|net| net.contains(&address.addr())))
            {
                Some(address) => self.address.see(
                    Status::Pass,
                    format!("{netdev} has {} in {listed}", address.addr()),
                ),
                None => self.address.fault(
                    Status::Fail,
                    format!(
                        "{netdev} has {}, outside {listed}",
                        text::join(addresses, ", ")
                    ),
                    remedy,
                ),
            },
        }
    }

    fn gid(&mut self, view: &View, port: &PortRef) {
        let (written, right) = (
            view.get(GID).unwrap_or("0"),
            Gid::all(self.root, port)
                .filter(Gid::is_routable)
                .min_by_key(|gid| gid.address.is_ipv6()),
        );
        match written
            .parse()
            .ok()
            .and_then(|index| Gid::at(self.root, port, index))
        {
            Some(gid) if gid.is_routable() => self.gid.see(
                Status::Pass,
                format!("index {written} is RoCE v2 with {}", gid.address),
            ),
            _ if !self.root.exists(port.dir().join("gid_attrs")) => self
                .gid
                .see(Status::Unknown, "the GID table cannot be read"),
            _ => {
                let remedy = right
                    .as_ref()
                    .map_or("Give the interface an address first.".into(), |gid| {
                        format!("Set {GID} = {}.", gid.index)
                    });
                self.gid.fault(
                    Status::Fail,
                    format!(
                        "index {written} on {} is not RoCE v2 with a routable address",
                        port.device
                    ),
                    remedy,
                );
                right
                    .iter()
                    .for_each(|gid| self.correct(view, GID, gid.index));
            }
        }
    }

    fn traffic_class(&mut self, view: &View, port: &PortRef) {
        let names: Vec<_> = port.netdev.iter().chain([&port.device]).cloned().collect();
        let Some(ours) = self
            .config
            .and_then(|config| config.for_nic(&names).qos.tos())
        else {
            return self.class.see(
                Status::NotApplicable,
                "the agent's configuration sets no DSCP",
            );
        };
        let written = view.get(TRAFFIC_CLASS).unwrap_or("96");
        match written.parse::<u8>().map(|class| class >> 2) {
            Ok(dscp) if dscp == ours >> 2 => self.class.see(
                Status::Pass,
                format!("traffic class {written} is DSCP {dscp}"),
            ),
            dscp => {
                let meaning = dscp.map_or("no traffic class".into(), |dscp| format!("DSCP {dscp}"));
                let remedy = format!(
                    "Set {TRAFFIC_CLASS} = {ours}; despite its name, it takes the whole traffic class."
                );
                self.class.fault(
                    Status::Fail,
                    format!(
                        "{TRAFFIC_CLASS} = {written} means {meaning}, and this host uses {}",
                        ours >> 2
                    ),
                    remedy,
                );
                self.correct(view, TRAFFIC_CLASS, ours);
            }
        }
    }

    fn review(&mut self, view: &View) {
        self.transport(view);
        let Some((device, port)) = self.device(view) else {
            return;
        };
        self.address(view, &port);
        if !port.is_infiniband() {
            let port = PortRef {
                device,
                port: port.port,
                netdev: port.netdev,
            };
            self.gid(view, &port);
            self.traffic_class(view, &port);
        }
    }

    fn lines(&self) -> Vec<String> {
        let section = |(name, values): (&String, &BTreeMap<&str, String>)| {
            [format!("[{name}]")]
                .into_iter()
                .chain(values.iter().map(|(key, value)| format!("{key} = {value}")))
                .collect::<Vec<_>>()
        };
        self.corrections.iter().flat_map(section).collect()
    }
}

fn daemon_limits(root: &Root) -> Finding {
    let mut finding = Finding::new(
        "ceph-memlock",
        "Each daemon pins over 1 GiB, and needs to see /dev/infiniband.",
    );
    let drop_in = |line: &str| {
        format!(
            "Put {line} under [Service] in /etc/systemd/{OSD_UNIT}.d/rdma.conf, and restart the OSDs."
        )
    };
    for (name, limit) in memlock::of_running(root, &["ceph-osd"]) {
        match memlock::is_unlimited(&limit) {
            true => finding.see(Status::Pass, format!("{name} runs without a limit")),
            false => finding.fault(
                Status::Fail,
                format!("{name} runs with a limit of {limit} bytes"),
                drop_in("LimitMEMLOCK=infinity"),
            ),
        }
    }
    let has_unit = memlock::systemd_setting(root, OSD_UNIT, "ExecStart").is_some();
    match memlock::systemd_setting(root, OSD_UNIT, "LimitMEMLOCK")
        .or_else(|| memlock::of_services(root))
    {
        Some(limit) if memlock::is_unlimited(&limit.value) => {
            finding.see(Status::Pass, format!("memlock is {limit}"))
        }
        _ if !has_unit => (),
        limit => finding.fault(
            Status::Fail,
            limit.map_or("the OSDs' unit sets no LimitMEMLOCK".into(), |limit| {
                format!("memlock is {limit}")
            }),
            drop_in("LimitMEMLOCK=infinity"),
        ),
    }
    if let Some(private) = memlock::systemd_setting(root, OSD_UNIT, "PrivateDevices")
        .filter(|private| ["yes", "true", "on", "1"].contains(&private.value.as_str()))
    {
        finding.fault(
            Status::Fail,
            format!("PrivateDevices is {private}"),
            drop_in("PrivateDevices=no"),
        );
    }
    finding.or_else(
        Status::NotApplicable,
        "no OSD runs or is installed here; its unit will need LimitMEMLOCK=infinity",
    )
}

pub fn check(root: &Root, file: Option<File>, config: Option<&Config>) -> Result<Advice> {
    let file = file.or_else(|| {
        Some(File {
            name: HOST_FILE.into(),
            text: root.text(HOST_FILE)?,
        })
    });
    let conf = file
        .as_ref()
        .map(|file| Conf::parse(&file.text))
        .unwrap_or_default();
    let mut review = Review {
        root,
        host: Host::observe(root)?,
        config,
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
        corrections: BTreeMap::new(),
    };
    conf.views().iter().for_each(|view| review.review(view));
    let mut suggested = review.lines();
    if conf.is_empty() {
        suggested.extend(
            review
                .host
                .rdma
                .is_empty()
                .then(|| format!("{DEVICE} = mlx5_0")),
        );
        return Ok(super::unconfigured(
            "ceph-config",
            &file.map_or(format!("there is no {HOST_FILE}"), |file| {
                format!("{} has no `key = value` line", file.name)
            }),
            suggested,
        ));
    }
    let Review {
        transport,
        device,
        address,
        gid,
        class,
        ..
    } = review;
    let of_port = [address, gid, class]
        .map(|finding| finding.or_else(Status::NotApplicable, "there is no RoCE port to check"));
    let findings = [transport, device]
        .into_iter()
        .chain(of_port)
        .chain([daemon_limits(root)])
        .collect();
    Ok(Advice {
        files: file.into_iter().map(|file| file.name).collect(),
        findings,
        suggested,
    })
}
