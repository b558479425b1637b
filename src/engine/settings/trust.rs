//! DSCP trust and the DSCP-to-priority map, which are one table: a port trusts DSCP when it has entries.

use super::{Captured, Item, Nic, Setting, Survey, first_dcb, key, traffic_class};
use crate::config::{schema::NicSettings, values};
use crate::engine::write::Write;
use crate::sys::netlink::dcb::DscpMap;
use crate::types::text;
use std::collections::BTreeMap;

pub struct Trust;

fn wanted_map(settings: &NicSettings) -> Option<DscpMap> {
    let qos = &settings.qos;
    if qos.effective_trust()? == values::Trust::Pcp {
        return Some(DscpMap::new());
    }
    // All 64, since an unlisted DSCP keeps whatever the hardware had.
    let mut map: BTreeMap<u8, u8> = (0..64)
        .filter(|_| qos.dscp_defaults)
        .map(|dscp| (dscp, dscp >> 3))
        .collect();
    map.extend(
        settings
            .congestion
            .cnp_dscp
            .zip(settings.congestion.cnp_priority)
            .map(|(dscp, priority)| (dscp.byte(), priority.byte())),
    );
    map.extend(qos.dscp.map(|dscp| dscp.byte()).zip(qos.roce_priority()));
    map.extend(
        qos.dscp_map
            .iter()
            .map(|(dscp, priority)| (dscp.0 as u8, priority.byte())),
    );
    Some(map.into_iter().collect())
}

fn describe(map: &DscpMap, roce_dscp: Option<u8>) -> String {
    let notable: Vec<_> = map
        .iter()
        .filter(|(dscp, priority)| *priority != dscp >> 3 || Some(*dscp) == roce_dscp)
        .collect();
    let listed = text::join(
        notable
            .iter()
            .take(6)
            .map(|(dscp, priority)| format!(" {dscp}:{priority}")),
        "",
    );
    match map.len() {
        0 => "pcp".into(),
        64 if notable.len() <= 6 => format!("dscp{listed}"),
        entries => format!("dscp{listed} ({entries} entries)"),
    }
}

impl Setting for Trust {
    fn on_nic(&self, survey: &Survey, nic: &Nic) -> Vec<Item> {
        let Some(wanted) = wanted_map(&nic.settings) else {
            return Vec::new();
        };
        let describe = |map: &DscpMap| describe(map, nic.settings.qos.dscp.map(|dscp| dscp.byte()));
        let judge = |item: Item, found: DscpMap| {
            item.judged(describe(&found), found == wanted)
                .fixed_by([Write::DscpMap(wanted.clone())], [Write::DscpMap(found)])
        };
        nic.ethernet_ports()
            .map(|port| {
                port.judge_dcb(
                    survey.root,
                    Item::new(&port.target, "qos.trust", describe(&wanted)),
                    |dcb| Some(dcb.dscp_map.clone()),
                    judge,
                )
            })
            .collect()
    }

    fn capture(&self, survey: &Survey, nic: &Nic) -> Captured {
        let Some(map) = first_dcb(nic)
            .map(|dcb| &dcb.dscp_map)
            .filter(|map| !map.is_empty())
        else {
            return Vec::new();
        };
        let (is_whole, roce_dscp) = (
            map.len() == 64,
            traffic_class::live_tos(survey, nic).map(|tos| tos >> 2),
        );
        let entries = map
            .iter()
            .filter_map(|&(dscp, priority)| match Some(dscp) == roce_dscp {
                true => Some(key("qos.priority", priority)),
                false => (!is_whole || priority != dscp >> 3)
                    .then(|| key(&format!("qos.dscp_map.{dscp}"), priority)),
            });
        entries
            .chain([key("qos.trust", "dscp")])
            .chain((!is_whole).then(|| key("qos.dscp_defaults", false)))
            .collect()
    }
}
