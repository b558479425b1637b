//! Hosts for unit tests, built as snapshots with no kernel behind them.

use crate::agent::config::Config;
use crate::agent::config::setting::SettingId;
use crate::agent::engine::options::{Lane, Options};
use crate::agent::engine::plan::{self, Decision, Selection};
use crate::agent::engine::snapshot::{
    Hardware, InterfaceState, RdmaCmDefaults, Reading, Snapshot, Sysctls,
};
use crate::agent::engine::write::Write;
use crate::host::driver::Driver;
use crate::host::gid::Gid;
use crate::host::network::Routing;
use crate::host::peer_memory::PeerMemory;
use crate::host::rdma::PortRef;
use crate::sys::netlink::dcb::{Dcb, Ets, Pfc, TSA_VENDOR};
use crate::sys::netlink::link::{Address, Link};
use crate::sys::netlink::route::{Family, MAIN_TABLE, Route};
use crate::sys::netlink::rule::Rule;
use ipnet::IpNet;

fn sysctls_at_zero() -> Sysctls {
    let names = [
        "arp_ignore",
        "arp_announce",
        "rp_filter",
        "accept_local",
        "arp_filter",
    ];
    Sysctls(names.map(|name| (name.into(), Reading::Value(0))).into())
}

/// A ConnectX port as its driver leaves it.
fn fresh_port() -> InterfaceState {
    let dcb = Dcb {
        dcbx: Some(0x0c),
        pfc: Some(Pfc {
            capability: 8,
            enabled: 0,
            delay: 7,
        }),
        ets: Some(Ets {
            bandwidth: [0; 8],
            tsa: [TSA_VENDOR; 8],
            prio_tc: [1, 0, 2, 3, 4, 5, 6, 7],
        }),
        dscp_map: Default::default(),
    };
    let gid = Gid {
        index: 3,
        address: [10, 0, 0, 2].into(),
        roce_v2: true,
        netdev: None,
    };
    let mut state = InterfaceState {
        sysctls: sysctls_at_zero(),
        dcb: Reading::Value(dcb),
        rdma_cm: Reading::Value(RdmaCmDefaults {
            tos: "0".into(),
            mode: "RoCE v2".into(),
            age: None,
        }),
        gid: Reading::Value(Some(gid)),
        busy_queue_pairs: Reading::Value(0),
        ..InterfaceState::default()
    };
    state.firmware.algorithms = Reading::Value(Default::default());
    state.firmware.switches = Reading::Value(Default::default());
    state
}

/// eth0 has the default route, and the rails from eth1 up have 10.N.0.2/24. All are RoCE ports.
pub fn host(rails: u32) -> Snapshot {
    let mut snapshot = Snapshot {
        boot_id: "this boot".into(),
        uptime_seconds: 3600,
        is_before_linux_6_1: true,
        ..Snapshot::default()
    };
    let rules = Family::BOTH
        .map(|family| Rule::new(32766, family.everywhere(), MAIN_TABLE))
        .into();
    snapshot.network.routing = Some(Routing {
        addresses: Vec::new(),
        rules,
    });
    for table in 7000..7016 {
        snapshot.tables.insert(table, Reading::Value(Vec::new()));
    }
    snapshot.host.sysctls = sysctls_at_zero();
    snapshot.host.peer_memory = Reading::Value(PeerMemory::NoGpuDriver);
    for number in 0..=rails {
        snapshot.add_roce_port(number);
        snapshot.add_address(&format!("eth{number}"), &format!("10.{number}.0.2/24"));
    }
    snapshot.add_gateway_route("0.0.0.0/0", "10.0.0.1", "eth0", 0);
    snapshot
}

impl Snapshot {
    /// Adds an interface that is up, and returns its index.
    pub fn add_link(&mut self, name: &str, kind: Option<&str>) -> u32 {
        let index = self.network.links.len() as u32 + 2;
        self.network.links.push(Link {
            index,
            name: name.into(),
            mtu: 1500,
            up: true,
            carrier: true,
            uses_arp: true,
            kind: kind.map(Into::into),
            ..Link::default()
        });
        self.interface_mut(index).sysctls = sysctls_at_zero();
        index
    }

    /// Adds ethN, whose RDMA device is mlx5_N and whose PCI bus is N.
    pub fn add_roce_port(&mut self, number: u32) -> u32 {
        let name = format!("eth{number}");
        let index = self.add_link(&name, None);
        let hardware = Hardware {
            pci: format!("0000:{number:02x}:00.0").parse().unwrap(),
            port_number: 0,
            driver: Driver::of_module("mlx5_core").unwrap(),
            is_mellanox: true,
            is_virtual_function: false,
        };
        self.hardware.insert(index, hardware);
        self.rdma_ports.push(PortRef {
            device: format!("mlx5_{number}"),
            port: 1,
            netdev: Some(name),
            transport: Default::default(),
        });
        self.interfaces.insert(index, fresh_port());
        index
    }

    pub fn add_vlan(&mut self, name: &str, parent: &str) {
        self.add_link(name, Some("vlan"));
        self.link_mut(name).lower = Some(self.index_of(parent));
    }

    /// Also adds the subnet's route, as the kernel does.
    pub fn add_address(&mut self, name: &str, net: &str) {
        let (index, net): (_, IpNet) = (self.index_of(name), net.parse().unwrap());
        self.network
            .routing
            .as_mut()
            .unwrap()
            .addresses
            .push(Address {
                index,
                net,
                peer: None,
            });
        if net.addr().is_ipv6() {
            self.add_route(Route {
                metric: 256,
                ..Route::on_link(MAIN_TABLE, net.trunc(), index)
            });
        } else if net.prefix_len() < 32 {
            self.add_route(Route::on_link(MAIN_TABLE, net.trunc(), index));
        }
    }

    pub fn flush_addresses(&mut self, name: &str) {
        let index = self.index_of(name);
        self.network
            .routing
            .as_mut()
            .unwrap()
            .addresses
            .retain(|address| address.index != index);
        for table in self.shared_tables.values_mut() {
            if let Reading::Value(routes) = table {
                routes.retain(|route| route.interface != index);
            }
        }
    }

    /// Adds a route to the main table.
    pub fn add_gateway_route(&mut self, destination: &str, gateway: &str, name: &str, metric: u32) {
        let route = Route::via(
            MAIN_TABLE,
            destination.parse().unwrap(),
            gateway.parse().unwrap(),
            self.index_of(name),
        );
        self.add_route(Route { metric, ..route });
    }

    pub fn index_of(&self, name: &str) -> u32 {
        self.network.named(name).unwrap().index
    }

    pub fn link_mut(&mut self, name: &str) -> &mut Link {
        self.network
            .links
            .iter_mut()
            .find(|link| link.name == name)
            .unwrap()
    }

    pub fn hardware_mut(&mut self, name: &str) -> &mut Hardware {
        let index = self.index_of(name);
        self.hardware.get_mut(&index).unwrap()
    }

    pub fn set_driver(&mut self, number: u32, module: &str) {
        let driver = Driver::of_module(module).unwrap_or(Driver::unknown());
        self.hardware_mut(&format!("eth{number}")).driver = driver;
    }

    pub fn rail_mut(&mut self, number: u32) -> &mut InterfaceState {
        self.interface_mut(self.index_of(&format!("eth{number}")))
    }

    pub fn dcb_mut(&mut self, number: u32) -> &mut Dcb {
        let Reading::Value(dcb) = &mut self.rail_mut(number).dcb else {
            panic!("the rail has no DCB state");
        };
        dcb
    }
}

pub fn config(text: &str) -> Config {
    Config::parse(text, None).unwrap()
}

/// What both lanes decide about one setting, on all devices.
pub fn decisions(snapshot: &Snapshot, config_text: &str, setting: SettingId) -> Vec<Decision> {
    let config = config(config_text);
    let mut all = Vec::new();
    for lane in [Lane::Kernel, Lane::Tools] {
        all.extend(plan::plan(snapshot, &config, Options::default(), lane).decisions);
    }
    all.retain(|decision| decision.subject.setting == setting);
    all
}

/// Stores what a pass would, and writes nothing else.
pub fn remember(snapshot: &mut Snapshot, config_text: &str) {
    snapshot.memory = plan::plan(
        snapshot,
        &config(config_text),
        Options::default(),
        Lane::Kernel,
    )
    .memory;
}

/// The one decision about that setting.
pub fn decide(snapshot: &Snapshot, config_text: &str, setting: SettingId) -> Decision {
    let mut found = decisions(snapshot, config_text, setting);
    assert_eq!(found.len(), 1, "{found:#?}");
    found.remove(0)
}

pub fn writes(snapshot: &Snapshot, config_text: &str, setting: SettingId) -> Vec<Write> {
    let decisions = decisions(snapshot, config_text, setting);
    let changes = decisions.iter().filter_map(Decision::due_change);
    changes.flat_map(|change| change.writes.clone()).collect()
}

/// The first rail's captured keys, as `key=value` with spaces between them.
pub fn captured(snapshot: &Snapshot) -> String {
    let config = config("");
    let selection = Selection::make(snapshot, &config, Options::default());
    let keys = plan::capture(snapshot, &config, &selection.managed[0]);
    let pairs: Vec<_> = keys
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    pairs.join(" ")
}
