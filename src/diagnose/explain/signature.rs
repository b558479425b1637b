//! The errors that `doctor --explain` knows. Each is a file in `signatures/`, named after its kind.

use super::message::Message;
use include_dir::{Dir, include_dir};
use serde::Deserialize;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::LazyLock;

/// The signature for lines that give a status by its number. They take the meaning of
/// `status-N` where that file exists.
const NUMBERED: &str = "status";

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/signatures");
pub static KNOWN: LazyLock<Vec<Signature>> =
    LazyLock::new(|| FILES.files().filter_map(parse).collect());

/// What an error says about where the fault lies.
#[derive(Clone, Copy, Debug, Deserialize, Hash, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub enum SignatureRole {
    /// The writer's hardware or process broke, and no other host can have caused that.
    Fault,
    /// The writer is set up wrongly. It stands out only if other hosts are not.
    Setup,
    /// The writer's process ended, which may be the cause or an effect.
    Exit,
    /// The writer, the peer or the way between them failed.
    Path,
    /// The peer's process went away.
    PeerLeft,
    /// The writer waited for ranks that it cannot name.
    Wait,
    /// It follows from another error.
    Effect,
    /// The scheduler ended the job, so no process that ended is to blame.
    Cancel,
    /// It points at no host.
    Note,
}

impl SignatureRole {
    /// Whether the writer was alive, and missed another process.
    pub fn misses_a_peer(self) -> bool {
        matches!(self, Self::Path | Self::PeerLeft | Self::Wait)
    }
}

/// One way in which a program writes the error.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spelling {
    /// A line must hold them all. They are in lower case, and the log is searched for the first.
    pub phrases: Vec<String>,
    /// Picks one of the signature's `tips`.
    pub program: Option<String>,
    /// Overrides the signature's.
    pub role: Option<SignatureRole>,
    /// The words before the peer, if they are not the usual ones.
    pub peer_after: Option<String>,
    /// The words before the host that a launcher's line is about.
    pub host_after: Option<String>,
    /// A whole line, and what must be read from it. Only the test uses them.
    #[cfg_attr(not(test), expect(dead_code))]
    sample: String,
    #[cfg_attr(not(test), expect(dead_code))]
    reads: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Signature {
    #[serde(skip)]
    pub kind: String,
    /// The N of a kind `status-N`.
    #[serde(skip)]
    status: Option<u32>,
    pub meaning: String,
    pub advice: String,
    /// Further advice that holds for one program only.
    #[serde(default)]
    pub tips: BTreeMap<String, String>,
    /// The ids of the findings that could be the cause.
    #[serde(default)]
    pub related: Vec<String>,
    pub role: SignatureRole,
    #[serde(rename = "spelling")]
    pub spellings: Vec<Spelling>,
}

fn parse(file: &include_dir::File) -> Option<Signature> {
    // By way of JSON, as the configuration goes, this adds much less to the binary.
    let value: serde_json::Value = toml::from_slice(file.contents()).ok()?;
    let mut signature: Signature = serde_json::from_value(value).ok()?;
    signature.kind = file.path().file_stem()?.to_str()?.into();
    let number = signature.kind.strip_prefix("status-");
    signature.status = number.and_then(|number| number.parse().ok());
    Some(signature)
}

/// A spelling, with the signature that it belongs to.
#[derive(Clone, Copy)]
pub struct Match {
    pub signature: &'static Signature,
    pub spelling: &'static Spelling,
    pub status: Option<u32>,
}

impl Match {
    pub fn all() -> impl Iterator<Item = Self> {
        KNOWN.iter().flat_map(|signature| {
            signature.spellings.iter().map(move |spelling| Self {
                signature,
                spelling,
                status: None,
            })
        })
    }

    /// Checks the rest of a line that holds the spelling's first phrase.
    pub fn confirm(mut self, message: &Message) -> Option<Self> {
        let mut others = self.spelling.phrases.iter().skip(1);
        if !others.all(|phrase| message.holds(phrase)) {
            return None;
        }
        if self.signature.kind == NUMBERED {
            let status = message.status()?;
            let own = KNOWN.iter().find(|known| known.status == Some(status));
            self.signature = own.unwrap_or(self.signature);
            self.status = Some(status);
        }
        Some(self)
    }

    /// Of the spellings that fit a line, the greatest wins: a number, then the most text.
    pub fn precision(&self) -> (bool, usize) {
        let length = self.spelling.phrases.iter().map(String::len).sum();
        (self.status.is_some(), length)
    }

    pub fn kind(&self) -> Cow<'static, str> {
        match (self.status, self.signature.status) {
            (Some(status), None) => format!("{NUMBERED}-{status}").into(),
            _ => self.signature.kind.as_str().into(),
        }
    }

    pub fn role(&self) -> SignatureRole {
        self.spelling.role.unwrap_or(self.signature.role)
    }

    pub fn tip(&self) -> Option<&'static str> {
        let tip = self.signature.tips.get(self.spelling.program.as_ref()?)?;
        Some(tip)
    }
}

#[cfg(test)]
mod tests {
    use super::super::sieve::MIN_PHRASE;
    use super::*;
    use crate::diagnose::explain::tests::examples::explain;

    #[test]
    fn each_file_is_valid() {
        for file in FILES.files() {
            let parsed = toml::from_slice::<Signature>(file.contents());
            assert_eq!(parsed.err(), None, "{:?}", file.path());
        }
        for Match { spelling, .. } in Match::all() {
            assert!(
                spelling.phrases[0].len() >= MIN_PHRASE,
                "{}",
                spelling.sample
            );
            for phrase in &spelling.phrases {
                assert_eq!(phrase, &phrase.to_lowercase());
                assert!(spelling.sample.to_lowercase().contains(phrase), "{phrase}");
            }
        }
    }

    #[test]
    fn each_sample_is_read_as_its_file_says() {
        let mut wrong = Vec::new();
        for known in Match::all() {
            let sample = &known.spelling.sample;
            let explained = explain(&[("log", sample)]);
            let read = explained.events.first().map(|event| {
                let parts = [&event.host, &event.nic, &event.peer];
                let parts = parts.map(|part| part.as_deref().unwrap_or("-"));
                (&event.kind[..], parts.join(" "))
            });
            let expected = known.spelling.reads.as_deref().unwrap_or("- - -");
            let is_right = read.as_ref().is_some_and(|(kind, parts)| {
                let is_own_kind = match &known.signature.kind[..] {
                    NUMBERED => kind.starts_with("status-"),
                    own => *kind == own,
                };
                is_own_kind && parts == expected
            });
            if !is_right {
                wrong.push(format!("{sample}\n  is read as {read:?}"));
            }
        }
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    }
}
