//! The RDMA counters whose growth means trouble, and what each means. It reads them from sysfs.

use super::driver::{Driver, Trouble};
use super::rdma::PortRef;
use crate::sys::Root;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Counter {
    pub name: &'static str,
    pub meaning: &'static str,
}

impl Trouble {
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Loss => {
                "packets are lost or reordered; check PFC, ECN and the DSCP on both ends and the \
                 switches"
            }
            Self::Timeout => "a peer did not answer in time, which ends in status 12",
            Self::GaveUp => "a connection gave up with status 12",
            Self::NoBuffer => "the receiving application posted no buffer",
            Self::CnpIgnored => {
                "congestion notices are ignored; congestion control is off for that priority"
            }
            Self::FailedRequests => "requests complete with errors; look in the job's log",
            Self::FailedResponses => "responses complete with errors; look in the job's log",
            Self::BadSignal => "the signal is bad; reseat or replace the cable or transceiver",
            Self::Flaps => "the link flaps; check the cable, and what changes PFC",
        }
    }
}

/// InfiniBand's own counters, which every driver keeps in the port's `counters` folder.
const STANDARD: [(&str, Trouble); 4] = [
    ("symbol_error", Trouble::BadSignal),
    ("port_rcv_errors", Trouble::BadSignal),
    ("link_error_recovery", Trouble::BadSignal),
    ("link_downed", Trouble::Flaps),
];

/// The value of each watched counter that the port has. No two drivers give one name different
/// meanings, so the names of all are tried.
pub fn read(root: &Root, port: &PortRef) -> Vec<(Counter, u64)> {
    let mut watched = Vec::new();
    for (trouble, names) in Driver::all()
        .iter()
        .flat_map(|driver| &driver.rdma_counters)
    {
        watched.extend(names.iter().map(|name| ("hw_counters", &**name, *trouble)));
    }
    watched.extend(STANDARD.map(|(name, trouble)| ("counters", name, trouble)));
    let mut values = Vec::new();
    for (dir, name, trouble) in watched {
        if let Some(value) = root.number(port.dir().join(dir).join(name)) {
            let meaning = trouble.meaning();
            values.push((Counter { name, meaning }, value));
        }
    }
    values
}
