//! Turns what the ledger holds into a valid configuration, and lists the lines that do not fit
//! into one. It does no I/O.

use super::effect::Reason;
use super::ledger::{Held, Ledger, Listed, covers};
use crate::agent::config::draft::Draft;
use serde_json::Value;
use std::collections::BTreeMap;

/// mlx5 swaps the first two classes until it is told otherwise.
const MLX5_DEFAULT_CLASSES: [usize; 8] = [1, 0, 2, 3, 4, 5, 6, 7];

/// The keys of the ledger that are no keys of the configuration as they stand.
const PARTS: [&str; 6] = [
    "qos.pfc",
    "qos.ets",
    "qos.dscp_map",
    "ecn",
    "tos",
    "roce_version",
];

type ByKey<'a> = BTreeMap<&'a str, &'a Held>;

/// One section in the making.
struct Section<'a> {
    own: &'a ByKey<'a>,
    /// Its own values, over those of the sections that cover it.
    all: ByKey<'a>,
    values: &'a mut BTreeMap<String, Value>,
    listed: &'a mut Listed,
}

pub fn draft(ledger: &Ledger, listed: &mut Listed) -> Draft {
    let mut draft = Draft::default();
    for nics in &ledger.sections {
        let (mut own, mut all) = (ByKey::new(), ByKey::new());
        // Every NIC's value counts least, then a glob's, and the section's own most.
        let rank = |held: &&Held| (held.nics == *nics, !held.nics.is_every());
        for (key, holders) in &ledger.held {
            let applies = |held: &&Held| held.nics.is_every() || covers(&held.nics, nics);
            let Some(held) = holders.iter().filter(applies).max_by_key(rank) else {
                continue;
            };
            all.insert(key, held);
            if held.nics == *nics {
                own.insert(key, held);
            }
        }
        let name = Some(nics.pattern.as_str()).filter(|_| !nics.is_every());
        let mut section = Section {
            own: &own,
            all,
            values: draft.values_of(name),
            listed,
        };
        section.fill();
    }
    draft
}

impl<'a> Section<'a> {
    fn fill(&mut self) {
        for (key, held) in self.own {
            if let Some(value) = &held.value
                && !PARTS.iter().any(|part| key.starts_with(part))
            {
                self.values.insert((*key).into(), value.clone());
            }
        }
        self.pfc();
        self.ets();
        self.dscp_map();
        self.ecn();
        self.tos();
    }

    fn value(&self, key: &str) -> Option<&'a Value> {
        self.all.get(key)?.value.as_ref()
    }

    fn eight(&self, key: &str) -> Vec<Option<&'a Value>> {
        let element = |index| self.value(&format!("{key}.{index}"));
        (0..8).map(element).collect()
    }

    fn sets(&self, group: &str) -> bool {
        self.own.keys().any(|key| key.starts_with(group))
    }

    /// Whether a line may have set a part of the group to something unknown.
    fn is_unsettled(&self, group: &str) -> bool {
        let mut entries = self.all.iter();
        entries.any(|(key, held)| {
            held.value.is_none() && (key.starts_with(group) || group.starts_with(key))
        })
    }

    fn leave_out(&mut self, group: &str, reason: Reason) {
        for (key, held) in self.own {
            if key.starts_with(group) && held.value.is_some() {
                self.listed.add(&held.places, reason);
            }
        }
    }

    fn pfc(&mut self) {
        if !self.sets("qos.pfc.") {
            return;
        }
        let switches = self.eight("qos.pfc");
        let is_on = |priority: &usize| switches[*priority].is_some_and(|on| on == 1);
        let priorities: Vec<_> = (0..8).filter(is_on).collect();
        // A priority that `dcb` does not name stays off, as it is after a boot.
        if switches.contains(&None) && (priorities.is_empty() || self.is_unsettled("qos.pfc")) {
            return self.leave_out("qos.pfc", Reason::Incomplete);
        }
        self.values.insert("qos.pfc".into(), priorities.into());
    }

    fn ets(&mut self) {
        if !self.sets("qos.ets.") {
            return;
        }
        let classes = self.eight("qos.ets.prio_tc");
        let names_classes = classes.iter().any(Option::is_some);
        let classes = if !classes.contains(&None) {
            classes.into_iter().flatten().cloned().collect()
        } else if !names_classes
            && !self.is_unsettled("qos.ets.prio_tc")
            && self.value("qos.ets.is_mlx5").is_some()
        {
            MLX5_DEFAULT_CLASSES.into()
        } else {
            return self.leave_out("qos.ets", Reason::Incomplete);
        };
        if let Some(shares) = self.shares() {
            let scheduling = self
                .eight("qos.ets.tsa")
                .into_iter()
                .flatten()
                .cloned()
                .collect();
            self.values.insert("qos.ets.tsa".into(), scheduling);
            self.values.insert("qos.ets.bandwidth".into(), shares);
        } else {
            self.leave_out("qos.ets.tsa", Reason::Incomplete);
            self.leave_out("qos.ets.bandwidth", Reason::Incomplete);
            if !names_classes {
                return;
            }
        }
        self.values.insert("qos.ets.prio_tc".into(), classes);
    }

    /// Each class's share, if all have their scheduling and the shares total 100.
    fn shares(&self) -> Option<Value> {
        let mut shares = Vec::new();
        let mut has_ets = false;
        let written = self.eight("qos.ets.bandwidth");
        for (scheduling, share) in self.eight("qos.ets.tsa").into_iter().zip(written) {
            let is_ets = scheduling? == "ets";
            has_ets |= is_ets;
            let share = share.filter(|_| is_ets).and_then(Value::as_u64);
            shares.push(share.unwrap_or(0));
        }
        let is_whole = !has_ets || shares.iter().sum::<u64>() == 100;
        is_whole.then(|| shares.into())
    }

    fn dscp_map(&mut self) {
        let is_mapping =
            |key: &str, held: &Held| key.starts_with("qos.dscp_map.") && held.value.is_some();
        if self.value("qos.trust").is_some_and(|trust| trust == "pcp")
            && self.all.iter().any(|(key, held)| is_mapping(key, held))
        {
            // A mapping makes the driver trust DSCP again.
            self.values.remove("qos.trust");
            self.leave_out("qos.trust", Reason::Contested);
            return self.leave_out("qos.dscp_map", Reason::Contested);
        }
        for (key, held) in self.own {
            if is_mapping(key, held) {
                self.values.insert((*key).into(), held.value.clone().into());
            }
        }
    }

    /// The configuration only turns DCQCN on, and on both sides at once.
    fn ecn(&mut self) {
        let mut priorities: Vec<usize> = Vec::new();
        for priority in 0..8 {
            let keys = ["roce_np", "roce_rp"].map(|side| format!("ecn.{side}.{priority}"));
            let values = keys.each_ref().map(|key| self.value(key));
            if values.iter().all(|on| on.is_some_and(|on| on == 1)) {
                priorities.push(priority);
                continue;
            }
            for (key, on) in keys.iter().zip(values) {
                if on.is_some_and(|on| on == 1) {
                    self.leave_out(key, Reason::Incomplete);
                }
                self.leave_out(key, Reason::BadValue);
            }
        }
        let has_inherited = self
            .all
            .keys()
            .any(|key| key.starts_with("ecn.") && !self.own.contains_key(key));
        if self.sets("ecn.") && (has_inherited || !priorities.is_empty()) {
            let key = "congestion.priorities".into();
            self.values.insert(key, priorities.into());
        }
    }

    /// `qos.dscp` sets the traffic class for rdma_cm and for verbs, and RoCE v2 with it.
    fn tos(&mut self) {
        let own = |key| self.own.get(key).and_then(|held| held.value.as_ref());
        let (rdma_cm, verbs) = (own("tos.rdma_cm"), own("tos.verbs"));
        if rdma_cm.is_some() && verbs.is_some() && rdma_cm != verbs {
            self.leave_out("tos", Reason::Contested);
        } else if let Some(tos) = rdma_cm.or(verbs).and_then(Value::as_u64) {
            self.values.insert("qos.dscp".into(), (tos >> 2).into());
            self.values.insert("qos.ecn_bits".into(), (tos & 3).into());
            return;
        } else if self
            .value("tos.rdma_cm")
            .or(self.value("tos.verbs"))
            .is_some()
        {
            return;
        }
        self.leave_out("roce_version", Reason::Incomplete);
    }
}
