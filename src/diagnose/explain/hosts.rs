//! Works out which host stands behind each name, address, task, rank and file.
//! It runs after all files are read, so their order does not matter.

use super::evidence::{Clue, Evidence, Fact, Sighting};
use super::speaker::Speaker;
use std::collections::HashMap;
use std::net::IpAddr;

/// A place in `Hosts::all`.
pub type HostId = usize;
/// Stands for a key that more than one host has claimed, such as Docker's 172.17.0.1.
const MANY: HostId = HostId::MAX;

#[derive(Default)]
pub struct Host {
    /// Its name or address, or the name of its file.
    pub name: String,
    /// It is known only as the writer of a file.
    pub is_nameless: bool,
    /// The logs hold lines that it wrote, so its silence means something.
    pub has_log: bool,
    /// An error toward it would be recognised.
    pub has_address: bool,
}

#[derive(Default)]
pub struct Hosts {
    pub all: Vec<Host>,
    /// The rank and host of each member of the largest communicator.
    pub ranks: Vec<(u32, HostId)>,
    /// From keys such as `address 10.0.0.1` and `task 3`.
    by_key: HashMap<String, HostId>,
}

fn is_address(name: &str) -> bool {
    name.parse::<IpAddr>().is_ok()
}

/// NCCL drops the domain from a host's name, and other programs keep it.
fn name_key(name: &str) -> String {
    if is_address(name) {
        return format!("address {name}");
    }
    let short = name.split('.').next().unwrap_or(name);
    format!("name {}", short.to_ascii_lowercase())
}

/// LNet adds its network to an address.
fn peer_name(peer: &str) -> &str {
    peer.split('@').next().unwrap_or(peer)
}

fn process_key(file: usize, speaker: &Speaker) -> String {
    let Speaker {
        label, task, pid, ..
    } = speaker;
    format!("process {file} {label:?} {task:?} {pid:?}")
}

/// The keys of a line's prefixes, the most telling first. Two files may come from two jobs.
fn prefix_keys(file: usize, speaker: &Speaker) -> Vec<String> {
    let mut keys = Vec::new();
    for (kind, number) in [("task", speaker.task), ("rank", speaker.rank)] {
        if let Some(number) = number {
            keys.push(format!("{kind} {number} in {file}"));
            keys.push(format!("{kind} {number}"));
        }
    }
    keys
}

impl Hosts {
    fn get(&self, key: &str) -> Option<HostId> {
        self.by_key.get(key).copied().filter(|&id| id != MANY)
    }

    fn link(&mut self, key: String, id: HostId) {
        let known = self.by_key.entry(key).or_insert(id);
        if *known != id {
            *known = MANY;
        }
    }

    fn get_or_add(&mut self, key: String, name: &str) -> Option<HostId> {
        if !self.by_key.contains_key(&key) {
            self.by_key.insert(key.clone(), self.all.len());
            self.all.push(Host {
                name: name.into(),
                has_address: is_address(name),
                ..Host::default()
            });
        }
        self.get(&key)
    }

    fn named(&mut self, name: &str) -> Option<HostId> {
        self.get_or_add(name_key(name), name)
    }

    /// Containers often share a name such as `localhost`. Each then goes by its label or address.
    fn separate_namesakes(&mut self, clues: &[Clue]) {
        let mut addresses = Self::default();
        let mut main = Vec::new();
        for clue in clues {
            if let (Some(host), Fact::MainAddress(address)) = (&clue.speaker.host, &clue.fact)
                && let Some(id) = addresses.named(address)
            {
                addresses.link(name_key(host), id);
                main.push((clue, name_key(host), address));
            }
        }
        for (clue, key, address) in main {
            if addresses.get(&key).is_none() {
                self.link(key, MANY);
                if let Some(id) = self.named(clue.speaker.label.as_ref().unwrap_or(address)) {
                    self.link(process_key(clue.file, &clue.speaker), id);
                }
            }
        }
    }

    /// The host that a line itself names.
    fn named_by(&mut self, file: usize, speaker: &Speaker) -> Option<HostId> {
        if let Some(host) = &speaker.host {
            let id = self.named(host);
            if let Some(id) = id.or_else(|| self.get(&process_key(file, speaker))) {
                return Some(id);
            }
        }
        let label = speaker.label.as_ref()?;
        self.get(&format!("label {label}"))
            .or_else(|| self.named(label))
    }

    fn learn_prefixes(&mut self, clue: &Clue) {
        let Clue { file, speaker, .. } = clue;
        let is_spoken_of = matches!(clue.fact, Fact::IsSpokenOf);
        if is_spoken_of {
            self.link(format!("file {file}"), MANY);
        }
        let Some(id) = self.named_by(*file, speaker) else {
            return;
        };
        self.link(format!("file {file}"), id);
        if let Some(label) = &speaker.label {
            self.link(format!("label {label}"), id);
        }
        for key in prefix_keys(*file, speaker) {
            self.link(key, id);
        }
        if let Fact::MainAddress(address) | Fact::Address(address) = &clue.fact {
            self.link(name_key(address), id);
            self.all[id].has_address = true;
        }
        self.all[id].has_log |= !is_spoken_of;
    }

    /// Smaller communicators number their members anew, so only the largest gives a job's ranks.
    fn learn_ranks(&mut self, clues: &[Clue]) {
        let mut largest = 0;
        for clue in clues {
            if let Fact::Rank { rank, of } = clue.fact
                && of >= largest
                && let Some(id) = self.named_by(clue.file, &clue.speaker)
            {
                if of > largest {
                    largest = of;
                    self.ranks.clear();
                }
                self.ranks.push((rank, id));
            }
        }
        for (rank, id) in self.ranks.clone() {
            self.link(format!("rank {rank}"), id);
        }
    }

    pub fn learn(evidence: &Evidence) -> Self {
        let mut hosts = Self::default();
        hosts.separate_namesakes(&evidence.clues);
        // A label may be another name for a host, so the lines that have both come first.
        for has_host in [true, false] {
            for clue in &evidence.clues {
                if clue.speaker.host.is_some() == has_host {
                    hosts.learn_prefixes(clue);
                }
            }
        }
        hosts.learn_ranks(&evidence.clues);
        hosts
    }

    /// A known host in a path such as `gpu-05/dmesg.txt` or `dmesg_gpu-05.log`.
    fn in_path(&self, path: &str) -> Option<HostId> {
        let mut words = path.rsplit(['/', '.', '_']);
        words.find_map(|word| {
            let starts = word.match_indices('-').map(|(at, _)| at + 1);
            let mut endings = [0].into_iter().chain(starts);
            endings.find_map(|at| self.get(&name_key(&word[at..])))
        })
    }

    /// The host that an error is about. None if its file has many hosts and the line names none.
    pub fn subject(&mut self, sighting: &Sighting, file_name: &str) -> Option<HostId> {
        let Sighting { file, speaker, .. } = sighting;
        let by_prefix = |hosts: &Self| {
            let keys = prefix_keys(*file, speaker);
            keys.iter().find_map(|key| hosts.get(key))
        };
        if let Some(id) = self.named_by(*file, speaker).or_else(|| by_prefix(self)) {
            return Some(id);
        }
        let key = format!("file {file}");
        if !self.by_key.contains_key(&key) {
            if let Some(id) = self.in_path(file_name) {
                self.link(key, id);
                return Some(id);
            }
            let id = self.get_or_add(key, file_name)?;
            (self.all[id].is_nameless, self.all[id].has_log) = (true, true);
            return Some(id);
        }
        self.get(&key)
    }

    /// Notes that a peer is the host which gave the error's remote GID as its own.
    pub fn learn_peer(&mut self, sighting: &Sighting) {
        if let (Some(peer), Some(gid)) = (&sighting.peer, &sighting.remote_gid)
            && let Some(id) = self.get(&name_key(gid))
        {
            self.by_key.entry(name_key(peer_name(peer))).or_insert(id);
        }
    }

    pub fn peer(&mut self, peer: &str) -> Option<HostId> {
        let id = self.named(peer_name(peer))?;
        self.all[id].has_address = true;
        Some(id)
    }

    /// The name of the host that has this address, if the logs tell.
    pub fn name_behind(&self, peer: &str) -> Option<String> {
        let host = &self.all[self.get(&name_key(peer_name(peer)))?];
        (!host.name.eq_ignore_ascii_case(peer_name(peer))).then(|| host.name.clone())
    }

    pub fn count_with_log(&self) -> usize {
        self.all.iter().filter(|host| host.has_log).count()
    }
}
