//! Checks whether the ports' error counters grow, by reading them twice with a pause between.

use crate::doctor::HostFacts;
use crate::host::counters::{self, Counter};
use crate::host::rdma::PortRef;
use crate::sys::Root;
use crate::types::{Finding, Span, Status};
use std::time::Duration;

const WHY: &str = "Error counters that grow show loss that is happening now.";
/// The pause without --counters, which is enough to catch a storm.
const SHORTEST_WINDOW: Duration = Duration::from_millis(200);

struct Sample<'a> {
    port: &'a PortRef,
    counter: Counter,
    value: u64,
}

impl Sample<'_> {
    /// A decrease is a reset, and counts as no growth.
    fn growth_since(&self, earlier: &[Sample]) -> u64 {
        for before in earlier {
            if before.port == self.port && before.counter == self.counter {
                return self.value.saturating_sub(before.value);
            }
        }
        0
    }
}

fn sample<'a>(root: &Root, ports: &'a [PortRef]) -> Vec<Sample<'a>> {
    let mut samples = Vec::new();
    for port in ports {
        for (counter, value) in counters::read(root, port) {
            samples.push(Sample {
                port,
                counter,
                value,
            });
        }
    }
    samples
}

pub fn check(facts: &HostFacts) -> Finding {
    let mut finding = Finding::new("counters", WHY);
    let ports = PortRef::all(facts.root);
    let before = sample(facts.root, &ports);
    if before.is_empty() {
        return finding.or_else(Status::NotApplicable, "no port has error counters");
    }
    let window = match facts.counter_window {
        Some(asked) => asked.0.max(SHORTEST_WINDOW),
        None if before.iter().any(|sample| sample.value > 0) => SHORTEST_WINDOW,
        None => return finding.or_else(Status::Pass, "all are zero"),
    };
    if facts.root.is_live() {
        std::thread::sleep(window);
    } else {
        let evidence = "some are above zero, and a capture cannot show whether they grow";
        finding.see(Status::Unknown, evidence);
    }

    let mut standing = Vec::new();
    for after in sample(facts.root, &ports) {
        let Sample {
            port,
            counter,
            value,
        } = &after;
        let name = format!("{}:{} {}", port.device, port.port, counter.name);
        let growth = after.growth_since(&before);
        if growth > 0 {
            let rate = growth as f64 / window.as_secs_f64();
            let remedy = format!("{}: {}.", counter.name, counter.meaning);
            finding.fault(
                Status::Warn,
                format!("{name} grows by {rate:.1} a second"),
                remedy,
            );
        } else if *value > 0 {
            standing.push(format!("{name} stands at {value}"));
        }
    }
    let mut finding = finding.or_else(Status::Pass, format!("none grew in {}", Span(window)));
    // Old errors are only background, which -v shows.
    for evidence in standing {
        finding.see(Status::NotApplicable, evidence);
    }
    finding
}
