//! Stands in, within ordinary text, for what only a host could tell. It does no I/O.
//!
//! A mark is a character of Unicode's private plane 15. It passes through variables, quotes and
//! pipes like any other, so whatever is built from an unknown value is known to be unknown.

const FIRST: u32 = 0xF_0000;
const FIRST_NIC_MARK: u32 = FIRST + 0x100;

/// Any text.
pub const UNKNOWN: &str = "\u{F0200}";
/// Any number of words.
pub const UNKNOWN_WORDS: &str = "\u{F0201}";

/// Which of a NIC's names is meant.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Naming {
    Interface,
    Device,
    Address,
}

/// Whether a mark is one NIC's name or a list of names, and how that list is separated.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Count {
    One,
    Lines,
    Words,
}

/// A name that only the host knows, such as that of eth2's RDMA device.
#[derive(Debug, Clone)]
pub struct NicMark {
    pub naming: Naming,
    pub count: Count,
    pub nics: Nics,
}

/// The NICs that a name or a glob picks, as in `[nic.NAME]`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Nics {
    pub naming: Naming,
    pub pattern: String,
}

const NAMINGS: [Naming; 3] = [Naming::Interface, Naming::Device, Naming::Address];
const COUNTS: [Count; 3] = [Count::One, Count::Lines, Count::Words];

pub fn is_mark(character: char) -> bool {
    u32::from(character) >= FIRST
}

pub fn is_known(text: &str) -> bool {
    !text.contains(is_mark)
}

/// Whether the text has an unknown part, where a NIC's mark does not count as one.
pub fn has_unknown(text: &str) -> bool {
    text.contains(UNKNOWN) || text.contains(UNKNOWN_WORDS)
}

/// A NIC's mark opens with a character that holds its count and its two namings.
fn head(count: Count, naming: Naming, of_pattern: Naming) -> char {
    let offset = count as u32 * 9 + naming as u32 * 3 + of_pattern as u32;
    char::from_u32(FIRST_NIC_MARK + offset).unwrap_or_default()
}

fn read_head(character: char) -> Option<(Count, Naming, Naming)> {
    let offset = u32::from(character).checked_sub(FIRST_NIC_MARK)? as usize;
    let count = *COUNTS.get(offset / 9)?;
    Some((count, NAMINGS[offset / 3 % 3], NAMINGS[offset % 3]))
}

pub fn has(text: &str, count: Count) -> bool {
    let mut heads = text.chars().filter_map(read_head);
    heads.any(|head| head.0 == count)
}

pub fn has_list(text: &str) -> bool {
    has(text, Count::Lines) || has(text, Count::Words)
}

/// Whether one word may stand for another number of words.
pub fn hides_words(text: &str) -> bool {
    text.contains(UNKNOWN_WORDS) || has_list(text)
}

/// The text, with each list of NICs in it turned into `count`.
pub fn with_lists_as(text: &str, count: Count) -> String {
    let recount = |character| match read_head(character) {
        Some((old, naming, of_pattern)) if old != Count::One => head(count, naming, of_pattern),
        _ => character,
    };
    text.chars().map(recount).collect()
}

impl NicMark {
    pub fn text(&self) -> String {
        let mut text = String::from(head(self.count, self.naming, self.nics.naming));
        let shifted = |byte| char::from_u32(FIRST + u32::from(byte));
        text.extend(self.nics.pattern.bytes().filter_map(shifted));
        text
    }

    /// The mark that is the whole of `text`.
    pub fn read(text: &str) -> Option<Self> {
        let mut characters = text.chars();
        let (count, naming, of_pattern) = read_head(characters.next()?)?;
        let unshifted = |mark| u8::try_from(u32::from(mark).checked_sub(FIRST)?).ok();
        let bytes = characters.map(unshifted).collect::<Option<_>>()?;
        let nics = Nics {
            naming: of_pattern,
            pattern: String::from_utf8(bytes).ok()?,
        };
        Some(Self {
            naming,
            count,
            nics,
        })
    }
}

impl Nics {
    /// Every NIC that has an RDMA device.
    pub fn every() -> Self {
        Self {
            naming: Naming::Device,
            pattern: "*".into(),
        }
    }

    pub fn is_every(&self) -> bool {
        self.pattern == "*"
    }

    /// The NIC that a command's argument names, if it is a name of the kind that is needed there.
    pub fn named(word: &str, naming: Naming) -> Option<Self> {
        const LONGEST_NAME: usize = 64;
        if let Some(mark) = NicMark::read(word) {
            return Some(mark.nics).filter(|_| mark.count == Count::One && mark.naming == naming);
        }
        let is_in_name = |character: char| {
            let is_in_address = character == ':' && naming == Naming::Address;
            character.is_ascii_alphanumeric() || "_.-".contains(character) || is_in_address
        };
        let is_name = word.starts_with(|first: char| first.is_ascii_alphanumeric())
            && word.len() <= LONGEST_NAME
            && word.chars().all(is_in_name);
        // A section would take such a name, which the tool itself refuses.
        let is_other_kind = naming == Naming::Interface && word.starts_with("mlx5_");
        if !is_name || is_other_kind {
            return None;
        }
        Some(Self {
            naming,
            pattern: word.into(),
        })
    }

    pub fn mark(&self, naming: Naming, count: Count) -> String {
        if naming == self.naming && crate::agent::config::glob::is_exact(&self.pattern) {
            return self.pattern.clone();
        }
        let mark = NicMark {
            naming,
            count,
            nics: self.clone(),
        };
        mark.text()
    }
}
