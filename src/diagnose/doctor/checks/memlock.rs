//! Checks the limit on locked memory for logins, services and running job launchers.

use crate::diagnose::doctor::facts::{HostFacts, NO_RDMA};
use crate::host::memlock::{self, Setting, is_unlimited};
use crate::sys::Root;
use crate::types::{Finding, Status};

const WHY: &str =
    "RDMA pins the memory that it registers, and registration fails beyond the limit.";
const REMEDY: &str = "`rdma-agent doctor --fix memlock` lifts both limits \
                      for new logins and for services started afterwards.";
/// Jobs inherit the limit of what starts them.
const LAUNCHERS: [&str; 5] = ["slurmd", "pbs_mom", "containerd", "dockerd", "crio"];

fn judge(root: &Root, who: &str, setting: Option<Setting>, finding: &mut Finding) {
    match setting {
        Some(setting) if is_unlimited(&setting.value) => {
            finding.see(Status::Pass, format!("{who}: {setting}"));
        }
        Some(setting) => finding.fault(Status::Warn, format!("{who}: {setting}"), REMEDY),
        None if !root.exists("/etc") => finding.see(Status::Unknown, "the capture has no /etc"),
        None => {
            let evidence = format!("{who}: not raised above the default of at most 8 MiB");
            finding.fault(Status::Warn, evidence, REMEDY);
        }
    }
}

pub fn check(facts: &HostFacts) -> Finding {
    let root = facts.root;
    let mut finding = Finding::new("memlock", WHY);
    if !facts.has_rdma() {
        return finding.or_else(Status::NotApplicable, NO_RDMA);
    }
    for kind in ["soft", "hard"] {
        judge(root, "logins", memlock::of_logins(root, kind), &mut finding);
    }
    // The default for services does not matter if every launcher has lifted its own limit.
    let launchers = memlock::of_running(root, &LAUNCHERS);
    if launchers.is_empty() || launchers.iter().any(|(_, limit)| !is_unlimited(limit)) {
        judge(root, "services", memlock::of_services(root), &mut finding);
    }
    for (name, limit) in launchers {
        if is_unlimited(&limit) {
            finding.see(Status::Pass, format!("{name} runs without a limit"));
        } else {
            finding.fault(
                Status::Warn,
                format!("{name} runs with a limit of {limit} bytes"),
                format!("Restart {name} once its limit is lifted."),
            );
        }
    }
    finding
}
