//! The RDMA counters whose growth means trouble, and what each means. It reads them from sysfs.

use super::driver::{Driver, Trouble};
use super::rdma::PortRef;
use crate::sys::Root;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Counter {
    pub trouble: Trouble,
    pub name: String,
}

impl Counter {
    pub fn new(name: &str, trouble: Trouble) -> Self {
        Self {
            trouble,
            name: name.into(),
        }
    }
}

impl Trouble {
    /// How fast such a counter may grow, each second, on a port that is only busy.
    pub fn normal_rate(self) -> f64 {
        match self {
            // The port is paused for half of the time.
            Self::PausedMicroseconds => 500_000.0,
            // One frame stops a 100 Gb/s port for up to 335 µs, so these can stop it for 2/3 of the time.
            Self::PauseFrames => 2000.0,
            _ => 0.0,
        }
    }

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
            Self::Crc => {
                "frames arrive with CRC errors; reseat or replace the cable or transceiver"
            }
            Self::FecUncorrectable => {
                "FEC cannot correct the signal; reseat or replace the cable or transceiver"
            }
            Self::LosslessDrops => {
                "the port drops packets although PFC is on; check that the switch has PFC on the \
                 same priority, and [qos] cable_length"
            }
            Self::PauseStorm | Self::PausedMicroseconds | Self::PauseFrames => {
                "a pause storm; with rx in the name the switch holds this host back, and with tx \
                 this host cannot keep up, so check its PCIe link"
            }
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
            values.push((Counter::new(name, trouble), value));
        }
    }
    values
}
