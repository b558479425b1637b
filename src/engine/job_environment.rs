//! The NCCL, UCX and HCCL variables that match this host and its configuration.

use super::{Options, Survey};
use crate::config::{Config, glob};
use crate::host::rdma::{PortRef, RdmaDevice, RdmaPort};
use crate::host::{gid::Gid, npu};
use crate::sys::Root;
use crate::topology::{Distance, Locality, Topology};
use crate::types::{Error, Result, paths, text};
use std::collections::BTreeSet;

const MAX_HCA_ENTRIES: usize = 32;

pub struct Wishes {
    pub timeout: u8,
    pub retries: u8,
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
}

fn rails(survey: &Survey) -> Vec<Rail> {
    let wanted = &survey.config.file.nics;
    let rail = |device: &RdmaDevice, port: &RdmaPort| {
        let nic = survey.all_nics().find(|nic| {
            nic.link.lower.is_none()
                && nic
                    .target
                    .rdma
                    .iter()
                    .any(|own| own.device == device.name && own.port == port.port)
        });
        let mut names = nic.map(|nic| nic.names.clone()).unwrap_or_default();
        names.extend(
            device
                .pci
                .iter()
                .map(|pci| pci.address.to_string())
                .chain([device.name.clone()]),
        );
        let is_picked = wanted
            .include
            .as_ref()
            .is_none_or(|include| glob::any_matches(include, &names))
            && !glob::any_matches(&wanted.exclude, &names);
        let is_management =
            !wanted.allow_management && nic.is_some_and(|nic| survey.management().carries(nic));
        // Any other letter would break the list, or the file that it goes into.
        let is_listable = device
            .name
            .chars()
            .all(|letter| letter.is_ascii_alphanumeric() || "_-.".contains(letter));
        (is_picked && !is_management && is_listable).then(|| Rail {
            port: PortRef {
                device: device.name.clone(),
                port: port.port,
                netdev: nic.map(|nic| nic.link.name.clone()).or(port.netdev.clone()),
            },
            is_infiniband: port.is_infiniband(),
            tos: survey.config.for_nic(&names).qos.tos(),
        })
    };
    RdmaDevice::all(survey.root)
        .iter()
        .flat_map(|device| {
            device
                .ports
                .iter()
                .filter_map(|port| rail(device, port))
                .collect::<Vec<_>>()
        })
        .collect()
}

impl Environment {
    fn set(&mut self, names: &[&'static str], value: impl ToString) {
        self.variables
            .extend(names.iter().map(|name| (*name, value.to_string())));
    }

    fn keep_only(&mut self, rails: &mut Vec<Rail>, why: &str, is_kept: impl Fn(&Rail) -> bool) {
        let dropped: Vec<_> = rails
            .iter()
            .filter(|rail| !is_kept(rail))
            .map(|rail| rail.port.device.clone())
            .collect();
        if !dropped.is_empty() && dropped.len() < rails.len() {
            self.notes.push(format!(
                "Left out, {why}: {}. [nics] include overrides that.",
                dropped.join(", ")
            ));
            rails.retain(is_kept);
        }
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
        let is_near = |gpu, nic| {
            topology.locality != Locality::Unknown && Distance::between(gpu, nic) <= Distance::Pxb
        };
        let best = topology.accelerators().flat_map(|gpu| {
            topology
                .nearest_nics(gpu)
                .into_iter()
                .filter(move |nic| is_near(gpu, nic))
        });
        let near: BTreeSet<_> = best
            .flat_map(|nic| &nic.nets)
            .map(|net| &net.name)
            .collect();
        self.keep_only(rails, "as no GPU's best NIC", |rail| {
            near.contains(&rail.port.device)
        });
    }
}

fn shared_gid_index(root: &Root, rails: &[&Rail]) -> Result<Option<u32>> {
    let index_of = |rail: &&Rail| {
        Gid::preferred(root, &rail.port, rail.port.netdev.as_deref()?).map(|gid| gid.index)
    };
    match BTreeSet::from_iter(rails.iter().map(index_of))
        .into_iter()
        .collect::<Vec<_>>()[..]
    {
        [] => Ok(None),
        [Some(index)] => Ok(Some(index)),
        _ => {
            let each = rails.iter().map(|rail| {
                format!(
                    "{} has {}",
                    rail.port.device,
                    index_of(rail).map_or("none".into(), |index| index.to_string())
                )
            });
            Err(Error::failed(format!(
                "no one GID index is RoCE v2 with a routable address on every NIC: {}",
                text::join(each, ", ")
            ))
            .hint("leave out --gid-index; NCCL 2.21 and later choose for each NIC"))
        }
    }
}

pub fn environment(root: &Root, config: &Config, wishes: &Wishes) -> Result<Environment> {
    let (mut result, mut rails) = (
        Environment::default(),
        rails(&Survey::take(root, config, Options::default())?),
    );
    if config.file.nics.include.is_none() {
        result.leave_out_side_networks(&mut rails, &Topology::of(root, &config.file.topology)?);
    }
    if let Some(dscp) = config
        .file
        .npu
        .dscp
        .or(config.base.qos.dscp)
        .filter(|_| npu::is_present(root))
    {
        result.set(&["HCCL_RDMA_TC"], dscp.get() * 4);
        config
            .base
            .qos
            .roce_priority()
            .into_iter()
            .for_each(|priority| result.set(&["HCCL_RDMA_SL"], priority));
    }
    if rails.is_empty() && result.variables.is_empty() {
        return Err(Error::failed("this host has no RDMA port for jobs").hint(
            "`rdma-agent detect` lists the devices, and `plan -v` says why one is left alone",
        ));
    } else if rails.is_empty() {
        return Ok(result);
    } else if rails.len() > MAX_HCA_ENTRIES {
        return Err(Error::failed(format!(
            "{} ports are more than the {MAX_HCA_ENTRIES} that NCCL takes",
            rails.len()
        ))
        .hint("narrow them with [nics] include"));
    }
    let list = text::join(
        rails
            .iter()
            .map(|rail| format!("{}:{}", rail.port.device, rail.port.port)),
        ",",
    );
    // Without the `=`, mlx5_1 would select mlx5_10 too.
    result.set(&["NCCL_IB_HCA"], format!("={list}"));
    result.set(&["UCX_NET_DEVICES"], list);
    let roce: Vec<_> = rails.iter().filter(|rail| !rail.is_infiniband).collect();
    match BTreeSet::from_iter(roce.iter().map(|rail| rail.tos))
        .into_iter()
        .collect::<Vec<_>>()[..]
    {
        [] => (),
        [Some(tos)] => result.set(&["NCCL_IB_TC", "UCX_IB_TRAFFIC_CLASS"], tos),
        [None] => result
            .notes
            .push("No traffic class is given, because the configuration sets no DSCP.".into()),
        _ => result.notes.push(
            "No traffic class is given, because the NICs' DSCPs differ and a job takes only one."
                .into(),
        ),
    }
    if let Some(index) = wishes
        .gid_index
        .then(|| shared_gid_index(root, &roce))
        .transpose()?
        .flatten()
    {
        result.set(&["NCCL_IB_GID_INDEX", "UCX_IB_GID_INDEX"], index);
        result.notes.push(
            "The GID index holds on this host only, not in a pod, and can move when a link flaps."
                .into(),
        );
    }
    if root.exists(paths::TOPOLOGY) {
        result.set(&["NCCL_TOPO_FILE"], paths::TOPOLOGY);
    }
    result.set(&["NCCL_IB_TIMEOUT"], wishes.timeout);
    result.set(&["NCCL_IB_RETRY_CNT"], wishes.retries);
    result.variables.sort();
    Ok(result)
}
