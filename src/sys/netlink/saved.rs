//! Saves what the kernel drops when an interface goes down, and puts it back.
//!
//! That is its IPv6 addresses, its nexthop objects, its static neighbours and every route through
//! it. They are kept as the kernel's own messages, as `ip route save` keeps them, so that no
//! attribute is lost.

use super::request::{Request, attribute, attributes, encode_attribute, number};
use super::route::{self, Family, LOCAL_TABLE, MAIN_TABLE, RTA_NH_ID, RTA_VIA, Route};
use super::{link, neighbour, nexthop};
use netlink_packet_core::{NLM_F_APPEND, NLM_F_CREATE, NLM_F_EXCL, NLM_F_REPLACE};
use nix::libc;
use serde::{Deserialize, Serialize};
use std::io;
use std::time::{Duration, Instant};

/// A port needs some seconds to find its carrier, and an IPv6 address is usable only after that.
const RESTORE_PATIENCE: Duration = Duration::from_secs(20);
const RESTORE_PAUSE: Duration = Duration::from_millis(250);
const RTA_EXPIRES: u16 = 23;
const FLAG_ONLINK: u32 = 4;
/// The kernel reports a route's remaining life in hundredths of a second.
const TICKS_PER_SECOND: u32 = 100;

/// It is stored in hexadecimal.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
struct Message(Vec<u8>);

impl From<Message> for String {
    fn from(message: Message) -> Self {
        hex::encode(message.0)
    }
}

impl TryFrom<String> for Message {
    type Error = hex::FromHexError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        hex::decode(text).map(Self)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Saved {
    interfaces: Vec<u32>,
    addresses: Vec<Message>,
    nexthops: Vec<Message>,
    neighbours: Vec<Message>,
    /// Each group shares a table, a destination and a metric, so its order decides which route is
    /// used. It holds other interfaces' routes too, for the sake of that order.
    route_groups: Vec<Vec<Message>>,
}

fn dump(kind: u16, header: usize, is_wanted: impl Fn(&[u8]) -> bool) -> io::Result<Vec<Message>> {
    let keep = |payload: &[u8]| is_wanted(payload).then(|| Message(payload.into()));
    match Request::dump(kind, vec![0; header]).collect(keep) {
        // Nexthop objects came with Linux 5.3.
        Err(error) if error.raw_os_error() == Some(libc::EOPNOTSUPP) => Ok(Vec::new()),
        other => other,
    }
}

fn hops_of(message: &Message) -> Vec<Route> {
    route::parse(&message.0).unwrap_or_default()
}

fn is_in_group_of(one: &Route, other: &Route) -> bool {
    (one.table, one.destination, one.metric) == (other.table, other.destination, other.metric)
}

/// The host's routes, in the kernel's order, in groups.
fn route_groups() -> io::Result<Vec<Vec<Message>>> {
    let mut groups: Vec<Vec<Message>> = Vec::new();
    let mut last: Option<Route> = None;
    for message in dump(libc::RTM_GETROUTE, route::HEADER, |_| true)? {
        let Some(route) = hops_of(&message)
            .pop()
            .filter(|route| route.table != LOCAL_TABLE)
        else {
            continue;
        };
        match groups.last_mut() {
            Some(group) if last.is_some_and(|last| is_in_group_of(&last, &route)) => {
                group.push(message)
            }
            _ => groups.push(vec![message]),
        }
        last = Some(route);
    }
    Ok(groups)
}

/// The objects on these interfaces, and after them the groups that hold one.
fn nexthops_on(interfaces: &[u32]) -> io::Result<Vec<Message>> {
    let all = dump(nexthop::GET, nexthop::HEADER, |_| true)?;
    let mut ids = Vec::new();
    let mut found = Vec::new();
    for message in &all {
        if let Some(object) = nexthop::parse(&message.0)
            && object
                .interface
                .is_some_and(|index| interfaces.contains(&index))
        {
            ids.push(object.id);
            found.push(message.clone());
        }
    }
    for message in all {
        if nexthop::parse(&message.0)
            .is_some_and(|group| group.members.iter().any(|id| ids.contains(id)))
        {
            found.push(message);
        }
    }
    Ok(found)
}

/// Turns a route as the kernel reports it into one that it accepts.
fn route_request(message: &Message) -> Vec<u8> {
    let Some((header, rest)) = message.0.split_at_checked(route::HEADER) else {
        return Vec::new();
    };
    // Flags such as `linkdown` are the kernel's to set.
    let flags = number(&header[8..]).unwrap_or(0) & FLAG_ONLINK;
    let mut request = [&header[..8], &flags.to_ne_bytes()].concat();
    let has_nexthop_object = attribute(rest, RTA_NH_ID).is_some();
    for (name, value) in attributes(rest) {
        match name {
            libc::RTA_OIF | libc::RTA_GATEWAY | libc::RTA_MULTIPATH | RTA_VIA
                if has_nexthop_object => {}
            libc::RTA_CACHEINFO => {
                if let Some(ticks @ 1..) = value.get(8..).and_then(number) {
                    request.extend(encode_attribute(
                        RTA_EXPIRES,
                        ticks.div_ceil(TICKS_PER_SECOND).to_ne_bytes(),
                    ));
                }
            }
            _ => request.extend(encode_attribute(name, value)),
        }
    }
    request
}

impl Saved {
    pub fn take(interfaces: Vec<u32>) -> io::Result<Self> {
        let is_ipv6_address_here = |payload: &[u8]| {
            let family = payload.first().copied().and_then(Family::from_code);
            let index = payload.get(4..).and_then(number).unwrap_or(0);
            family == Some(Family::V6) && interfaces.contains(&index)
        };
        let is_static_here = |payload: &[u8]| {
            let is_permanent = payload.get(8..10) == Some(&libc::NUD_PERMANENT.to_ne_bytes());
            is_permanent
                && neighbour::parse(payload).is_some_and(|(index, ..)| interfaces.contains(&index))
        };
        let mut saved = Self {
            addresses: dump(
                libc::RTM_GETADDR,
                link::ADDRESS_HEADER,
                is_ipv6_address_here,
            )?,
            neighbours: dump(libc::RTM_GETNEIGH, neighbour::HEADER, is_static_here)?,
            nexthops: nexthops_on(&interfaces)?,
            route_groups: Vec::new(),
            interfaces,
        };
        let mut groups = route_groups()?;
        groups.retain(|group| group.iter().any(|route| saved.is_ours(route)));
        saved.route_groups = groups;
        Ok(saved)
    }

    /// Saves what an interface loses, and what the VLANs and the bond on top of it lose.
    pub fn around(interface: u32) -> io::Result<Self> {
        let links = link::links()?;
        let mut interfaces = vec![interface];
        let mut next = 0;
        while let Some(&lower) = interfaces.get(next) {
            next += 1;
            let master = links.iter().find(|link| link.index == lower);
            let stacked = links.iter().filter(|link| link.lower == Some(lower));
            let uppers = stacked.map(|link| link.index);
            for upper in uppers.chain(master.and_then(|link| link.master)) {
                if !interfaces.contains(&upper) {
                    interfaces.push(upper);
                }
            }
        }
        Self::take(interfaces)
    }

    /// The messages hold interface indexes, so they fit only the interface that they came from.
    pub fn is_of(&self, interface: u32) -> bool {
        self.interfaces.contains(&interface)
    }

    /// The main table's routes through the first interface, by their main attributes only.
    pub fn main_routes(&self) -> Vec<Route> {
        let hops = self.route_groups.iter().flatten().flat_map(hops_of);
        hops.filter(|hop| {
            hop.table == MAIN_TABLE && Some(&hop.interface) == self.interfaces.first()
        })
        .collect()
    }

    fn is_ours(&self, route: &Message) -> bool {
        hops_of(route).iter().any(|hop| self.is_of(hop.interface))
    }

    /// Puts back what is missing, and returns what could not be. It keeps trying for a while,
    /// since a route may need an address that is still being checked for duplicates.
    pub fn restore_patiently(&self) -> io::Result<Vec<String>> {
        let start = Instant::now();
        loop {
            let failures = self.restore()?;
            if failures.is_empty() || start.elapsed() >= RESTORE_PATIENCE {
                return Ok(failures);
            }
            std::thread::sleep(RESTORE_PAUSE);
        }
    }

    fn restore(&self) -> io::Result<Vec<String>> {
        let mut failures = Vec::new();
        let mut create = |what: &str, kind, flags, payload: Vec<u8>| {
            if let Err(error) = Request::new(kind, NLM_F_CREATE | flags, payload).send_unless_done()
            {
                failures.push(format!("{what}: {error}"));
            }
        };
        // The kernel lists the newest address first.
        for address in self.addresses.iter().rev() {
            create(
                "an IPv6 address",
                libc::RTM_NEWADDR,
                NLM_F_EXCL,
                address.0.clone(),
            );
        }
        for neighbour in &self.neighbours {
            create(
                "a static neighbour",
                libc::RTM_NEWNEIGH,
                NLM_F_REPLACE,
                neighbour.0.clone(),
            );
        }
        // A gateway must be on a link before a route or a nexthop can use it.
        let present: Vec<_> = route_groups()?.iter().flatten().map(hops_of).collect();
        let mut missing: Vec<_> = self.route_groups.iter().flatten().collect();
        missing.retain(|route| self.is_ours(route) && !present.contains(&hops_of(route)));
        let (on_link, others): (Vec<_>, Vec<_>) = missing.into_iter().partition(|route| {
            let has_object = attribute(&route.0[route::HEADER..], RTA_NH_ID).is_some();
            !has_object && hops_of(route).iter().all(|hop| hop.gateway.is_none())
        });
        let name = |route| format!("the route {}", hops_of(route)[0]);
        for route in on_link {
            create(
                &name(route),
                libc::RTM_NEWROUTE,
                NLM_F_APPEND,
                route_request(route),
            );
        }
        for object in &self.nexthops {
            create(
                "a nexthop",
                nexthop::NEW,
                NLM_F_REPLACE,
                nexthop::request(&object.0),
            );
        }
        // A route whose nexthop group was only short of a member is whole again by now.
        let present: Vec<_> = route_groups()?.iter().flatten().map(hops_of).collect();
        for route in others
            .into_iter()
            .filter(|route| !present.contains(&hops_of(route)))
        {
            create(
                &name(route),
                libc::RTM_NEWROUTE,
                NLM_F_APPEND,
                route_request(route),
            );
        }
        self.restore_order()?;
        Ok(failures)
    }

    /// A route moves to the end of its group by being deleted and appended, during which the
    /// others of the group carry its traffic.
    fn restore_order(&self) -> io::Result<()> {
        let groups_now = route_groups()?;
        for saved in self.route_groups.iter().filter(|group| group.len() > 1) {
            let saved: Vec<_> = saved.iter().map(hops_of).collect();
            let rank = |route: &Message| saved.iter().position(|hops| *hops == hops_of(route));
            let Some(now) = groups_now
                .iter()
                .find(|group| group.iter().any(|route| rank(route).is_some()))
            else {
                continue;
            };
            let mut wanted: Vec<_> = now.iter().collect();
            // Routes that came during the pause keep their order, behind the saved ones.
            wanted.sort_by_key(|route| rank(route).unwrap_or(usize::MAX));
            // Those that already follow each other in the right order need not move.
            let mut unmoved = now.iter();
            let in_place = wanted
                .iter()
                .take_while(|route| unmoved.any(|next| next == **route))
                .count();
            for route in &wanted[in_place..] {
                Request::new(libc::RTM_DELROUTE, 0, route_request(route)).send_unless_done()?;
                Request::new(
                    libc::RTM_NEWROUTE,
                    NLM_F_CREATE | NLM_F_APPEND,
                    route_request(route),
                )
                .send_unless_done()?;
            }
        }
        Ok(())
    }
}

/// Adds a route that is known only by its main attributes, and replaces no other.
pub fn append(route: &Route) -> io::Result<()> {
    route.create(NLM_F_APPEND)
}
