//! Checks that each RDMA adapter and accelerator is on the bus and has a working driver.

use crate::diagnose::doctor::facts::{HostFacts, NO_RDMA};
use crate::host::{accelerator::Accelerator, pci::PciDevice, rdma};
use crate::sys::Root;
use crate::types::{Finding, Status, text};

const WHY: &str = "Jobs cannot use a device that has no working driver.";
const REVISION_OFFSET: usize = 8;

fn driver_of(root: &Root, device: &PciDevice) -> Option<String> {
    root.link_name(device.dir.join("driver"))
}

/// Some captures leave out the links to drivers.
fn shows_drivers(facts: &HostFacts) -> bool {
    let root = facts.root;
    root.is_live()
        || root.exists(rdma::CLASS)
        || facts
            .pci
            .iter()
            .any(|device| driver_of(root, device).is_some())
}

/// Every read from a device that has gone returns all ones.
fn is_off_the_bus(root: &Root, device: &PciDevice) -> bool {
    let space = root.bytes(device.dir.join("config")).unwrap_or_default();
    space.get(REVISION_OFFSET) == Some(&0xff)
}

fn serves_rdma(facts: &HostFacts, device: &PciDevice) -> bool {
    facts
        .rdma
        .iter()
        .any(|rdma| rdma.pci.as_ref() == Some(device))
}

fn describe_working(root: &Root, driver: Option<String>) -> String {
    let Some(name) = driver else {
        return "serves RDMA".into();
    };
    match root.text(format!("/sys/module/{name}/version")) {
        Some(version) => format!("{name} {version} serves RDMA"),
        None => format!("{name} serves RDMA"),
    }
}

/// An adapter may be passed to a guest, share a bond's RDMA device, or have its own in a pod.
fn may_lack_rdma_device(facts: &HostFacts, device: &PciDevice, driver: &str) -> bool {
    driver.starts_with("vfio")
        || facts.rdma.iter().any(|rdma| rdma.name.contains("bond"))
        || device.is_virtual_function(facts.root)
}

fn judge(facts: &HostFacts, device: &PciDevice, finding: &mut Finding) {
    let address = device.address;
    let driver = driver_of(facts.root, device);
    if is_off_the_bus(facts.root, device) {
        let remedy = "Power-cycle the host; if it recurs, replace the device.";
        finding.fault(
            Status::Fail,
            format!("{address} has fallen off the bus"),
            remedy,
        );
        return;
    }
    if serves_rdma(facts, device) {
        finding.see(Status::Pass, describe_working(facts.root, driver));
        return;
    }
    match driver {
        None if !shows_drivers(facts) => {
            finding.see(Status::Unknown, "the capture does not show drivers");
        }
        None if device.is_rdma_adapter() => finding.fault(
            Status::Fail,
            format!("the RDMA adapter {address} has no driver"),
            "Load its driver; `dmesg` says why that fails.",
        ),
        None => finding.fault(
            Status::Warn,
            format!("the accelerator {address} has no driver"),
            "Install the accelerator's driver.",
        ),
        Some(driver) => {
            if device.is_rdma_adapter() && !may_lack_rdma_device(facts, device, &driver) {
                finding.fault(
                    Status::Fail,
                    format!("{address} has {driver} but no RDMA device"),
                    "Load the driver's RDMA module, as with `modprobe mlx5_ib`, and check that \
                     RoCE is enabled in the firmware.",
                );
            }
        }
    }
}

pub fn check(facts: &HostFacts) -> Finding {
    let root = facts.root;
    let mut finding = Finding::new("driver", WHY);
    for device in &facts.pci {
        if device.is_rdma_adapter()
            || serves_rdma(facts, device)
            || Accelerator::of(root, device).is_some()
        {
            judge(facts, device, &mut finding);
        }
    }
    if facts.rdma.is_empty() {
        return finding.or_else(Status::NotApplicable, NO_RDMA);
    }
    if root.exists("/sys/module/ib_core") && !root.exists("/sys/class/infiniband_verbs") {
        let evidence = "ib_uverbs is not loaded, so programs see no device";
        finding.fault(Status::Fail, evidence, "Run `modprobe ib_uverbs`.");
    }
    let devices = text::count(facts.rdma.len(), "RDMA device");
    finding.or_else(Status::Pass, format!("{devices} registered"))
}
