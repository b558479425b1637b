//! Routes and policy rules.

use super::{Request, encode};
use ipnet::IpNet;
use netlink_packet_core::{NLM_F_CREATE, NLM_F_EXCL, NLM_F_REPLACE, Parseable};
use netlink_packet_route::AddressFamily;
use netlink_packet_route::route::{
    RouteAddress, RouteAttribute, RouteFlags, RouteMessage, RouteProtocol, RouteScope, RouteType,
};
use netlink_packet_route::rule::{RuleAction, RuleAttribute, RuleMessage};
use nix::libc;
use serde::{Deserialize, Serialize};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::ControlFlow;
use std::{fmt, io};

pub const MAIN_TABLE: u32 = 254;
pub const ANY_V4: IpAddr = IpAddr::V4(Ipv4Addr::UNSPECIFIED);
pub const ANY_V6: IpAddr = IpAddr::V6(Ipv6Addr::UNSPECIFIED);
/// systemd-networkd deletes every route and rule that it did not make, except those of this protocol.
const PROTOCOL: RouteProtocol = RouteProtocol::Kernel;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Route {
    pub table: u32,
    pub destination: IpNet,
    pub gateway: Option<IpAddr>,
    /// 0 for a route that leads nowhere, such as a blackhole.
    pub interface: u32,
    pub metric: u32,
}

/// `from SOURCE lookup TABLE`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    pub priority: u32,
    pub source: IpNet,
    pub table: u32,
    /// It has further selectors, such as a mark or an interface, and so is never one of ours.
    #[serde(default)]
    pub selective: bool,
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.destination.prefix_len() {
            0 => f.write_str("default")?,
            _ => self.destination.fmt(f)?,
        }
        self.gateway
            .map_or(Ok(()), |gateway| write!(f, " via {gateway}"))
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "from {} lookup {} priority {}",
            self.source, self.table, self.priority
        )
    }
}

fn family(address: IpAddr) -> AddressFamily {
    if address.is_ipv4() {
        AddressFamily::Inet
    } else {
        AddressFamily::Inet6
    }
}

fn unspecified(family: AddressFamily) -> Option<IpAddr> {
    match family {
        AddressFamily::Inet => Some(ANY_V4),
        AddressFamily::Inet6 => Some(ANY_V6),
        _ => None,
    }
}

fn ip(address: &RouteAddress) -> Option<IpAddr> {
    match address {
        RouteAddress::Inet(address) => Some((*address).into()),
        RouteAddress::Inet6(address) => Some((*address).into()),
        _ => None,
    }
}

/// One route for each next hop.
pub(super) fn parse(payload: &[u8]) -> Option<Vec<Route>> {
    let RouteMessage {
        header, attributes, ..
    } = RouteMessage::parse(payload).ok()?;
    let net = |address| IpNet::new(address, header.destination_prefix_length).ok();
    let destination = net(unspecified(header.address_family)?)?;
    let mut route = Route {
        table: header.table.into(),
        destination,
        gateway: None,
        interface: 0,
        metric: 0,
    };
    let mut hops = Vec::new();
    for attribute in attributes {
        match attribute {
            RouteAttribute::Table(table) => route.table = table,
            RouteAttribute::Destination(address) => route.destination = net(ip(&address)?)?,
            RouteAttribute::Gateway(address) => route.gateway = ip(&address),
            RouteAttribute::Oif(index) if header.kind == RouteType::Unicast => {
                route.interface = index
            }
            RouteAttribute::Priority(metric) => route.metric = metric,
            RouteAttribute::MultiPath(paths) => hops = paths,
            _ => {}
        }
    }
    if hops.is_empty() {
        return Some(vec![route]);
    }
    let gateway = |attribute: &RouteAttribute| {
        if let RouteAttribute::Gateway(address) = attribute {
            ip(address)
        } else {
            None
        }
    };
    Some(
        hops.iter()
            .map(|hop| Route {
                interface: hop.interface_index,
                gateway: hop.attributes.iter().find_map(gateway),
                ..route.clone()
            })
            .collect(),
    )
}

fn route_message(
    of_family: IpAddr,
    attributes: impl IntoIterator<Item = RouteAttribute>,
) -> RouteMessage {
    let mut message = RouteMessage::default();
    message.header.address_family = family(of_family);
    message.attributes.extend(attributes);
    message
}

/// Visits one table's routes of one address family.
pub fn scan(
    of_family: IpAddr,
    table: u32,
    mut visit: impl FnMut(Route) -> ControlFlow<()>,
) -> io::Result<()> {
    let request = Request::dump(
        libc::RTM_GETROUTE,
        encode(&route_message(of_family, [RouteAttribute::Table(table)])),
    );
    let wanted = |route: &Route| {
        route.table == table && route.destination.addr().is_ipv4() == of_family.is_ipv4()
    };
    match request.each(|payload| {
        parse(payload)
            .into_iter()
            .flatten()
            .filter(wanted)
            .try_for_each(&mut visit)
    }) {
        Err(error) if error.raw_os_error() == Some(libc::ENOENT) => Ok(()),
        other => other.map(drop),
    }
}

pub fn table(of_family: IpAddr, table: u32) -> io::Result<Vec<Route>> {
    let mut routes = Vec::new();
    scan(of_family, table, |route| {
        routes.push(route);
        ControlFlow::Continue(())
    })?;
    Ok(routes)
}

/// The main table's default routes, the preferred one first.
pub fn defaults(of_family: IpAddr) -> io::Result<Vec<Route>> {
    let mut routes = Vec::new();
    scan(of_family, MAIN_TABLE, |route| {
        // IPv4 routes come in address order, so a large table need not be read.
        if of_family.is_ipv4() && !route.destination.addr().is_unspecified() {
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

/// The interface that the kernel picks for a packet from `source` to `destination`.
pub fn lookup(source: IpAddr, destination: IpAddr) -> io::Result<Option<u32>> {
    let mut message = route_message(
        source,
        [
            RouteAttribute::Source(source.into()),
            RouteAttribute::Destination(destination.into()),
        ],
    );
    message.header.source_prefix_length = IpNet::from(source).prefix_len();
    message.header.destination_prefix_length = message.header.source_prefix_length;
    let routes = Request::new(libc::RTM_GETROUTE, 0, encode(&message)).collect(parse)?;
    Ok(routes
        .iter()
        .flatten()
        .map(|route| route.interface)
        .find(|index| *index != 0))
}

impl Route {
    fn message(&self) -> RouteMessage {
        let address = self.destination.network();
        let mut message = route_message(
            address,
            [
                RouteAttribute::Table(self.table),
                RouteAttribute::Destination(address.into()),
            ],
        );
        message.header.destination_prefix_length = self.destination.prefix_len();
        message
            .attributes
            .extend((self.interface != 0).then_some(RouteAttribute::Oif(self.interface)));
        message
            .attributes
            .extend((self.metric != 0).then_some(RouteAttribute::Priority(self.metric)));
        message.attributes.extend(
            self.gateway
                .map(|gateway| RouteAttribute::Gateway(gateway.into())),
        );
        message
    }

    pub fn replace(&self) -> io::Result<()> {
        let mut message = self.message();
        message.header.protocol = PROTOCOL;
        message.header.kind = RouteType::Unicast;
        match self.gateway {
            // The NIC may have a host address only, and so no subnet that holds the gateway.
            Some(IpAddr::V4(_)) => message.header.flags = RouteFlags::Onlink,
            Some(IpAddr::V6(_)) => {}
            None => message.header.scope = RouteScope::Link,
        }
        Request::new(
            libc::RTM_NEWROUTE,
            NLM_F_CREATE | NLM_F_REPLACE,
            encode(&message),
        )
        .send()
    }

    pub fn delete(&self) -> io::Result<()> {
        let mut message = self.message();
        message.header.scope = RouteScope::NoWhere;
        already_so(Request::new(libc::RTM_DELROUTE, 0, encode(&message)).send())
    }
}

fn already_so(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error)
            if matches!(
                error.raw_os_error(),
                Some(libc::ESRCH | libc::ENOENT | libc::EEXIST)
            ) =>
        {
            Ok(())
        }
        other => other,
    }
}

/// Every IPv4 and IPv6 rule that leads to a table.
pub fn rules() -> io::Result<Vec<Rule>> {
    Request::dump(libc::RTM_GETRULE, encode(&RuleMessage::default())).collect(|payload| {
        let RuleMessage {
            header, attributes, ..
        } = RuleMessage::parse(payload).ok()?;
        let net = |address| IpNet::new(address, header.src_len).ok();
        let mut rule = Rule {
            priority: 0,
            source: net(unspecified(header.family)?)?,
            table: header.table.into(),
            selective: header.tos != 0
                || header
                    .flags
                    .contains(netlink_packet_route::rule::RuleFlags::Invert),
        };
        for attribute in attributes {
            match attribute {
                RuleAttribute::Priority(priority) => rule.priority = priority,
                RuleAttribute::Source(source) => rule.source = net(source)?,
                RuleAttribute::Table(table) => rule.table = table,
                RuleAttribute::Protocol(_) | RuleAttribute::SuppressPrefixLen(u32::MAX) => {}
                _ => rule.selective = true,
            }
        }
        (header.action == RuleAction::ToTable).then_some(rule)
    })
}

impl Rule {
    /// Whether it singles out traffic from this address, or from a network that holds it.
    pub fn is_for(&self, address: IpAddr) -> bool {
        self.source.prefix_len() > 0 && self.source.contains(&address)
    }

    fn message(&self) -> RuleMessage {
        let mut message = RuleMessage::default();
        message.header.family = family(self.source.addr());
        message.header.src_len = self.source.prefix_len();
        message.header.action = RuleAction::ToTable;
        message.attributes = vec![
            RuleAttribute::Priority(self.priority),
            RuleAttribute::Source(self.source.addr()),
            RuleAttribute::Table(self.table),
        ];
        message
    }

    pub fn add(&self) -> io::Result<()> {
        let mut message = self.message();
        message.attributes.push(RuleAttribute::Protocol(PROTOCOL));
        already_so(
            Request::new(
                libc::RTM_NEWRULE,
                NLM_F_CREATE | NLM_F_EXCL,
                encode(&message),
            )
            .send(),
        )
    }

    pub fn delete(&self) -> io::Result<()> {
        already_so(Request::new(libc::RTM_DELRULE, 0, encode(&self.message())).send())
    }
}
