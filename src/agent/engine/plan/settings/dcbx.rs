//! Decides who sets PFC and ETS: the host, or the firmware in talks with the switch.

use crate::agent::config::setting::SettingId;
use crate::agent::config::values::DcbxOwner;
use crate::agent::engine::plan::decision::{Decision, Expectation};
use crate::agent::engine::plan::nic::{Nic, Port};
use crate::agent::engine::plan::qos::{self, judge_dcb};
use crate::agent::engine::plan::setting::{Input, Setting};
use crate::agent::engine::write::Write;
use crate::host::driver::QosWrite;
use crate::sys::netlink::dcb::{DCBX_FIRMWARE, DCBX_HOST, DCBX_IEEE};
use crate::types::text;

pub struct Dcbx;

fn mode_for(owner: DcbxOwner, found_mode: u8) -> u8 {
    match owner {
        DcbxOwner::Host => found_mode & !DCBX_FIRMWARE | DCBX_HOST | DCBX_IEEE,
        DcbxOwner::Firmware => 0,
    }
}

/// The writes after which the mode reads as `mode` again.
fn undo(mode: u8) -> Vec<Write> {
    if mode & (DCBX_HOST | DCBX_FIRMWARE) != 0 {
        return vec![Write::Dcbx(mode)];
    }
    // mlx5 refuses a mode without the host's bit. It takes 0 to drop that bit and keep the others.
    if mode & DCBX_IEEE != 0 {
        return vec![Write::Dcbx(0)];
    }
    vec![Write::Dcbx(mode | DCBX_HOST), Write::Dcbx(0)]
}

fn judge(port: &Port, expected: Expectation, mode: u8, wanted: DcbxOwner) -> Decision {
    let found = if qos::is_the_hosts(mode) {
        DcbxOwner::Host
    } else {
        DcbxOwner::Firmware
    };
    if found == wanted {
        return expected.correct(text::name_of(found));
    }
    if let Some(hint) = &port.driver.qos.firmware_dcbx_hint {
        return expected.unfixable(text::name_of(found)).with_note(hint);
    }
    let writes = vec![Write::Dcbx(mode_for(wanted, mode))];
    let change = qos::change(port, QosWrite::Dcbx, writes, undo(mode));
    expected.change(text::name_of(found), change)
}

impl Setting for Dcbx {
    fn plan_nic(&self, input: Input, nic: &Nic) -> Vec<Decision> {
        let Some(wanted) = nic.settings.qos.effective_dcbx() else {
            return Vec::new();
        };
        let mut decisions = Vec::new();
        for port in nic.ethernet_ports() {
            let expected =
                Expectation::of_nic(&port.target, SettingId::Dcbx, text::name_of(wanted));
            decisions.push(judge_dcb(
                input.snapshot,
                port,
                expected,
                |dcb| dcb.dcbx,
                |expected, mode| judge(port, expected, mode, wanted),
            ));
        }
        decisions
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::engine::plan::decision::Verdict;
    use crate::agent::engine::snapshot::Reading;
    use crate::agent::engine::tests::examples::{decide, host, writes};

    #[test]
    fn any_qos_key_takes_dcbx_from_the_firmware() {
        assert_eq!(
            writes(&host(1), "qos.pfc = [3]", SettingId::Dcbx),
            [Write::Dcbx(0x0d)]
        );
        assert_eq!(
            decide(&host(1), "qos.dcbx = 'firmware'", SettingId::Dcbx).verdict,
            Verdict::Correct
        );
    }

    #[test]
    fn the_undo_gives_back_the_very_mode_that_was_found() {
        let undo_from = |mode, owner| {
            let mut snapshot = host(1);
            snapshot.dcb_mut(1).dcbx = Some(mode);
            decide(&snapshot, &format!("qos.dcbx = '{owner}'"), SettingId::Dcbx)
                .change()
                .unwrap()
                .undo
                .clone()
        };
        assert_eq!(undo_from(0x05, "firmware"), [Write::Dcbx(0x05)]);
        assert_eq!(undo_from(0x0a, "host"), [Write::Dcbx(0x0a)]);
        assert_eq!(undo_from(0x0c, "host"), [Write::Dcbx(0)]);
        assert_eq!(undo_from(0x04, "host"), [Write::Dcbx(0x05), Write::Dcbx(0)]);
    }

    #[test]
    fn firmware_that_keeps_dcbx_is_not_written_to() {
        for (driver, mode, hint) in [("ice", 0x0a, "fw-lldp-agent"), ("bnxt_en", 0x08, "NVRAM")] {
            let mut snapshot = host(1);
            snapshot.set_driver(1, driver);
            snapshot.dcb_mut(1).dcbx = Some(mode);
            for setting in [SettingId::Dcbx, SettingId::Trust, SettingId::Pfc] {
                let decision = decide(&snapshot, "recipe = 'lossless'", setting);
                assert_eq!(decision.verdict, Verdict::Unfixable);
                assert!(decision.note.unwrap().contains(hint));
            }
        }
    }

    #[test]
    fn a_driver_without_dcb_is_unknown_on_a_physical_roce_port_only() {
        let mut snapshot = host(1);
        snapshot.hardware_mut("eth1").is_mellanox = false;
        snapshot.rail_mut(1).dcb = Reading::Unsupported("the driver has no DCB".into());
        assert_eq!(
            decide(&snapshot, "qos.pfc = [3]", SettingId::Dcbx).verdict,
            Verdict::Unknown
        );
        snapshot.hardware.clear();
        assert_eq!(
            decide(&snapshot, "qos.pfc = [3]", SettingId::Dcbx).verdict,
            Verdict::NotApplicable
        );
    }

    #[test]
    fn a_failed_read_is_unknown_and_a_virtual_function_is_left_alone() {
        let mut snapshot = host(1);
        snapshot.rail_mut(1).dcb = Reading::Failed("busy".into());
        assert_eq!(
            decide(&snapshot, "qos.pfc = [3]", SettingId::Dcbx).verdict,
            Verdict::Unknown
        );
        snapshot.hardware_mut("eth1").is_virtual_function = true;
        assert_eq!(
            decide(&snapshot, "qos.pfc = [3]", SettingId::Dcbx).verdict,
            Verdict::NotApplicable
        );
    }
}
