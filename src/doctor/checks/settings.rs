//! Reports what `rdma-agent check` would, without waiting for vendor tools.

use crate::doctor::HostFacts;
use crate::engine::{self, Options, VendorTools};
use crate::types::{Finding, Status};

const WHY: &str =
    "One NIC with the wrong MTU, QoS, route or ARP setting stalls every job that uses it.";
const REMEDY: &str = "Run `rdma-agent apply`; `rdma-agent install` keeps the settings right.";

pub fn check(facts: &HostFacts) -> Finding {
    let mut finding = Finding::new("settings", WHY);
    let options = Options {
        vendor_tools: VendorTools::Skip,
        ..Options::default()
    };
    let checked = match &facts.config {
        Ok(config) => engine::check::check(facts.root, config, options),
        Err(error) => Err(error.clone()),
    };
    let report = match checked {
        Ok(report) => report,
        Err(error) => {
            let remedy = "`rdma-agent config check` shows the mistake.";
            finding.fault(Status::Fail, &error.message, remedy);
            return finding;
        }
    };
    for item in &report.items {
        match item.status {
            Status::Fail => finding.fault(item.status, item.complaint(), REMEDY),
            Status::Warn | Status::Unknown => finding.see(item.status, item.complaint()),
            Status::Pass | Status::NotApplicable => {}
        }
    }
    finding.or_else(Status::Pass, report.brief().trim_start_matches("ok: "))
}
