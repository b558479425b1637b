//! Reads the counters of the RDMA and Ethernet ports for the metrics file.

use super::pause_storms::{PauseStorms, Readings};
use super::prometheus::{Samples, family, labels};
use crate::agent::engine::report::Report;
use crate::host::driver::Trouble;
use crate::host::rdma::PortRef;
use crate::host::{counters, link_counters};
use crate::sys::Root;
use crate::types::text;
use std::collections::BTreeSet;
use std::time::Instant;

pub fn port_errors(root: &Root) -> Samples {
    let mut samples = Samples::new();
    for port in PortRef::all(root) {
        let number = port.port.to_string();
        for (counter, value) in counters::read(root, &port) {
            let pairs = [
                ("device", &*port.device),
                ("port", &number),
                ("counter", &counter.name),
            ];
            samples.push((labels(&pairs), value));
        }
    }
    samples
}

/// Pauses have families of their own, since some are normal and an error never is.
pub fn link_families(root: &Root, report: &Report, storms: &mut PauseStorms) -> String {
    let (mut errors, mut paused, mut frames) = (Samples::new(), Samples::new(), Samples::new());
    // A VLAN and its parent share their ports, and a sample may stand only once.
    let ports: BTreeSet<_> = report.nics.iter().flat_map(|nic| &nic.ports).collect();
    let mut readings = Readings::new();
    for &port in &ports {
        for (counter, value) in link_counters::read(root, port) {
            readings.insert((port.clone(), counter.clone()), value);
            let kind = text::name_of(counter.trouble);
            let pairs = [
                ("nic", &**port),
                ("counter", &counter.name),
                ("kind", &kind),
            ];
            match counter.trouble {
                Trouble::PausedMicroseconds => paused.push((labels(&pairs[..2]), value)),
                Trouble::PauseFrames => frames.push((labels(&pairs[..2]), value)),
                _ => errors.push((labels(&pairs), value)),
            }
        }
    }
    storms.update(Instant::now(), readings);
    let storming = ports.iter().map(|&port| {
        (
            labels(&[("nic", port)]),
            u64::from(storms.ports.contains(port)),
        )
    });
    [
        family(
            "link_pause_storm",
            "1 if the port's pause counters show a storm.",
            storming.collect(),
        ),
        family(
            "link_errors_total",
            "The Ethernet port's error counters.",
            errors,
        ),
        family(
            "link_paused_microseconds_total",
            "How long the port has been paused.",
            paused,
        ),
        family(
            "link_pause_frames_total",
            "Pause frames, where the driver counts no time.",
            frames,
        ),
    ]
    .concat()
}
