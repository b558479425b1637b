//! Reads an LLDP frame, as laid out in IEEE 802.1AB and 802.1Q. This module is pure.
//!
//! A switch can send anything, so its text is made printable, and no length is believed.

use crate::types::{priorities_in, text};
use serde::Serialize;
use std::collections::BTreeMap;

const END: u8 = 0;
const CHASSIS: u8 = 1;
const PORT: u8 = 2;
const LIFETIME: u8 = 3;
const PORT_DESCRIPTION: u8 = 4;
const NAME: u8 = 5;
const ORGANISATION: u8 = 127;
const CHASSIS_IS_A_MAC: u8 = 4;
const PORT_IS_A_MAC: u8 = 3;
const SELECTS_BY_DSCP: u8 = 5;

/// What a switch says of itself and of its port.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Announcement {
    /// Its name or, if it sends none, its chassis id.
    pub switch: String,
    pub port: String,
    pub port_description: Option<String>,
    /// The priorities with PFC.
    pub pfc: Option<Vec<u8>>,
    /// The priorities of each DSCP that it lists.
    pub dscp_priorities: BTreeMap<u8, Vec<u8>>,
    pub largest_frame: Option<u16>,
}

fn text_of(bytes: &[u8]) -> String {
    text::printable(String::from_utf8_lossy(bytes).trim_end_matches('\0'))
}

fn id_of(value: &[u8], mac_subtype: u8) -> Option<String> {
    let (subtype, id) = value.split_first()?;
    if *subtype == mac_subtype || id.iter().any(|byte| *byte == 0 || !byte.is_ascii()) {
        return Some(text::join(id.iter().map(|byte| format!("{byte:02x}")), ":"));
    }
    Some(text_of(id))
}

/// Splits off the first field, as its type, its value and the rest.
fn first_field(bytes: &[u8]) -> Option<(u8, &[u8], &[u8])> {
    let (header, rest) = bytes.split_first_chunk()?;
    let length = u16::from_be_bytes(*header) & 0x1ff;
    let (value, rest) = rest.split_at_checked(length.into())?;
    Some((header[0] >> 1, value, rest))
}

impl Announcement {
    /// The value starts with the three bytes of an organisation, and that organisation's subtype.
    fn read_extension(&mut self, value: &[u8]) {
        match *value {
            [0x00, 0x12, 0x0f, 4, high, low] => {
                self.largest_frame = Some(u16::from_be_bytes([high, low]));
            }
            [0x00, 0x80, 0xc2, 11, _flags, mask] => self.pfc = Some(priorities_in(mask)),
            [0x00, 0x80, 0xc2, 12, _reserved, ref entries @ ..] => {
                for &[first, high, dscp] in entries.as_chunks().0 {
                    if first & 7 == SELECTS_BY_DSCP && high == 0 && dscp < 64 {
                        self.dscp_priorities
                            .entry(dscp)
                            .or_default()
                            .push(first >> 5);
                    }
                }
            }
            _ => {}
        }
    }

    /// Returns `None` for a damaged frame, and for one that says that the sender is stopping.
    pub fn parse(mut bytes: &[u8]) -> Option<Self> {
        let mut announcement = Self::default();
        let (mut chassis, mut port, mut name) = (None, None, None);
        while bytes.len() > 1 {
            let (kind, value, rest) = first_field(bytes)?;
            bytes = rest;
            match kind {
                END => break,
                CHASSIS => chassis = id_of(value, CHASSIS_IS_A_MAC),
                PORT => port = id_of(value, PORT_IS_A_MAC),
                LIFETIME if value == [0, 0] => return None,
                PORT_DESCRIPTION => announcement.port_description = Some(text_of(value)),
                NAME if !value.is_empty() => name = Some(text_of(value)),
                ORGANISATION => announcement.read_extension(value),
                _ => {}
            }
        }
        announcement.switch = name.unwrap_or(chassis?);
        announcement.port = port?;
        Some(announcement)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FRAME: &[u8] = b"\x02\x07\x04\x02\0\0\0\0\x01\x04\x05\x05swp1\x06\x02\0\x78\
        \x0a\x08leaf\x1b[2J\xfe\x06\0\x80\xc2\x0b\x08\x18\xfe\x08\0\x80\xc2\x0c\0\x65\0\x1a\0\0";

    #[test]
    fn a_switchs_text_stays_text() {
        let heard = Announcement::parse(FRAME).unwrap();
        assert_eq!((&*heard.switch, &*heard.port), ("leaf\u{fffd}[2J", "swp1"));
        assert_eq!(heard.pfc, Some(vec![3, 4]));
        assert_eq!(heard.dscp_priorities, [(26, vec![3])].into());
    }

    #[test]
    fn a_frame_that_ends_within_a_field_is_not_believed() {
        assert_eq!(
            Announcement::parse(&FRAME[..20]).unwrap().switch,
            "02:00:00:00:00:01"
        );
        assert_eq!(Announcement::parse(&FRAME[..25]), None);
        assert_eq!(Announcement::parse(&FRAME[..9]), None);
    }
}
