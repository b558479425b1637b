//! Reads, adds and deletes routes, and asks the kernel which route a packet would take.

use super::nexthop;
use super::request::{Request, attribute, attributes, encode, ip_address, number};
use ipnet::IpNet;
use netlink_packet_core::{NLM_F_CREATE, NLM_F_REPLACE};
use netlink_packet_route::AddressFamily;
use netlink_packet_route::route::{
    RouteAttribute, RouteFlags, RouteMessage, RouteProtocol, RouteScope, RouteType,
};
use nix::libc;
use serde::{Deserialize, Serialize};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::ControlFlow;
use std::{fmt, io};

pub const MAIN_TABLE: u32 = 254;
pub const LOCAL_TABLE: u32 = 255;
/// systemd-networkd deletes every route and rule that it did not make, except those of this protocol.
pub(super) const PROTOCOL: RouteProtocol = RouteProtocol::Kernel;
pub(super) const HEADER: usize = 12;
pub(super) const RTA_VIA: u16 = 18;
const RTA_ENCAP: u16 = 22;
pub(super) const RTA_NH_ID: u16 = 30;
const METRIC_MTU: u16 = 2;
/// The length of `struct rtnexthop`.
const HOP_HEADER: usize = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Family {
    V4,
    V6,
}

impl Family {
    pub const BOTH: [Self; 2] = [Self::V4, Self::V6];

    pub fn of(address: IpAddr) -> Self {
        if address.is_ipv4() {
            Self::V4
        } else {
            Self::V6
        }
    }

    /// The destination of a default route.
    pub fn everywhere(self) -> IpNet {
        match self {
            Self::V4 => IpNet::new_assert(Ipv4Addr::UNSPECIFIED.into(), 0),
            Self::V6 => IpNet::new_assert(Ipv6Addr::UNSPECIFIED.into(), 0),
        }
    }

    pub(super) fn from_code(code: u8) -> Option<Self> {
        match i32::from(code) {
            libc::AF_INET => Some(Self::V4),
            libc::AF_INET6 => Some(Self::V6),
            _ => None,
        }
    }

    pub(super) fn code(self) -> AddressFamily {
        match self {
            Self::V4 => AddressFamily::Inet,
            Self::V6 => AddressFamily::Inet6,
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RouteKind {
    #[default]
    Unicast,
    /// The lookup leaves this table, and goes on with the next rule.
    Throw,
    /// A blackhole, an unreachable or a local route, none of which leaves by an interface.
    Other,
}

/// A route with several next hops is one `Route` for each.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Route {
    pub table: u32,
    pub destination: IpNet,
    pub gateway: Option<IpAddr>,
    /// It is 0 unless the route is unicast.
    pub interface: u32,
    pub metric: u32,
    #[serde(default)]
    pub kind: RouteKind,
    /// The path's MTU, where it is below the interface's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mtu: Option<u32>,
    /// All of its metrics as the kernel gave them, if it has any besides the MTU.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub metrics: Vec<u8>,
    /// Its packets get a further header, as for MPLS, which we cannot copy.
    #[serde(skip)]
    pub is_encapsulated: bool,
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.kind == RouteKind::Throw {
            f.write_str("throw ")?;
        }
        match self.destination.prefix_len() {
            0 => f.write_str("default")?,
            _ => self.destination.fmt(f)?,
        }
        if let Some(gateway) = self.gateway {
            write!(f, " via {gateway}")?;
        }
        match self.mtu {
            Some(mtu) => write!(f, " mtu {mtu}"),
            None => Ok(()),
        }
    }
}

/// An IPv4 route may have an IPv6 gateway, which comes after two bytes that name its family.
fn gateway_in(attributes: &[u8]) -> Option<IpAddr> {
    match attribute(attributes, libc::RTA_GATEWAY) {
        Some(address) => ip_address(address),
        None => ip_address(attribute(attributes, RTA_VIA)?.get(2..)?),
    }
}

/// The interface and gateway of each `struct rtnexthop`.
fn multipath_hops(mut bytes: &[u8]) -> Option<Vec<(u32, Option<IpAddr>)>> {
    let mut hops = Vec::new();
    while let Some(length) = bytes.first_chunk().copied().map(u16::from_ne_bytes) {
        let length = usize::from(length);
        hops.push((
            number(bytes.get(4..)?)?,
            gateway_in(bytes.get(HOP_HEADER..length)?),
        ));
        bytes = bytes.get(length.next_multiple_of(4)..).unwrap_or_default();
    }
    Some(hops)
}

/// Reads only what we use, since a full parse fails on attributes that a newer kernel has extended.
pub fn parse(payload: &[u8]) -> Option<Vec<Route>> {
    let (header, rest) = payload.split_at_checked(HEADER)?;
    let family = Family::from_code(header[0])?;
    let kind = match header[7] {
        libc::RTN_UNICAST => RouteKind::Unicast,
        libc::RTN_THROW => RouteKind::Throw,
        _ => RouteKind::Other,
    };
    let mut route = Route {
        kind,
        ..Route::on_link(header[4].into(), family.everywhere(), 0)
    };
    let mut hops = Vec::new();
    let mut nexthop_object = None;
    for (name, value) in attributes(rest) {
        match name {
            libc::RTA_TABLE => route.table = number(value)?,
            libc::RTA_DST => route.destination = IpNet::new(ip_address(value)?, header[1]).ok()?,
            libc::RTA_PRIORITY => route.metric = number(value)?,
            libc::RTA_METRICS => {
                route.mtu = attribute(value, METRIC_MTU).and_then(number);
                if attributes(value).any(|(metric, _)| metric != METRIC_MTU) {
                    route.metrics = value.into();
                }
            }
            RTA_ENCAP => route.is_encapsulated = true,
            libc::RTA_OIF => hops = vec![(number(value)?, gateway_in(rest))],
            libc::RTA_MULTIPATH => hops = multipath_hops(value)?,
            RTA_NH_ID => nexthop_object = number(value),
            _ => {}
        }
    }
    // With nexthop_compat_mode off, a route names its nexthop object and nothing else.
    if let Some(id) = nexthop_object
        && hops.is_empty()
    {
        hops = nexthop::hops(id).unwrap_or_default();
    }
    if hops.is_empty() || kind != RouteKind::Unicast {
        return Some(vec![route]);
    }
    Some(
        hops.into_iter()
            .map(|(interface, gateway)| Route {
                interface,
                gateway,
                ..route.clone()
            })
            .collect(),
    )
}

pub(super) fn message_of(
    family: Family,
    attributes: impl IntoIterator<Item = RouteAttribute>,
) -> RouteMessage {
    let mut message = RouteMessage::default();
    message.header.address_family = family.code();
    message.attributes.extend(attributes);
    message
}

/// Visits one table's routes of one address family.
fn scan(
    family: Family,
    table: u32,
    mut visit: impl FnMut(Route) -> ControlFlow<()>,
) -> io::Result<()> {
    let request = Request::dump(
        libc::RTM_GETROUTE,
        encode(&message_of(family, [RouteAttribute::Table(table)])),
    );
    let result = request.each(|payload| {
        for route in parse(payload).unwrap_or_default() {
            if route.table == table && route.family() == family {
                visit(route)?;
            }
        }
        ControlFlow::Continue(())
    });
    match result {
        Ok(_) => Ok(()),
        // A table exists only once it has held a route.
        Err(error) if error.raw_os_error() == Some(libc::ENOENT) => Ok(()),
        Err(error) => Err(error),
    }
}

/// The routes of one table, but no more than `limit` of them.
pub fn of_table(family: Family, table: u32, limit: usize) -> io::Result<Vec<Route>> {
    let mut routes = Vec::new();
    scan(family, table, |route| {
        routes.push(route);
        if routes.len() < limit {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    })?;
    Ok(routes)
}

/// The main table's default routes, the preferred one first.
pub fn defaults(family: Family) -> io::Result<Vec<Route>> {
    let mut routes = Vec::new();
    scan(family, MAIN_TABLE, |route| {
        // IPv4 routes come in address order, so a large table need not be read.
        if family == Family::V4 && !route.destination.addr().is_unspecified() {
            return ControlFlow::Break(());
        }
        if route.destination.prefix_len() == 0 && route.interface != 0 {
            routes.push(route);
        }
        ControlFlow::Continue(())
    })?;
    routes.sort_by_key(|route| route.metric);
    Ok(routes)
}

/// A packet that the kernel is asked about. None is ever sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Query {
    pub destination: IpAddr,
    pub source: Option<IpAddr>,
    /// The VRF or the interface that the sender is bound to.
    pub interface: Option<u32>,
}

impl Query {
    pub fn to(destination: IpAddr) -> Self {
        Self {
            destination,
            source: None,
            interface: None,
        }
    }

    pub fn between(source: IpAddr, destination: IpAddr) -> Self {
        Self {
            source: Some(source),
            ..Self::to(destination)
        }
    }
}

/// Every next hop of the route that the packet would take, after all rules. There is none if the
/// destination cannot be reached, or is this host.
pub fn lookup(query: Query) -> io::Result<Vec<Route>> {
    const NO_ROUTE: [i32; 6] = [
        libc::ENETUNREACH,
        libc::EHOSTUNREACH,
        libc::EINVAL,
        libc::EACCES,
        libc::EAGAIN,
        libc::EOPNOTSUPP,
    ];
    let host_prefix = IpNet::from(query.destination).prefix_len();
    let mut message = message_of(
        Family::of(query.destination),
        [RouteAttribute::Destination(query.destination.into())],
    );
    message.header.destination_prefix_length = host_prefix;
    message.header.flags = RouteFlags::FibMatch;
    // Without this, IPv4 names the main table for every route. IPv6 refuses the flag.
    message
        .header
        .flags
        .set(RouteFlags::LookupTable, query.destination.is_ipv4());
    if let Some(source) = query.source {
        message.header.source_prefix_length = host_prefix;
        message
            .attributes
            .push(RouteAttribute::Source(source.into()));
    }
    message
        .attributes
        .extend(query.interface.map(RouteAttribute::Oif));
    match Request::new(libc::RTM_GETROUTE, 0, encode(&message)).collect(parse) {
        Ok(routes) => Ok(routes
            .into_iter()
            .flatten()
            .filter(|route| route.interface != 0)
            .collect()),
        Err(error)
            if error
                .raw_os_error()
                .is_some_and(|code| NO_ROUTE.contains(&code)) =>
        {
            Ok(Vec::new())
        }
        Err(error) => Err(error),
    }
}

impl Route {
    pub fn on_link(table: u32, destination: IpNet, interface: u32) -> Self {
        Self {
            table,
            destination,
            gateway: None,
            interface,
            metric: 0,
            kind: RouteKind::Unicast,
            mtu: None,
            metrics: Vec::new(),
            is_encapsulated: false,
        }
    }

    pub fn via(table: u32, destination: IpNet, gateway: IpAddr, interface: u32) -> Self {
        Self {
            gateway: Some(gateway),
            ..Self::on_link(table, destination, interface)
        }
    }

    pub fn family(&self) -> Family {
        Family::of(self.destination.addr())
    }

    /// The kernel gives an IPv6 route that has no metric the metric 1024.
    pub fn effective_metric(&self) -> u32 {
        if self.metric == 0 && self.family() == Family::V6 {
            1024
        } else {
            self.metric
        }
    }

    /// Whether the two lead the same destination the same way, whatever their priorities.
    pub fn is_same_path(&self, other: &Self) -> bool {
        self.is_same_hop(other) && self.mtu == other.mtu && self.metrics == other.metrics
    }

    /// The same, whatever their MTUs and other metrics.
    pub fn is_same_hop(&self, other: &Self) -> bool {
        self.destination == other.destination
            && self.gateway == other.gateway
            && self.interface == other.interface
            && self.kind == other.kind
    }

    fn message(&self) -> RouteMessage {
        let destination = RouteAttribute::Destination(self.destination.network().into());
        let mut message = message_of(
            self.family(),
            [RouteAttribute::Table(self.table), destination],
        );
        message.header.destination_prefix_length = self.destination.prefix_len();
        message.header.kind = match self.kind {
            RouteKind::Unicast => RouteType::Unicast,
            RouteKind::Throw => RouteType::Throw,
            RouteKind::Other => RouteType::Unspec,
        };
        if self.interface != 0 {
            message.attributes.push(RouteAttribute::Oif(self.interface));
        }
        if self.metric != 0 {
            message
                .attributes
                .push(RouteAttribute::Priority(self.metric));
        }
        if let Some(gateway) = self.gateway {
            message
                .attributes
                .push(RouteAttribute::Gateway(gateway.into()));
        }
        message
    }

    pub(super) fn create(&self, flags: u16) -> io::Result<()> {
        let mut message = self.message();
        message.header.protocol = PROTOCOL;
        if !self.metrics.is_empty() {
            let metrics =
                netlink_packet_core::DefaultNla::new(libc::RTA_METRICS, self.metrics.clone());
            message.attributes.push(RouteAttribute::Other(metrics));
        } else if let Some(mtu) = self.mtu {
            let metrics = vec![netlink_packet_route::route::RouteMetric::Mtu(mtu)];
            message.attributes.push(RouteAttribute::Metrics(metrics));
        }
        match (self.kind, self.gateway) {
            // The NIC may have a host address only, and so no subnet that holds the gateway.
            (RouteKind::Unicast, Some(IpAddr::V4(_))) => message.header.flags = RouteFlags::Onlink,
            (RouteKind::Unicast, None) => message.header.scope = RouteScope::Link,
            (RouteKind::Other, _) => message.header.kind = RouteType::BlackHole,
            _ => {}
        }
        Request::new(libc::RTM_NEWROUTE, NLM_F_CREATE | flags, encode(&message)).send()
    }

    pub fn replace(&self) -> io::Result<()> {
        self.create(NLM_F_REPLACE)
    }

    pub fn delete(&self) -> io::Result<()> {
        let mut message = self.message();
        message.header.scope = RouteScope::NoWhere;
        Request::new(libc::RTM_DELROUTE, 0, encode(&message)).send_unless_done()
    }
}

#[cfg(test)]
mod tests {
    proptest::proptest! {
        #[test]
        fn a_cut_list_of_hops_never_panics(bytes in proptest::collection::vec(0u8..24, 0..80)) {
            let hops = super::multipath_hops(&bytes).unwrap_or_default();
            proptest::prop_assert!(hops.len() <= bytes.len() / super::HOP_HEADER);
        }
    }
}
