//! Checks that the PCIe link of each GPU and RDMA NIC runs at its full width and speed.

use crate::diagnose::doctor::HostFacts;
use crate::types::{Finding, Status};

const WHY: &str = "A PCIe link with fewer lanes or a lower speed than the device supports limits \
     its bandwidth.";
const REMEDY: &str = "Reseat the card, and check the slot and its BIOS settings.";

pub fn check(facts: &HostFacts) -> Finding {
    let mut finding = Finding::new("pcie-link", WHY);
    for device in &facts.topology.devices {
        let Some(pci) = facts.pci_at(device.function.address) else {
            continue;
        };
        let name = format!("{} at {}", device.label, pci.address);
        let current = pci.current_link(facts.root);
        let best = pci.best_link(facts.root);
        let widths = current.width.zip(best.width);
        let speeds = current.speed.zip(best.speed);
        // An idle GPU lowers its speed to save power.
        let may_slow_down = device.accelerator.is_some();

        if let Some((current, best)) = widths
            && current < best
        {
            let evidence = format!("{name} runs at x{current}, not x{best}");
            finding.fault(Status::Fail, evidence, REMEDY);
        } else if let Some((current, best)) = speeds
            && current < best
            && !may_slow_down
        {
            let evidence = format!("{name} runs at {current} GT/s, not {best}");
            finding.fault(Status::Warn, evidence, REMEDY);
        } else if widths.is_some() || speeds.is_some() {
            finding.see(Status::Pass, "no GPU's or NIC's link is downgraded");
        }
    }
    finding.or_else(
        Status::NotApplicable,
        "no GPU or RDMA NIC reports a PCIe link",
    )
}
