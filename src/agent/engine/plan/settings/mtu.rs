//! Decides each NIC's MTU.

use super::link_state::has_address;
use crate::agent::config::Config;
use crate::agent::config::setting::SettingId;
use crate::agent::engine::memory::Memory;
use crate::agent::engine::plan::decision::Detail;
use crate::agent::engine::plan::decision::{Change, Decision, Expectation};
use crate::agent::engine::plan::nic::Nic;
use crate::agent::engine::plan::setting::{Captured, Input, Setting};
use crate::agent::engine::snapshot::Snapshot;
use crate::agent::engine::write::Write;
use crate::host::rdma::rdma_mtu;
use crate::sys::netlink::route::Family;

const DRIVER_DEFAULT: u32 = 1500;
const SMALLEST_FOR_IPV6: u32 = 1280;

pub struct Mtu;

fn is_met(nic: &Nic, wanted: u32) -> bool {
    nic.link.mtu == wanted || (nic.settings.link.keep_larger_mtu && nic.link.mtu > wanted)
}

impl Setting for Mtu {
    fn plan_nic(&self, input: Input, nic: &Nic) -> Vec<Decision> {
        let Some(wanted) = nic.settings.link.mtu.map(u32::from) else {
            return Vec::new();
        };
        let expected = Expectation::of_nic(&nic.target, SettingId::Mtu, wanted);
        if nic.link.infiniband {
            return vec![
                expected.not_applicable("an InfiniBand port's MTU comes from the subnet manager"),
            ];
        }
        let found = nic.link.mtu;
        if wanted < SMALLEST_FOR_IPV6 && has_address(input.snapshot, nic, Family::V6) {
            // No undo could bring the addresses back.
            return vec![expected.unfixable(found).with_note(format!(
                "not set, because an MTU below {SMALLEST_FOR_IPV6} deletes the NIC's IPv6 addresses"
            ))];
        }
        let mut decision = if is_met(nic, wanted) {
            expected.correct(found)
        } else if input.snapshot.memory.mtu.get(&nic.target.id) == Some(&wanted) {
            // Drift is hurting jobs already, so its repair does not wait for them.
            expected.change(
                found,
                Change::now([Write::Mtu(wanted)], [Write::Mtu(found)]),
            )
        } else {
            expected.change(
                found,
                Change::when_idle([Write::Mtu(wanted)], [Write::Mtu(found)]),
            )
        };
        if nic.settings.link.keep_larger_mtu {
            decision.detail = Some(Detail::AcceptsOthers);
        }
        let mut notes = Vec::new();
        if let Some(mtu) = rdma_mtu(wanted)
            && nic.is_roce()
        {
            notes.push(format!("RDMA MTU {mtu}"));
        }
        if let Some(file) = &input.snapshot.interface(nic.link.index).file_with_other_mtu {
            notes.push(format!("{file} sets another MTU"));
        }
        if !notes.is_empty() {
            decision.note = Some(notes.join("; "));
        }
        vec![decision]
    }

    fn remember(&self, input: Input, memory: &mut Memory) {
        for nic in &input.selection.managed {
            let configured = nic.settings.link.mtu.map(u32::from);
            let wanted = configured.filter(|_| nic.settings.manages(SettingId::Mtu));
            if let Some(wanted) = wanted.filter(|wanted| is_met(nic, *wanted)) {
                memory.mtu.insert(nic.target.id.clone(), wanted);
            } else if memory.mtu.get(&nic.target.id) != wanted.as_ref() {
                // If that value is configured again later, it is new again.
                memory.mtu.remove(&nic.target.id);
            }
        }
        for nic in &input.selection.others {
            if !input.config.file.nics.picks(&nic.names) {
                memory.mtu.remove(&nic.target.id);
            }
        }
        memory
            .mtu
            .retain(|id, _| input.selection.slots.contains_key(id));
    }

    fn capture(&self, _snapshot: &Snapshot, _config: &Config, nic: &Nic, keys: &mut Captured) {
        if nic.link.mtu != DRIVER_DEFAULT && !nic.link.infiniband {
            keys.set("link.mtu", nic.link.mtu);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::engine::plan::decision::{Timing, Verdict};
    use crate::agent::engine::tests::examples::{captured, decide, decisions, host};

    #[test]
    fn a_new_value_waits_for_jobs_and_drift_does_not() {
        let mut snapshot = host(1);
        let new = decide(&snapshot, "link.mtu = 4200", SettingId::Mtu);
        assert_eq!(
            new.change(),
            Some(&Change::when_idle([Write::Mtu(4200)], [Write::Mtu(1500)]))
        );
        snapshot.memory.mtu.insert("0000:01:00.0".into(), 4200);
        let drift = decide(&snapshot, "link.mtu = 4200", SettingId::Mtu);
        assert_eq!(drift.change().unwrap().timing, Timing::Now);
    }

    #[test]
    fn only_a_configured_and_managed_mtu_is_decided() {
        assert_eq!(
            decide(&host(1), "link.mtu = 1500", SettingId::Mtu).verdict,
            Verdict::Correct
        );
        assert_eq!(decisions(&host(1), "", SettingId::Mtu), []);
        assert_eq!(
            decisions(
                &host(1),
                "link.mtu = 4200\nunmanaged = ['link']",
                SettingId::Mtu
            ),
            []
        );
    }

    #[test]
    fn a_capture_leaves_out_the_drivers_default() {
        let mut snapshot = host(1);
        assert_eq!(captured(&snapshot), "");
        snapshot.link_mut("eth1").mtu = 9000;
        assert_eq!(captured(&snapshot), "link.mtu=9000");
    }
}
