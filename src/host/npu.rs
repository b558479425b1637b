//! Reads and sets the RoCE port that is built into an Ascend NPU.
//!
//! The kernel does not show that port, so everything goes through Huawei's hccn_tool.

use super::accelerator::{Accelerator, Vendor};
use crate::sys::process::{self, Program};
use crate::sys::{Root, lock};
use crate::types::{Error, Result, Span, text};
use ipnet::Ipv4Net;
use std::fs::File;
use std::net::{IpAddr, Ipv4Addr};

/// The tool on the PATH, or else where the driver installs it.
const TOOLS: [&str; 2] = ["hccn_tool", "/usr/local/Ascend/driver/tools/hccn_tool"];

/// The PCI ids of the inference cards, which have no RoCE port.
const MODELS_WITHOUT_PORT: [&str; 2] = ["19e5:d100", "19e5:d500"];

/// The value of a setting that has none.
pub const NOT_SET: &str = "none";

/// Whether the host has an NPU with a RoCE port.
pub fn is_present(root: &Root) -> bool {
    Accelerator::made_by(root, Vendor::Huawei)
        .iter()
        .any(has_port)
}

pub fn has_port(npu: &Accelerator) -> bool {
    !MODELS_WITHOUT_PORT.contains(&npu.model.as_str())
}

/// The N of each /dev/davinciN.
pub fn numbers(root: &Root) -> Vec<u32> {
    root.list("/dev")
        .iter()
        .filter_map(|name| name.strip_prefix("davinci")?.parse().ok())
        .collect()
}

/// A list of priorities as `NpuPort::pfc` gives it, such as `3,4`.
pub fn priorities(enabled: impl Iterator<Item = u8>) -> String {
    let list = text::join(enabled, ",");
    if list.is_empty() {
        return NOT_SET.into();
    }
    list
}

/// Each reading is text in one fixed spelling, so that it can be compared with the wanted value.
pub struct NpuPort {
    pub number: u32,
    pub timeout: Span,
}

impl NpuPort {
    pub fn set(&self, arguments: &[String]) -> Result<()> {
        let (tool, _turn) = self.tool()?;
        tool.args(arguments).run()?;
        Ok(())
    }

    /// Whether the driver is still putting back its saved settings. Returns `None` if the tool
    /// cannot tell, as an old one cannot.
    pub fn is_restoring(&self) -> Option<bool> {
        let (tool, _turn) = self.tool().ok()?;
        let output = tool.args(["-cfg", "status"]).output().ok()?;
        if !output.succeeded() || output.stdout.trim().is_empty() {
            return None;
        }
        Some(!output.stdout.to_uppercase().contains("SUCCESS"))
    }

    /// Either `up` or `down`.
    pub fn link(&self) -> Result<String> {
        self.get(&["-link", "-g"], parse_link)
    }

    /// The address with its prefix length.
    pub fn address(&self) -> Result<String> {
        self.get(&["-ip", "-g"], parse_address)
    }

    pub fn gateway(&self) -> Result<String> {
        self.get(&["-gateway", "-g"], parse_gateway)
    }

    pub fn mtu(&self) -> Result<String> {
        self.get(&["-mtu", "-g"], parse_mtu)
    }

    /// The priorities that have PFC.
    pub fn pfc(&self) -> Result<String> {
        self.get(&["-pfc", "-g"], parse_pfc)
    }

    pub fn traffic_class_of(&self, dscp: u8) -> Result<String> {
        let dscp = dscp.to_string();
        self.get(&["-dscp_to_tc", "-g", "dscp", &dscp], |output| {
            let class: u8 = table_row(output, &dscp)?.first()?.parse().ok()?;
            Some(class.to_string())
        })
    }

    /// The tool must not run twice at once, so it comes with a lock that is to be held meanwhile.
    fn tool(&self) -> Result<(Program, File)> {
        let Some(path) = TOOLS.iter().find_map(process::find) else {
            return Err(Error::failed(
                "hccn_tool is not installed; it comes with the NPU driver",
            ));
        };
        let turn = lock::take_turn(&path, self.timeout)?;
        let tool = Program::new(path).args(["-i", &self.number.to_string()]);
        Ok((tool.timeout(self.timeout.0), turn))
    }

    fn get(&self, arguments: &[&str], parse: impl Fn(&str) -> Option<String>) -> Result<String> {
        let (tool, _turn) = self.tool()?;
        let output = tool.args(arguments).output()?;
        if output.succeeded()
            && let Some(value) = parse(&output.stdout)
        {
            return Ok(value);
        }
        // This is how the tool says that a setting has no value, with any exit status.
        let said = format!("{}\n{}", output.stdout, output.stderr).to_lowercase();
        if said.contains("was preset there") {
            return Ok(NOT_SET.into());
        }
        Err(Error::failed(format!(
            "hccn_tool's answer was not recognised: {}",
            output.complaint()
        )))
    }
}

pub fn parse_link(output: &str) -> Option<String> {
    let state = field(output, "link status")?.to_lowercase();
    match state.as_str() {
        "up" | "down" => Some(state),
        _ => None,
    }
}

pub fn parse_address(output: &str) -> Option<String> {
    let address: Ipv4Addr = field(output, "ipaddr")?.parse().ok()?;
    let netmask: Ipv4Addr = field(output, "netmask")?.parse().ok()?;
    let network = Ipv4Net::with_netmask(address, netmask).ok()?;
    Some(network.to_string())
}

pub fn parse_gateway(output: &str) -> Option<String> {
    let gateway: IpAddr = field(output, "default gateway")?.parse().ok()?;
    Some(gateway.to_string())
}

pub fn parse_mtu(output: &str) -> Option<String> {
    let mtu: u32 = field(output, "mtu")?.parse().ok()?;
    Some(mtu.to_string())
}

/// Reads the row `enabled 0 0 0 1 0 0 0 0`, which has one flag for each priority.
pub fn parse_pfc(output: &str) -> Option<String> {
    let flags = table_row(output, "enabled")?;
    if flags.len() != 8 || flags.iter().any(|flag| !matches!(*flag, "0" | "1")) {
        return None;
    }
    let enabled = (0..8).filter(|priority| flags[usize::from(*priority)] == "1");
    Some(priorities(enabled))
}

/// The value in a line like `name:value` or `name: value, more`.
fn field<'a>(output: &'a str, name: &str) -> Option<&'a str> {
    for line in output.lines() {
        if let Some((key, rest)) = line.split_once(':')
            && key.trim() == name
        {
            return rest.split(',').next().map(str::trim);
        }
    }
    None
}

/// The other words of the first line whose first word is `label`.
fn table_row<'a>(output: &'a str, label: &str) -> Option<Vec<&'a str>> {
    for line in output.lines() {
        let mut words = line.split_whitespace();
        if words.next() == Some(label) {
            return Some(words.collect());
        }
    }
    None
}
