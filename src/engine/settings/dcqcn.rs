//! DCQCN's switches and parameters: in sysfs with OFED, in debugfs with the kernel's own driver.

use super::{Captured, Item, Lane, Nic, Setting, Survey, key};
use crate::config::values::{Algorithm, DcqcnParameter};
use crate::engine::nic::{Port, Target};
use crate::engine::write::Write;
use crate::sys::{self, Root, files};
use crate::types::{Result, text};
use std::io;
use std::path::PathBuf;

pub struct Dcqcn;

fn ofed_dir(target: &Target) -> PathBuf {
    format!("/sys/class/net/{}/ecn", target.netdev).into()
}

fn path(root: &Root, target: &Target, ofed: &str, debugfs: &str) -> PathBuf {
    match target.pci.filter(|_| !root.exists(ofed_dir(target))) {
        Some(address) => format!("/sys/kernel/debug/mlx5/{address}/cc_params/{debugfs}").into(),
        None => ofed_dir(target).join(ofed),
    }
}

fn read(root: &Root, target: &Target, ofed: &str, debugfs: &str) -> io::Result<u32> {
    let path = path(root, target, ofed, debugfs);
    let value = root
        .read(&path)
        .and_then(|text| text.parse().map_err(io::Error::other));
    value.map_err(|error| {
        io::Error::new(
            error.kind(),
            format!("cannot read {}: {error}", path.display()),
        )
    })
}

pub fn write(target: &Target, ofed: &str, debugfs: &str, value: u32) -> Result<()> {
    files::write_attribute(
        path(&Root::live(), target, ofed, debugfs),
        &value.to_string(),
    )
}

fn unreadable(item: Item, error: io::Error) -> Item {
    if sys::is_root() {
        item.unknown(error)
    } else {
        item.out_of_reach(error)
    }
}

fn judge_parameter(
    root: &Root,
    port: &Port,
    name: &str,
    parameter: DcqcnParameter,
    wanted: u32,
) -> Item {
    let item = Item::new(&port.target, format!("congestion.dcqcn.{name}"), wanted);
    let write = |value| {
        [Write::Dcqcn {
            ofed: parameter.ofed.into(),
            debugfs: parameter.debugfs.into(),
            value,
        }]
    };
    match (
        port.lacks_firmware_settings(),
        read(root, &port.target, parameter.ofed, parameter.debugfs),
    ) {
        (Some(why), _) => item.not_applicable(why),
        (None, Ok(found)) => item.found(found).fixed_by(write(wanted), write(found)),
        (None, Err(error)) => unreadable(item, error),
    }
}

/// Only turns DCQCN on. Other priorities may carry someone else's RoCE traffic.
fn judge_priorities(root: &Root, port: &Port, priorities: &[u8]) -> Item {
    let item = Item::new(
        &port.target,
        "congestion.priorities",
        format!("on for {}", text::join(priorities, ",")),
    );
    if let Some(why) = port.lacks_firmware_settings() {
        return item.not_applicable(why);
    } else if !root.exists(ofed_dir(&port.target)) {
        return item.not_applicable(
            "only OFED's driver can switch it; the firmware's ROCE_CC_PRIO_MASK decides",
        );
    }
    let mut off = Vec::new();
    for file in priorities
        .iter()
        .flat_map(|priority| ["roce_rp", "roce_np"].map(|side| format!("{side}/enable/{priority}")))
    {
        match read(root, &port.target, &file, "") {
            Ok(0) => off.push(file),
            Ok(_) => {}
            Err(error) => return unreadable(item, error),
        }
    }
    let writes = |value| {
        off.iter()
            .map(|file| Write::Dcqcn {
                ofed: file.clone(),
                debugfs: String::new(),
                value,
            })
            .collect::<Vec<_>>()
    };
    let found = if off.is_empty() {
        item.wanted.clone()
    } else {
        format!("off in {}", off.join(", "))
    };
    item.found(found).fixed_by(writes(1), writes(0))
}

impl Setting for Dcqcn {
    fn lane(&self) -> Lane {
        Lane::Tools
    }

    fn on_nic(&self, survey: &Survey, nic: &Nic) -> Vec<Item> {
        let wanted = &nic.settings.congestion;
        let priorities: Vec<u8> = match &wanted.priorities {
            Some(listed) => listed.iter().map(|priority| priority.byte()).collect(),
            None => nic
                .settings
                .qos
                .roce_priority()
                .filter(|_| wanted.algorithm != Algorithm::Unmanaged)
                .into_iter()
                .collect(),
        };
        let cnp = [
            wanted
                .cnp_dscp
                .map(|dscp| ("cnp_dscp", DcqcnParameter::CNP_DSCP, dscp.get())),
            wanted
                .cnp_priority
                .map(|priority| ("cnp_priority", DcqcnParameter::CNP_PRIORITY, priority.get())),
        ];
        let tuned = wanted
            .dcqcn
            .iter()
            .map(|(parameter, value)| (parameter.name(), *parameter, *value));
        let parameters: Vec<_> = cnp.into_iter().flatten().chain(tuned).collect();
        let mut items = Vec::new();
        for port in nic.ethernet_ports() {
            items.extend(
                (!priorities.is_empty()).then(|| judge_priorities(survey.root, port, &priorities)),
            );
            items.extend(parameters.iter().map(|&(name, parameter, value)| {
                judge_parameter(survey.root, port, name, parameter, value)
            }));
        }
        items
    }

    fn capture(&self, survey: &Survey, nic: &Nic) -> Captured {
        let Some(port) = nic
            .ethernet_ports()
            .find(|port| port.lacks_firmware_settings().is_none())
        else {
            return Vec::new();
        };
        let tuned = |(name, parameter): (String, DcqcnParameter)| {
            let value = read(survey.root, &port.target, parameter.ofed, parameter.debugfs).ok();
            value
                .filter(|value| *value != parameter.default)
                .map(|value| key(&format!("congestion.{name}"), value))
        };
        let cnp = [
            ("cnp_dscp".into(), DcqcnParameter::CNP_DSCP),
            ("cnp_priority".into(), DcqcnParameter::CNP_PRIORITY),
        ];
        let is_on = |priority: &u8| {
            read(
                survey.root,
                &port.target,
                &format!("roce_rp/enable/{priority}"),
                "",
            )
            .is_ok_and(|on| on == 1)
        };
        let priorities: Vec<u8> = (0..8).filter(is_on).collect();
        let chosen = (1..8)
            .contains(&priorities.len())
            .then(|| key("congestion.priorities", priorities));
        DcqcnParameter::TUNABLE
            .map(|parameter| (format!("dcqcn.{parameter}"), parameter))
            .into_iter()
            .chain(cnp)
            .filter_map(tuned)
            .chain(chosen)
            .collect()
    }
}
