//! Reads, adds and deletes policy rules.

use super::request::{Request, attributes, encode, ip_address, number, string};
use super::route::{Family, PROTOCOL};
use ipnet::IpNet;
use netlink_packet_core::{NLM_F_CREATE, NLM_F_EXCL};
use netlink_packet_route::rule::{RuleAction, RuleAttribute, RuleMessage};
use nix::libc;
use serde::{Deserialize, Serialize};
use std::net::IpAddr;
use std::{fmt, io};

// These come from the kernel's `linux/fib_rules.h`.
const HEADER: usize = 12;
const ACTION_LOOKUP: u8 = 1;
const FLAG_INVERT: u32 = 2;
const ATTR_SOURCE: u16 = 2;
const ATTR_INCOMING: u16 = 3;
const ATTR_PRIORITY: u16 = 6;
const ATTR_MARK: u16 = 10;
const ATTR_SUPPRESS_PREFIX: u16 = 14;
const ATTR_TABLE: u16 = 15;
const ATTR_MARK_MASK: u16 = 16;
const ATTR_OUTGOING: u16 = 17;
const ATTR_PROTOCOL: u16 = 21;

/// `from SOURCE lookup TABLE`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    pub priority: u32,
    pub source: IpNet,
    pub table: u32,
    /// It has further selectors, such as a mark, or another action. Ours never have.
    #[serde(default)]
    pub selective: bool,
    /// It ignores the table's default route, as `suppress_prefixlength 0` does.
    #[serde(default)]
    pub skips_default: bool,
    /// The same for routes up to this length, which is not 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skips_up_to: Option<u8>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub interface: Option<Naming>,
}

/// How a lookup must name an interface for a rule to match.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Naming {
    Incoming(String),
    Outgoing(String),
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "from {}", self.source)?;
        match &self.interface {
            Some(Naming::Incoming(name)) => write!(f, " iif {name}")?,
            Some(Naming::Outgoing(name)) => write!(f, " oif {name}")?,
            None => {}
        }
        // A rule that drops traffic, or jumps to another rule, names no table.
        if self.table != 0 {
            write!(f, " lookup {}", self.table)?;
        }
        if let Some(length) = self.skipped_length() {
            write!(f, " suppress_prefixlength {length}")?;
        }
        write!(f, " priority {}", self.priority)
    }
}

pub fn parse(payload: &[u8]) -> Option<Rule> {
    let (header, rest) = payload.split_at_checked(HEADER)?;
    let everywhere = Family::from_code(header[0])?.everywhere();
    let mut rule = Rule::new(0, everywhere, header[4].into());
    rule.selective = header[3] != 0 || header[7] != ACTION_LOOKUP;
    let mut has_mark = false;
    for (name, value) in attributes(rest) {
        match name {
            ATTR_PRIORITY => rule.priority = number(value)?,
            ATTR_SOURCE => rule.source = IpNet::new(ip_address(value)?, header[2]).ok()?,
            ATTR_TABLE => rule.table = number(value)?,
            ATTR_SUPPRESS_PREFIX => {
                if let Ok(length) = number(value)?.try_into() {
                    rule = rule.skipping(length);
                }
            }
            ATTR_INCOMING if rule.interface.is_none() => {
                rule.interface = Some(Naming::Incoming(string(value)))
            }
            ATTR_OUTGOING if rule.interface.is_none() => {
                rule.interface = Some(Naming::Outgoing(string(value)))
            }
            ATTR_MARK | ATTR_MARK_MASK => has_mark = true,
            ATTR_PROTOCOL => {}
            _ => rule.selective = true,
        }
    }
    if number(&header[8..])? & FLAG_INVERT == 0 {
        rule.selective |= has_mark;
        return Some(rule);
    }
    // An inverted rule can match any source. A VPN's `not fwmark` takes all but its own packets.
    rule.selective |= !has_mark || rule.source != everywhere || rule.interface.take().is_some();
    rule.source = everywhere;
    Some(rule)
}

/// Every IPv4 and IPv6 rule, in the order in which the kernel tries those of one family.
pub fn rules() -> io::Result<Vec<Rule>> {
    Request::dump(libc::RTM_GETRULE, encode(&RuleMessage::default())).collect(parse)
}

impl Rule {
    /// Whether it sends all that comes from one of these addresses to its table.
    pub fn takes_all_from(&self, addresses: &[IpNet]) -> bool {
        let is_for_one = addresses.iter().any(|address| self.is_for(address.addr()));
        is_for_one && self.takes_all()
    }

    pub fn new(priority: u32, source: IpNet, table: u32) -> Self {
        Self {
            priority,
            source,
            table,
            selective: false,
            skips_default: false,
            skips_up_to: None,
            interface: None,
        }
    }

    /// The same, but it ignores the table's routes up to this length.
    pub fn skipping(self, length: u8) -> Self {
        Self {
            skips_default: length == 0,
            skips_up_to: Some(length).filter(|length| *length > 0),
            ..self
        }
    }

    pub fn skipped_length(&self) -> Option<u8> {
        self.skips_up_to.or(self.skips_default.then_some(0))
    }

    /// Whether every packet from its source takes any route that its table has for it.
    pub fn takes_all(&self) -> bool {
        !self.selective && self.interface.is_none() && self.skipped_length().is_none()
    }

    /// Whether it singles out traffic from this address, or from a network that holds it.
    pub fn is_for(&self, address: IpAddr) -> bool {
        self.source.prefix_len() > 0 && self.source.contains(&address)
    }

    /// Whether every packet of its family is looked up in its table.
    pub fn is_for_everyone(&self) -> bool {
        self.source.prefix_len() == 0 && !self.selective && self.interface.is_none()
    }

    fn message(&self) -> RuleMessage {
        let mut message = RuleMessage::default();
        message.header.family = Family::of(self.source.addr()).code();
        message.header.src_len = self.source.prefix_len();
        message.header.action = RuleAction::ToTable;
        message.attributes = vec![
            RuleAttribute::Priority(self.priority),
            RuleAttribute::Source(self.source.addr()),
            RuleAttribute::Table(self.table),
        ];
        message.attributes.extend(
            self.skipped_length()
                .map(|length| RuleAttribute::SuppressPrefixLen(length.into())),
        );
        message
            .attributes
            .extend(self.interface.clone().map(|naming| match naming {
                Naming::Incoming(name) => RuleAttribute::Iifname(name),
                Naming::Outgoing(name) => RuleAttribute::Oifname(name),
            }));
        message
    }

    /// The rule goes behind all others of its priority.
    pub fn add(&self) -> io::Result<()> {
        let mut message = self.message();
        message.attributes.push(RuleAttribute::Protocol(PROTOCOL));
        Request::new(
            libc::RTM_NEWRULE,
            NLM_F_CREATE | NLM_F_EXCL,
            encode(&message),
        )
        .send_unless_done()
    }

    /// The kernel deletes the first rule that has at least these attributes. Rules that differ
    /// only in what they skip or name must therefore be deleted in their order.
    pub fn delete(&self) -> io::Result<()> {
        Request::new(libc::RTM_DELRULE, 0, encode(&self.message())).send_unless_done()
    }
}
