//! Works out NCCL's distance classes, and each GPU's best NICs. It touches nothing.

use super::model::{Device, Function, Locality, Topology};
use crate::types::PciAddress;
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;

const INFINIBAND_CLASS: u32 = 0x0207;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Distance {
    Pix,
    Pxb,
    Phb,
    Sys,
}

impl Distance {
    pub const LEGEND: [(Self, &str); 4] = [
        (Self::Pix, "one switch"),
        (Self::Pxb, "several switches"),
        (Self::Phb, "through a CPU"),
        (Self::Sys, "across CPUs"),
    ];

    pub fn between(one: &Device, other: &Device) -> Self {
        let (ours, theirs) = (flattened(&one.switches), flattened(&other.switches));
        match (ours.first(), theirs.first()) {
            _ if one.numa_node != other.numa_node => Self::Sys,
            (Some(_), _) if ours == theirs => Self::Pix,
            (Some(top), Some(other_top)) if top == other_top => Self::Pxb,
            _ => Self::Phb,
        }
    }
}

fn broadcom_generation(switch: &Function, level: u32) -> Option<u32> {
    let [Some(0x1000), Some(device), Some(0x1000), Some(subsystem)] = switch.ids else {
        return None;
    };
    match device {
        0xc010 if subsystem >> 12 == 0xa => Some(4),
        0xc030 if subsystem >> 12 == level => Some(5),
        _ => None,
    }
}

/// A Broadcom switch shows itself as two levels, which NCCL takes for one.
fn flattened(switches: &[Function]) -> Vec<PciAddress> {
    let mut kept = Vec::new();
    let mut outer_generation = None;
    for switch in switches {
        if outer_generation.is_some() && outer_generation == broadcom_generation(switch, 1) {
            outer_generation = None;
            continue;
        }
        outer_generation = broadcom_generation(switch, 0);
        kept.push(switch.address);
    }
    kept
}

#[derive(Serialize)]
pub struct Row<'a> {
    #[serde(skip)]
    pub device: &'a Device,
    pub accelerator: &'a str,
    pub address: PciAddress,
    /// By the NIC's label.
    pub distances: BTreeMap<&'a str, Distance>,
    /// Several if they are equally good, and none if locality is unknown.
    pub best_nics: Vec<&'a str>,
}

impl Topology {
    /// A port that has trained below its rate is still a rail, so each has the best rate of its model.
    fn rate_of_model(&self, nic: &Device) -> Option<u32> {
        let same = self
            .nics()
            .filter(|other| other.function.ids == nic.function.ids);
        same.flat_map(|other| &other.nets)
            .filter_map(|net| net.gigabits)
            .max()
    }

    /// The NICs for storage and the front end, which slow a job that is allowed to use them, each with the reason.
    pub fn side_networks(&self) -> Vec<(PciAddress, &'static str)> {
        let is_infiniband = |nic: &Device| {
            nic.function.class >> 8 == INFINIBAND_CLASS
                || nic.nets.iter().any(|net| net.is_infiniband)
        };
        let mostly_infiniband =
            self.nics().filter(|nic| is_infiniband(nic)).count() * 2 >= self.nics().count();
        let best = Vec::from_iter(
            self.accelerators()
                .flat_map(|gpu| self.nearest_nics(gpu))
                .map(|nic| nic.function.address),
        );
        let reason = |nic: &Device| {
            if is_infiniband(nic) != mostly_infiniband {
                return Some("a job cannot mix InfiniBand and RoCE");
            }
            (self.locality != Locality::Unknown
                && !best.is_empty()
                && !best.contains(&nic.function.address))
            .then_some("it is no GPU's best NIC")
        };
        self.nics()
            .filter_map(|nic| Some((nic.function.address, reason(nic)?)))
            .collect()
    }

    /// The nearest, of those the fastest, and of those the ones that share the most switches.
    pub fn nearest_nics(&self, gpu: &Device) -> Vec<&Device> {
        let rank = |nic: &Device| {
            let lanes = nic.function.link_speed.unwrap_or_default() as u32
                * nic.function.link_width.unwrap_or_default();
            let shared = gpu
                .switches
                .iter()
                .zip(&nic.switches)
                .take_while(|(one, other)| one.address == other.address)
                .count();
            (
                Distance::between(gpu, nic),
                Reverse((self.rate_of_model(nic), lanes, shared)),
            )
        };
        let best = self.nics().map(rank).min();
        self.nics().filter(|nic| Some(rank(nic)) == best).collect()
    }

    pub fn rows(&self) -> Vec<Row<'_>> {
        let row = |gpu| Row {
            device: gpu,
            accelerator: &gpu.label,
            address: gpu.function.address,
            distances: self
                .nics()
                .map(|nic| (nic.label.as_str(), Distance::between(gpu, nic)))
                .collect(),
            best_nics: self
                .nearest_nics(gpu)
                .iter()
                .filter(|_| self.locality != Locality::Unknown)
                .map(|nic| nic.label.as_str())
                .collect(),
        };
        self.accelerators().map(row).collect()
    }
}
