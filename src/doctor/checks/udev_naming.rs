use super::{Finding, Patient, Status};
use crate::types::paths;

/// rdma_rename's names: a protocol, then a PCI path (p, P, s), an onboard index (o) or a GUID (x).
fn is_renamed(name: &str) -> bool {
    let place = ["roce", "ib", "iw", "opa", "rdma"]
        .iter()
        .find_map(|protocol| {
            name.strip_prefix(protocol)?
                .strip_prefix(['p', 'P', 's', 'o', 'x'])
        });
    place.is_some_and(|place| place.starts_with(|first: char| first.is_ascii_hexdigit()))
}

pub fn check(patient: &Patient) -> Finding {
    let finding = Finding::new(
        "udev-naming",
        "Job scripts and vendor tools look for the kernel's names, such as mlx5_0 or mb_0.",
    );
    super::if_rdma(patient, finding, |finding| {
        let renamed: Vec<_> = patient
            .rdma
            .iter()
            .map(|device| device.name.as_str())
            .filter(|name| is_renamed(name))
            .collect();
        let remedy = match patient
            .root
            .text(paths::NAMING_RULES)
            .is_some_and(|rules| rules.contains("NAME_KERNEL"))
        {
            true => "The rule for kernel names is in place, and takes effect at the next boot.",
            false => {
                "`rdma-agent doctor --fix udev-naming` keeps the kernel's names from the next boot on."
            }
        };
        match renamed[..] {
            [] => finding.see(Status::Pass, "udev has renamed no device"),
            _ => finding.fault(
                Status::Warn,
                format!("udev has renamed {}", renamed.join(", ")),
                remedy,
            ),
        }
    })
}
