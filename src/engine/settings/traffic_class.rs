//! The traffic class and RoCE version that connections get when their program asks for none.

use super::{Captured, Item, Nic, Setting, Survey, key};
use crate::engine::write::Write;
use crate::host::rdma::{self, PortRef};
use crate::sys::{self, files};
use crate::types::{Context, Result};
use std::path::{Path, PathBuf};
use std::{fs, io};

const CONFIGFS: &str = "/sys/kernel/config/rdma_cm";
const TOS_FILE: &str = "default_roce_tos";
const MODE_FILE: &str = "default_roce_mode";
const ROCE_V2: &str = "RoCE v2";

pub struct TrafficClass;

pub fn ofed_path(port: &PortRef) -> PathBuf {
    format!(
        "{}/{}/tc/{}/traffic_class",
        rdma::CLASS,
        port.device,
        port.port
    )
    .into()
}

/// A device's folder exists only after `mkdir`. One left behind would keep rdma_cm from unloading.
fn in_configfs<T>(port: &PortRef, work: impl Fn(&Path) -> io::Result<T>) -> io::Result<T> {
    let dir = Path::new(CONFIGFS).join(&port.device);
    let attempt = || {
        let is_ours = match fs::create_dir(&dir) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => false,
            made => made.map(|()| true)?,
        };
        let result = work(&dir.join(format!("ports/{}", port.port)));
        if is_ours {
            let _ = fs::remove_dir(&dir);
        }
        result
    };
    // Another reader may remove the folder that it made while we use it.
    (0..4).fold(attempt(), |result, _| result.or_else(|_| attempt()))
}

fn read_rdma_cm(port: &PortRef) -> io::Result<[String; 2]> {
    in_configfs(port, |dir| {
        let read = |file| fs::read_to_string(dir.join(file)).map(|value| value.trim().to_owned());
        Ok([read(TOS_FILE)?, read(MODE_FILE)?])
    })
}

pub fn write_rdma_cm(port: &PortRef, file: &str, value: &str) -> Result<()> {
    in_configfs(port, |dir| {
        files::write_attribute(dir.join(file), value).map_err(io::Error::other)
    })
    .cannot("set rdma_cm's default")
}

/// `None` without OFED; `Some(None)` while it is unset.
fn read_ofed(survey: &Survey, port: &PortRef) -> Option<Option<u8>> {
    let text = survey.root.text(ofed_path(port))?;
    Some(text.lines().find_map(|line| {
        line.trim_start_matches("Global tclass=")
            .trim()
            .parse()
            .ok()
    }))
}

/// The traffic class that the NIC has been given, if any.
pub fn live_tos(survey: &Survey, nic: &Nic) -> Option<u8> {
    let port = nic.target.rdma.first().filter(|_| nic.is_roce())?;
    read_ofed(survey, port)
        .flatten()
        .or_else(|| read_rdma_cm(port).ok()?[0].parse().ok())
        .filter(|tos| *tos != 0)
}

/// The NIC rewrites the ECN bits, so only the DSCP is compared.
fn judge_tos(item: Item, found: Option<u8>, wanted: u8) -> Item {
    item.judged(
        found.map_or("unset".into(), |tos| tos.to_string()),
        found.is_some_and(|tos| tos >> 2 == wanted >> 2),
    )
}

impl Setting for TrafficClass {
    fn on_nic(&self, survey: &Survey, nic: &Nic) -> Vec<Item> {
        let Some(tos) = nic.settings.qos.tos() else {
            return Vec::new();
        };
        let pair = [
            Item::new(&nic.target, "qos.tos", tos),
            Item::new(&nic.target, "qos.roce_mode", ROCE_V2),
        ];
        let Some(port) = nic.target.rdma.first().filter(|_| nic.is_roce()) else {
            return pair
                .map(|item| item.not_applicable("the interface has no RoCE device"))
                .into();
        };
        let mut items = Vec::from(if !survey.root.is_live() || !sys::is_root() {
            pair.map(|item| item.out_of_reach("only root on the live host can read it"))
        } else if !survey.root.exists("/sys/module/rdma_cm") {
            pair.map(|item| {
                item.not_applicable("rdma_cm is not loaded; it is set as soon as that loads")
            })
        } else if !survey.root.exists(CONFIGFS) {
            pair.map(|item| item.unknown("configfs is not mounted on /sys/kernel/config"))
        } else {
            match read_rdma_cm(port) {
                Err(error) => pair.map(|item| {
                    item.unknown(format!("cannot read {CONFIGFS}/{}: {error}", port.device))
                }),
                Ok([found_tos, found_mode]) => {
                    let write = |file: &str, value: &str| {
                        [Write::RdmaCm {
                            file: file.into(),
                            value: value.into(),
                        }]
                    };
                    let [tos_item, mode_item] = pair;
                    [
                        judge_tos(tos_item, found_tos.parse().ok(), tos).fixed_by(
                            write(TOS_FILE, &tos.to_string()),
                            write(TOS_FILE, &found_tos),
                        ),
                        mode_item
                            .found(&found_mode)
                            .fixed_by(write(MODE_FILE, ROCE_V2), write(MODE_FILE, &found_mode)),
                    ]
                }
            }
        });
        items.extend(read_ofed(survey, port).map(|found| {
            judge_tos(Item::new(&nic.target, "qos.traffic_class", tos), found, tos).fixed_by(
                [Write::TrafficClass(Some(tos))],
                [Write::TrafficClass(found)],
            )
        }));
        items
    }

    fn capture(&self, survey: &Survey, nic: &Nic) -> Captured {
        live_tos(survey, nic)
            .iter()
            .flat_map(|tos| [key("qos.dscp", tos >> 2), key("qos.ecn_bits", tos & 3)])
            .collect()
    }
}
