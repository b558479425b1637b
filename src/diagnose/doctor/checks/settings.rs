//! Reports what `rdma-agent check` would, without waiting for vendor tools.

use crate::agent::change::InForce;
use crate::agent::check;
use crate::agent::engine::{Options, VendorTools};
use crate::diagnose::doctor::HostFacts;
use crate::types::{Finding, Status, paths};

const WHY: &str =
    "One NIC with the wrong MTU, QoS, route or ARP setting stalls every job that uses it.";
const REMEDY: &str = "Run `rdma-agent apply`; `rdma-agent install` keeps the settings right.";

const WITHOUT_THE_AGENT: &str = "This host does not run rdma-agent, so these only differ from what \
    it would set. `rdma-agent install --dry-run` shows its changes.";

/// Whether anybody has asked for our settings on this host, by a file or by running the agent.
fn has_asked_for_settings(facts: &HostFacts) -> bool {
    let has_file = facts
        .config
        .as_ref()
        .is_ok_and(|config| config.origin.is_some());
    has_file
        || facts.root.exists(paths::STATUS)
        || (facts.root.exists(paths::MEMORY) && facts.root.exists(paths::CHECKER))
}

pub fn check(facts: &HostFacts) -> Finding {
    let mut finding = Finding::new("settings", WHY);
    let options = Options {
        vendor_tools: VendorTools::Skip,
        ..Options::default()
    };
    let config = match &facts.config {
        Ok(config) => config,
        Err(error) => {
            let remedy = "`rdma-agent config check` shows the mistake.";
            finding.fault(Status::Fail, &error.message, remedy);
            return finding;
        }
    };
    let is_in_force =
        InForce::read(facts.root).is_ok_and(|in_force| in_force.config.digest() == config.digest());
    let report = match check::check(facts.root, Some(config).filter(|_| !is_in_force), options) {
        Ok(report) => report,
        Err(error) => {
            finding.see(Status::Unknown, error.message);
            return finding;
        }
    };
    let has_asked = has_asked_for_settings(facts);
    let mut items = report.items.clone();
    items.sort_by_key(|item| (item.action.is_some(), item.nic.is_none()));
    for item in &items {
        match item.status {
            // A dead rail has no action, and fails on any host.
            Status::Fail if !has_asked && item.action.is_some() => {
                finding.fault(Status::Warn, item.complaint(), WITHOUT_THE_AGENT);
            }
            Status::Fail => finding.fault(
                item.status,
                item.complaint(),
                item.remedy().unwrap_or(REMEDY),
            ),
            Status::Warn | Status::Unknown => finding.see(item.status, item.complaint()),
            Status::Pass | Status::NotApplicable => {}
        }
    }
    finding.or_else(Status::Pass, report.brief().trim_start_matches("ok: "))
}
