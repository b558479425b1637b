use super::{Finding, NO_RDMA, Patient, Status};
use crate::host::{accelerator::Accelerator, rdma};

const REVISION_OFFSET: usize = 8;

pub fn check(patient: &Patient) -> Finding {
    let (root, mut finding) = (
        patient.root,
        Finding::new(
            "driver",
            "Jobs cannot use a device that has no working driver.",
        ),
    );
    let driver_of = |dir: &std::path::Path| root.link_name(dir.join("driver"));
    let shows_drivers = root.is_live()
        || root.exists(rdma::CLASS)
        || patient
            .pci
            .iter()
            .any(|device| driver_of(&device.dir).is_some());
    for device in &patient.pci {
        let (address, is_adapter) = (device.address, device.is_rdma_adapter());
        let has_rdma = patient
            .rdma
            .iter()
            .any(|rdma| rdma.pci.as_ref() == Some(device));
        if !is_adapter && !has_rdma && Accelerator::of(root, device).is_none() {
            continue;
        }
        let is_off_the_bus = root
            .bytes(device.dir.join("config"))
            .is_ok_and(|space| space.get(REVISION_OFFSET) == Some(&0xff));
        let driver = driver_of(&device.dir);
        match driver.as_deref() {
            _ if is_off_the_bus => finding.fault(
                Status::Fail,
                format!("{address} has fallen off the bus"),
                "Power-cycle the host; if it recurs, replace the device.",
            ),
            _ if has_rdma => {
                let version = driver
                    .as_ref()
                    .and_then(|name| root.text(format!("/sys/module/{name}/version")));
                finding.see(
                    Status::Pass,
                    crate::types::text::join(
                        driver
                            .iter()
                            .chain(&version)
                            .map(String::as_str)
                            .chain(["serves RDMA"]),
                        " ",
                    ),
                );
            }
            None if !shows_drivers => {
                finding.see(Status::Unknown, "the capture does not show drivers")
            }
            None if is_adapter => finding.fault(
                Status::Fail,
                format!("the RDMA adapter {address} has no driver"),
                "Load its driver; `dmesg` says why that fails.",
            ),
            None => finding.fault(
                Status::Warn,
                format!("the accelerator {address} has no driver"),
                "Install the accelerator's driver.",
            ),
            Some(name) if !is_adapter || name.starts_with("vfio") => (),
            // The members of a bond share one RDMA device, and a pod's is not listed here.
            Some(_)
                if patient.rdma.iter().any(|rdma| rdma.name.contains("bond"))
                    || device.is_virtual_function(root) => {}
            Some(name) => {
                let remedy = "Load the driver's RDMA half, such as mlx5_ib, and see that RoCE is enabled in the firmware.";
                finding.fault(
                    Status::Fail,
                    format!("{address} has {name} but no RDMA device"),
                    remedy,
                );
            }
        }
    }
    if !patient.rdma.is_empty()
        && root.exists("/sys/module/ib_core")
        && !root.exists("/sys/class/infiniband_verbs")
    {
        finding.fault(
            Status::Fail,
            "ib_uverbs is not loaded, so programs see no device",
            "Run `modprobe ib_uverbs`.",
        );
    }
    match patient.rdma.len() {
        0 => finding.or_else(Status::NotApplicable, NO_RDMA),
        count => finding.or_else(
            Status::Pass,
            format!(
                "{} registered",
                crate::types::text::count(count, "RDMA device")
            ),
        ),
    }
}
