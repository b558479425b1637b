//! The host at one moment, as plain data. `observe` fills it, and a plan is made from it alone.

use super::memory::Memory;
use crate::agent::config::values::Switch;
use crate::host::driver::Driver;
use crate::host::gid::Gid;
use crate::host::network::Network;
use crate::host::peer_memory::PeerMemory;
use crate::host::rdma::{PortRef, Transport};
use crate::sys::ethtool::Pause;
use crate::sys::netlink::dcb::Dcb;
use crate::sys::netlink::neighbour::Neighbour;
use crate::sys::netlink::route::{Family, Route};
use crate::types::PciAddress;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::net::IpAddr;

/// The result of reading one thing. Each way of not getting a value carries its reason.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Reading<T> {
    Value(T),
    /// The device or its driver has no such thing.
    Unsupported(String),
    /// The service can read it, and this command cannot.
    NeedsRoot(String),
    /// The host lacks the tool for it, or its kernel is locked down, so trying again will not help.
    Unreachable(String),
    Failed(String),
    /// The configuration did not ask for it.
    #[default]
    NotRead,
}

impl<T> Reading<T> {
    pub fn value(&self) -> Option<&T> {
        match self {
            Self::Value(value) => Some(value),
            _ => None,
        }
    }

    pub fn if_unreachable(&self) -> Option<&str> {
        match self {
            Self::Unreachable(why) => Some(why),
            _ => None,
        }
    }

    /// The reason why there is no value. It is empty if there is one.
    pub fn why_no_value(&self) -> &str {
        match self {
            Self::Value(_) => "",
            Self::Unsupported(why)
            | Self::NeedsRoot(why)
            | Self::Unreachable(why)
            | Self::Failed(why) => why,
            Self::NotRead => "it was not read",
        }
    }
}

impl<T, E: Display> From<Result<T, E>> for Reading<T> {
    fn from(result: Result<T, E>) -> Self {
        match result {
            Ok(value) => Self::Value(value),
            Err(error) => Self::Failed(error.to_string()),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Snapshot {
    pub network: Network,
    /// The PCI function behind each interface that has one, by interface index.
    pub hardware: BTreeMap<u32, Hardware>,
    pub rdma_ports: Vec<PortRef>,
    /// The RDMA ports that have no interface in this network namespace.
    pub detached_ports: Vec<DetachedPort>,
    /// The InfiniBand and EFA ports, which have no Ethernet link to go by.
    pub fabric_ports: Vec<FabricPort>,
    /// The functions that a recipe is not meant for, each with the reason. They are read only under such a recipe.
    pub no_rails: BTreeMap<PciAddress, &'static str>,
    /// The functions of the adapter that manages an HGX board's NVSwitches, which are no rails.
    pub nvswitch_functions: Vec<PciAddress>,
    /// The remembered rails that have no interface here, because a pod or a guest holds it.
    pub functions_in_use_elsewhere: BTreeSet<String>,
    pub paths: Paths,
    pub boot_id: String,
    pub uptime_seconds: u64,
    pub is_before_linux_6_1: bool,
    pub memory: Memory,
    /// By interface index. Only what the configuration manages is read.
    pub interfaces: BTreeMap<u32, InterfaceState>,
    /// The NICs' own routing tables, by number.
    pub tables: BTreeMap<u32, Reading<Vec<Route>>>,
    /// The main table, and every other that all traffic is looked up in.
    pub shared_tables: BTreeMap<(u32, Family), Reading<Vec<Route>>>,
    /// The families of which a shared table holds more routes than were read.
    pub partly_read: BTreeSet<Family>,
    pub host: HostState,
}

impl Snapshot {
    pub fn interface(&self, index: u32) -> &InterfaceState {
        static UNREAD: std::sync::LazyLock<InterfaceState> =
            std::sync::LazyLock::new(InterfaceState::default);
        self.interfaces.get(&index).unwrap_or(&UNREAD)
    }

    pub fn interface_mut(&mut self, index: u32) -> &mut InterfaceState {
        self.interfaces.entry(index).or_default()
    }

    pub fn table(&self, number: u32) -> &Reading<Vec<Route>> {
        self.tables.get(&number).unwrap_or(&Reading::NotRead)
    }
}

/// The next hops that the kernel gives for the traffic that could show the management path.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Paths {
    /// For traffic that has no specific route.
    pub default_v4: Vec<Route>,
    pub default_v6: Vec<Route>,
    /// The same from inside each VRF.
    pub vrf_defaults: Vec<Vec<Route>>,
    /// For each tunnel's own packets, by the tunnel's index.
    pub underlays: BTreeMap<u32, Vec<Route>>,
    /// For the SSH connection that this command came by.
    pub own_session: Vec<Route>,
    /// Every default route of the main table, used or not.
    pub main_defaults: Vec<Route>,
    /// The default routes that source rules give to interfaces.
    pub source_defaults: Vec<Route>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Hardware {
    pub pci: PciAddress,
    /// The ports of some adapters share one PCI function, and count from 0.
    pub port_number: u32,
    pub driver: &'static Driver,
    /// Whether NVIDIA's firmware tools can speak to it.
    pub is_mellanox: bool,
    pub is_virtual_function: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct DetachedPort {
    pub device: String,
    pub pci: Option<PciAddress>,
    pub transport: Transport,
    pub is_infiniband: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct FabricPort {
    /// The device's name, with the port's number unless that is 1.
    pub name: String,
    pub netdev: Option<String>,
    /// All that a pattern can match.
    pub names: Vec<String>,
    /// `None` if it is active.
    pub bad_state: Option<String>,
}

impl DetachedPort {
    /// All that a pattern can match.
    pub fn names(&self) -> Vec<String> {
        let mut names = vec![self.device.clone()];
        names.extend(self.pci.map(|pci| pci.to_string()));
        names
    }
}

/// A PCI function that is an RDMA adapter, and what its driver has made of it so far.
#[derive(Debug, Clone, PartialEq)]
pub struct Adapter {
    pub pci: PciAddress,
    pub is_ethernet: bool,
    pub has_driver: bool,
    /// These two are true also while a pod holds the interface or the device.
    pub has_interface: bool,
    pub has_rdma_device: bool,
}

/// The values under `net.ipv4.conf.NAME`, by their file names.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Sysctls(pub BTreeMap<String, Reading<u32>>);

impl Sysctls {
    pub fn get(&self, name: &str) -> &Reading<u32> {
        self.0.get(name).unwrap_or(&Reading::NotRead)
    }
}

/// A bond has its addresses and routes here, and its members have their QoS and firmware.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct InterfaceState {
    pub sysctls: Sysctls,
    pub dcb: Reading<Dcb>,
    /// It is read only while PFC is managed and off.
    pub pause: Reading<Pause>,
    pub rdma_cm: Reading<RdmaCmDefaults>,
    /// Only OFED has it. The value is `None` while it is unset.
    pub ofed_traffic_class: Reading<Option<u8>>,
    /// The routable RoCE v2 GID, if there is one.
    pub gid: Reading<Option<Gid>>,
    /// The queue pairs that carry somebody's work.
    pub busy_queue_pairs: Reading<usize>,
    /// A network configuration file that gives the interface another MTU than ours.
    pub file_with_other_mtu: Option<String>,
    /// The router that DHCP offered with the interface's first IPv4 address.
    pub lease_router: Option<IpAddr>,
    /// Why that could not be found out, where there is a lease.
    pub why_no_lease: Option<String>,
    /// What the kernel knows of each of the NIC's gateways.
    pub gateways: BTreeMap<IpAddr, Reading<Neighbour>>,
    pub has_virtual_functions: bool,
    /// The peers of the open connections from its addresses, and their next hops. They are read only for new routing.
    pub connections: Vec<(IpAddr, Route)>,
    /// Traffic from one of its addresses to a neighbour that leaves by another interface.
    pub wrong_egress: Option<WrongEgress>,
    pub dcqcn: Dcqcn,
    pub firmware: Firmware,
}

#[derive(Debug, Clone, PartialEq)]
pub struct WrongEgress {
    pub source: IpAddr,
    pub destination: IpAddr,
    /// `None` if the kernel has no way for it at all.
    pub interface: Option<String>,
}

/// What connections get when their program asks for nothing, as rdma_cm's files spell it.
#[derive(Debug, Clone, PartialEq)]
pub struct RdmaCmDefaults {
    pub tos: String,
    pub mode: String,
    /// How many seconds ago a pass read them, if this command could not.
    pub age: Option<u64>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Dcqcn {
    pub has_ofed: bool,
    /// Congestion notices copy the priority of the packet, and ignore the one that is set.
    pub cnp_copies_priority: bool,
    /// By the file's path under OFED's `ecn` folder, whichever driver it was read from.
    pub values: BTreeMap<String, Reading<u32>>,
}

impl Dcqcn {
    pub fn get(&self, ofed_file: &str) -> &Reading<u32> {
        self.values.get(ofed_file).unwrap_or(&Reading::NotRead)
    }
}

/// The firmware slot of the built-in congestion-control algorithm.
pub const DCQCN_SLOT: u8 = 15;

/// The firmware slots that hold an algorithm, and whether each is enabled.
pub type AlgorithmSlots = BTreeMap<u8, bool>;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Firmware {
    /// Empty where the firmware has no slots.
    pub algorithms: Reading<AlgorithmSlots>,
    /// USER_PROGRAMMABLE_CC. It is slow to read, and is not read where DCQCN alone is enabled and wanted.
    pub is_programmable: Reading<bool>,
    /// The parameters of the configured slot's algorithm, by index.
    pub parameters: BTreeMap<u16, Reading<u32>>,
    /// The ROCE_ACCL switches that this firmware can configure.
    pub switches: Reading<BTreeMap<Switch, bool>>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct HostState {
    /// The values under `net.ipv4.conf.all`.
    pub sysctls: Sysctls,
    pub adapters: Vec<Adapter>,
    pub peer_memory: Reading<PeerMemory>,
    pub topology: TopologyState,
    /// `None` on a host without NPUs.
    pub npus: Option<Reading<Vec<NpuState>>>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct TopologyState {
    /// The content of NCCL's file, or `None` where there is no file.
    pub file: Reading<Option<String>>,
    pub derived: DerivedTopology,
}

/// The topology file that this host's devices call for.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum DerivedTopology {
    #[default]
    NoGpu,
    /// The configured template or groups do not fit the host.
    Misfit(String),
    /// NCCL could not parse a file for so many devices.
    TooLarge(String),
    /// There is no NIC to pair the GPUs with, and no template.
    NoNic(String),
    /// The PCI tree is flat, so the file cannot pair GPUs with NICs.
    Unpaired(String),
    Paired(String),
}

/// One NPU's port, in hccn_tool's words.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct NpuState {
    pub number: u32,
    /// The driver is still putting back the settings that it saved, so nothing may be written.
    pub is_restoring: bool,
    pub link: Reading<String>,
    pub address: Reading<String>,
    pub gateway: Reading<String>,
    pub mtu: Reading<String>,
    pub pfc: Reading<String>,
    /// The traffic class of the configured DSCP.
    pub traffic_class: Reading<String>,
}
