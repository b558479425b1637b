use super::{Finding, Patient, Status};
use crate::engine::{self, Options};

pub fn check(patient: &Patient) -> Finding {
    let mut finding = Finding::new(
        "settings",
        "One NIC with the wrong MTU, QoS, route or ARP setting stalls every job that uses it.",
    );
    let options = Options {
        in_a_hurry: true,
        ..Options::default()
    };
    let report = match patient
        .config
        .clone()
        .and_then(|config| engine::check::check(patient.root, &config, options))
    {
        Ok(report) => report,
        Err(error) => {
            finding.fault(
                Status::Fail,
                &error.message,
                "`rdma-agent config check` shows the mistake.",
            );
            return finding;
        }
    };
    for item in report
        .items
        .iter()
        .filter(|item| item.status > Status::Pass)
    {
        match item.status {
            Status::Fail => finding.fault(
                item.status,
                item.complaint(),
                "Run `rdma-agent apply`; `rdma-agent install` keeps the settings right.",
            ),
            _ => finding.see(item.status, item.complaint()),
        }
    }
    finding.or_else(Status::Pass, report.brief().trim_start_matches("ok: "))
}
