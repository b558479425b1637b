use super::{Finding, Patient, Status, governor::CPUS};

pub fn check(patient: &Patient) -> Finding {
    let finding = Finding::new(
        "hyperthreading",
        "Two polling threads on one core halve each other's speed, which shows in latency tests.",
    );
    let of_siblings = || {
        patient
            .root
            .text(format!("{CPUS}/cpu0/topology/thread_siblings_list"))
            .map(|list| list.contains([',', '-']))
    };
    super::if_rdma(patient, finding, |finding| {
        match patient
            .root
            .text(format!("{CPUS}/smt/active"))
            .map(|active| active == "1")
            .or_else(of_siblings)
        {
            Some(true) => finding.fault(
                Status::Warn,
                "it is on",
                "Give each polling thread a core of its own, or turn it off in the BIOS.",
            ),
            Some(false) => finding.see(Status::Pass, "it is off"),
            None => finding.see(Status::Unknown, "the CPUs' topology cannot be read"),
        }
    })
}
