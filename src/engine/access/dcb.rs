//! Reads and writes a port's DCBX mode, DSCP map, PFC and ETS, over DCB netlink.

use crate::engine::device::Target;
use crate::engine::snapshot::Reading;
use crate::sys::Root;
use crate::sys::netlink::dcb::{self, Dcb, DscpMap, Ets};
use crate::types::{Context, Result};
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

pub fn write_dcbx(target: &Target, mode: u8) -> Result<()> {
    dcb::set_dcbx(&target.netdev, mode).cannot("set the DCBX mode")
}

pub fn write_dscp_map(target: &Target, map: &DscpMap) -> Result<()> {
    dcb::set_dscp_map(&target.netdev, map).cannot("set the DSCP map")
}

pub fn write_pfc(target: &Target, mask: u8) -> Result<()> {
    dcb::edit_pfc(&target.netdev, |pfc| pfc.enabled = mask).cannot("set PFC")
}

pub fn write_cable_length(target: &Target, metres: u16) -> Result<()> {
    dcb::edit_pfc(&target.netdev, |pfc| pfc.delay = metres).cannot("set the cable length")
}

pub fn write_ets(target: &Target, ets: &Ets) -> Result<()> {
    dcb::set_ets(&target.netdev, ets).cannot("set ETS")
}
