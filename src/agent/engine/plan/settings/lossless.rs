//! Reports a port that has PFC, but not on the priority that its RoCE traffic gets.

use crate::agent::config::setting::SettingId;
use crate::agent::engine::plan::decision::{Decision, Expectation};
use crate::agent::engine::plan::nic::{Nic, Port};
use crate::agent::engine::plan::qos::dcb_of;
use crate::agent::engine::plan::setting::{Input, Setting};
use crate::types::usual_priority;

pub struct Lossless;

/// Judges the port as it is once this pass has written what the configuration manages.
fn plan_port(input: Input, nic: &Nic, port: &Port) -> Option<Decision> {
    let (settings, dcb) = (&nic.settings, dcb_of(input.snapshot, port)?);
    let dscp = settings.qos.dscp?.byte();
    let mask = settings
        .qos
        .pfc_mask()
        .filter(|_| settings.manages(SettingId::Pfc))
        .or(dcb.pfc.map(|pfc| pfc.enabled))?;
    let map = super::trust::wanted_map(settings)
        .filter(|_| settings.manages(SettingId::Trust))
        .unwrap_or(dcb.dscp_map.clone());
    let priority = map
        .iter()
        .find(|entry| entry.0 == dscp)
        .map_or(usual_priority(dscp), |entry| entry.1);
    // With PCP trust, the priority comes from a VLAN tag.
    if map.is_empty() || mask == 0 || mask & (1 << priority) != 0 {
        return None;
    }
    let why = format!(
        "DSCP {dscp} gets priority {priority}, and PFC is on for others; correct [qos] priority or pfc"
    );
    Some(
        Expectation::of_nic(&port.target, SettingId::Lossless, "within PFC")
            .unfixable("outside PFC")
            .with_note(why),
    )
}

impl Setting for Lossless {
    fn plan_nic(&self, input: Input, nic: &Nic) -> Vec<Decision> {
        nic.ethernet_ports()
            .filter_map(|port| plan_port(input, nic, port))
            .collect()
    }
}

#[test]
fn the_map_of_oracles_image_keeps_roce_within_pfc_and_ours_would_not() {
    use crate::agent::engine::tests::examples::{decisions, host};
    let mut snapshot = host(1);
    snapshot.dcb_mut(1).dscp_map = [(0, 1), (10, 0), (26, 5), (46, 6)].into();
    snapshot.dcb_mut(1).pfc.as_mut().unwrap().enabled = 0b10_0001;
    for setting in [SettingId::Lossless, SettingId::Trust, SettingId::Dcbx] {
        assert_eq!(decisions(&snapshot, "recipe = 'oci'", setting), []);
    }
    assert_eq!(
        decisions(&snapshot, "qos.dscp = 10", SettingId::Lossless).len(),
        1
    );
}
