//! Reads, adds and deletes policy rules.

use super::request::{Request, attributes, encode, ip_address, number};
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
const ATTR_PRIORITY: u16 = 6;
const ATTR_SUPPRESS_PREFIX: u16 = 14;
const ATTR_TABLE: u16 = 15;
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
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "from {}", self.source)?;
        // A rule that drops traffic, or jumps to another rule, names no table.
        if self.table != 0 {
            write!(f, " lookup {}", self.table)?;
        }
        if self.skips_default {
            f.write_str(" suppress_prefixlength 0")?;
        }
        write!(f, " priority {}", self.priority)
    }
}

pub fn parse(payload: &[u8]) -> Option<Rule> {
    let (header, rest) = payload.split_at_checked(HEADER)?;
    let everywhere = Family::from_code(header[0])?.everywhere();
    let mut rule = Rule::new(0, everywhere, header[4].into());
    rule.selective = header[3] != 0 || header[7] != ACTION_LOOKUP;
    for (name, value) in attributes(rest) {
        match name {
            ATTR_PRIORITY => rule.priority = number(value)?,
            ATTR_SOURCE => rule.source = IpNet::new(ip_address(value)?, header[2]).ok()?,
            ATTR_TABLE => rule.table = number(value)?,
            ATTR_SUPPRESS_PREFIX if number(value)? == 0 => rule.skips_default = true,
            ATTR_SUPPRESS_PREFIX if number(value)? == u32::MAX => {}
            ATTR_PROTOCOL => {}
            _ => rule.selective = true,
        }
    }
    // An inverted rule can match any source.
    if number(&header[8..])? & FLAG_INVERT != 0 {
        rule.source = everywhere;
        rule.selective = true;
    }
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
        is_for_one && !self.selective && !self.skips_default
    }

    pub fn new(priority: u32, source: IpNet, table: u32) -> Self {
        Self {
            priority,
            source,
            table,
            selective: false,
            skips_default: false,
        }
    }

    /// Whether it singles out traffic from this address, or from a network that holds it.
    pub fn is_for(&self, address: IpAddr) -> bool {
        self.source.prefix_len() > 0 && self.source.contains(&address)
    }

    /// Whether every packet of its family is looked up in its table.
    pub fn is_for_everyone(&self) -> bool {
        self.source.prefix_len() == 0 && !self.selective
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
        if self.skips_default {
            message.attributes.push(RuleAttribute::SuppressPrefixLen(0));
        }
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
    /// only in `skips_default` must therefore be deleted in their order.
    pub fn delete(&self) -> io::Result<()> {
        Request::new(libc::RTM_DELRULE, 0, encode(&self.message())).send_unless_done()
    }
}
