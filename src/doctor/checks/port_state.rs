use super::{Finding, NO_RDMA, Patient, Status};
use crate::config::glob;
use crate::host::rdma::{RdmaDevice, RdmaPort};

fn is_unused(patient: &Patient, device: &RdmaDevice, port: &RdmaPort) -> bool {
    let names = [
        Some(device.name.clone()),
        port.netdev.clone(),
        device.pci.as_ref().map(|pci| pci.address.to_string()),
    ];
    let names: Vec<_> = names.into_iter().flatten().collect();
    patient.config.as_ref().is_ok_and(|config| {
        let nics = &config.file.nics;
        glob::any_matches(&nics.exclude, &names)
            || nics
                .include
                .as_ref()
                .is_some_and(|include| !glob::any_matches(include, &names))
    })
}

pub fn check(patient: &Patient) -> Finding {
    let mut finding = Finding::new(
        "port-state",
        "NCCL skips a port that is not active, and a collective runs at the rate of its slowest link.",
    );
    let ports: Vec<_> = patient
        .rdma
        .iter()
        .flat_map(|device| device.ports.iter().map(move |port| (device, port)))
        .collect();
    let model = |device: &RdmaDevice, port: &RdmaPort| {
        (
            patient.root.text(format!(
                "{}/{}/board_id",
                crate::host::rdma::CLASS,
                device.name
            )),
            device.pci.as_ref().map(|pci| pci.device),
            port.link_layer.clone(),
        )
    };
    let models: Vec<_> = ports
        .iter()
        .map(|(device, port)| model(device, port))
        .collect();
    for (&(device, port), own) in ports.iter().zip(&models) {
        let name = format!("{}:{}", device.name, port.port);
        let alike = ports
            .iter()
            .zip(&models)
            .filter(|((_, other), model)| other.is_active() && *model == own);
        let fastest = alike.filter_map(|((_, other), _)| other.gigabits()).max();
        match (port.state.as_deref(), port.gigabits().zip(fastest)) {
            _ if is_unused(patient, device, port) => (),
            (None, _) => finding.see(
                Status::Unknown,
                format!("the state of {name} cannot be read"),
            ),
            (Some("ACTIVE"), Some((rate, best))) if rate < best => {
                finding.fault(
                    Status::Warn,
                    format!("{name} runs at {rate} Gb/s, and like ports at {best}"),
                    "Check its cable and the switch port's speed.",
                );
            }
            (Some("ACTIVE"), rate) => finding.see(
                Status::Pass,
                rate.map_or("ports are active".into(), |(rate, _)| {
                    format!("ports are active at {rate} Gb/s")
                }),
            ),
            (Some("INIT"), _) => finding.fault(
                Status::Fail,
                format!("{name} is INIT"),
                "Start the fabric's subnet manager.",
            ),
            (Some(state), _) => {
                let remedy = "Check the cable, the switch port and `rdma-agent port list`. Name an unused port in [nics] exclude.";
                finding.fault(Status::Fail, format!("{name} is {state}"), remedy);
            }
        }
    }
    finding.or_else(
        Status::NotApplicable,
        if ports.is_empty() {
            NO_RDMA
        } else {
            "the configuration selects no port"
        },
    )
}
