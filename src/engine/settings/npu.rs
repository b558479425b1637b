//! Ascend NPUs' ports. Address, gateway and MTU are written with commands that Huawei's own source
//! confirms; PFC and DSCP are only checked, because nothing from Huawei confirms theirs.

use super::{Item, Lane, Setting, Survey};
use crate::config::schema::Npu as Wanted;
use crate::engine::{nic::Target, write::Write};
use crate::host::npu::{self, NOT_SET, NpuPort};
use crate::sys;
use crate::types::{Result, Status};
use ipnet::Ipv4Net;

pub struct Npu;

const BY_HAND: &str = "set it with hccn_tool; this agent only checks it";

fn judge(item: Item, found: Result<String>, decide: impl FnOnce(Item, String) -> Item) -> Item {
    match found {
        Ok(found) => decide(item, found),
        Err(error) => item.unknown(error),
    }
}

fn command(setting: &str, value: &str) -> Option<Vec<String>> {
    let words = match setting {
        _ if value == NOT_SET => return None,
        "address" => value
            .parse::<Ipv4Net>()
            .ok()
            .map(|net| format!("-ip -s address {} netmask {}", net.addr(), net.netmask()))?,
        "gateway" => format!("-gateway -s gateway {value}"),
        _ => format!("-mtu -s size {value}"),
    };
    Some(words.split(' ').map(Into::into).collect())
}

fn judge_port(port: &NpuPort, wanted: &Wanted) -> Vec<Item> {
    let target = Target {
        netdev: format!("npu{}", port.number),
        ..Target::default()
    };
    let item = |setting: &str, wanted: &str| Item::new(&target, format!("npu.{setting}"), wanted);
    let link = judge(item("link", "up"), port.link(), |item, found| {
        match item.found(found) {
            down if down.status == Status::Fail => {
                down.warn("no link; check the cable and the switch port")
            }
            up => up,
        }
    });
    // A tool that hangs or is missing would do the same for every other question.
    if link.status == Status::Unknown {
        return vec![link];
    }
    let own = wanted
        .port
        .iter()
        .find(|(number, _)| u32::from(number.0) == port.number)
        .map(|(_, own)| own);
    let writable = |setting: &str, found: Result<String>, value: Option<String>| {
        judge(
            item(setting, value.as_deref().unwrap_or("any")),
            found,
            |item, found| match &value {
                None if found == NOT_SET && setting == "address" => {
                    item.found(found).warn("the port has no address")
                }
                None => item.judged(found, true),
                Some(value) => {
                    let write = |value: &str| {
                        Vec::from_iter(command(setting, value).map(|arguments| Write::Npu {
                            number: port.number,
                            arguments,
                        }))
                    };
                    item.found(&found).fixed_by(write(value), write(&found))
                }
            },
        )
    };
    let checked = |setting: &str, found: Result<String>, value: Option<String>| {
        judge(
            item(setting, value.as_deref().unwrap_or("any")),
            found,
            |item, found| match value {
                Some(value) if value != found => item.found(found).note(BY_HAND),
                _ => item.judged(found, true),
            },
        )
    };
    let mut items = vec![
        link,
        writable(
            "address",
            port.address(),
            own.and_then(|own| own.address).map(|net| net.to_string()),
        ),
        writable(
            "gateway",
            port.gateway(),
            own.and_then(|own| own.gateway)
                .map(|gateway| gateway.to_string()),
        ),
        writable("mtu", port.mtu(), wanted.mtu.map(|mtu| mtu.to_string())),
        checked(
            "pfc",
            port.pfc(),
            wanted
                .pfc
                .as_ref()
                .map(|enabled| npu::priorities(enabled.iter().map(|priority| priority.byte()))),
        ),
    ];
    let class = wanted.traffic_class.map(|class| class.to_string());
    items.extend(
        wanted
            .dscp
            .map(|dscp| checked("dscp", port.traffic_class_of(dscp.byte()), class)),
    );
    items
}

impl Setting for Npu {
    fn lane(&self) -> Lane {
        Lane::Tools
    }

    fn on_host(&self, survey: &Survey) -> Vec<Item> {
        if !survey.config.base.manages("npu") || !npu::is_present(survey.root) {
            return Vec::new();
        }
        let (numbers, all) = (
            npu::numbers(survey.root),
            Item::host_wide("npu.ports", "right"),
        );
        if let Some(why) = survey.tools_are_off() {
            return vec![all.out_of_reach(why)];
        } else if numbers.is_empty() {
            return vec![all.unknown("there is no /dev/davinciN; the NPU driver is not loaded")];
        }
        let of_port = |number: &u32| {
            judge_port(
                &NpuPort {
                    number: *number,
                    timeout: survey.tool_timeout(),
                },
                &survey.config.file.npu,
            )
        };
        sys::in_parallel(&numbers, 8, of_port).concat()
    }
}
