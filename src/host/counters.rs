//! The RDMA counters whose growth means trouble, and what each means. It reads them from sysfs.

use super::rdma::PortRef;
use crate::sys::Root;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Counter {
    pub name: &'static str,
    pub meaning: &'static str,
}

const LOSS: &str =
    "packets are lost or reordered; check PFC, ECN and the DSCP on both ends and the switches";
const CABLE: &str = "the signal is bad; reseat or replace the cable or transceiver";
const NO_BUFFER: &str = "the receiving application posted no buffer";
const TIMEOUT: &str = "a peer did not answer in time, which ends in status 12";
const GAVE_UP: &str = "a connection gave up with status 12";
const CNP_IGNORED: &str =
    "congestion notices are ignored; congestion control is off for that priority";
const FAILED_REQUESTS: &str = "requests complete with errors; look in the job's log";
const FAILED_RESPONSES: &str = "responses complete with errors; look in the job's log";
const FLAPS: &str = "the link flaps; check the cable, and what changes PFC";

/// Each counter's folder below the port, its name, and its meaning.
const WATCHED: [(&str, &str, &str); 16] = [
    ("hw_counters", "out_of_sequence", LOSS),
    ("hw_counters", "packet_seq_err", LOSS),
    ("hw_counters", "implied_nak_seq_err", LOSS),
    ("hw_counters", "duplicate_request", LOSS),
    ("hw_counters", "local_ack_timeout_err", TIMEOUT),
    ("hw_counters", "req_transport_retries_exceeded", GAVE_UP),
    ("hw_counters", "out_of_buffer", NO_BUFFER),
    ("hw_counters", "rnr_nak_retry_err", NO_BUFFER),
    ("hw_counters", "rp_cnp_ignored", CNP_IGNORED),
    ("hw_counters", "req_cqe_error", FAILED_REQUESTS),
    ("hw_counters", "resp_cqe_error", FAILED_RESPONSES),
    ("hw_counters", "rx_icrc_encapsulated", CABLE),
    ("counters", "symbol_error", CABLE),
    ("counters", "port_rcv_errors", CABLE),
    ("counters", "link_error_recovery", CABLE),
    ("counters", "link_downed", FLAPS),
];

/// The value of each watched counter that the port has.
pub fn read(root: &Root, port: &PortRef) -> Vec<(Counter, u64)> {
    let mut values = Vec::new();
    for (dir, name, meaning) in WATCHED {
        if let Some(value) = root.number(port.dir().join(dir).join(name)) {
            values.push((Counter { name, meaning }, value));
        }
    }
    values
}
