//! The configuration's keys, as plain data. docs/configure.md describes each for operators.
//!
//! A key that is `None` leaves its setting unmanaged.

use super::glob;
use super::setting::{SettingId, SettingName};
use super::values::{
    Algorithm, DcbxOwner, DcqcnParameter, Gateway, Number, Peermem, Scheduling, Switch, Trust,
};
use crate::types::{Dscp, PciAddress, Priority, Ranged, Span, usual_priority};
use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::ops::RangeInclusive;
use std::path::PathBuf;

/// The value of `arp_ignore` with which the kernel answers no request.
pub const NEVER_ANSWER_ARP: u32 = 8;

pub type Mtu = Ranged<576, 65535>;
pub type Slot = Ranged<0, 15>;
type Table = Ranged<1, { u32::MAX }>;
pub type RulePriority = Ranged<1, 32765>;

/// The routing tables `default`, `main` and `local`.
pub const KERNEL_TABLES: RangeInclusive<u32> = 253..=255;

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
    /// The name of the recipe whose values lie under those of the file.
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
    verify: Verify,
    health: Health,
    doctor: Doctor,
    /// The overrides for the NICs that each pattern matches.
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
    /// Without it, every RoCE port and bond is managed.
    include: Option<Vec<String>>,
    /// It outranks `include`.
    exclude: Vec<String>,
    /// NICs that stay managed and that `env` leaves out, such as those for storage.
    exclude_from_jobs: Vec<String>,
    /// The least number of rails that a healthy host has.
    expect: Option<Ranged<0, 4096>>,
    /// Without `include`, the recipe leaves out the NICs that jobs would not get, and a guest's virtual functions.
    recipe_on_rails_only: bool,
    /// Lets the management path be managed like a rail.
    allow_management: bool,
    /// Names the management path, in place of asking the kernel.
    management: Vec<String>,
});

section!(Link {
    mtu: Option<Mtu>,
    /// Makes the `mtu` beside it a floor.
    keep_larger_mtu: bool,
});

section!(Qos {
    dscp: Option<Dscp>,
    /// The low two bits of the traffic class.
    ecn_bits: Ranged<0, 3> = Ranged::of::<2>(),
    /// The priority of RoCE traffic. By default it is the DSCP divided by 8.
    priority: Option<Priority>,
    pfc: Option<BTreeSet<Priority>>,
    trust: Option<Trust>,
    dcbx: Option<DcbxOwner>,
    /// In metres.
    cable_length: Option<Ranged<1, 999>>,
    dscp_map: BTreeMap<Number<63>, Priority>,
    /// Also maps every other DSCP to its value divided by 8.
    dscp_defaults: bool = true,
    ets: Option<Ets>,
});

section!(Ets {
    /// How each traffic class is scheduled.
    tsa: Option<[Scheduling; 8]>,
    /// Each class's share, in per cent.
    bandwidth: Option<[Ranged<0, 100>; 8]>,
    /// The traffic class of each priority.
    prio_tc: Option<[Priority; 8]>,
});

section!(Routing {
    gateway: Gateway,
    gateway6: Gateway,
    /// The networks to reach through the gateway. Without any, it is a default gateway.
    destinations: Vec<IpNet>,
    /// Puts the NIC's own subnet into its table.
    subnet: bool = true,
    /// Keeps ordinary sockets from the gateway. Without it, an open connection that would move does.
    rdma_only: Option<bool>,
    /// The first and the last of the tables that are ours.
    tables: [Table; 2] = [Ranged::of::<7000>(), Ranged::of::<7255>()],
    /// The first and the last of the rule priorities that are ours.
    priorities: [RulePriority; 2] = [Ranged::of::<7000>(), Ranged::of::<7255>()],
    /// An existing table for one NIC, to which we only add.
    table: Option<Table>,
    priority: Option<RulePriority>,
});

section!(Arp {
    ignore: Ranged<0, 8> = Ranged::of::<1>(),
    announce: Ranged<0, 2> = Ranged::of::<2>(),
    /// Sets those two for the whole host, where that is safe.
    host_wide: bool = true,
    /// Without it, a strict filter is made loose and any other is left.
    rp_filter: Option<Ranged<0, 2>>,
    accept_local: Option<bool>,
    filter: Option<bool>,
});

section!(Congestion {
    algorithm: Algorithm,
    /// The firmware slot of a programmable algorithm.
    slot: Option<Slot>,
    /// The programmable algorithm's parameters, by index.
    parameters: BTreeMap<Number<65535>, u32>,
    /// The priorities that DCQCN is on for. By default that is RoCE's.
    priorities: Option<BTreeSet<Priority>>,
    cnp_dscp: Option<Dscp>,
    cnp_priority: Option<Priority>,
    dcqcn: BTreeMap<DcqcnParameter, u32>,
});

section!(GpuDirect { peermem: Peermem });

section!(Topology {
    /// Replaces a topology file that another tool wrote.
    overwrite: bool,
    /// A vendor's topology file, from which the pairing is taken.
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
    /// The traffic class that `dscp` must map to.
    traffic_class: Option<Priority>,
    mtu: Option<Mtu>,
    port: BTreeMap<Number<255>, NpuPort>,
});

section!(NpuPort {
    address: Option<ipnet::Ipv4Net>,
    gateway: Option<IpAddr>,
});

section!(Verify {
    /// Whether a change is judged by full-size pings to the gateways.
    gateways: bool = true,
});

section!(Health {
    /// This many flaps of one link within 12 hours are a failure.
    max_flaps: Option<Ranged<1, 100>>,
});

section!(Doctor {
    /// A finding's id, and the last day on which it is waived.
    waive: BTreeMap<String, jiff::civil::Date>,
});

section!(Service {
    /// The time between passes, for the settings whose changes raise no event.
    interval: Span = Span::seconds(60),
    /// After this many repairs of one setting in `repair_window`, the service backs off.
    max_repairs: Ranged<1, 10_000> = Ranged::of::<10>(),
    repair_window: Span = Span::seconds(60),
    /// Makes disruptive changes even while jobs run.
    allow_disruption: bool,
    /// The time that one run of a vendor's tool may take.
    tool_timeout: Span = Span::seconds(10),
    prometheus_textfile: Option<PathBuf>,
});

impl Nics {
    /// Whether `include` and `exclude` let through the NIC that goes by these names.
    pub fn picks(&self, names: &[String]) -> bool {
        let is_included = self
            .include
            .as_ref()
            .is_none_or(|patterns| glob::any_matches(patterns, names));
        is_included && !glob::any_matches(&self.exclude, names)
    }
}

impl Ets {
    /// Each class's scheduling and share. With `prio_tc` alone, they are left as they are.
    pub fn classes(&self) -> Option<[(Scheduling, u8); 8]> {
        if self.tsa.is_none() && self.bandwidth.is_none() && self.prio_tc.is_some() {
            return None;
        }
        Some(std::array::from_fn(|class| {
            let scheduling = self.tsa.map_or(Scheduling::Ets, |tsa| tsa[class]);
            let share = self.bandwidth.map_or(0, |shares| shares[class].byte());
            (scheduling, share)
        }))
    }
}

impl Congestion {
    /// The firmware slot of the programmable algorithm.
    pub fn slot_or_first(&self) -> u8 {
        self.slot.map_or(0, Slot::byte)
    }
}

impl Qos {
    /// The whole traffic-class byte.
    pub fn tos(&self) -> Option<u8> {
        self.dscp.map(|dscp| dscp.byte() * 4 + self.ecn_bits.byte())
    }

    /// The priorities with PFC, with bit n for priority n.
    pub fn pfc_mask(&self) -> Option<u8> {
        let priorities = self.pfc.as_ref()?;
        Some(priorities.iter().map(|priority| 1 << priority.byte()).sum())
    }

    /// The priority that `dscp_map` gives a DSCP. It outranks every other key.
    pub fn mapped_priority(&self, dscp: Dscp) -> Option<u8> {
        let priority = self
            .dscp_map
            .get(&super::values::Number(dscp.byte().into()))?;
        Some(priority.byte())
    }

    /// The priority that RoCE traffic ends up on.
    pub fn mapped_roce_priority(&self) -> Option<u8> {
        let mapped = self.dscp.and_then(|dscp| self.mapped_priority(dscp));
        mapped.or(self.roce_priority())
    }

    /// The priority that is meant for RoCE traffic.
    pub fn roce_priority(&self) -> Option<u8> {
        self.priority
            .map(Priority::byte)
            .or(self.dscp.map(|dscp| usual_priority(dscp.byte())))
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
    pub fn manages(&self, setting: SettingId) -> bool {
        !self.unmanaged.iter().any(|name| name.covers(setting))
    }
}
