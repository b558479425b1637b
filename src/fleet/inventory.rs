//! Writes a plan as an Ansible inventory, which the playbooks take beside the site's own. It does no I/O.

use super::plan::{Goal, Plan};

pub const HEADER: &str =
    "# Written by `rdma-agent fleet plan`. Give it to ansible-playbook as a second -i.";

pub fn inventory(plan: &Plan, goal: &Goal) -> String {
    let mut sections = vec![HEADER.to_owned()];
    let mut waves = Vec::new();
    for (number, wave) in (1..).zip(&plan.waves) {
        let name = format!("rdma_agent_wave_{number}");
        sections.push(format!(
            "[{name}]\n{}\n[{name}:vars]\nrdma_agent_wave={number}",
            wave.hosts.join("\n")
        ));
        waves.push(name);
    }
    // If a canary is down or has been changed since, the next of its kind takes its place.
    for (number, canary) in (1..).zip(&plan.canaries) {
        let name = format!("rdma_agent_kind_{number}");
        sections.push(format!(
            "[{name}]\n{}\n[{name}:vars]\nrdma_agent_kind={name}",
            canary.kin.join("\n")
        ));
    }
    sections.push(format!("[rdma_agent_plan:children]\n{}", waves.join("\n")));
    if let Goal::Version(target) = goal {
        let version = if target.version.has_revision() {
            target.version.to_string()
        } else {
            target.version.number().to_string()
        };
        let downgrade = if plan.has_downgrades { "True" } else { "False" };
        sections.push(format!("[rdma_agent_plan:vars]\nrdma_agent_version='{version}'\nrdma_agent_allow_downgrade={downgrade}"));
    }
    sections.join("\n\n") + "\n"
}
