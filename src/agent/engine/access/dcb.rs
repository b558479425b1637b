//! Reads and writes a port's DCBX mode, DSCP map, PFC, ETS and global pause, in the way that its
//! driver needs.

use super::hardware;
use crate::agent::engine::device::Target;
use crate::agent::engine::snapshot::Reading;
use crate::host::driver::{DscpReplacement, QosRules};
use crate::sys::Root;
use crate::sys::ethtool::{self, Pause};
use crate::sys::netlink::dcb::{self, Dcb, DriverCode, DscpMap, Ets};
use crate::sys::netlink::saved::Saved;
use crate::types::{Context, Error, Result};
use std::io;

pub fn read(root: &Root, netdev: &str) -> Reading<Dcb> {
    if !root.is_live() {
        return Reading::NeedsRoot("a captured tree holds no DCB state".into());
    }
    match dcb::get(netdev) {
        Ok(state) => Reading::Value(state),
        Err(error) if error.kind() == io::ErrorKind::Unsupported => {
            Reading::Unsupported("the driver has no DCB".into())
        }
        Err(error) => Reading::Failed(format!("cannot read the DCB state: {error}")),
    }
}

pub fn read_pause(netdev: &str) -> Reading<Pause> {
    match ethtool::pause(netdev) {
        Err(error) if error.kind() == io::ErrorKind::Unsupported => {
            Reading::Unsupported("the driver has no global pause".into())
        }
        other => other.into(),
    }
}

/// One port, with its driver's rules.
struct Writer<'a> {
    netdev: &'a str,
    rules: &'static QosRules,
}

/// Runs the writes, and puts back the routes and addresses that the driver drops meanwhile.
fn write(target: &Target, what: &str, writes: impl FnOnce(&Writer) -> Result<()>) -> Result<()> {
    let writer = Writer {
        netdev: &target.netdev,
        rules: &hardware::driver_of_target(target).qos,
    };
    if !writer.rules.reopens {
        return writes(&writer).cannot(what);
    }
    let saved = Saved::around(target.index).cannot("save the NIC's routes")?;
    let written = writes(&writer).cannot(what);
    let lost = saved.restore_patiently();
    written?;
    match lost.cannot("put back the NIC's routes")?.first() {
        Some(lost) => Err(Error::failed(format!("cannot put back {lost}"))),
        None => Ok(()),
    }
}

impl Writer<'_> {
    fn judge(&self, reply: io::Result<DriverCode>) -> Result<()> {
        let status = reply.map_err(|error| Error::failed(error.to_string()))?;
        if status.0 == 0 || self.rules.accepted_statuses.contains(&status.0) {
            return Ok(());
        }
        let mut message = match self.rules.statuses.get(&status.0.to_string()) {
            Some(meaning) => meaning.clone(),
            None => status.to_string(),
        };
        if let Some(hint) = &self.rules.refusal_hint {
            message += &format!("; {hint}");
        }
        Err(Error::failed(message))
    }

    fn dscp_map(&self) -> Result<DscpMap> {
        Ok(dcb::get(self.netdev).cannot("read it")?.dscp_map)
    }

    fn add(&self, entry: (u8, u8)) -> Result<()> {
        let added = self.judge(dcb::add_dscps(self.netdev, &[entry]));
        // bnxt lists an entry that its firmware has refused, which would then read as correct.
        if added.is_err() && self.dscp_map()?.contains(&entry) {
            let _ = self.delete(entry);
        }
        added
    }

    fn delete(&self, entry: (u8, u8)) -> Result<()> {
        self.judge(dcb::delete_dscps(self.netdev, &[entry]))
    }

    fn add_then_delete(&self, wanted: &DscpMap) -> Result<()> {
        let missing: Vec<_> = wanted.difference(&self.dscp_map()?).copied().collect();
        if !missing.is_empty() {
            self.judge(dcb::add_dscps(self.netdev, &missing))?;
        }
        // The driver has already dropped the entries that the new ones replace.
        let extra: Vec<_> = self.dscp_map()?.difference(wanted).copied().collect();
        if !extra.is_empty() {
            self.judge(dcb::delete_dscps(self.netdev, &extra))?;
        }
        Ok(())
    }

    fn delete_then_add(&self, wanted: &DscpMap) -> Result<()> {
        for step in steps(&self.dscp_map()?, wanted) {
            match step {
                Step::Add(entry) => self.add(entry)?,
                Step::Delete(entry) => self.delete(entry)?,
            }
        }
        Ok(())
    }
}

#[derive(Debug, PartialEq)]
enum Step {
    Add((u8, u8)),
    Delete((u8, u8)),
}

/// Deletes each old entry before its replacement is added. The table is never empty on the way,
/// since that would end DSCP trust.
fn steps(found: &DscpMap, wanted: &DscpMap) -> Vec<Step> {
    let has_dscp = |map: &DscpMap, dscp: u8| map.iter().any(|entry| entry.0 == dscp);
    let (replacing, new): (Vec<&(u8, u8)>, Vec<_>) = wanted
        .difference(found)
        .partition(|entry| has_dscp(found, entry.0));
    let mut steps: Vec<_> = new.iter().map(|entry| Step::Add(**entry)).collect();
    let mut placeholder = None;
    if new.is_empty() && !wanted.is_empty() && found.is_disjoint(wanted) {
        // DSCP 0 or 8 is free unless the table has several entries, and then none is needed.
        let free = [0, 8].into_iter().find(|dscp| !has_dscp(found, *dscp));
        placeholder = free.map(|dscp| (dscp, 0));
    }
    steps.extend(placeholder.map(Step::Add));
    let mut old: Vec<_> = found.difference(wanted).collect();
    for entry in replacing {
        for replaced in old.extract_if(.., |old| old.0 == entry.0) {
            steps.push(Step::Delete(*replaced));
        }
        steps.push(Step::Add(*entry));
    }
    steps.extend(old.into_iter().map(|entry| Step::Delete(*entry)));
    steps.extend(placeholder.map(Step::Delete));
    steps
}

pub fn write_dcbx(target: &Target, mode: u8) -> Result<()> {
    dcb::set_dcbx(&target.netdev, mode).cannot("set the DCBX mode")
}

/// An empty map returns the port to trusting PCP.
pub fn write_dscp_map(target: &Target, map: &DscpMap) -> Result<()> {
    write(target, "set the DSCP map", |port| {
        match port.rules.dscp_replacement {
            DscpReplacement::Add => port.add_then_delete(map),
            DscpReplacement::DeleteFirst => port.delete_then_add(map),
        }
    })
}

pub fn write_pfc(target: &Target, mask: u8) -> Result<()> {
    write(target, "set PFC", |port| {
        port.judge(dcb::edit_pfc(port.netdev, |pfc| pfc.enabled = mask))
    })
}

pub fn write_cable_length(target: &Target, metres: u16) -> Result<()> {
    write(target, "set the cable length", |port| {
        port.judge(dcb::edit_pfc(port.netdev, |pfc| pfc.delay = metres))
    })
}

pub fn write_ets(target: &Target, ets: &Ets) -> Result<()> {
    write(target, "set ETS", |port| {
        port.judge(dcb::set_ets(port.netdev, ets))
    })
}

pub fn write_pause(target: &Target, pause: Pause) -> Result<()> {
    // Some drivers train the link again for any write.
    if ethtool::pause(&target.netdev).is_ok_and(|found| found == pause) {
        return Ok(());
    }
    ethtool::set_pause(&target.netdev, pause).cannot("set global pause")
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::btree_map;

    proptest::proptest! {
        #[test]
        fn no_dscp_is_mapped_twice_and_trust_never_lapses(
            found in btree_map(0u8..10, 0u8..3, 0..4),
            wanted in btree_map(0u8..10, 0u8..3, 0..4),
        ) {
            let (mut table, wanted) = (DscpMap::from_iter(found), DscpMap::from_iter(wanted));
            for step in steps(&table, &wanted) {
                match step {
                    Step::Add(entry) => {
                        assert!(table.iter().all(|old| old.0 != entry.0));
                        table.insert(entry);
                    }
                    Step::Delete(entry) => assert!(table.remove(&entry)),
                }
                assert!(!table.is_empty() || wanted.is_empty());
            }
            assert_eq!(table, wanted);
        }
    }
}
