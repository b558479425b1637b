//! The rules for one NIC's settings that `warnings` applies. It does no I/O.
//!
//! To add a rule, write a function and list it in `RULES`.

use super::schema::NicSettings;
use super::setting::SettingId;
use super::values::{DcbxOwner, Gateway, Scheduling, Trust};
use crate::host::rdma::{ROCE_HEADER_BYTES, rdma_mtu};
use crate::types::{Priority, text, usual_priority};
use std::collections::BTreeSet;
use std::net::IpAddr;

/// The two ECN bits with which a switch marks congestion.
const CONGESTION_EXPERIENCED: u8 = 3;

/// What one rule found.
pub struct Doubt {
    pub key: &'static str,
    pub message: String,
    pub hint: String,
}

type Rule = fn(&NicSettings) -> Option<Doubt>;

/// Each rule, with the setting that must be managed for it to matter.
const RULES: [(SettingId, Rule); 15] = [
    (SettingId::Mtu, mtu_just_too_small),
    (SettingId::Pfc, pfc_misses_roce),
    (SettingId::Trust, map_overrides_roce),
    (SettingId::Trust, map_overrides_cnps),
    (SettingId::Trust, dscp_is_not_trusted),
    (SettingId::Dcbx, switch_may_override),
    (SettingId::Ets, roce_has_no_bandwidth),
    (SettingId::Tos, always_marked_as_congested),
    (SettingId::DcqcnPriorities, dcqcn_misses_roce),
    (SettingId::Dcqcn("cnp_dscp"), cnps_share_the_roce_dscp),
    (SettingId::Dcqcn("cnp_priority"), cnps_are_paused_with_roce),
    (SettingId::Dcqcn("rpg_min_rate"), least_rate_above_greatest),
    (SettingId::Routes, gateway_has_no_destination),
    (SettingId::Routes, destination_has_no_gateway),
    (SettingId::ArpIgnore, arp_is_never_answered),
];

pub fn of(settings: &NicSettings) -> Vec<Doubt> {
    RULES
        .iter()
        .filter(|(setting, _)| settings.manages(*setting))
        .filter_map(|(_, rule)| rule(settings))
        .collect()
}

/// The priority that congestion notices end up on, if the configuration decides that.
fn cnp_priority(settings: &NicSettings) -> Option<u8> {
    let named = settings.congestion.cnp_priority.map(Priority::byte);
    let Some(dscp) = settings.congestion.cnp_dscp else {
        return named;
    };
    let mapped = settings.qos.mapped_priority(dscp);
    Some(mapped.or(named).unwrap_or(usual_priority(dscp.byte())))
}

fn has(priorities: &BTreeSet<Priority>, wanted: u8) -> bool {
    priorities.iter().any(|priority| priority.byte() == wanted)
}

fn mtu_just_too_small(settings: &NicSettings) -> Option<Doubt> {
    let mtu = settings.link.mtu?.get();
    let given = rdma_mtu(mtu)?;
    // This is the RDMA MTU that would fit if a packet had no headers.
    let meant = rdma_mtu(mtu + ROCE_HEADER_BYTES)?;
    if given == meant {
        return None;
    }
    Some(Doubt {
        key: "link.mtu",
        message: format!("{mtu} leaves no room for headers, so the RDMA MTU is only {given}"),
        hint: format!("use {} or more for {meant}", meant + ROCE_HEADER_BYTES),
    })
}

fn pfc_misses_roce(settings: &NicSettings) -> Option<Doubt> {
    let pfc = settings.qos.pfc.as_ref()?;
    let roce = settings.qos.mapped_roce_priority()?;
    if pfc.is_empty() || has(pfc, roce) {
        return None;
    }
    Some(Doubt {
        key: "qos.pfc",
        message: format!(
            "PFC is on for priority {}, but RoCE runs on priority {roce} and can lose packets",
            text::join(pfc, ", ")
        ),
        hint: format!("add {roce} to pfc, or move RoCE with qos.priority"),
    })
}

fn map_overrides_roce(settings: &NicSettings) -> Option<Doubt> {
    let dscp = settings.qos.dscp?;
    let mapped = settings.qos.mapped_priority(dscp)?;
    let meant = settings.qos.roce_priority()?;
    if mapped == meant {
        return None;
    }
    Some(Doubt {
        key: "qos.dscp_map",
        message: format!(
            "it puts RoCE's DSCP {dscp} on priority {mapped}, while the other settings take \
             RoCE's priority to be {meant}"
        ),
        hint: format!("remove that entry, and set qos.priority = {mapped} if that is meant"),
    })
}

fn map_overrides_cnps(settings: &NicSettings) -> Option<Doubt> {
    let dscp = settings.congestion.cnp_dscp?;
    let mapped = settings.qos.mapped_priority(dscp)?;
    let meant = settings.congestion.cnp_priority?.byte();
    if mapped == meant {
        return None;
    }
    Some(Doubt {
        key: "qos.dscp_map",
        message: format!(
            "it puts the CNPs' DSCP {dscp} on priority {mapped}, but cnp_priority is {meant}"
        ),
        hint: "remove that entry".into(),
    })
}

fn dscp_is_not_trusted(settings: &NicSettings) -> Option<Doubt> {
    let dscp = settings.qos.dscp?;
    if settings.qos.trust != Some(Trust::Pcp) {
        return None;
    }
    Some(Doubt {
        key: "qos.trust",
        message: format!(
            "with \"pcp\", the NIC takes the priority from the VLAN tag and ignores DSCP {dscp}"
        ),
        hint: "remove trust, unless the fabric goes by VLAN tags".into(),
    })
}

fn switch_may_override(settings: &NicSettings) -> Option<Doubt> {
    let qos = &settings.qos;
    let sets_pfc = qos.pfc.is_some() && settings.manages(SettingId::Pfc);
    let sets_ets = qos.ets.is_some() && settings.manages(SettingId::Ets);
    if qos.dcbx != Some(DcbxOwner::Firmware) || !(sets_pfc || sets_ets) {
        return None;
    }
    Some(Doubt {
        key: "qos.dcbx",
        message: "with \"firmware\", a switch can override the PFC and ETS that are set here"
            .into(),
        hint: "use \"host\", or leave qos.pfc and qos.ets unmanaged".into(),
    })
}

fn roce_has_no_bandwidth(settings: &NicSettings) -> Option<Doubt> {
    let ets = settings.qos.ets.as_ref()?;
    let priority = usize::from(settings.qos.mapped_roce_priority()?);
    let class = match ets.prio_tc {
        Some(classes) => usize::from(classes[priority].byte()),
        None => priority,
    };
    if ets.classes()?[class] != (Scheduling::Ets, 0) {
        return None;
    }
    Some(Doubt {
        key: "qos.ets",
        message: format!(
            "RoCE's priority {priority} is in class {class}, which has no bandwidth, so other \
             traffic can starve it"
        ),
        hint: format!("give class {class} a share; the first value of bandwidth is class 0"),
    })
}

fn always_marked_as_congested(settings: &NicSettings) -> Option<Doubt> {
    if settings.qos.dscp.is_none() || settings.qos.ecn_bits.byte() != CONGESTION_EXPERIENCED {
        return None;
    }
    Some(Doubt {
        key: "qos.ecn_bits",
        message: "3 is the mark that a switch puts on a packet that met congestion".into(),
        hint: "use 2".into(),
    })
}

fn dcqcn_misses_roce(settings: &NicSettings) -> Option<Doubt> {
    let priorities = settings.congestion.priorities.as_ref()?;
    let roce = settings.qos.mapped_roce_priority()?;
    if priorities.is_empty() || has(priorities, roce) {
        return None;
    }
    Some(Doubt {
        key: "congestion.priorities",
        message: format!(
            "DCQCN is turned on for priority {}, but RoCE runs on priority {roce}",
            text::join(priorities, ", ")
        ),
        hint: format!("add {roce}, or remove the key to follow RoCE's priority"),
    })
}

fn cnps_share_the_roce_dscp(settings: &NicSettings) -> Option<Doubt> {
    let dscp = settings.congestion.cnp_dscp?;
    if settings.qos.dscp != Some(dscp) {
        return None;
    }
    Some(Doubt {
        key: "congestion.cnp_dscp",
        message: format!(
            "{dscp} is also RoCE's DSCP, so congestion notices queue behind the traffic that \
             they should slow down"
        ),
        hint: "give them a DSCP of their own with cnp_dscp, usually 48".into(),
    })
}

fn cnps_are_paused_with_roce(settings: &NicSettings) -> Option<Doubt> {
    let roce = settings.qos.mapped_roce_priority()?;
    let is_paused = has(settings.qos.pfc.as_ref()?, roce);
    if !is_paused || cnp_priority(settings)? != roce {
        return None;
    }
    Some(Doubt {
        key: "congestion.cnp_priority",
        message: format!(
            "congestion notices travel on RoCE's priority {roce}, so PFC pauses them when they \
             are needed most"
        ),
        hint: "give them a priority without PFC, usually 6 with cnp_dscp = 48".into(),
    })
}

fn least_rate_above_greatest(settings: &NicSettings) -> Option<Doubt> {
    let parameters = &settings.congestion.dcqcn;
    let least = *parameters.get(&"rpg_min_rate".parse().ok()?)?;
    let greatest = *parameters.get(&"rpg_max_rate".parse().ok()?)?;
    // A greatest rate of 0 stands for the port's speed.
    if greatest == 0 || least <= greatest {
        return None;
    }
    Some(Doubt {
        key: "congestion.dcqcn",
        message: format!("rpg_min_rate, {least}, is above rpg_max_rate, {greatest}"),
        hint: "correct one of them; both are in Mbit/s".into(),
    })
}

fn gateway_has_no_destination(settings: &NicSettings) -> Option<Doubt> {
    let routing = &settings.routing;
    if routing.destinations.is_empty() {
        return None;
    }
    for (key, gateway) in [
        ("routing.gateway", routing.gateway),
        ("routing.gateway6", routing.gateway6),
    ] {
        let Gateway::Address(address) = gateway else {
            continue;
        };
        let family = family_of(address);
        let mut destinations = routing.destinations.iter();
        if !destinations.any(|network| family_of(network.addr()) == family) {
            return Some(Doubt {
                key,
                message: format!("{address} is never used, because no destination is {family}"),
                hint: format!("add an {family} network to destinations, or remove the gateway"),
            });
        }
    }
    None
}

fn destination_has_no_gateway(settings: &NicSettings) -> Option<Doubt> {
    let routing = &settings.routing;
    for network in &routing.destinations {
        let (name, gateway) = match network.addr() {
            IpAddr::V4(_) => ("gateway", routing.gateway),
            IpAddr::V6(_) => ("gateway6", routing.gateway6),
        };
        if gateway == Gateway::None {
            return Some(Doubt {
                key: "routing.destinations",
                message: format!("{network} gets no route, because {name} is \"none\""),
                hint: format!("set {name}, or remove that destination"),
            });
        }
    }
    None
}

fn family_of(address: IpAddr) -> &'static str {
    match address {
        IpAddr::V4(_) => "IPv4",
        IpAddr::V6(_) => "IPv6",
    }
}

fn arp_is_never_answered(settings: &NicSettings) -> Option<Doubt> {
    if settings.arp.ignore.get() != super::schema::NEVER_ANSWER_ARP {
        return None;
    }
    Some(Doubt {
        key: "arp.ignore",
        message: "with 8 the host answers no ARP request, so its neighbours cannot reach it".into(),
        hint: "use 1 or 2".into(),
    })
}
