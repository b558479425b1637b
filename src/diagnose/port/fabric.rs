//! Reads an InfiniBand fabric from the output of `ibnetdiscover`. This module is pure.

#[derive(Debug, Default)]
pub struct Node {
    pub is_switch: bool,
    pub guid: u64,
    pub description: String,
    /// A switch's. An adapter has one for each link.
    pub lid: u16,
    pub links: Vec<Link>,
}

#[derive(Debug, Default)]
pub struct Link {
    pub port: u8,
    /// An adapter's; a switch's ports have neither.
    pub guid: Option<u64>,
    pub lid: Option<u16>,
    pub peer_guid: u64,
    pub peer_port: u8,
}

#[derive(Debug, Default)]
pub struct Fabric {
    /// The node that the discovery began at.
    pub sender: Option<u64>,
    pub nodes: Vec<Node>,
}

/// With or without `0x`, colons and leading zeros.
pub fn parse_guid(text: &str) -> Option<u64> {
    let digits = text
        .trim()
        .to_lowercase()
        .trim_start_matches("0x")
        .replace(':', "");
    u64::from_str_radix(&digits, 16)
        .ok()
        .filter(|_| digits.len() > 8 || text.starts_with("0x"))
}

pub fn guid_text(guid: u64) -> String {
    format!("{guid:#018x}")
}

pub fn is_same_name(one: &str, other: &str) -> bool {
    one.eq_ignore_ascii_case(other)
        || parse_guid(one).is_some_and(|guid| parse_guid(other) == Some(guid))
}

fn between<'a>(text: &'a str, start: &str, end: char) -> Option<&'a str> {
    Some(text.split_once(start)?.1.split_once(end)?.0)
}

fn hex(digits: &str) -> Option<u64> {
    u64::from_str_radix(digits, 16).ok()
}

fn lid_in(text: &str) -> Option<u16> {
    text.split_once("lid ")?.1.split(' ').next()?.parse().ok()
}

/// `Switch 65 "S-<guid>" # "<description>" enhanced port 0 lid 3 lmc 0`, or the same for a `Ca`.
fn node(line: &str) -> Option<Node> {
    let (head, comment) = line.split_once('#')?;
    let (description, rest) = comment.split_once('"')?.1.rsplit_once('"')?;
    let guid = hex(between(head, "-", '"')?)?;
    Some(Node {
        is_switch: line.starts_with("Switch"),
        guid,
        description: description.into(),
        lid: lid_in(rest).unwrap_or_default(),
        links: Vec::new(),
    })
}

/// `[1](<port guid>) "S-<guid>"[7] # lid 9 lmc 0 "<description>" lid 3 4xNDR`, where a switch has no own GUID or LID.
fn link(line: &str) -> Option<Link> {
    let (head, comment) = line.split_once('#')?;
    let (own, peer) = head.split_once('"')?;
    Some(Link {
        port: between(own, "[", ']')?.parse().ok()?,
        guid: between(own, "(", ')').and_then(hex),
        lid: comment.split('"').next().and_then(lid_in),
        peer_guid: hex(between(peer, "-", '"')?)?,
        peer_port: between(peer, "[", ']')?.parse().ok()?,
    })
}

impl Fabric {
    pub fn parse(text: &str) -> Self {
        let mut fabric = Self {
            sender: between(text, "Initiated from node ", ' ').and_then(hex),
            nodes: Vec::new(),
        };
        for line in text.lines() {
            if ["Switch", "Ca", "Rt"].contains(&line.split_whitespace().next().unwrap_or_default())
            {
                // An unreadable record must not lend its links to the one before.
                fabric.nodes.push(node(line).unwrap_or_default());
            } else if let (true, Some(node)) = (line.starts_with('['), fabric.nodes.last_mut()) {
                node.links.extend(link(line));
            }
        }
        fabric.nodes.retain(|node| node.guid != 0);
        fabric
    }

    pub fn node(&self, guid: u64) -> Option<&Node> {
        self.nodes.iter().find(|node| node.guid == guid)
    }
}

impl Node {
    /// By convention an adapter's description is its host's name and its device's.
    pub fn host_name(&self) -> &str {
        self.description
            .split_whitespace()
            .next()
            .unwrap_or_default()
    }

    /// All that one of its links may be called.
    pub fn names(&self, link: &Link) -> Vec<String> {
        let short = self.host_name().split('.').next().unwrap_or_default();
        let hosts = [self.host_name(), short]
            .map(String::from)
            .into_iter()
            .filter(|_| !self.is_switch);
        let lid = if self.is_switch {
            Some(self.lid)
        } else {
            link.lid
        };
        let numbers = [Some(self.guid), link.guid]
            .into_iter()
            .flatten()
            .map(guid_text)
            .chain(lid.map(|lid| lid.to_string()));
        let mut names: Vec<_> = [self.description.clone()]
            .into_iter()
            .chain(hosts)
            .chain(numbers)
            .collect();
        names.dedup();
        names
    }
}

#[cfg(test)]
mod tests {
    proptest::proptest! {
        #[test]
        fn a_description_cannot_change_the_record(description in "[a-z\"#\\[\\]() 0-9é-]{0,12}(lid 7)?") {
            let text = format!(
                "Switch\t8 \"S-00000000000000a1\"\t# \"{description}\" base port 0 lid 3 lmc 0\n\
                 Ca\t1 \"H-00000000000000b1\"\t# \"{description}\"\n[1](b2) \t\"S-00000000000000a1\"[4]\t# lid 9 lmc 0 \"{description}\" lid 3 4xNDR\n"
            );
            let fabric = super::Fabric::parse(&text);
            let link = &fabric.nodes[1].links[0];
            proptest::prop_assert_eq!((fabric.nodes[0].lid, &fabric.nodes[1].description), (3, &description));
            proptest::prop_assert_eq!((link.guid, link.lid, link.peer_guid, link.peer_port), (Some(0xb2), Some(9), 0xa1, 4));
        }
    }
}
