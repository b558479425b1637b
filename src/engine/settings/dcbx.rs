//! Who decides PFC and ETS: the host, or the firmware in talks with the switch.

use super::{Item, Nic, Setting, Survey};
use crate::config::values::DcbxOwner;
use crate::engine::write::Write;
use crate::sys::netlink::dcb::{DCBX_HOST, DCBX_IEEE};
use crate::types::text::name_of;

pub struct Dcbx;

impl Setting for Dcbx {
    fn on_nic(&self, survey: &Survey, nic: &Nic) -> Vec<Item> {
        let Some(wanted) = nic.settings.qos.effective_dcbx() else {
            return Vec::new();
        };
        let judge = |item: Item, mode: u8| {
            let found = if mode & DCBX_HOST == 0 {
                DcbxOwner::Firmware
            } else {
                DcbxOwner::Host
            };
            let write = |owner| match owner {
                DcbxOwner::Host => [Write::Dcbx(mode & !LLD_MANAGED | DCBX_HOST | DCBX_IEEE)],
                DcbxOwner::Firmware => [Write::Dcbx(0)],
            };
            item.found(name_of(found))
                .fixed_by(write(wanted), write(found))
        };
        nic.ethernet_ports()
            .map(|port| {
                port.judge_dcb(
                    survey.root,
                    Item::new(&port.target, "qos.dcbx", name_of(wanted)),
                    |dcb| dcb.dcbx,
                    judge,
                )
            })
            .collect()
    }
}

/// Excludes the host bit; drivers refuse a mode that has both.
const LLD_MANAGED: u8 = 0x02;
