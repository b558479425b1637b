//! Works out the NCCL, NVSHMEM, UCX and HCCL variables that match this host and its configuration.
//!
//! This module only reads.

use crate::agent::config::{Config, glob};
use crate::agent::engine::{PortUse, Survey};
use crate::agent::topology::{Locality, Topology};
use crate::host::nccl;
use crate::host::nvswitch::{self, Bridge};
use crate::host::rdma::{PortRef, RdmaDevice, RdmaPort};
use crate::host::{gid::Gid, npu};
use crate::sys::Root;
use crate::types::{Error, Result, paths, text};
use std::collections::BTreeSet;

const MAX_HCA_ENTRIES: usize = 32;

pub struct JobOptions {
    pub timeout: u8,
    pub retries: u8,
    /// Also pin the GID index.
    pub gid_index: bool,
}

#[derive(Default)]
pub struct Environment {
    pub variables: Vec<(&'static str, String)>,
    pub notes: Vec<String>,
}

struct Rail {
    port: PortRef,
    is_infiniband: bool,
    tos: Option<u8>,
    /// `None` if it cannot be read.
    state: Option<String>,
    manages_nvswitches: bool,
    /// Whether `[nics] exclude_from_jobs` names it.
    is_excluded: bool,
}

impl Rail {
    fn why_unfit(&self) -> Option<String> {
        if self.manages_nvswitches {
            return Some(format!("it {}", nvswitch::PURPOSE));
        }
        if let Some(why) = self.port.transport.why_no_roce() {
            return Some(why.into());
        }
        if self.is_excluded {
            return Some("[nics] exclude_from_jobs names it".into());
        }
        let state = self.state.as_ref().filter(|state| *state != "ACTIVE")?;
        Some(format!("its port {} is {state}", self.port.port))
    }
}

pub fn environment(root: &Root, config: &Config, options: &JobOptions) -> Result<Environment> {
    let mut result = Environment::default();
    let bridge = Bridge::find(root);
    let mut rails = Vec::new();
    let mut excluded = Vec::new();
    for rail in selected_ports(root, config, &bridge)? {
        let Some(why) = rail.why_unfit() else {
            rails.push(rail);
            continue;
        };
        let device = rail.port.device;
        result.notes.push(format!("Left out {device}: {why}."));
        if rail.is_excluded {
            excluded.push(device);
        }
    }
    result.notes.extend(bridge.doubt.map(String::from));
    if excluded.is_empty() && !config.file.nics.exclude_from_jobs.is_empty() {
        let note = "[nics] exclude_from_jobs matches no port that a job would get.";
        result.notes.push(note.into());
    }
    if config.file.nics.include.is_none() {
        let mut topology = Topology::of(root, &config.file.topology)?;
        // A NIC that jobs may not use must not be taken for a GPU's best.
        topology.devices.retain(|device| {
            device.nets.is_empty() || !device.nets.iter().all(|net| excluded.contains(&net.name))
        });
        result.leave_out_side_networks(&mut rails, &topology);
    }
    if let Some(dscp) = config.file.npu.dscp.or(config.base.qos.dscp)
        && npu::is_present(root)
    {
        result.set(&["HCCL_RDMA_TC"], dscp.get() * 4);
        if let Some(priority) = config.base.qos.mapped_roce_priority() {
            result.set(&["HCCL_RDMA_SL"], priority);
        }
    }
    if rails.is_empty() && result.variables.is_empty() {
        let mut message = vec!["this host has no RDMA port for jobs.".to_owned()];
        message.extend(result.notes);
        return Err(Error::failed(message.join(" ").trim_end_matches('.')).hint(
            "`rdma-agent detect` lists the devices, and `plan -v` says why one is left alone",
        ));
    }
    if rails.is_empty() {
        return Ok(result);
    }
    result.set_devices(&rails)?;
    let roce: Vec<_> = rails.iter().filter(|rail| !rail.is_infiniband).collect();
    if !roce.is_empty() {
        result.set_traffic_class(&roce);
        if options.gid_index {
            result.set(
                &[
                    "NCCL_IB_GID_INDEX",
                    "NVSHMEM_IB_GID_INDEX",
                    "UCX_IB_GID_INDEX",
                ],
                shared_gid_index(root, &roce)?,
            );
            result.notes.push(
                "The GID index holds on this host only, not in a pod, and can move when a link flaps."
                    .into(),
            );
        }
    }
    // The environment would win over a file that the image names in /etc/nccl.conf.
    let wanted = &config.file.topology;
    if (wanted.template.is_some() || !wanted.groups.is_empty()) && root.exists(paths::TOPOLOGY) {
        match nccl::other_topology_file(root) {
            Some(other) => result.notes.push(format!(
                "NCCL_TOPO_FILE is left as {} sets it.",
                other.origin
            )),
            None => result.set(&["NCCL_TOPO_FILE"], paths::TOPOLOGY),
        }
    }
    result.set(&["NCCL_IB_TIMEOUT"], options.timeout);
    result.set(&["NCCL_IB_RETRY_CNT"], options.retries);
    result.variables.sort();
    Ok(result)
}

fn selected_ports(root: &Root, config: &Config, bridge: &Bridge) -> Result<Vec<Rail>> {
    let survey = Survey::take(root, config)?;
    let mut rails = Vec::new();
    for device in RdmaDevice::all(root) {
        // Any other letter would break the list, or the file that it goes into.
        let is_listable = device
            .name
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric() || "_-.".contains(letter));
        if is_listable {
            rails.extend(
                device
                    .ports
                    .iter()
                    .filter_map(|port| rail(&survey, config, bridge, &device, port)),
            );
        }
    }
    Ok(rails)
}

/// Returns `None` for a port that the configuration leaves out, or that carries management.
fn rail(
    survey: &Survey,
    config: &Config,
    bridge: &Bridge,
    device: &RdmaDevice,
    port: &RdmaPort,
) -> Option<Rail> {
    let wanted = &config.file.nics;
    let usage = PortUse::of(Some(survey), config, device, port);
    let nic = usage.nic;
    if !usage.is_picked {
        return None;
    }
    if !wanted.allow_management && nic.is_some_and(|nic| survey.management().carries(nic)) {
        return None;
    }
    Some(Rail {
        port: PortRef {
            device: device.name.clone(),
            port: port.port,
            netdev: nic.map(|nic| nic.link.name.clone()).or(port.netdev.clone()),
            transport: port.transport,
        },
        is_infiniband: port.is_infiniband(),
        tos: usage.tos,
        state: port.state.clone(),
        manages_nvswitches: bridge.has(device),
        is_excluded: glob::any_matches(&wanted.exclude_from_jobs, &usage.names),
    })
}

impl Environment {
    fn set(&mut self, names: &[&'static str], value: impl ToString) {
        for name in names {
            self.variables.push((name, value.to_string()));
        }
    }

    fn set_devices(&mut self, rails: &[Rail]) -> Result<()> {
        if rails.len() > MAX_HCA_ENTRIES {
            let count = rails.len();
            let message =
                format!("{count} ports are more than the {MAX_HCA_ENTRIES} that NCCL takes");
            return Err(Error::failed(message).hint("narrow them with [nics] include"));
        }
        let ports = rails
            .iter()
            .map(|rail| format!("{}:{}", rail.port.device, rail.port.port));
        let list = text::join(ports, ",");
        // Without the `=`, mlx5_1 would select mlx5_10 too.
        self.set(&["NCCL_IB_HCA"], format!("={list}"));
        self.set(&["NVSHMEM_HCA_LIST", "UCX_NET_DEVICES"], list);
        Ok(())
    }

    fn set_traffic_class(&mut self, roce: &[&Rail]) {
        let classes: BTreeSet<_> = roce.iter().map(|rail| rail.tos).collect();
        let why_none = match Vec::from_iter(classes)[..] {
            [Some(tos)] => {
                return self.set(
                    &[
                        "NCCL_IB_TC",
                        "NVSHMEM_IB_TRAFFIC_CLASS",
                        "UCX_IB_TRAFFIC_CLASS",
                    ],
                    tos,
                );
            }
            [None] => "the configuration sets no DSCP",
            _ => "the NICs' DSCPs differ and a job takes only one",
        };
        self.notes
            .push(format!("No traffic class is given, because {why_none}."));
    }

    /// Keeps all of them if none would be left.
    fn keep_only(&mut self, rails: &mut Vec<Rail>, why: &str, is_kept: impl Fn(&Rail) -> bool) {
        let dropped: Vec<_> = rails
            .iter()
            .filter(|rail| !is_kept(rail))
            .map(|rail| rail.port.device.clone())
            .collect();
        if dropped.is_empty() || dropped.len() == rails.len() {
            return;
        }
        let names = dropped.join(", ");
        self.notes.push(format!(
            "Left out, {why}: {names}. [nics] include overrides that."
        ));
        rails.retain(is_kept);
    }

    /// Storage and front-end NICs slow a job that is allowed to use them.
    fn leave_out_side_networks(&mut self, rails: &mut Vec<Rail>, topology: &Topology) {
        let mostly_infiniband =
            rails.iter().filter(|rail| rail.is_infiniband).count() * 2 >= rails.len();
        self.keep_only(
            rails,
            "since a job cannot mix InfiniBand and RoCE",
            |rail| rail.is_infiniband == mostly_infiniband,
        );
        if topology.locality == Locality::Unknown {
            return;
        }
        let best = topology
            .accelerators()
            .flat_map(|gpu| topology.nearest_nics(gpu));
        let best: BTreeSet<_> = best
            .flat_map(|nic| &nic.nets)
            .map(|net| &net.name)
            .collect();
        self.keep_only(rails, "as no GPU's best NIC", |rail| {
            best.contains(&rail.port.device)
        });
    }
}

fn shared_gid_index(root: &Root, rails: &[&Rail]) -> Result<u32> {
    let mut indexes = BTreeSet::new();
    let mut each = Vec::new();
    for rail in rails {
        let gid = rail
            .port
            .netdev
            .as_ref()
            .and_then(|name| Gid::preferred(root, &rail.port, name));
        let index = gid.map(|gid| gid.index);
        let shown = index.map_or("none".into(), |index| index.to_string());
        each.push(format!("{} has {shown}", rail.port.device));
        indexes.insert(index);
    }
    if let [Some(index)] = Vec::from_iter(indexes)[..] {
        return Ok(index);
    }
    let each = each.join(", ");
    let message =
        format!("no one GID index is RoCE v2 with a routable address on every NIC: {each}");
    Err(Error::failed(message)
        .hint("leave out --gid-index; NCCL 2.21 and later choose for each NIC"))
}
