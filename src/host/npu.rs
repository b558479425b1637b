//! The RoCE port that is built into an Ascend NPU, through Huawei's hccn_tool.

use super::accelerator::{Accelerator, Vendor};
use crate::sys::Root;
use crate::sys::process::{self, Program};
use crate::types::{Error, Result, Span};
use ipnet::Ipv4Net;
use std::net::{IpAddr, Ipv4Addr};

const TOOLS: [&str; 2] = ["hccn_tool", "/usr/local/Ascend/driver/tools/hccn_tool"];
pub const NOT_SET: &str = "none";

/// Inference cards have no RoCE port.
pub fn is_present(root: &Root) -> bool {
    let has_port = |npu: &Accelerator| !["19e5:d100", "19e5:d500"].contains(&npu.model.as_str());
    Accelerator::made_by(root, Vendor::Huawei)
        .iter()
        .any(has_port)
}

/// The N of each /dev/davinciN.
pub fn numbers(root: &Root) -> Vec<u32> {
    root.list("/dev")
        .iter()
        .filter_map(|name| name.strip_prefix("davinci")?.parse().ok())
        .collect()
}

pub struct NpuPort {
    pub number: u32,
    pub timeout: Span,
}

/// The value in `name:value` or `name: value, ...`.
fn field<'a>(output: &'a str, name: &str) -> Option<&'a str> {
    output
        .lines()
        .find_map(|line| {
            line.trim()
                .strip_prefix(name)?
                .trim_start()
                .strip_prefix(':')?
                .split(',')
                .next()
        })
        .map(str::trim)
}

/// The words after the first, in the row of a table that begins with `label`.
fn row<'a>(output: &'a str, label: &str) -> Option<Vec<&'a str>> {
    output
        .lines()
        .map(str::split_whitespace)
        .find_map(|mut words| (words.next() == Some(label)).then(|| words.collect()))
}

impl NpuPort {
    fn program(&self) -> Result<Program> {
        let tool = TOOLS.iter().find_map(process::find).ok_or_else(|| {
            Error::failed("hccn_tool is not installed; it comes with the NPU driver")
        })?;
        Ok(Program::new(tool)
            .args(["-i", &self.number.to_string()])
            .timeout(self.timeout.0))
    }

    fn get(
        &self,
        arguments: &[&str],
        understand: impl Fn(&str) -> Option<String>,
    ) -> Result<String> {
        let output = self.program()?.args(arguments).output()?;
        let said = format!("{}\n{}", output.stdout, output.stderr).to_lowercase();
        let unset = said.contains("was preset there").then(|| NOT_SET.into());
        let understood = understand(&output.stdout)
            .filter(|_| output.succeeded())
            .or(unset);
        understood.ok_or_else(|| {
            Error::failed(format!(
                "hccn_tool's answer was not recognised: {}",
                output.complaint()
            ))
        })
    }

    pub fn set(&self, arguments: &[String]) -> Result<()> {
        self.program()?.args(arguments).run().map(drop)
    }

    pub fn link(&self) -> Result<String> {
        self.get(&["-link", "-g"], |output| {
            field(output, "link status")
                .map(str::to_lowercase)
                .filter(|state| state == "up" || state == "down")
        })
    }

    pub fn address(&self) -> Result<String> {
        let part = |output: &str, name| field(output, name)?.parse::<Ipv4Addr>().ok();
        self.get(&["-ip", "-g"], |output| {
            Some(
                Ipv4Net::with_netmask(part(output, "ipaddr")?, part(output, "netmask")?)
                    .ok()?
                    .to_string(),
            )
        })
    }

    pub fn gateway(&self) -> Result<String> {
        self.get(&["-gateway", "-g"], |output| {
            Some(
                field(output, "default gateway")?
                    .parse::<IpAddr>()
                    .ok()?
                    .to_string(),
            )
        })
    }

    pub fn mtu(&self) -> Result<String> {
        self.get(&["-mtu", "-g"], |output| {
            Some(field(output, "mtu")?.parse::<u32>().ok()?.to_string())
        })
    }

    /// The priorities with PFC, such as `3,4`.
    pub fn pfc(&self) -> Result<String> {
        self.get(&["-pfc", "-g"], |output| {
            let flags = row(output, "enabled").filter(|flags| {
                flags.len() == 8 && flags.iter().all(|flag| ["0", "1"].contains(flag))
            })?;
            Some(priorities(
                (0..8).filter(|priority| flags[usize::from(*priority)] == "1"),
            ))
        })
    }

    pub fn traffic_class_of(&self, dscp: u8) -> Result<String> {
        let dscp = dscp.to_string();
        self.get(&["-dscp_to_tc", "-g", "dscp", &dscp], |output| {
            Some(row(output, &dscp)?.first()?.parse::<u8>().ok()?.to_string())
        })
    }
}

pub fn priorities(enabled: impl Iterator<Item = u8>) -> String {
    Some(crate::types::text::join(enabled, ","))
        .filter(|list| !list.is_empty())
        .unwrap_or(NOT_SET.into())
}
