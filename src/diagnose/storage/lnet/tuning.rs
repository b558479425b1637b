//! Checks and corrects the numbers that tune ko2iblnd. It needs nothing of the host.
//!
//! A credit is the right to have one message in flight. `credits` is for the whole interface,
//! and `peer_credits` is how many of them one peer may hold.

use super::options::Values;
use super::parameters::{self, PARAMETERS};
use crate::diagnose::storage::advice::Misreading;
use crate::types::{Finding, Span, Status, text};

/// The findings that judge the numbers which one network ends up with.
pub const DEPEND_ON_THE_NETWORK: [&str; 3] = ["lnet-clamped", "lnet-credits", "lnet-long-link"];

const DEFAULT_CREDITS: i64 = 256;
const MIN_PEER_CREDITS: i64 = 8;
const MAX_PEER_CREDITS: i64 = 255;
const DEFAULT_NTX: i64 = 512;
const DEFAULT_FMR_POOL: i64 = 512;
/// Fewer busy peers than this should not be able to use up the interface's credits.
const FEWEST_PEERS: i64 = 4;
const ADVISED_PEERS: i64 = 8;
const BITS_IN_A_MESSAGE: f64 = 8.0 * 1024.0 * 1024.0;
/// Keeps the arithmetic from overflowing, whatever link is given.
const MAX_IN_FLIGHT: f64 = 1e9;

/// A link whose delay matters, such as one between two sites.
#[derive(Clone, Copy)]
pub struct LongLink {
    pub bits_per_second: f64,
    pub round_trip: Span,
}

fn number(values: &Values, name: &str) -> Option<i64> {
    parameters::number(values.get(name)?).map(i64::from)
}

fn set(values: &mut Values, name: &str, value: i64) {
    values.insert(name.into(), value.to_string());
}

fn next_power_of_two(number: i64) -> i64 {
    number.cast_unsigned().next_power_of_two().cast_signed()
}

fn total_credits(values: &Values) -> i64 {
    number(values, "credits").unwrap_or(DEFAULT_CREDITS)
}

/// The value of `peer_credits` that takes effect.
fn peer_credits(values: &Values) -> i64 {
    let asked = number(values, "peer_credits").unwrap_or(MIN_PEER_CREDITS);
    let allowed = asked.clamp(MIN_PEER_CREDITS, MAX_PEER_CREDITS);
    allowed.min(total_credits(values)).max(1)
}

fn fmr_pool(values: &Values) -> i64 {
    number(values, "fmr_pool_size").unwrap_or(DEFAULT_FMR_POOL)
}

fn least_fmr_pool(values: &Values) -> i64 {
    number(values, "ntx").unwrap_or(DEFAULT_NTX) / 4
}

/// This comes last, since other corrections raise `ntx`.
fn correct_fmr_pool(values: &mut Values) {
    let least = least_fmr_pool(values);
    if fmr_pool(values) < least {
        set(values, "fmr_pool_size", least);
    }
}

/// Removes a parameter that does not exist, and gives its value to the one that was meant.
fn correct_unknown(values: &mut Values, name: &str, value: String, finding: &mut Finding) {
    let evidence = format!("{name}={value} is no parameter of ko2iblnd");
    values.remove(name);
    let Some(meant) = text::closest(name, PARAMETERS) else {
        finding.fault(Status::Warn, evidence, "Remove it.");
        return;
    };
    finding.fault(Status::Warn, evidence, format!("Write {meant}."));
    values.entry(meant.into()).or_insert(value);
}

/// The remedy, if the module refuses this number for this parameter.
fn remedy_for_range(name: &str, number: i64) -> Option<&'static str> {
    match name {
        "ib_mtu" if ![0, 256, 512, 1024, 2048, 4096].contains(&number) => {
            Some("ib_mtu takes 0, 256, 512, 1024, 2048 or 4096.")
        }
        "tos" if !(-1..=255).contains(&number) => Some("tos takes -1 to 255."),
        "credits" | "ntx" if number <= 0 => Some("Give a number above 0."),
        _ => None,
    }
}

fn check_loading(values: &mut Values, misreadings: &[Misreading]) -> Finding {
    let why = "With one of these the module does not load, the network does not start, \
               or a setting is lost.";
    let mut finding = Finding::new("lnet-load", why);
    for misreading in misreadings {
        misreading.add_to(&mut finding);
    }
    for (name, value) in values.clone() {
        if !PARAMETERS.contains(&name.as_str()) {
            correct_unknown(values, &name, value, &mut finding);
        }
    }
    // This comes second, so that the value of a misspelt name is checked too.
    for (name, value) in values.clone() {
        // This is the one parameter that is no number.
        if name == "ipif_name" {
            continue;
        }
        let Some(number) = number(values, &name).filter(|_| parameters::accepts(&name, &value))
        else {
            let evidence = format!("{name}={value} is not a number");
            finding.fault(Status::Fail, evidence, "Give a whole number.");
            values.remove(&name);
            continue;
        };
        if let Some(remedy) = remedy_for_range(&name, number) {
            finding.fault(Status::Fail, format!("{name}={value}"), remedy);
            values.remove(&name);
        }
    }
    let pool = fmr_pool(values);
    let least = least_fmr_pool(values);
    if pool < least {
        let evidence = format!("fmr_pool_size={pool} is below a quarter of ntx");
        finding.fault(
            Status::Fail,
            evidence,
            format!("Set fmr_pool_size={least}."),
        );
    }
    finding.or_else(Status::Pass, "every value is accepted")
}

fn check_clamping(values: &mut Values) -> Finding {
    let why = "The module silently changes these values, and sysfs still shows what was asked for.";
    let mut finding = Finding::new("lnet-clamped", why);
    let peer = peer_credits(values);
    for (name, lowest, highest) in [
        ("peer_credits", peer, peer),
        ("peer_credits_hiw", peer / 2, peer - 1),
        ("concurrent_sends", peer / 2, peer * 2),
    ] {
        let asked = match number(values, name) {
            // 0 asks for the default.
            None | Some(0) => continue,
            Some(asked) => asked,
        };
        let used = asked.clamp(lowest, highest);
        if used != asked {
            let evidence = format!("{name}={asked} becomes {used}");
            finding.fault(Status::Warn, evidence, "Write the values that take effect.");
            set(values, name, used);
        }
    }
    finding.or_else(Status::Pass, "no value is changed silently")
}

fn check_obsolete(values: &mut Values) -> Finding {
    let why = "An obsolete option looks like tuning and does nothing.";
    let mut finding = Finding::new("lnet-obsolete", why);
    for (name, cause) in [
        (
            "map_on_demand",
            "has been only a flag since Lustre 2.11, and is on by default from 2.15",
        ),
        ("pmr_pool_size", "was removed in Lustre 2.8"),
    ] {
        if let Some(value) = values.remove(name) {
            let evidence = format!("{name}={value} {cause}");
            finding.fault(Status::Warn, evidence, format!("Remove {name}."));
        }
    }
    finding.or_else(Status::Pass, "none is set")
}

/// Gives the interface enough for several peers that each hold `peer` credits.
/// Returns the advice that says so.
fn raise_credits(values: &mut Values, peer: i64) -> String {
    let total = next_power_of_two(peer * ADVISED_PEERS).max(total_credits(values));
    let buffers = number(values, "ntx").unwrap_or_default().max(total * 2);
    set(values, "credits", total);
    set(values, "ntx", buffers);
    values.remove("concurrent_sends");
    format!("Set credits={total} and ntx={buffers}, and leave concurrent_sends unset.")
}

fn check_starvation(values: &mut Values) -> Finding {
    let why = "Once a few peers hold all of the interface's credits, every other peer waits.";
    let mut finding = Finding::new("lnet-credits", why);
    let total = total_credits(values);
    let peer = peer_credits(values);
    let busy_peers = total / peer;
    let evidence = format!(
        "with credits={total} and peer_credits={peer}, it takes {} to use all credits",
        text::count(busy_peers as usize, "peer")
    );
    if busy_peers < FEWEST_PEERS {
        finding.fault(Status::Fail, evidence, raise_credits(values, peer));
    } else {
        finding.see(Status::Pass, evidence);
    }
    finding
}

/// Gives each peer `needed` credits, over several connections if one cannot hold them.
/// Returns the advice that says so.
fn raise_peer_credits(values: &mut Values, needed: i64) -> String {
    let peer = next_power_of_two(needed).min(MAX_PEER_CREDITS);
    let connections = (needed + peer - 1) / peer;
    set(values, "peer_credits", peer);
    values.remove("peer_credits_hiw");
    let mut settings = format!("peer_credits={peer}");
    if connections > 1 {
        set(values, "conns_per_peer", connections);
        settings += &format!(" and conns_per_peer={connections}");
    }
    let for_the_interface = raise_credits(values, peer);
    format!("Set {settings} at both ends. {for_the_interface}")
}

fn check_long_link(values: &mut Values, link: LongLink) -> Finding {
    let why = "A peer gets one 1 MiB message for each credit in a round trip, and no more.";
    let mut finding = Finding::new("lnet-long-link", why);
    let bits = link.bits_per_second * link.round_trip.0.as_secs_f64();
    let in_flight = (bits / BITS_IN_A_MESSAGE).ceil().min(MAX_IN_FLIGHT) as i64;
    // Credits come back in batches of half, so twice the messages in flight keep the link full.
    let needed = (in_flight * 2).max(MIN_PEER_CREDITS);
    let connections = number(values, "conns_per_peer").unwrap_or(1).max(1);
    let given = peer_credits(values) * connections;
    let evidence = format!(
        "the link holds {in_flight} MiB and needs {needed} credits; peer_credits gives {given}"
    );
    if given < needed {
        finding.fault(Status::Fail, evidence, raise_peer_credits(values, needed));
    } else {
        finding.see(Status::Pass, evidence);
    }
    finding
}

pub fn check(
    values: &mut Values,
    misreadings: &[Misreading],
    link: Option<LongLink>,
) -> Vec<Finding> {
    let mut findings = vec![check_loading(values, misreadings)];
    findings.push(check_clamping(values));
    findings.push(check_obsolete(values));
    findings.push(check_starvation(values));
    if let Some(link) = link {
        findings.push(check_long_link(values, link));
    }
    correct_fmr_pool(values);
    findings
}

/// The values to suggest for a host that has none.
pub fn starting_values(link: Option<LongLink>) -> Values {
    let mut values = Values::new();
    set(&mut values, "peer_credits", 32);
    set(&mut values, "credits", DEFAULT_CREDITS);
    if let Some(link) = link {
        // Only its corrections are of use here.
        check_long_link(&mut values, link);
    }
    correct_fmr_pool(&mut values);
    values
}
