//! Reports the InfiniBand and EFA ports by their own state, since IPoIB is often down on purpose.

use crate::agent::config::setting::SettingId;
use crate::agent::engine::device::Device;
use crate::agent::engine::memory::Memory;
use crate::agent::engine::plan::decision::{Decision, Expectation};
use crate::agent::engine::plan::setting::{Input, Setting};
use crate::agent::engine::snapshot::FabricPort;

pub struct FabricPorts;

/// Those that the configuration picks, and that carry no management.
pub fn picked<'a>(input: Input<'a>) -> impl Iterator<Item = &'a FabricPort> {
    let is_management = move |port: &FabricPort| {
        port.netdev
            .as_ref()
            .is_some_and(|name| input.selection.management.netdevs.contains(name))
    };
    input
        .snapshot
        .fabric_ports
        .iter()
        .filter(move |port| input.config.file.nics.picks(&port.names) && !is_management(port))
}

fn expected(name: &str) -> Expectation {
    Expectation::new(
        Device::Detached(name.into()),
        SettingId::LinkState,
        "active",
    )
}

impl Setting for FabricPorts {
    fn plan_host(&self, input: Input) -> Vec<Decision> {
        let seen = &input.snapshot.memory.active_ports;
        let why = "check the cable, the switch port and the subnet manager";
        let mut decisions = Vec::from_iter(picked(input).map(|port| {
            match port.bad_state.as_ref().map(|state| state.to_lowercase()) {
                None => expected(&port.name).correct("active"),
                Some(state) if seen.contains_key(&port.name) => {
                    expected(&port.name).unfixable(state).with_note(why)
                }
                Some(state) => expected(&port.name).warn(
                    &state,
                    format!("{state}; it has never been active, so it counts as a spare; {why}"),
                ),
            }
        }));
        for (name, _) in gone(input) {
            decisions.push(
                expected(name)
                    .unfixable("gone")
                    .with_note("check its driver and dmesg, or add it to [nics] exclude"),
            );
        }
        decisions
    }

    fn remember(&self, input: Input, memory: &mut Memory) {
        let seen = &input.snapshot.memory.active_ports;
        let here =
            picked(input).filter(|port| port.bad_state.is_none() || seen.contains_key(&port.name));
        memory.active_ports = here
            .map(|port| (&port.name, &port.names))
            .chain(gone(input))
            .map(|(name, names)| (name.clone(), names.clone()))
            .collect();
    }
}

/// The ports that were active, and are here under none of their names, nor held by a pod or a guest.
fn gone<'a>(input: Input<'a>) -> impl Iterator<Item = (&'a String, &'a Vec<String>)> {
    let snapshot = input.snapshot;
    let is_somewhere = |name: &String| {
        snapshot.functions_in_use_elsewhere.contains(name)
            || snapshot
                .fabric_ports
                .iter()
                .any(|port| port.names.contains(name))
            || snapshot.rdma_ports.iter().any(|port| port.device == *name)
    };
    snapshot
        .memory
        .active_ports
        .iter()
        .filter(move |(_, names)| {
            input.config.file.nics.picks(names) && !names.iter().any(is_somewhere)
        })
}

#[test]
fn a_port_that_was_active_fails_once_it_is_down_or_gone() {
    use crate::agent::engine::plan::Verdict;
    use crate::agent::engine::tests::examples::{decisions, host, remember};
    let mut snapshot = host(0);
    let verdict_with =
        |state: Option<&str>, snapshot: &mut crate::agent::engine::snapshot::Snapshot| {
            snapshot.fabric_ports = vec![FabricPort {
                name: "mlx5_9".into(),
                netdev: None,
                names: vec!["mlx5_9".into()],
                bad_state: state.map(Into::into),
            }];
            remember(snapshot, "");
            decisions(snapshot, "", SettingId::LinkState)
                .remove(0)
                .verdict
        };
    let verdicts =
        [Some("DOWN"), None, Some("INIT")].map(|state| verdict_with(state, &mut snapshot));
    assert_eq!(
        verdicts,
        [Verdict::Warn, Verdict::Correct, Verdict::Unfixable]
    );
    snapshot.fabric_ports.clear();
    assert_eq!(
        decisions(&snapshot, "", SettingId::LinkState)[0].found,
        "gone"
    );
    assert_eq!(
        decisions(&snapshot, "nics.exclude = ['mlx5_9']", SettingId::LinkState),
        []
    );
}
