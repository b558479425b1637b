//! Reads and writes Data Center Bridging, as laid out in the kernel's `linux/dcbnl.h`.
//!
//! No crate covers it.

use super::request::{Request, attribute, attributes, encode_attribute};
use nix::libc;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::io;

const IEEE_SET: u8 = 20;
const IEEE_GET: u8 = 21;
const SET_DCBX: u8 = 23;
const IEEE_DELETE: u8 = 27;
const ATTR_IFNAME: u16 = 1;
const ATTR_IEEE: u16 = 13;
const ATTR_DCBX: u16 = 14;
const IEEE_ETS: u16 = 1;
const IEEE_PFC: u16 = 2;
const IEEE_APP_TABLE: u16 = 3;
const APP_ENTRY: u16 = 1;
const SELECTOR_DSCP: u8 = 5;
const ETS_BYTES: usize = 59;
const PFC_BYTES: usize = 136;

pub const DCBX_HOST: u8 = 0x01;
/// The driver or the firmware negotiates. It excludes `DCBX_HOST`.
pub const DCBX_FIRMWARE: u8 = 0x02;
pub const DCBX_IEEE: u8 = 0x08;
pub const TSA_STRICT: u8 = 0;
pub const TSA_ETS: u8 = 2;
pub const TSA_VENDOR: u8 = 255;

/// DSCP and priority pairs. Some drivers allow several priorities for one DSCP.
pub type DscpMap = BTreeSet<(u8, u8)>;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Pfc {
    pub capability: u8,
    /// Bit n is priority n.
    pub enabled: u8,
    /// mlx5 keeps the cable length here, in metres.
    pub delay: u16,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Ets {
    pub bandwidth: [u8; 8],
    pub tsa: [u8; 8],
    pub prio_tc: [u8; 8],
}

/// A part is `None` where the driver could not read it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Dcb {
    pub dcbx: Option<u8>,
    pub pfc: Option<Pfc>,
    pub ets: Option<Ets>,
    pub dscp_map: DscpMap,
}

/// The driver's verdict, which is not in the acknowledgement. It is 0, a negative errno cut to one
/// byte, or a positive code of the driver's own.
#[derive(Debug, Clone, Copy)]
pub struct DriverCode(pub u8);

impl std::fmt::Display for DriverCode {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match i32::from(self.0.cast_signed()) {
            errno @ ..0 => io::Error::from_raw_os_error(-errno).fmt(f),
            code => write!(f, "the driver answered with status {code}"),
        }
    }
}

fn exchange(kind: u16, command: u8, netdev: &str, body: &[u8]) -> io::Result<Vec<u8>> {
    let payload = [
        &[0, command, 0, 0][..],
        &encode_attribute(ATTR_IFNAME, format!("{netdev}\0")),
        body,
    ]
    .concat();
    let replies =
        Request::new(kind, 0, payload).collect(|reply| reply.get(4..).map(<[u8]>::to_vec))?;
    replies
        .into_iter()
        .next()
        .ok_or_else(|| io::Error::other("the kernel sent no DCB reply"))
}

pub fn get(netdev: &str) -> io::Result<Dcb> {
    Ok(parse(&exchange(libc::RTM_GETDCB, IEEE_GET, netdev, &[])?))
}

pub fn parse(reply: &[u8]) -> Dcb {
    let ieee = attribute(reply, ATTR_IEEE).unwrap_or_default();
    let eight = |bytes: &[u8], at: usize| bytes.get(at..)?.first_chunk().copied();
    Dcb {
        dcbx: attribute(reply, ATTR_DCBX).and_then(|mode| mode.first().copied()),
        pfc: attribute(ieee, IEEE_PFC)
            .and_then(|pfc| eight(pfc, 0))
            .map(|pfc: [u8; 8]| Pfc {
                capability: pfc[0],
                enabled: pfc[1],
                delay: u16::from_ne_bytes([pfc[4], pfc[5]]),
            }),
        ets: attribute(ieee, IEEE_ETS).and_then(|ets| {
            Some(Ets {
                bandwidth: eight(ets, 3)?,
                tsa: eight(ets, 19)?,
                prio_tc: eight(ets, 27)?,
            })
        }),
        dscp_map: attributes(attribute(ieee, IEEE_APP_TABLE).unwrap_or_default())
            .filter_map(|(_, entry)| match *entry {
                [SELECTOR_DSCP, priority, low, high] => {
                    Some((u16::from_ne_bytes([low, high]).try_into().ok()?, priority))
                }
                _ => None,
            })
            .collect(),
    }
}

fn change(command: u8, netdev: &str, part: u16, value: Vec<u8>) -> io::Result<DriverCode> {
    let reply = exchange(
        libc::RTM_SETDCB,
        command,
        netdev,
        &encode_attribute(ATTR_IEEE, encode_attribute(part, value)),
    )?;
    match attribute(&reply, ATTR_IEEE) {
        Some(&[status]) => Ok(DriverCode(status)),
        _ => Err(io::Error::other("the DCB reply has no status")),
    }
}

pub fn set_dcbx(netdev: &str, mode: u8) -> io::Result<()> {
    match attribute(
        &exchange(
            libc::RTM_SETDCB,
            SET_DCBX,
            netdev,
            &encode_attribute(ATTR_DCBX, [mode]),
        )?,
        ATTR_DCBX,
    ) {
        Some([0]) => Ok(()),
        _ => Err(io::Error::other("the driver refused this DCBX mode")),
    }
}

/// Changes part of the PFC block, which can only be written whole.
pub fn edit_pfc(netdev: &str, edit: impl FnOnce(&mut Pfc)) -> io::Result<DriverCode> {
    let mut pfc = get(netdev)?
        .pfc
        .ok_or_else(|| io::Error::other("the driver does not report PFC"))?;
    edit(&mut pfc);
    let mut bytes = vec![0; PFC_BYTES];
    bytes[..2].copy_from_slice(&[pfc.capability, pfc.enabled]);
    bytes[4..6].copy_from_slice(&pfc.delay.to_ne_bytes());
    change(IEEE_SET, netdev, IEEE_PFC, bytes)
}

pub fn set_ets(netdev: &str, ets: &Ets) -> io::Result<DriverCode> {
    let mut bytes = vec![0; ETS_BYTES];
    bytes[1] = 8;
    bytes[3..11].copy_from_slice(&ets.bandwidth);
    bytes[19..27].copy_from_slice(&ets.tsa);
    bytes[27..35].copy_from_slice(&ets.prio_tc);
    change(IEEE_SET, netdev, IEEE_ETS, bytes)
}

fn change_dscps(command: u8, netdev: &str, entries: &[(u8, u8)]) -> io::Result<DriverCode> {
    let table = entries.iter().flat_map(|&(dscp, priority)| {
        let [low, high] = u16::from(dscp).to_ne_bytes();
        encode_attribute(APP_ENTRY, [SELECTOR_DSCP, priority, low, high])
    });
    change(command, netdev, IEEE_APP_TABLE, table.collect())
}

/// The kernel stops at the first entry whose status is not 0.
pub fn add_dscps(netdev: &str, entries: &[(u8, u8)]) -> io::Result<DriverCode> {
    change_dscps(IEEE_SET, netdev, entries)
}

pub fn delete_dscps(netdev: &str, entries: &[(u8, u8)]) -> io::Result<DriverCode> {
    change_dscps(IEEE_DELETE, netdev, entries)
}

#[cfg(test)]
mod tests {
    proptest::proptest! {
        #[test]
        fn a_cut_reply_never_panics(bytes in proptest::collection::vec(0u8..16, 0..200)) {
            let reply = super::encode_attribute(super::ATTR_IEEE, bytes);
            proptest::prop_assert_eq!(super::parse(&reply).dcbx, None);
        }
    }
}
