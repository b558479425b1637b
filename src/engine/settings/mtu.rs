use super::{Captured, Item, Nic, Setting, Survey, key};
use crate::engine::{suspects, write::Write};
use crate::host::rdma::rdma_mtu;

const DRIVER_DEFAULT: u32 = 1500;

pub struct Mtu;

impl Setting for Mtu {
    fn on_nic(&self, survey: &Survey, nic: &Nic) -> Vec<Item> {
        let Some(wanted) = nic.settings.link.mtu.map(|mtu| mtu.get()) else {
            return Vec::new();
        };
        let item = Item::new(&nic.target, "link.mtu", wanted);
        if nic.link.infiniband {
            return vec![
                item.not_applicable("an InfiniBand port's MTU comes from the subnet manager"),
            ];
        }
        let found = nic.link.mtu;
        let is_newly_configured = survey.memory.mtu.get(&nic.target.id) != Some(&wanted);
        let item = item
            .found(found)
            .fixed_by([Write::Mtu(wanted)], [Write::Mtu(found)])
            .disruptive(is_newly_configured);
        let rdma = rdma_mtu(wanted)
            .filter(|_| nic.is_roce())
            .map(|mtu| format!("RDMA MTU {mtu}"));
        let rival = (found != wanted)
            .then(|| suspects::file_with_other_mtu(survey.root, &nic.link.name, wanted))
            .flatten();
        let notes: Vec<_> = rdma
            .into_iter()
            .chain(rival.map(|file| format!("{file} sets another MTU")))
            .collect();
        vec![if notes.is_empty() {
            item
        } else {
            item.note(notes.join("; "))
        }]
    }

    fn capture(&self, _survey: &Survey, nic: &Nic) -> Captured {
        (nic.link.mtu != DRIVER_DEFAULT && !nic.link.infiniband)
            .then(|| key("link.mtu", nic.link.mtu))
            .into_iter()
            .collect()
    }
}
