use super::{Finding, Patient, Status};

const REMEDY: &str = "Reseat the card, and check the slot and its BIOS settings.";

pub fn check(patient: &Patient) -> Finding {
    let mut finding = Finding::new(
        "pcie-link",
        "A link that trained below its best caps the device's bandwidth.",
    );
    for device in &patient.topology.devices {
        let Some(pci) = patient
            .pci
            .iter()
            .find(|pci| pci.address == device.function.address)
        else {
            continue;
        };
        let (now, best, name) = (
            pci.current_link(patient.root),
            pci.best_link(patient.root),
            format!("{} at {}", device.label, pci.address),
        );
        match (now.width.zip(best.width), now.speed.zip(best.speed)) {
            (Some((now, best)), _) if now < best => finding.fault(
                Status::Fail,
                format!("{name} runs at x{now}, not x{best}"),
                REMEDY,
            ),
            // An idle GPU lowers its speed to save power.
            (_, Some((now, best))) if now < best && device.accelerator.is_none() => {
                finding.fault(
                    Status::Warn,
                    format!("{name} runs at {now} GT/s, not {best}"),
                    REMEDY,
                );
            }
            (None, None) => (),
            _ => finding.see(Status::Pass, "no GPU's or NIC's link is downgraded"),
        }
    }
    finding.or_else(
        Status::NotApplicable,
        "no GPU or RDMA NIC reports a PCIe link",
    )
}
