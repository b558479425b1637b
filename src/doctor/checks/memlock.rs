use super::{Finding, Patient, Status};
use crate::host::memlock::{self, Setting, is_unlimited};

/// Jobs inherit the limit of what starts them.
const LAUNCHERS: [&str; 5] = ["slurmd", "pbs_mom", "containerd", "dockerd", "crio"];
const REMEDY: &str = "`rdma-agent doctor --fix memlock` lifts both limits for new logins and for services started afterwards.";

pub fn check(patient: &Patient) -> Finding {
    let (root, finding) = (
        patient.root,
        Finding::new(
            "memlock",
            "RDMA pins the memory that it registers, and registration fails beyond the limit.",
        ),
    );
    super::if_rdma(patient, finding, |finding| {
        let mut judge = |who: &str, setting: Option<Setting>| match setting {
            Some(setting) if is_unlimited(&setting.value) => {
                finding.see(Status::Pass, format!("{who}: {setting}"))
            }
            Some(setting) => finding.fault(Status::Warn, format!("{who}: {setting}"), REMEDY),
            None if !root.exists("/etc") => finding.see(Status::Unknown, "the capture has no /etc"),
            None => finding.fault(
                Status::Warn,
                format!("{who}: not raised above the default of at most 8 MiB"),
                REMEDY,
            ),
        };
        ["soft", "hard"]
            .into_iter()
            .for_each(|kind| judge("logins", memlock::of_logins(root, kind)));
        let launchers = memlock::of_running(root, &LAUNCHERS);
        if launchers.is_empty() || launchers.iter().any(|(_, limit)| !is_unlimited(limit)) {
            judge("services", memlock::of_services(root));
        }
        for (name, limit) in launchers {
            match is_unlimited(&limit) {
                true => finding.see(Status::Pass, format!("{name} runs without a limit")),
                false => finding.fault(
                    Status::Warn,
                    format!("{name} runs with a limit of {limit} bytes"),
                    format!("Restart {name} once its limit is lifted."),
                ),
            }
        }
    })
}
