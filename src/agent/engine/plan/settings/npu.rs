//! Decides the settings of Ascend NPUs' ports.
//!
//! Address, gateway and MTU are written with commands that Huawei's own source confirms. PFC and
//! DSCP are only checked, because nothing from Huawei confirms their commands.

use crate::agent::config::schema;
use crate::agent::config::setting::SettingId;
use crate::agent::engine::device::Device;
use crate::agent::engine::options::Lane;
use crate::agent::engine::plan::decision::{Change, Decision, Expectation};
use crate::agent::engine::plan::setting::{Input, Setting};
use crate::agent::engine::snapshot::NpuState;
use crate::agent::engine::snapshot::Reading;
use crate::agent::engine::write::Write;
use crate::host::npu::{NOT_SET, priorities};
use ipnet::Ipv4Net;

pub struct Npu;

/// hccn_tool's arguments that set a value. There are none that unset one.
fn command(setting: SettingId, value: &str) -> Option<String> {
    if value == NOT_SET {
        return None;
    }
    match setting {
        SettingId::NpuAddress => {
            let net: Ipv4Net = value.parse().ok()?;
            Some(format!(
                "-ip -s address {} netmask {}",
                net.addr(),
                net.netmask()
            ))
        }
        SettingId::NpuGateway => Some(format!("-gateway -s gateway {value}")),
        SettingId::NpuMtu => Some(format!("-mtu -s size {value}")),
        _ => None,
    }
}

fn writes_of(number: u32, setting: SettingId, value: &str) -> Vec<Write> {
    let Some(command) = command(setting, value) else {
        return Vec::new();
    };
    vec![Write::Npu {
        number,
        arguments: command.split(' ').map(Into::into).collect(),
    }]
}

/// With no wanted value, any is correct.
fn plan_value(
    number: u32,
    setting: SettingId,
    reading: &Reading<String>,
    wanted: Option<String>,
) -> Decision {
    let expected = Expectation::new(
        Device::Npu(number),
        setting,
        wanted.as_deref().unwrap_or("any"),
    );
    expected.judge(reading, |expected, found| {
        let Some(wanted) = wanted else {
            if setting == SettingId::NpuAddress && found == NOT_SET {
                return expected.warn(found, "the port has no address");
            }
            return expected.correct(found);
        };
        if *found == wanted {
            return expected.correct(found);
        }
        let writes = writes_of(number, setting, &wanted);
        if writes.is_empty() {
            return expected
                .unfixable(found)
                .with_note("set it with hccn_tool; this agent only checks it");
        }
        expected.change(
            found,
            Change::now(writes, writes_of(number, setting, found)),
        )
    })
}

fn plan_port(port: &NpuState, wanted: &schema::Npu) -> Vec<Decision> {
    let number = port.number;
    let link = Expectation::new(Device::Npu(number), SettingId::NpuLink, "up").judge(
        &port.link,
        |expected, found| {
            if found == "up" {
                return expected.correct(found);
            }
            expected.warn(found, "no link; check the cable and the switch port")
        },
    );
    if port.is_restoring {
        let why = "the driver is still putting back its saved settings; \
                   `hccn_tool -i N -cfg status` shows how far it is";
        let expected = Expectation::new(Device::Npu(number), SettingId::NpuPorts, "restored");
        return vec![link, expected.unknown(why)];
    }
    // The rest was not read, since the tool did not answer.
    if port.link.value().is_none() {
        return vec![link];
    }
    let own = wanted
        .port
        .iter()
        .find(|(key, _)| u32::from(key.0) == number)
        .map(|(_, own)| own);
    let address = own.and_then(|own| own.address).map(|net| net.to_string());
    let gateway = own
        .and_then(|own| own.gateway)
        .map(|gateway| gateway.to_string());
    let mtu = wanted.mtu.map(|mtu| mtu.to_string());
    let pfc = wanted
        .pfc
        .as_ref()
        .map(|enabled| priorities(enabled.iter().map(|priority| priority.byte())));
    let mut decisions = vec![
        link,
        plan_value(number, SettingId::NpuAddress, &port.address, address),
        plan_value(number, SettingId::NpuGateway, &port.gateway, gateway),
        plan_value(number, SettingId::NpuMtu, &port.mtu, mtu),
        plan_value(number, SettingId::NpuPfc, &port.pfc, pfc),
    ];
    if wanted.dscp.is_some() {
        let class = wanted.traffic_class.map(|class| class.to_string());
        decisions.push(plan_value(
            number,
            SettingId::NpuDscp,
            &port.traffic_class,
            class,
        ));
    }
    decisions
}

impl Setting for Npu {
    fn lane(&self) -> Lane {
        Lane::Tools
    }

    fn plan_host(&self, input: Input) -> Vec<Decision> {
        match &input.snapshot.host.npus {
            None => Vec::new(),
            Some(Reading::Value(ports)) => ports
                .iter()
                .flat_map(|port| plan_port(port, &input.config.file.npu))
                .collect(),
            Some(unread) => vec![Expectation::of_host(SettingId::NpuPorts, "right").unread(unread)],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::engine::plan::decision::Verdict;
    use crate::agent::engine::tests::examples::{decide, host, writes};

    #[test]
    fn an_address_is_written_and_pfc_is_only_checked() {
        let text = |value: &str| Reading::Value(value.to_owned());
        let port = NpuState {
            number: 1,
            link: text("up"),
            address: text(NOT_SET),
            pfc: text("4"),
            ..NpuState::default()
        };
        let mut snapshot = host(0);
        snapshot.host.npus = Some(Reading::Value(vec![port]));
        let config = "npu.pfc = [3]\nnpu.port.1.address = '10.9.0.2/24'";
        let arguments = [
            "-ip",
            "-s",
            "address",
            "10.9.0.2",
            "netmask",
            "255.255.255.0",
        ]
        .map(Into::into)
        .into();
        assert_eq!(
            writes(&snapshot, config, SettingId::NpuAddress),
            [Write::Npu {
                number: 1,
                arguments
            }]
        );
        assert_eq!(
            decide(&snapshot, config, SettingId::NpuPfc).verdict,
            Verdict::Unfixable
        );
        assert_eq!(
            decide(&snapshot, "", SettingId::NpuAddress).verdict,
            Verdict::Warn
        );
        assert_eq!(
            decide(&snapshot, "", SettingId::NpuMtu).verdict,
            Verdict::Unknown
        );
    }
}
