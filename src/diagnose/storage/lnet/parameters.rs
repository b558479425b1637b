//! The parameters that lnet and ko2iblnd have, and the values that the kernel takes for them.

use super::modprobe::{LNET, Parameter};

/// The parameters of lnet that sites set. The first three say what it connects to.
pub const LNET_PARAMETERS: [&str; 23] = [
    "networks",
    "ip2nets",
    "routes",
    "forwarding",
    "accept",
    "accept_port",
    "accept_backlog",
    "accept_timeout",
    "tiny_router_buffers",
    "small_router_buffers",
    "large_router_buffers",
    "peer_buffer_credits",
    "auto_down",
    "check_routers_before_use",
    "avoid_asym_router_failure",
    "alive_router_check_interval",
    "dead_router_check_interval",
    "live_router_check_interval",
    "router_ping_timeout",
    "router_sensitivity_percentage",
    "config_on_load",
    "portal_rotor",
    "use_tcp_bonding",
];
const HEALTH_PARAMETERS: [&str; 12] = [
    "lnet_drop_asym_route",
    "lnet_interfaces_max",
    "lnet_numa_range",
    "lnet_recovery_limit",
    "lnet_response_tracking",
    "local_nid_dist_zero",
    "rnet_htable_size",
    "lnet_peer_discovery_disabled",
    "lnet_health_sensitivity",
    "lnet_recovery_interval",
    "lnet_retry_count",
    "lnet_transaction_timeout",
];

/// The parameters that ko2iblnd has, or once had.
pub const PARAMETERS: [&str; 28] = [
    "credits",
    "peer_credits",
    "peer_credits_hiw",
    "concurrent_sends",
    "ntx",
    "fmr_pool_size",
    "fmr_flush_trigger",
    "fmr_cache",
    "map_on_demand",
    "ib_mtu",
    "conns_per_peer",
    "wrq_sge",
    "use_fastreg_gaps",
    "tos",
    "timeout",
    "peer_timeout",
    "keepalive",
    "retry_count",
    "rnr_retry_count",
    "peer_buffer_credits",
    "nscheds",
    "cksum",
    "dev_failover",
    "service",
    "ipif_name",
    "use_privileged_port",
    "require_privileged_port",
    "pmr_pool_size",
];

pub fn is_parameter(name: &str) -> bool {
    PARAMETERS.contains(&name) || HEALTH_PARAMETERS.contains(&name)
}

pub fn is_known(parameter: &Parameter) -> bool {
    let name = parameter.name.as_str();
    match parameter.module {
        LNET => LNET_PARAMETERS.contains(&name) || HEALTH_PARAMETERS.contains(&name),
        _ => PARAMETERS.contains(&name),
    }
}

/// A C `int` as the kernel reads it, where a leading 0 makes it octal.
pub fn number(value: &str) -> Option<i32> {
    let digits = value.strip_prefix(['-', '+']).unwrap_or(value);
    let (digits, radix) = match digits.strip_prefix("0x").or(digits.strip_prefix("0X")) {
        Some(hex) => (hex, 16),
        None if digits.starts_with('0') => (digits, 8),
        None => (digits, 10),
    };
    if digits.starts_with(['-', '+']) {
        return None;
    }
    let size = i32::from_str_radix(digits, radix).ok()?;
    Some(if value.starts_with('-') { -size } else { size })
}

/// Whether the kernel takes this value for one of ko2iblnd's parameters.
pub fn accepts(name: &str, value: &str) -> bool {
    match name {
        "ipif_name" => true,
        "conns_per_peer" | "wrq_sge" => number(value).is_some() && !value.starts_with('-'),
        _ => number(value).is_some(),
    }
}
