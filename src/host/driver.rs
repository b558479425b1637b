//! What differs between the adapters' drivers, from the files in `drivers/`.
//!
//! This module is plain data. Whatever a file leaves out gets the most cautious value, and so does
//! a driver that has no file.

use include_dir::{Dir, include_dir};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::LazyLock;

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/drivers");
static UNKNOWN: LazyLock<Driver> = LazyLock::new(Driver::default);
static KNOWN: LazyLock<Vec<Driver>> = LazyLock::new(|| {
    let parse = |file: &include_dir::File| toml::from_slice(file.contents()).ok();
    FILES.files().filter_map(parse).collect()
});

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Driver {
    pub name: String,
    /// The names that `ethtool -i` shows.
    pub modules: Vec<String>,
    pub vendor: u32,
    /// The PCI device ids. With none, it drives all of the vendor's network functions.
    pub devices: Vec<u32>,
    /// A guest can tell a virtual function only by its device id.
    pub virtual_functions: Vec<u32>,
    /// Whether the adapter is there for RDMA, so that one without an RDMA device is not ready.
    pub always_rdma: bool,
    pub qos: QosRules,
    /// The files in the RDMA port's `hw_counters` that show each kind of trouble.
    pub rdma_counters: BTreeMap<Trouble, Vec<String>>,
    /// The same among the names of `ethtool -S`. `{priority}` stands for each priority with PFC.
    pub link_counters: BTreeMap<Trouble, Vec<String>>,
}

/// A kind of write that can take the link away.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum QosWrite {
    Dcbx,
    /// The first entry of the DSCP table, or the removal of its last.
    Trust,
    /// Any entry of the DSCP table.
    Dscp,
    Ets,
    Pfc,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DscpEntries {
    All,
    /// Only RoCE's DSCP, and those whose priority is not DSCP ÷ 8.
    Unusual,
}

/// How a DSCP that has a priority is given another.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DscpReplacement {
    /// The driver drops the old entry by itself.
    Add,
    DeleteFirst,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct QosRules {
    /// These writes wait for running jobs.
    pub bounces: Vec<QosWrite>,
    /// A bounce closes the interface, which drops its routes and IPv6 addresses.
    pub reopens: bool,
    /// Any change of the PFC mask turns global pause off.
    pub pfc_clears_pause: bool,
    pub pause_is_on_at_first: bool,
    /// PFC is refused, and reads as off, until ETS has been written.
    pub pfc_needs_ets: bool,
    /// PFC's `delay` field holds metres.
    pub has_cable_length: bool,
    pub dscp_entries: DscpEntries,
    pub dscp_replacement: DscpReplacement,
    /// Where a DSCP goes when its entry is deleted, if not to its usual priority.
    pub deleted_dscp_goes_to: Option<String>,
    /// Trusting DSCP resets ETS and fixes priority n to class n. Going back resets PFC too.
    pub trust_resets_ets: bool,
    /// How to choose between host and firmware, where a DCB request cannot.
    pub firmware_dcbx_hint: Option<String>,
    /// What sets QoS where the driver has no DCB.
    pub vendor_tool: Option<String>,
    pub refusal_hint: Option<String>,
    /// The status bytes, beside 0, that mean success.
    pub accepted_statuses: Vec<u8>,
    /// What a status byte means, where it is no errno.
    pub statuses: BTreeMap<String, String>,
}

impl Default for QosRules {
    fn default() -> Self {
        use QosWrite::{Dcbx, Dscp, Ets, Pfc, Trust};
        Self {
            bounces: vec![Dcbx, Trust, Dscp, Ets, Pfc],
            reopens: true,
            pfc_clears_pause: true,
            pause_is_on_at_first: false,
            pfc_needs_ets: false,
            has_cable_length: false,
            dscp_entries: DscpEntries::All,
            dscp_replacement: DscpReplacement::DeleteFirst,
            deleted_dscp_goes_to: None,
            trust_resets_ets: false,
            firmware_dcbx_hint: None,
            vendor_tool: None,
            refusal_hint: None,
            accepted_statuses: Vec::new(),
            statuses: BTreeMap::new(),
        }
    }
}

/// What it means when a counter grows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Trouble {
    Loss,
    Timeout,
    GaveUp,
    NoBuffer,
    CnpIgnored,
    FailedRequests,
    FailedResponses,
    BadSignal,
    Flaps,
    Crc,
    FecUncorrectable,
    LosslessDrops,
    PauseStorm,
    PausedMicroseconds,
    PauseFrames,
}

impl Driver {
    pub fn all() -> &'static [Self] {
        &KNOWN
    }

    pub fn unknown() -> &'static Self {
        &UNKNOWN
    }

    pub fn of_module(module: &str) -> Option<&'static Self> {
        let has_module = |driver: &&Self| driver.modules.iter().any(|own| own == module);
        KNOWN.iter().find(has_module)
    }

    pub fn of_ids(vendor: u32, device: u32) -> Option<&'static Self> {
        KNOWN.iter().find(|driver| {
            driver.vendor == vendor
                && (driver.devices.is_empty() || driver.devices.contains(&device))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_file_is_read() {
        for file in FILES.files() {
            let driver: Driver = toml::from_slice(file.contents()).unwrap();
            assert_eq!(Driver::of_module(&driver.modules[0]), Some(&driver));
        }
    }

    #[test]
    fn a_vendors_other_devices_are_unknown() {
        assert_eq!(Driver::of_ids(0x8086, 0x1592).unwrap().name, "ice");
        assert_eq!(Driver::of_ids(0x8086, 0x1572), None);
    }
}
