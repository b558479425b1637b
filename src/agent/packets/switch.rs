//! Listens for each rail's switch, and compares what it announces with our settings.
//!
//! It sends nothing.

use super::Rail;
use super::lldp::Announcement;
use crate::sys::{self, ethernet::FrameSocket};
use crate::types::{Finding, Status, text};
use serde::Serialize;
use std::io;
use std::time::{Duration, Instant};

const ETHERTYPE_LLDP: u16 = 0x88cc;
const NEAREST_BRIDGE: [u8; 6] = [0x01, 0x80, 0xc2, 0, 0, 0x0e];
const WHY: &str = "RoCE is lossless only if the NIC and the switch agree on its priority and PFC.";

/// What was heard on one port.
#[derive(Debug, Clone, Serialize)]
pub struct Heard {
    pub nic: String,
    /// The member, if the NIC is a bond.
    pub interface: String,
    #[serde(flatten)]
    pub announcement: Option<Announcement>,
    pub error: Option<String>,
}

fn first_announcement(interface: &str, deadline: Instant) -> io::Result<Option<Announcement>> {
    let socket = FrameSocket::open(interface, ETHERTYPE_LLDP)?;
    socket.join(NEAREST_BRIDGE)?;
    while let Some(frame) = socket.receive(deadline) {
        if let Some(announcement) = Announcement::parse(&frame) {
            return Ok(Some(announcement));
        }
    }
    Ok(None)
}

/// Returns as soon as every port that has a link has heard its switch.
pub fn listen(rails: &[Rail], patience: Duration) -> Vec<Heard> {
    let deadline = Instant::now() + patience;
    let mut ports = Vec::new();
    for rail in rails
        .iter()
        .filter(|rail| rail.state == super::RailState::Ready)
    {
        ports.extend(rail.ports.iter().map(|port| (&rail.nic, port)));
    }
    sys::in_parallel(&ports, ports.len(), |&(nic, interface)| {
        let heard = first_announcement(interface, deadline);
        Heard {
            nic: nic.clone(),
            interface: interface.clone(),
            error: heard.as_ref().err().map(ToString::to_string),
            announcement: heard.ok().flatten(),
        }
    })
}

fn list(priorities: &[u8]) -> String {
    if priorities.is_empty() {
        return "none".into();
    }
    text::join(priorities, ",")
}

fn compare(rail: &Rail, theirs: &Announcement, place: &str, finding: &mut Finding) {
    let remedy = "Set the same values on the switch port and in [qos].";
    if let (Some(ours), Some(theirs)) = (&rail.pfc, &theirs.pfc) {
        let evidence = format!(
            "{place} has PFC on {}, and we have {}",
            list(theirs),
            list(ours)
        );
        let differ_on = |priority| ours.contains(&priority) != theirs.contains(&priority);
        if ours == theirs {
            finding.see(
                Status::Pass,
                format!("{place} has PFC on {} too", list(ours)),
            );
        } else if rail.priority.is_none_or(differ_on) {
            finding.fault(Status::Fail, evidence, remedy);
        } else {
            finding.fault(Status::Warn, evidence, remedy);
        }
    }
    if let (Some(dscp), Some(ours)) = (rail.dscp(), rail.priority)
        && let Some(theirs) = theirs.dscp_priorities.get(&dscp)
    {
        let mapping = format!("{place} puts DSCP {dscp} on priority {}", list(theirs));
        if theirs.contains(&ours) {
            finding.see(Status::Pass, format!("{mapping} too"));
        } else {
            finding.fault(
                Status::Fail,
                format!("{mapping}, and we put it on {ours}"),
                remedy,
            );
        }
    }
    // Some switches count the Ethernet header and some do not, so only this much is certain.
    if let Some(frame) = theirs.largest_frame
        && frame > 0
        && u32::from(frame) < rail.mtu
    {
        let evidence = format!(
            "{place} takes frames of {frame} bytes, and our MTU is {}",
            rail.mtu
        );
        finding.fault(Status::Warn, evidence, "Raise the switch port's MTU.");
    }
}

pub fn judge(rail: &Rail, heard: &Heard) -> Finding {
    let mut finding = Finding::new("switch", WHY);
    let interface = &heard.interface;
    if let Some(error) = &heard.error {
        let evidence = format!("cannot listen on {interface}: {error}");
        finding.fault(Status::Unknown, evidence, "Listening for LLDP takes root.");
    } else if let Some(theirs) = &heard.announcement {
        let place = format!("{} port {}", theirs.switch, theirs.port);
        finding.see(Status::Pass, format!("{interface} is cabled to {place}"));
        compare(rail, theirs, &place, &mut finding);
    }
    let silence =
        format!("{interface} heard no LLDP; many adapters keep those frames to themselves");
    finding.or_else(Status::NotApplicable, silence)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn status(announcement: Option<Announcement>) -> Status {
        let heard = Heard {
            nic: "eth1".into(),
            interface: "eth1".into(),
            announcement,
            error: None,
        };
        judge(&Rail::example(1), &heard).status
    }

    fn announcing(pfc: &[u8], priority: u8) -> Option<Announcement> {
        Some(Announcement {
            pfc: Some(pfc.into()),
            dscp_priorities: [(26, vec![priority])].into(),
            ..Announcement::default()
        })
    }

    #[test]
    fn only_a_difference_on_roces_priority_fails() {
        assert_eq!(status(announcing(&[3], 3)), Status::Pass);
        assert_eq!(status(announcing(&[3, 4], 3)), Status::Warn);
        assert_eq!(status(announcing(&[4], 3)), Status::Fail);
        assert_eq!(status(announcing(&[3], 5)), Status::Fail);
    }

    #[test]
    fn what_a_switch_does_not_say_is_no_fault() {
        assert_eq!(status(Some(Announcement::default())), Status::Pass);
        assert_eq!(status(None), Status::NotApplicable);
    }
}
