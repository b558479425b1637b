//! The configuration's keys. A key that is `None` leaves its setting unmanaged.

use super::values::{
    Algorithm, DcbxOwner, DcqcnParameter, Gateway, Number, Peermem, Scheduling, SettingName,
    Switch, Trust,
};
use crate::types::{Dscp, PciAddress, Priority, Ranged, Span};
use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::path::PathBuf;

pub type Mtu = Ranged<576, 65535>;
pub type Slot = Ranged<0, 15>;
type Table = Ranged<1, { u32::MAX }>;
type RulePriority = Ranged<1, 32765>;

/// Declares a table whose keys are all optional and whose misspelt keys are errors.
macro_rules! section {
    ($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty $(= $default:expr)?),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields, expecting = "a [section]")]
        pub struct $name { $($(#[$field_doc])* pub $field: $type,)* }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: section!(@default $($default)?),)* }
            }
        }
    };
    (@default) => { Default::default() };
    (@default $value:expr) => { $value };
}

section!(File {
    format: u32 = 1,
    recipe: Option<String>,
    unmanaged: Vec<SettingName>,
    nics: Nics,
    link: Link,
    qos: Qos,
    routing: Routing,
    arp: Arp,
    congestion: Congestion,
    roce_accl: BTreeMap<Switch, bool>,
    gpudirect: GpuDirect,
    topology: Topology,
    npu: Npu,
    service: Service,
    doctor: Doctor,
    nic: BTreeMap<String, NicSettings>,
});

section!(
    /// What `[nic.NAME]` can override.
    NicSettings {
        unmanaged: Vec<SettingName>,
        link: Link,
        qos: Qos,
        routing: Routing,
        arp: Arp,
        congestion: Congestion,
        roce_accl: BTreeMap<Switch, bool>,
    }
);

section!(Nics {
    include: Option<Vec<String>>,
    exclude: Vec<String>,
    expect: Option<Ranged<0, 4096>>,
    allow_management: bool,
    management: Vec<String>,
});

section!(Link {
    mtu: Option<Mtu>,
});

section!(Qos {
    dscp: Option<Dscp>,
    ecn_bits: Ranged<0, 3> = Ranged::of::<2>(),
    priority: Option<Priority>,
    pfc: Option<BTreeSet<Priority>>,
    trust: Option<Trust>,
    dcbx: Option<DcbxOwner>,
    cable_length: Option<Ranged<1, 999>>,
    dscp_map: BTreeMap<Number<63>, Priority>,
    dscp_defaults: bool = true,
    ets: Option<Ets>,
});

section!(Ets {
    tsa: [Scheduling; 8] = [Scheduling::Ets; 8],
    bandwidth: [Ranged<0, 100>; 8] = [Ranged::of::<0>(); 8],
    prio_tc: Option<[Priority; 8]>,
});

section!(Routing {
    gateway: Gateway,
    gateway6: Gateway,
    destinations: Vec<IpNet>,
    subnet: bool = true,
    tables: [Table; 2] = [Ranged::of::<7000>(), Ranged::of::<7255>()],
    priorities: [RulePriority; 2] = [Ranged::of::<7000>(), Ranged::of::<7255>()],
    table: Option<Table>,
    priority: Option<RulePriority>,
});

section!(Arp {
    ignore: Ranged<0, 8> = Ranged::of::<1>(),
    announce: Ranged<0, 2> = Ranged::of::<2>(),
    rp_filter: Option<Ranged<0, 2>>,
    accept_local: Option<bool>,
    filter: Option<bool>,
});

section!(Congestion {
    algorithm: Algorithm,
    slot: Option<Slot>,
    parameters: BTreeMap<Number<65535>, u32>,
    priorities: Option<BTreeSet<Priority>>,
    cnp_dscp: Option<Dscp>,
    cnp_priority: Option<Priority>,
    dcqcn: BTreeMap<DcqcnParameter, u32>,
});

section!(GpuDirect { peermem: Peermem });

section!(Topology {
    overwrite: bool,
    template: Option<PathBuf>,
    groups: Vec<Group>,
});

section!(
    /// GPUs and NICs that share a PCIe switch which the guest cannot see.
    Group {
        gpus: Vec<PciAddress>,
        nics: Vec<String>,
        numa_node: Option<u32>,
    }
);

section!(Npu {
    pfc: Option<BTreeSet<Priority>>,
    dscp: Option<Dscp>,
    traffic_class: Option<Priority>,
    mtu: Option<Mtu>,
    port: BTreeMap<Number<255>, NpuPort>,
});

section!(NpuPort {
    address: Option<ipnet::Ipv4Net>,
    gateway: Option<IpAddr>,
});

section!(Doctor {
    /// A finding's id, and the last day on which it is waived.
    waive: BTreeMap<String, jiff::civil::Date>,
});

section!(Service {
    interval: Span = Span::seconds(60),
    max_repairs: Ranged<1, 10_000> = Ranged::of::<10>(),
    repair_window: Span = Span::seconds(60),
    allow_disruption: bool,
    tool_timeout: Span = Span::seconds(10),
    prometheus_textfile: Option<PathBuf>,
});

impl Qos {
    /// The whole traffic-class byte.
    pub fn tos(&self) -> Option<u8> {
        self.dscp.map(|dscp| dscp.byte() * 4 + self.ecn_bits.byte())
    }

    /// The priority that RoCE traffic runs on.
    pub fn roce_priority(&self) -> Option<u8> {
        self.priority
            .map(Priority::byte)
            .or(self.dscp.map(|dscp| dscp.byte() >> 3))
    }

    pub fn effective_trust(&self) -> Option<Trust> {
        self.trust
            .or((self.dscp.is_some() || !self.dscp_map.is_empty()).then_some(Trust::Dscp))
    }

    /// A switch may override what the host sets while the firmware owns DCBX.
    pub fn effective_dcbx(&self) -> Option<DcbxOwner> {
        let sets_dcb = self.pfc.is_some() || self.ets.is_some() || self.effective_trust().is_some();
        self.dcbx.or(sets_dcb.then_some(DcbxOwner::Host))
    }
}

impl NicSettings {
    pub fn manages(&self, setting: &str) -> bool {
        !self.unmanaged.iter().any(|name| name.covers(setting))
    }
}
