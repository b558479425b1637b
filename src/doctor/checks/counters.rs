use super::{Finding, Patient, Status};
use crate::host::{counters, rdma::PortRef};
use std::time::Duration;

/// Without --counters, enough to catch a storm.
const GLANCE: Duration = Duration::from_millis(200);

pub fn check(patient: &Patient) -> Finding {
    let (root, mut finding) = (
        patient.root,
        Finding::new(
            "counters",
            "Error counters that grow show loss that is happening now.",
        ),
    );
    let ports = PortRef::all(root);
    let sample = || {
        ports
            .iter()
            .flat_map(|port| {
                counters::read(root, port)
                    .into_iter()
                    .map(move |(counter, value)| (port, counter, value))
            })
            .collect::<Vec<_>>()
    };
    let before = sample();
    if before.is_empty() {
        return finding.or_else(Status::NotApplicable, "no port has error counters");
    } else if patient.counter_window.is_none() && before.iter().all(|(.., value)| *value == 0) {
        return finding.or_else(Status::Pass, "all are zero");
    }
    let window = patient
        .counter_window
        .map_or(GLANCE, |window| window.0.max(GLANCE));
    if root.is_live() {
        std::thread::sleep(window);
    } else {
        finding.see(
            Status::Unknown,
            "some are above zero, and a capture cannot show whether they grow",
        );
    }
    let mut totals = Vec::new();
    for (port, counter, value) in sample() {
        let name = format!("{}:{} {}", port.device, port.port, counter.name);
        let earlier = before
            .iter()
            .find(|(other, same, _)| *other == port && *same == counter);
        // A decrease is a reset.
        match earlier.map_or(0, |(.., earlier)| value.saturating_sub(*earlier)) {
            0 => totals.extend((value > 0).then(|| format!("{name} stands at {value}"))),
            growth => {
                let rate = growth as f64 / window.as_secs_f64();
                finding.fault(
                    Status::Warn,
                    format!("{name} grows by {rate:.1} a second"),
                    format!("{}: {}.", counter.name, counter.meaning),
                );
            }
        }
    }
    let mut finding = finding.or_else(
        Status::Pass,
        format!("none grew in {}", crate::types::Span(window)),
    );
    totals
        .iter()
        .for_each(|total| finding.see(Status::NotApplicable, total));
    finding
}
