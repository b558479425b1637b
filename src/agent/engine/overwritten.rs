//! One line of the undo log: a value that was written over. This module is pure.

use super::device::{Device, Subject};
use super::memory::TableRecord;
use super::options::Lane;
use super::plan::{Decision, Selection};
use super::write::Write;
use crate::agent::config::setting::SettingId;
use crate::sys::ethtool::Pause;
use crate::types::paths;
use serde::{Deserialize, Serialize};

/// The `nic` and the `setting` of a line.
pub type Key = (String, String);

/// A line with no writes says that the value was right already, so that no later drift is taken for it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Overwritten {
    /// The NIC's id, which is empty for the host and its NPUs.
    pub nic: String,
    pub setting: String,
    pub value: String,
    /// The value that replaced it. Release 2.0.0 did not store that.
    pub written: String,
    /// What a revert and `uninstall --restore` write. Older releases skip a line without it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undo: Option<Vec<Write>>,
    /// Release 2.1.0 kept this last step of the undo apart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pause: Option<Pause>,
    /// What only a revert writes.
    pub revert: Vec<Write>,
    /// The writes that were made. Releases before 2.2.0 did not store them.
    pub redo: Vec<Write>,
    /// A revert made them, to put an earlier value back.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_reversal: bool,
    pub lane: Lane,
    /// It is empty in a line of release 2.1.0 or older.
    pub boot_id: String,
    /// Such a line is only a mark: this generation was left here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub left: Option<u32>,
    /// In a mark: the routing tables that were ours.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tables: Vec<TableRecord>,
}

/// Routes hold interface indexes, which a reboot changes, so a removal clears our tables instead.
/// A topology file of our own goes with the package, and a module may be in use by then.
fn is_restored_at_removal(setting: SettingId, undo: &[Write]) -> bool {
    match (setting, undo) {
        (_, []) | (SettingId::Peermem, _) => false,
        (_, [Write::Topology(file)]) => file
            .as_ref()
            .is_some_and(|text| !text.contains(paths::WRITTEN_BY_US)),
        _ => !setting.is_routing(),
    }
}

impl Overwritten {
    pub fn key_of(subject: &Subject) -> Key {
        // An NPU's port is no NIC of the host, so its name goes with the setting.
        match &subject.device {
            Device::Nic(target) => (target.id.clone(), subject.setting.to_string()),
            _ => (String::new(), subject.to_string()),
        }
    }

    pub fn of(decision: &Decision, lane: Lane, boot_id: &str) -> Self {
        let (nic, setting) = Self::key_of(&decision.subject);
        let mut line = Self {
            nic,
            setting,
            value: decision.found.clone(),
            written: decision.wanted.clone(),
            lane,
            boot_id: boot_id.into(),
            ..Self::default()
        };
        let Some(change) = decision.due_change() else {
            return line;
        };
        line.redo.clone_from(&change.writes);
        if is_restored_at_removal(decision.subject.setting, &change.undo) {
            line.undo = Some(change.undo.clone());
        } else {
            line.revert.clone_from(&change.undo);
        }
        line
    }

    pub fn mark(generation: u32) -> Self {
        Self {
            left: Some(generation),
            ..Self::default()
        }
    }

    pub fn key(&self) -> Key {
        (self.nic.clone(), self.setting.clone())
    }

    pub fn writes(&self) -> Vec<Write> {
        let writes = self.undo.iter().flatten().chain(&self.revert).cloned();
        writes.chain(self.pause.map(Write::Pause)).collect()
    }

    /// Such writes add and delete, where all others set a whole value.
    pub fn is_routing(&self) -> bool {
        use Write::{AddRoute, AddRule, DeleteRoute, DeleteRule};
        let mut writes = self
            .undo
            .iter()
            .flatten()
            .chain(&self.revert)
            .chain(&self.redo);
        writes.any(|one| {
            matches!(
                one,
                AddRoute(_) | DeleteRoute(_) | AddRule(_) | DeleteRule(_)
            )
        })
    }

    /// Whether it made the first rule that leads to that table. A rewrite deletes one too.
    pub fn has_begun_table(&self, table: u32) -> bool {
        let adds_rule =
            |write: &Write| matches!(write, Write::AddRule(rule) if rule.table == table);
        self.redo.iter().any(adds_rule) && !self.writes().iter().any(adds_rule)
    }

    pub fn is_blank(&self) -> bool {
        self.left.is_none() && !self.is_reversal && self.writes().is_empty()
    }

    fn puts_back(&self, older: &Self) -> bool {
        self.is_reversal && self.key() == older.key() && self.redo == older.writes()
    }

    /// The line for putting this one back.
    pub fn reversal(&self) -> Self {
        let is_restored = self.undo.is_some() && !self.is_routing();
        let mut revert = self.redo.clone();
        Self {
            value: self.written.clone(),
            written: self.value.clone(),
            undo: is_restored.then(|| std::mem::take(&mut revert)),
            pause: None,
            revert,
            redo: self.writes(),
            is_reversal: true,
            ..self.clone()
        }
    }

    /// Release 2.0.0 turned global pause off with PFC, and did not store it.
    pub fn add_forgotten_pause(&mut self, selection: &Selection) {
        if self.writes() == [Write::Pfc(0)]
            && self.written.is_empty()
            && let Some(port) = selection.port_with_id(&self.nic)
            && port.driver.qos.pause_is_on_at_first
        {
            self.pause = Some(Pause::ON);
        }
    }

    /// Returns `None` if the NIC is not in this network namespace.
    pub fn device(&self, selection: &Selection) -> Option<Device> {
        if self.nic.is_empty() {
            return Some(Device::Host);
        }
        let target = selection.target_with_id(&self.nic)?;
        Some(Device::Nic(target.clone()))
    }
}

/// Of lines in the order of writing, those that lead back to the start, in the order of undoing.
pub fn plan_undo(lines: impl IntoIterator<Item = Overwritten>) -> Vec<Overwritten> {
    let mut needed: Vec<Overwritten> = Vec::new();
    for line in lines.into_iter().filter(|line| !line.is_blank()) {
        // Routing lines build on each other, whatever their NIC, so only the last can be put back.
        let is_routing = line.is_routing();
        let last = needed.iter().rposition(|older| match is_routing {
            true => older.is_routing(),
            false => older.key() == line.key(),
        });
        if let Some(index) = last.filter(|index| line.puts_back(&needed[*index])) {
            // Whatever value it has since is not ours.
            needed.remove(index);
        } else if let Some(index) = last.filter(|_| !is_routing) {
            (needed[index].written, needed[index].redo) = (line.written, line.redo);
        } else if !line.writes().is_empty() {
            needed.push(line);
        }
    }
    needed.reverse();
    needed
}

/// The lines that hold the values from before the agent, in the order of undoing.
pub fn originals(mut log: Vec<Overwritten>) -> Vec<Overwritten> {
    log.retain(|line| !line.is_routing());
    log.iter_mut().for_each(|line| line.revert.clear());
    plan_undo(log)
}

#[cfg(test)]
impl Overwritten {
    pub fn example(from: u32, to: u32) -> Self {
        Self {
            setting: "link.mtu".into(),
            undo: (from != to).then(|| vec![Write::Mtu(from)]),
            redo: vec![Write::Mtu(to)],
            boot_id: "boot".into(),
            ..Self::default()
        }
    }
}

#[test]
fn a_value_goes_back_in_one_write_and_forward_again_in_one() {
    let log =
        [(1400, 1400), (1500, 4200), (4200, 9000)].map(|(from, to)| Overwritten::example(from, to));
    let writes =
        |lines: Vec<Overwritten>| Vec::from_iter(lines.iter().flat_map(Overwritten::writes));
    assert_eq!(writes(plan_undo(log.clone())), [Write::Mtu(1500)]);
    let net = plan_undo(log).remove(0);
    assert_eq!(net.reversal().writes(), [Write::Mtu(9000)]);
}

#[test]
fn a_reversal_cancels_a_routing_line_only_with_nothing_between_them() {
    use crate::sys::netlink::route::Route;
    let add = |setting: &str, table| {
        let route = Route::on_link(table, "10.1.0.0/24".parse().unwrap(), 1);
        Overwritten {
            setting: setting.into(),
            revert: vec![Write::DeleteRoute(route.clone())],
            redo: vec![Write::AddRoute(route)],
            ..Overwritten::default()
        }
    };
    let (outer, inner) = (add("routing.leftovers", 7000), add("routing.routes", 8000));
    let lines = [outer.clone(), inner.clone()];
    assert_eq!(
        plan_undo([&lines[..], &[outer.reversal()]].concat()).len(),
        3
    );
    assert_eq!(
        plan_undo([lines, [inner.reversal(), outer.reversal()]].concat()),
        []
    );
}

#[test]
fn every_released_format_opens_whole() {
    crate::sys::state_file::assert_opens_whole::<Overwritten>("originals.jsonl");
}
