//! Reports RDMA adapters that are on the bus, and whose driver has not made their devices yet.

use super::inventory::matches_something;
use crate::agent::config::glob;
use crate::agent::config::setting::SettingId;
use crate::agent::engine::device::Device;
use crate::agent::engine::options::Lane;
use crate::agent::engine::plan::decision::{Decision, Expectation};
use crate::agent::engine::plan::setting::{Input, Setting};
use crate::agent::engine::snapshot::Adapter;

pub struct Driver;

/// What the adapter still lacks, if it could be a rail and lacks something.
fn what_is_missing(input: Input, adapter: &Adapter) -> Option<&'static str> {
    let wanted = &input.config.file.nics;
    let mut nics = input.selection.all_nics();
    if let Some(nic) = nics.find(|nic| {
        nic.ports
            .iter()
            .any(|port| port.target.pci == Some(adapter.pci))
    }) {
        // `include` selects a NIC with or without an RDMA device.
        let would_be_picked = wanted.include.is_none()
            && wanted.picks(&nic.names)
            && !input.selection.management.carries(nic);
        if would_be_picked && nic.target.rdma.is_empty() && !adapter.has_rdma_device {
            return Some("no RDMA device");
        }
        return None;
    }
    if adapter.has_interface || (adapter.has_rdma_device && !adapter.is_ethernet) {
        return None;
    }
    // It has no name yet, so any pattern may mean it, unless all are names that others have.
    let could_be_included = wanted.include.as_ref().is_none_or(|patterns| {
        patterns
            .iter()
            .any(|pattern| !glob::is_exact(pattern) || !matches_something(input, pattern))
    });
    if !could_be_included || glob::any_matches(&wanted.exclude, &[adapter.pci.to_string()]) {
        return None;
    }
    Some(if adapter.has_driver {
        "no interface"
    } else {
        "no driver"
    })
}

impl Setting for Driver {
    fn lane(&self) -> Lane {
        Lane::Tools
    }

    fn plan_host(&self, input: Input) -> Vec<Decision> {
        let mut decisions = Vec::new();
        for adapter in &input.snapshot.host.adapters {
            if let Some(missing) = what_is_missing(input, adapter) {
                let expected = Expectation::new(
                    Device::Detached(adapter.pci.to_string()),
                    SettingId::Driver,
                    "loaded",
                );
                decisions.push(expected.unknown(format!(
                    "the adapter has {missing} yet; load its driver, or add it to [nics] exclude"
                )));
            }
        }
        decisions
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::engine::plan::decision::Verdict;
    use crate::agent::engine::tests::examples::{decide, decisions, host};

    fn bare(address: &str) -> Adapter {
        Adapter {
            pci: address.parse().unwrap(),
            is_ethernet: true,
            has_driver: false,
            has_interface: false,
            has_rdma_device: false,
        }
    }

    #[test]
    fn an_adapter_without_a_driver_holds_the_check_unless_it_cannot_be_a_rail() {
        let mut snapshot = host(1);
        snapshot.host.adapters.push(bare("0000:09:00.0"));
        for config in [
            "",
            "nics.include = ['eth[1-8]']",
            "nics.include = ['eth1', 'eth2']",
        ] {
            assert_eq!(
                decide(&snapshot, config, SettingId::Driver).verdict,
                Verdict::Unknown,
                "{config}"
            );
        }
        for config in ["nics.exclude = ['09:00.0']", "nics.include = ['eth1']"] {
            assert_eq!(
                decisions(&snapshot, config, SettingId::Driver),
                [],
                "{config}"
            );
        }
    }

    #[test]
    fn a_rail_needs_its_rdma_device_and_management_does_not() {
        let mut snapshot = host(1);
        snapshot.rdma_ports.clear();
        snapshot.host.adapters = ["0000:00:00.0", "0000:01:00.0"].map(bare).into();
        assert_eq!(
            decide(&snapshot, "", SettingId::Driver).subject.to_string(),
            "0000:01:00.0 nics.driver"
        );
    }
}
