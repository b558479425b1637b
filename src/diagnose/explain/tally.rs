//! Reads each line that holds a known phrase: counts the errors, and gathers the evidence.

use super::clock::{self, Time};
use super::evidence::{Evidence, Fact, Sighting};
use super::message::Message;
use super::scan::MatchedLine;
use super::sieve::Sieve;
use super::signature::{Match, SignatureRole};
use super::speaker::Speaker;
use serde::Serialize;
use std::collections::HashMap;

const MAX_PEERS: usize = 100_000;
/// How many lines may lie between the parts of a report that takes several.
const MAX_GAP: u64 = 4;

/// A line that is no error, but tells who is who.
#[derive(Clone, Copy)]
enum Context {
    Bootstrap,
    OutOfBand,
    Communicator,
    MooncakeAddress,
    /// In torchrun's summary, the host has a line of its own above the exit code.
    TorchrunHost,
    /// UCX gives the peer on the line after the error.
    UcxPeer,
}

const CONTEXTS: [(&str, Context); 8] = [
    ("bootstrap : using", Context::Bootstrap),
    ("bootstrap: using", Context::Bootstrap),
    ("/ib : using", Context::OutOfBand),
    ("- init complete", Context::Communicator),
    ("engine rpc using", Context::MooncakeAddress),
    ("host      : ", Context::TorchrunHost),
    ("dgid ::ffff:", Context::UcxPeer),
    ("dgid=::ffff:", Context::UcxPeer),
];

/// All the lines that show one kind of error. The details are those of the first.
#[derive(Serialize)]
pub struct Event {
    pub kind: String,
    pub count: u64,
    pub file: String,
    pub first_line: u64,
    pub example: String,
    pub host: Option<String>,
    pub nic: Option<String>,
    pub peer: Option<String>,
    /// Whether it only follows from another error.
    pub effect: bool,
    pub meaning: &'static str,
    pub advice: String,
    pub related: &'static [String],
    /// The tips that `advice` already holds.
    #[serde(skip)]
    tips: Vec<&'static str>,
}

/// A sieve whose phrases are those of `CONTEXTS`, then those of `Match::all`.
pub fn sieve() -> Sieve {
    let mut phrases: Vec<_> = CONTEXTS.iter().map(|(words, _)| words.as_bytes()).collect();
    phrases.extend(Match::all().map(|known| known.spelling.phrases[0].as_bytes()));
    Sieve::new(phrases)
}

#[derive(Default)]
pub struct Tally {
    /// In the order of their first appearance.
    pub events: Vec<Event>,
    /// How many errors name each peer.
    pub peers: HashMap<String, usize>,
    pub evidence: Evidence,
    spellings: Vec<Match>,
    file: usize,
    first_time: Option<Time>,
    /// The line number and the name of torchrun's latest `host :` line.
    torchrun_host: Option<(u64, String)>,
    /// The latest error of a path, if it named no peer.
    lacks_peer: Option<Sighting>,
}

impl Tally {
    pub fn new() -> Self {
        Self {
            spellings: Match::all().collect(),
            ..Self::default()
        }
    }

    pub fn begin_file(&mut self, name: &str) {
        self.file = self.evidence.files.len();
        self.evidence.files.push(name.into());
        (self.torchrun_host, self.lacks_peer) = (None, None);
    }

    pub fn add_line(&mut self, found: &MatchedLine) {
        let message = Message::new(found);
        let (mut best, mut context) = (None::<Match>, None);
        for hit in found.hits {
            let Some(index) = hit.phrase.checked_sub(CONTEXTS.len()) else {
                context = Some(CONTEXTS[hit.phrase].1);
                continue;
            };
            if let Some(error) = self.spellings[index].confirm(&message)
                && best.is_none_or(|best| error.precision() > best.precision())
            {
                best = Some(error);
            }
        }
        if let Some(error) = best {
            self.add_error(error, &message, found.number);
        }
        if let Some(context) = context {
            self.add_context(context, &message, found.number);
        }
    }

    fn add_context(&mut self, context: Context, message: &Message, line: u64) {
        let mut speaker = message.speaker();
        let mut facts = Vec::new();
        match context {
            Context::Bootstrap => {
                let mut addresses = message.own_addresses("using ").into_iter();
                facts.extend(addresses.next().map(Fact::MainAddress));
                facts.extend(addresses.map(Fact::Address));
            }
            Context::OutOfBand => {
                facts.extend(message.own_addresses("oob ").into_iter().map(Fact::Address));
            }
            Context::Communicator => {
                let rank = message.number_after(" rank ");
                let both = rank.zip(message.number_after(" nranks "));
                facts.extend(both.map(|(rank, of)| Fact::Rank { rank, of }));
            }
            Context::MooncakeAddress => {
                if let Some(address) = message.peer(Some("listening on ")) {
                    speaker.label.get_or_insert_with(|| address.clone());
                    facts.push(Fact::Address(address));
                }
            }
            Context::TorchrunHost => {
                if let Some(host) = message.word_after("host      : ") {
                    self.torchrun_host = Some((line, host.into()));
                    speaker.host = Some(host.into());
                    facts.push(Fact::Speaks);
                }
            }
            Context::UcxPeer => self.add_late_peer(&speaker, message, line),
        }
        for fact in facts {
            self.evidence.add_clue(self.file, &speaker, fact);
        }
    }

    fn add_late_peer(&mut self, speaker: &Speaker, message: &Message, line: u64) {
        let fits = |error: &mut Sighting| error.speaker == *speaker && line <= error.line + MAX_GAP;
        if let Some(mut error) = self.lacks_peer.take_if(fits) {
            error.peer = message.remote_gid();
            self.count_peer(&error);
            self.evidence.add_sighting(error, &|| message.example());
        }
    }

    /// Who an error is about, which in a launcher's line is not who wrote it.
    fn subject_of(&mut self, error: Match, message: &Message, line: u64) -> Speaker {
        if let Some(words) = &error.spelling.host_after {
            // A list such as `gpu-[01-04]` singles out no host.
            let is_list = |host: &&str| host.ends_with('-') || message.holds(&format!("{host}["));
            let host = message.word_after(words).filter(|host| !is_list(host));
            let subject = Speaker {
                host: host.map(String::from),
                task: message.number_after(": task "),
                ..Speaker::default()
            };
            self.evidence
                .add_clue(self.file, &subject, Fact::IsSpokenOf);
            return subject;
        }
        let mut speaker = message.speaker();
        if error.role() == SignatureRole::Exit
            && let Some((above, host)) = &self.torchrun_host
            && line <= above + MAX_GAP
        {
            speaker.host = Some(host.clone());
        }
        if error.role() == SignatureRole::Wait && speaker.rank.is_none() {
            speaker.rank = message.number_after("[rank ");
        }
        let fact = message.local_gid().map_or(Fact::Speaks, Fact::Address);
        self.evidence.add_clue(self.file, &speaker, fact);
        speaker
    }

    fn add_error(&mut self, error: Match, message: &Message, line: u64) {
        let mut sighting = Sighting {
            file: self.file,
            line,
            speaker: self.subject_of(error, message, line),
            error,
            peer: None,
            remote_gid: None,
            nic: message.nic().map(String::from),
            time: message.time(),
            text: String::new(),
        };
        if let Some(time) = &mut sighting.time {
            *time = clock::nearest_to(*time, *self.first_time.get_or_insert(*time));
        }
        // An effect names whoever happened to be connected.
        if error.role() != SignatureRole::Effect {
            sighting.remote_gid = message.remote_gid();
            let peer = message.peer(error.spelling.peer_after.as_deref());
            sighting.peer = peer.or_else(|| sighting.remote_gid.clone());
        }
        self.count_event(&sighting, message);
        self.count_peer(&sighting);
        if error.role() == SignatureRole::Path && sighting.peer.is_none() {
            self.lacks_peer = Some(sighting.clone());
        }
        self.evidence.add_sighting(sighting, &|| message.example());
    }

    fn count_event(&mut self, sighting: &Sighting, message: &Message) {
        let Sighting { error, speaker, .. } = sighting;
        let kind = error.kind();
        let known = self.events.iter().position(|event| event.kind == kind);
        let index = known.unwrap_or(self.events.len());
        if known.is_none() {
            self.events.push(Event {
                kind: kind.into(),
                count: 0,
                file: self.evidence.files[self.file].clone(),
                first_line: sighting.line,
                example: message.example(),
                host: speaker.host.clone().or_else(|| speaker.label.clone()),
                nic: sighting.nic.clone(),
                peer: sighting.peer.clone(),
                effect: error.role() == SignatureRole::Effect,
                meaning: &error.signature.meaning,
                advice: error.signature.advice.clone(),
                related: &error.signature.related,
                tips: Vec::new(),
            });
        }
        let event = &mut self.events[index];
        event.count += 1;
        if let Some(tip) = error.tip()
            && !event.tips.contains(&tip)
        {
            event.tips.push(tip);
            event.advice = format!("{} {tip}", event.advice);
        }
    }

    fn count_peer(&mut self, sighting: &Sighting) {
        let Some(peer) = &sighting.peer else {
            return;
        };
        if let Some(errors) = self.peers.get_mut(peer) {
            *errors += 1;
        } else if self.peers.len() < MAX_PEERS {
            self.peers.insert(peer.clone(), 1);
        }
    }
}
