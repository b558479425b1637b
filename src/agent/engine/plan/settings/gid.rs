//! Reports each NIC's routable RoCE v2 GID, so that a move shows in the history.

use crate::agent::config::setting::SettingId;
use crate::agent::engine::plan::decision::{Decision, Expectation};
use crate::agent::engine::plan::nic::Nic;
use crate::agent::engine::plan::setting::{Input, Setting};

pub struct Gid;

impl Setting for Gid {
    fn plan_nic(&self, input: Input, nic: &Nic) -> Vec<Decision> {
        // It is read only for a RoCE NIC that is up and has an address.
        let Some(found) = input.snapshot.interface(nic.link.index).gid.value() else {
            return Vec::new();
        };
        let expected = Expectation::of_nic(&nic.target, SettingId::Gid, "routable RoCE v2");
        vec![match found {
            Some(gid) => expected
                .correct(format!("index {}", gid.index))
                .with_note(gid.address),
            None => expected.warn("none", "no RoCE v2 GID matches the interface's address"),
        }]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::engine::plan::decision::Verdict;
    use crate::agent::engine::snapshot::Reading;
    use crate::agent::engine::tests::examples::{decide, host};

    #[test]
    fn the_index_is_shown_and_its_absence_is_a_warning() {
        let mut snapshot = host(1);
        assert_eq!(decide(&snapshot, "", SettingId::Gid).found, "index 3");
        snapshot.rail_mut(1).gid = Reading::Value(None);
        assert_eq!(decide(&snapshot, "", SettingId::Gid).verdict, Verdict::Warn);
    }
}
