//! Decides DCQCN's parameters, and the priorities that it is on for.

use crate::agent::config::Config;
use crate::agent::config::schema::NicSettings;
use crate::agent::config::setting::SettingId;
use crate::agent::config::values::{Algorithm, DcqcnParameter};
use crate::agent::engine::options::Lane;
use crate::agent::engine::plan::decision::{Change, Decision, Expectation, Verdict};
use crate::agent::engine::plan::nic::{Nic, Port};
use crate::agent::engine::plan::setting::{Captured, Input, Setting};
use crate::agent::engine::snapshot;
use crate::agent::engine::snapshot::{Reading, Snapshot};
use crate::agent::engine::write::Write;
use crate::types::text;

pub struct Dcqcn;

/// The priorities that DCQCN must be on for. They are RoCE's unless the configuration lists some.
pub fn dcqcn_priorities(settings: &NicSettings) -> Vec<u8> {
    if let Some(listed) = &settings.congestion.priorities {
        return listed.iter().map(|priority| priority.byte()).collect();
    }
    if settings.congestion.algorithm == Algorithm::Unmanaged {
        return Vec::new();
    }
    Vec::from_iter(settings.qos.mapped_roce_priority())
}

/// OFED's files that turn it on, for the sending and the receiving side.
pub fn dcqcn_enable_files(priorities: &[u8]) -> Vec<String> {
    let mut files = Vec::new();
    for priority in priorities {
        files.push(format!("roce_rp/enable/{priority}"));
        files.push(format!("roce_np/enable/{priority}"));
    }
    files
}

/// The configured parameters, with their values.
pub fn dcqcn_parameters(settings: &NicSettings) -> Vec<(DcqcnParameter, u32)> {
    let section = &settings.congestion;
    let mut parameters = Vec::new();
    if let Some(dscp) = section.cnp_dscp {
        parameters.push((DcqcnParameter::CNP_DSCP, dscp.get()));
    }
    if let Some(priority) = section.cnp_priority {
        parameters.push((DcqcnParameter::CNP_PRIORITY, priority.get()));
    }
    parameters.extend(section.dcqcn.clone());
    parameters
}

fn write_of(parameter: DcqcnParameter, value: u32) -> Write {
    Write::Dcqcn {
        ofed: parameter.ofed.into(),
        debugfs: parameter.debugfs.into(),
        value,
    }
}

fn plan_parameter(
    port: &Port,
    state: &snapshot::Dcqcn,
    parameter: DcqcnParameter,
    wanted: u32,
) -> Decision {
    let expected = Expectation::of_nic(&port.target, SettingId::Dcqcn(parameter.name()), wanted);
    if let Some(why) = port.why_no_firmware_settings() {
        return expected.not_applicable(why);
    }
    if let Reading::Unsupported(why) = state.get(parameter.ofed) {
        // A bond has one RDMA device, and only that member has the folder.
        if port.target.rdma.is_empty() {
            return expected.not_applicable("the port has no RDMA device of its own");
        }
        return expected.warn("", format!("{why}; is debugfs mounted?"));
    }
    let write = |value| write_of(parameter, value);
    expected.judge(state.get(parameter.ofed), |expected, found| {
        if parameter == DcqcnParameter::CNP_PRIORITY && state.cnp_copies_priority {
            // Writing the priority ends that mode.
            let undo = [
                write(*found),
                write_of(DcqcnParameter::CNP_PRIORITY_MODE, 1),
            ];
            return expected.change("the packet's", Change::now([write(wanted)], undo));
        }
        expected.compare(*found, wanted, write)
    })
}

/// It is only ever turned on, since other priorities may carry someone else's RoCE traffic.
fn plan_priorities(port: &Port, state: &snapshot::Dcqcn, priorities: &[u8]) -> Decision {
    let wanted = format!("on for {}", text::join(priorities, ","));
    let expected = Expectation::of_nic(&port.target, SettingId::DcqcnPriorities, &wanted);
    if let Some(why) = port.why_no_firmware_settings() {
        return expected.not_applicable(why);
    }
    if !state.has_ofed {
        return expected.not_applicable(
            "only OFED's driver can switch it; the firmware's ROCE_CC_PRIO_MASK decides",
        );
    }
    let mut off = Vec::new();
    for file in dcqcn_enable_files(priorities) {
        match state.get(&file) {
            Reading::Value(0) => off.push(file),
            Reading::Value(_) => {}
            unread => return expected.unread(unread),
        }
    }
    if off.is_empty() {
        return expected.correct(wanted);
    }
    let set_all = |value| -> Vec<Write> {
        off.iter()
            .map(|file| Write::Dcqcn {
                ofed: file.clone(),
                debugfs: String::new(),
                value,
            })
            .collect()
    };
    expected.change(
        format!("off in {}", off.join(", ")),
        Change::now(set_all(1), set_all(0)),
    )
}

impl Setting for Dcqcn {
    fn lane(&self) -> Lane {
        Lane::Tools
    }

    fn plan_nic(&self, input: Input, nic: &Nic) -> Vec<Decision> {
        let priorities = dcqcn_priorities(&nic.settings);
        let mut decisions = Vec::new();
        for port in nic.ethernet_ports() {
            let state = &input.snapshot.interface(port.link.index).dcqcn;
            if !priorities.is_empty() {
                decisions.push(plan_priorities(port, state, &priorities));
            }
            for (parameter, value) in dcqcn_parameters(&nic.settings) {
                let mut decision = plan_parameter(port, state, parameter, value);
                // Secure Boot closes debugfs for good, which must not fail every host with a recipe.
                if state.get(parameter.ofed).if_unreachable().is_some()
                    && nic.settings.congestion.algorithm == Algorithm::Auto
                {
                    decision.verdict = Verdict::Warn;
                }
                decisions.push(decision);
            }
        }
        decisions
    }

    fn capture(&self, snapshot: &Snapshot, _config: &Config, nic: &Nic, keys: &mut Captured) {
        let Some(port) = nic.first_adapter() else {
            return;
        };
        let state = &snapshot.interface(port.link.index).dcqcn;
        let mut set_if_tuned = |section: &str, parameter: DcqcnParameter| {
            if let Reading::Value(value) = *state.get(parameter.ofed)
                && value != parameter.default
            {
                keys.set(&format!("{section}.{parameter}"), value);
            }
        };
        for parameter in DcqcnParameter::TUNABLE {
            set_if_tuned("congestion.dcqcn", parameter);
        }
        set_if_tuned("congestion", DcqcnParameter::CNP_DSCP);
        if !state.cnp_copies_priority {
            set_if_tuned("congestion", DcqcnParameter::CNP_PRIORITY);
        }
        let is_on =
            |priority: &u8| *state.get(&format!("roce_rp/enable/{priority}")) == Reading::Value(1);
        let priorities: Vec<u8> = (0..8).filter(is_on).collect();
        // Drivers start with all of them or none.
        if (1..8).contains(&priorities.len()) {
            keys.set("congestion.priorities", priorities);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::engine::tests::examples::{captured, decide, host, writes};

    #[test]
    fn only_the_sides_that_are_off_are_turned_on_and_only_with_ofed() {
        let mut snapshot = host(1);
        let config = "qos.dscp = 26\ncongestion.algorithm = 'dcqcn'";
        assert_eq!(
            decide(&snapshot, config, SettingId::DcqcnPriorities).verdict,
            Verdict::NotApplicable
        );
        let state = &mut snapshot.rail_mut(1).dcqcn;
        state.has_ofed = true;
        state
            .values
            .insert("roce_rp/enable/3".into(), Reading::Value(1));
        state
            .values
            .insert("roce_np/enable/3".into(), Reading::Value(0));
        let write = Write::Dcqcn {
            ofed: "roce_np/enable/3".into(),
            debugfs: String::new(),
            value: 1,
        };
        assert_eq!(
            writes(&snapshot, config, SettingId::DcqcnPriorities),
            [write]
        );
    }

    #[test]
    fn it_is_turned_on_for_the_priority_that_the_map_gives_roce() {
        let text = "congestion.algorithm = 'dcqcn'\nqos = { dscp = 26, dscp_map = { 26 = 5 } }";
        let settings = Config::parse(text, None).unwrap().base;
        assert_eq!(dcqcn_priorities(&settings), [5]);
    }

    #[test]
    fn a_cnp_priority_that_is_idle_is_not_correct() {
        let mut snapshot = host(1);
        let (priority, mode) = (
            DcqcnParameter::CNP_PRIORITY,
            DcqcnParameter::CNP_PRIORITY_MODE,
        );
        let state = &mut snapshot.rail_mut(1).dcqcn;
        state.values.insert(priority.ofed.into(), Reading::Value(5));
        state.cnp_copies_priority = true;
        let setting = SettingId::Dcqcn("cnp_priority");
        let decision = decide(&snapshot, "congestion.cnp_priority = 5", setting);
        let undo = [write_of(priority, 5), write_of(mode, 1)];
        assert_eq!(
            decision.change(),
            Some(&Change::now([write_of(priority, 5)], undo))
        );
        assert_eq!(captured(&snapshot), "");
    }

    #[test]
    fn a_parameter_is_named_and_captured_by_its_key() {
        let mut snapshot = host(1);
        let values = &mut snapshot.rail_mut(1).dcqcn.values;
        values.insert(DcqcnParameter::CNP_PRIORITY.ofed.into(), Reading::Value(7));
        let decision = decide(
            &snapshot,
            "congestion.cnp_priority = 6",
            SettingId::Dcqcn("cnp_priority"),
        );
        assert_eq!(
            decision.subject.to_string(),
            "eth1 congestion.dcqcn.cnp_priority"
        );
        assert_eq!(decision.found, "7");
        assert_eq!(captured(&snapshot), "congestion.cnp_priority=7");
    }
}
