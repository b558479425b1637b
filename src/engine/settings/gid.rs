//! Reports each NIC's routable RoCE v2 GID, so that a move shows in the history.

use super::{Item, Nic, Setting, Survey};
use crate::host::gid;

pub struct Gid;

impl Setting for Gid {
    fn on_nic(&self, survey: &Survey, nic: &Nic) -> Vec<Item> {
        let has_address = survey
            .network
            .routing
            .as_ref()
            .is_some_and(|routing| !routing.addresses_of(nic.link.index).is_empty());
        let port = nic.target.rdma.first().filter(|_| {
            nic.is_roce() && has_address && nic.link.up && nic.settings.manages("link.gid")
        });
        let judge = |port| {
            let item = Item::new(&nic.target, "link.gid", "routable RoCE v2");
            match gid::Gid::preferred(survey.root, port, &nic.link.name) {
                Some(gid) => item
                    .judged(format!("index {}", gid.index), true)
                    .note(gid.address),
                None => item
                    .found("none")
                    .warn("no RoCE v2 GID matches the interface's address"),
            }
        };
        port.map(judge).into_iter().collect()
    }
}
