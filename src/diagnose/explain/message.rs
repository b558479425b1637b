//! One line of a log, and the values in it: a status, a peer, a NIC, the writer's own address.

use super::scan::MatchedLine;
use super::{clock, speaker::Speaker};
use memchr::memmem::Finder;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::LazyLock;

const MAX_EXAMPLE: usize = 300;
const MAX_WORD: usize = 253;
const MAX_STATUS: u32 = 32;

/// The words that may come before a value, the most telling first. A flood of errors has each line
/// searched for them, so the searchers are built once.
type Markers = LazyLock<Vec<Finder<'static>>>;

fn markers(words: &[&'static str]) -> Vec<Finder<'static>> {
    words.iter().map(|&words| Finder::new(words)).collect()
}

static BEFORE_STATUS: Markers =
    Markers::new(|| markers(&["failed status ", "status=", "with error ", "status "]));
static BEFORE_PEER: Markers =
    Markers::new(|| markers(&["from peer ", "remote peer ", "peer_nic: "]));
static BEFORE_REMOTE_GID: Markers =
    Markers::new(|| markers(&["remotegids", "remotegid", "remote gid ", "dgid=", "dgid "]));
static BEFORE_LOCAL_GID: Markers = Markers::new(|| markers(&["localgid ", ", local gid "]));
static BEFORE_NIC: Markers = Markers::new(|| {
    markers(&[
        " hca ",
        "local_nic: ",
        " on dev ",
        " for context ",
        "netdev watchdog: ",
    ])
});
static RDMA_DEVICES: Markers =
    Markers::new(|| markers(&[" mlx5_", " mlx4_", " bnxt_re", " irdma", " rocep", " ibp"]));

pub struct Message {
    text: String,
    /// The same in lower case, so that a place in one is the same place in the other.
    lower: String,
    /// Where the first known phrase starts.
    start: usize,
}

fn push_plain(text: &mut String, bytes: &[u8]) {
    let decoded = match str::from_utf8(bytes) {
        Ok(valid) => valid.into(),
        Err(_) => String::from_utf8_lossy(bytes),
    };
    match memchr::memchr(0x1b, bytes) {
        Some(_) => text.push_str(&console::strip_ansi_codes(&decoded)),
        None => text.push_str(&decoded),
    }
}

/// The name or address at the start of a text, with any port.
fn word_at_start(text: &str) -> Option<&str> {
    let is_in_word = |byte: &u8| {
        byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.' | b'_' | b':' | b'@')
    };
    let text = text.trim_start_matches([' ', '[']);
    let word = &text[..text.bytes().take_while(is_in_word).count()];
    let word = word.trim_end_matches([':', '.']);
    (!word.is_empty() && word.len() <= MAX_WORD && !word.starts_with('-')).then_some(word)
}

/// NCCL and UCX write an IPv4 address in its IPv6 form.
fn address(word: &str) -> Option<String> {
    let plain = word.strip_prefix("::ffff:").unwrap_or(word);
    if plain.parse::<Ipv4Addr>().is_ok() {
        return Some(plain.into());
    }
    let address: IpAddr = word.parse().ok()?;
    Some(address.to_canonical().to_string())
}

/// Drops the port and NIC of Mooncake's `10.0.0.7:15001@mlx5_0`, and keeps LNet's `10.0.0.7@o2ib`.
fn without_port(word: &str) -> &str {
    match word.split_once(':') {
        Some((host, rest)) if !rest.contains(':') => host,
        _ => word,
    }
}

/// The number in `12: wr_id 0`, or in `ibv_wc_retry_exc_err(12)`.
fn status_number(mut text: &str) -> Option<u32> {
    if !text.starts_with(|first: char| first.is_ascii_digit()) {
        text = text.split_once('(')?.1;
    }
    let digits = text.split(|letter: char| !letter.is_ascii_digit()).next()?;
    digits.parse().ok()
}

impl Message {
    pub fn new(found: &MatchedLine) -> Self {
        let mut text = String::with_capacity(found.head.len() + found.tail.len());
        push_plain(&mut text, found.head);
        let start = text.len();
        push_plain(&mut text, found.tail);
        Self {
            lower: text.to_ascii_lowercase(),
            text,
            start,
        }
    }

    pub fn holds(&self, phrase: &str) -> bool {
        self.lower.contains(phrase)
    }

    /// What follows the known phrase counts first, because in a line of messages that have run
    /// together, the text before it may belong to another.
    fn place_of(&self, words: &Finder) -> Option<usize> {
        let bytes = self.lower.as_bytes();
        let first = words.find(bytes)?;
        if first >= self.start {
            return Some(first);
        }
        let later = words.find(&bytes[self.start..]);
        Some(later.map_or(first, |at| self.start + at))
    }

    /// Where the first of the markers that the line holds ends.
    fn end_of(&self, markers: &[Finder]) -> Option<usize> {
        let end = |words: &Finder| Some(self.place_of(words)? + words.needle().len());
        markers.iter().find_map(end)
    }

    fn word_after_any(&self, markers: &[Finder]) -> Option<&str> {
        word_at_start(&self.text[self.end_of(markers)?..])
    }

    /// The rest of the line, in lower case.
    fn after(&self, words: &str) -> Option<&str> {
        Some(&self.lower[self.end_of(&[Finder::new(words)])?..])
    }

    /// The next word as it was written.
    pub fn word_after(&self, words: &str) -> Option<&str> {
        self.word_after_any(&[Finder::new(words)])
    }

    pub fn number_after(&self, words: &str) -> Option<u32> {
        let rest = self.after(words)?.trim_start();
        let digits = rest.split(|letter: char| !letter.is_ascii_digit()).next()?;
        digits.parse().ok()
    }

    pub fn speaker(&self) -> Speaker {
        Speaker::of(&self.text[..self.start])
    }

    pub fn time(&self) -> Option<clock::Time> {
        clock::time_in(&self.lower[..self.start])
    }

    pub fn example(&self) -> String {
        // Long prefixes must not push the message itself out.
        let mut from = self.start.saturating_sub(MAX_EXAMPLE * 2 / 3);
        while !self.text.is_char_boundary(from) {
            from += 1;
        }
        let text = self.text[from..].trim();
        if text.len() <= MAX_EXAMPLE {
            return text.into();
        }
        text.chars().take(MAX_EXAMPLE).collect()
    }

    /// The status of a work request, as in `enum ibv_wc_status`.
    pub fn status(&self) -> Option<u32> {
        let rest = &self.lower[self.end_of(&BEFORE_STATUS)?..];
        status_number(rest).filter(|status| (1..=MAX_STATUS).contains(status))
    }

    /// The other end. `words` come before it in a spelling that has its own.
    pub fn peer(&self, words: Option<&str>) -> Option<String> {
        let word = match words {
            Some(words) => self.word_after(words),
            None => self.word_after_any(&BEFORE_PEER),
        };
        let word = without_port(word?);
        if word.contains(':') {
            return address(word);
        }
        Some(word.to_ascii_lowercase())
    }

    pub fn remote_gid(&self) -> Option<String> {
        address(self.word_after_any(&BEFORE_REMOTE_GID)?)
    }

    pub fn local_gid(&self) -> Option<String> {
        address(self.word_after_any(&BEFORE_LOCAL_GID)?)
    }

    /// The addresses in NCCL's `eth0:10.0.0.1<0>` and `[1]ib0:fe80::1%ib0<0>`, after `words`.
    pub fn own_addresses(&self, words: &str) -> Vec<String> {
        let mut addresses = Vec::new();
        for word in self.after(words).unwrap_or_default().split(' ') {
            let Some((word, _)) = word.split_once(['%', '<']) else {
                continue;
            };
            // The interface's name may itself hold a colon.
            let mut colons = memchr::memchr_iter(b':', word.as_bytes());
            addresses.extend(colons.find_map(|at| address(&word[at + 1..])));
        }
        addresses
    }

    /// The kernel writes `mlx5_core 0000:3b:00.0 eth2:`, or the PCI address alone.
    fn kernel_device(&self) -> Option<&str> {
        // The driver's name also stands in sentences, as in `probe with driver mlx5_core failed`.
        let mut places = self.text.split("mlx5_core ").skip(1);
        let mut words = places
            .find(|rest| rest.starts_with(|first: char| first.is_ascii_digit()))?
            .split(' ');
        let pci = words.next()?;
        word_at_start(if pci.ends_with(':') {
            pci
        } else {
            words.next()?
        })
    }

    fn rdma_device(&self) -> Option<&str> {
        RDMA_DEVICES.iter().find_map(|family| {
            let start = self.place_of(family)?;
            let name = word_at_start(&self.text[start..])?.split(':').next()?;
            name.ends_with(|last: char| last.is_ascii_digit())
                .then_some(name)
        })
    }

    /// The writer's own adapter or interface.
    pub fn nic(&self) -> Option<&str> {
        let named = self.word_after_any(&BEFORE_NIC);
        self.kernel_device()
            .or(named.map(without_port))
            .or_else(|| self.rdma_device())
    }
}
