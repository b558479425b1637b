//! Checks whether the ports' error counters grow, by reading them twice with a pause between.

use crate::agent::engine::Survey;
use crate::diagnose::doctor::HostFacts;
use crate::host::counters::{self, Counter};
use crate::host::driver::Trouble;
use crate::host::link_counters;
use crate::host::rdma::PortRef;
use crate::sys::Root;
use crate::types::{Finding, Span, Status};
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

const WHY: &str = "Error counters that grow show loss that is happening now.";
/// The pause without --counters, which is enough to catch a storm.
const SHORTEST_WINDOW: Duration = Duration::from_millis(200);

/// Each counter's value, by its port's name and the counter.
type Sample = BTreeMap<(String, Counter), u64>;

/// The interfaces with a cable that are under a managed NIC or an RDMA device.
fn interfaces(facts: &HostFacts, ports: &[PortRef]) -> BTreeSet<String> {
    let mut names: BTreeSet<_> = ports
        .iter()
        .filter_map(|port| port.netdev.clone())
        .collect();
    if facts.root.is_live()
        && let Ok(config) = &facts.config
        && let Ok(survey) = Survey::take(facts.root, config)
    {
        for nic in survey.all_nics().filter(|nic| survey.is_managed(nic)) {
            names.extend(nic.port_names());
        }
    }
    names
}

fn sample(root: &Root, ports: &[PortRef], interfaces: &BTreeSet<String>) -> Sample {
    let mut sample = Sample::new();
    for port in ports {
        for (counter, value) in counters::read(root, port) {
            sample.insert((format!("{}:{}", port.device, port.port), counter), value);
        }
    }
    for interface in interfaces {
        for (counter, value) in link_counters::read(root, interface) {
            sample.insert((interface.clone(), counter), value);
        }
    }
    sample
}

/// Every link has been down once, and a short look would not see it flap anyway.
fn is_worth_a_second_look(sample: &Sample) -> bool {
    let mut values = sample.iter();
    values.any(|((_, counter), value)| *value > 0 && counter.trouble != Trouble::Flaps)
}

fn judge(before: &Sample, after: &Sample, window: Duration, finding: &mut Finding) {
    for (key @ (port, counter), value) in after {
        // A decrease is a reset, and counts as no growth.
        let growth = value.saturating_sub(*before.get(key).unwrap_or(value));
        let rate = growth as f64 / window.as_secs_f64();
        if rate > counter.trouble.normal_rate() {
            finding.fault(
                Status::Warn,
                format!("{port} {} grows by {rate:.1} a second", counter.name),
                format!("{}: {}.", counter.name, counter.trouble.meaning()),
            );
        }
    }
}

pub fn check(facts: &HostFacts) -> Finding {
    let mut finding = Finding::new("counters", WHY);
    let ports = PortRef::all(facts.root);
    let interfaces = interfaces(facts, &ports);
    let start = Instant::now();
    let before = sample(facts.root, &ports, &interfaces);
    if before.is_empty() {
        return finding.or_else(Status::NotApplicable, "no port has error counters");
    }
    let window = match facts.counter_window {
        Some(asked) if facts.root.is_live() => asked.0.max(SHORTEST_WINDOW),
        _ if is_worth_a_second_look(&before) => SHORTEST_WINDOW,
        _ => return finding.or_else(Status::Pass, "no port has counted an error"),
    };
    if facts.root.is_live() {
        std::thread::sleep(window.saturating_sub(start.elapsed()));
    } else {
        let evidence = "some are above zero, and a capture cannot show whether they grow; run \
                        `rdma-agent doctor --counters 10s` on the host";
        finding.see(Status::Unknown, evidence);
    }
    let measured = start.elapsed().max(window);
    let after = sample(facts.root, &ports, &interfaces);
    judge(&before, &after, measured, &mut finding);
    let mut finding = finding.or_else(Status::Pass, format!("none grew in {}", Span(window)));
    // Old errors are only background, which -v shows.
    for (key @ (port, counter), value) in &after {
        if *value > 0 && before.get(key).is_none_or(|old| old >= value) {
            let evidence = format!("{port} {} stands at {value}", counter.name);
            finding.see(Status::NotApplicable, evidence);
        }
    }
    finding
}

#[test]
fn some_pauses_are_normal_and_no_errors_are() {
    let status = |trouble, before: u64, after: u64| {
        let sample = |value| Sample::from([(("eth1".into(), Counter::new("c", trouble)), value)]);
        let mut finding = Finding::new("counters", WHY);
        judge(
            &sample(before),
            &sample(after),
            Duration::from_secs(1),
            &mut finding,
        );
        finding.status
    };
    assert_eq!(status(Trouble::Crc, 7, 8), Status::Warn);
    assert_eq!(status(Trouble::Crc, 7, 0), Status::NotApplicable);
    assert_eq!(
        status(Trouble::PausedMicroseconds, 0, 20_000),
        Status::NotApplicable
    );
    assert_eq!(
        status(Trouble::PausedMicroseconds, 0, 900_000),
        Status::Warn
    );
}
