//! Remembers the links that have flapped. It reads the kernel's counters, and writes flaps.json.

mod ledger;

use ledger::HOURS;

use super::clone::claim_state;
use super::history::{self, Entry, Kind};
use crate::host::{self, machine};
use crate::sys::systemd;
use crate::sys::{Root, files, state_file};
use crate::types::{Context, Progress, Result, paths, text};
use jiff::{SignedDuration, Timestamp};
use ledger::{Ledger, Reading};
use serde::Serialize;
use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::MetadataExt;

pub const SETTING: &str = "link.flaps";
pub const WARNING: usize = 3;
/// Beyond this, a link that flaps all day would push all else out of the history.
pub const MOST_IN_HISTORY: usize = 10;
/// A write whose process is killed excuses nothing for longer.
const LONGEST_WRITE: SignedDuration = SignedDuration::from_secs(30);

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Flaps {
    pub nic: String,
    pub times: Vec<Timestamp>,
}

impl Flaps {
    pub fn describe(&self) -> String {
        let last = text::join(
            &self.times[self.times.len().saturating_sub(WARNING)..],
            ", ",
        );
        let count = text::count(self.times.len(), "time");
        format!("lost its link {count} within {HOURS} hours, last at {last}")
    }
}

fn inode(root: &Root, path: &str) -> Option<u64> {
    Some(root.locate(path).ok()?.metadata().ok()?.ino())
}

/// `name` is an interface, or an InfiniBand port as `DEVICE` or `DEVICE:PORT`.
fn read(root: &Root, name: &str) -> Option<Reading> {
    let (device, port) = name.split_once(':').unwrap_or((name, "1"));
    let (netdev, port) = (
        format!("/sys/class/net/{name}"),
        format!("/sys/class/infiniband/{device}/ports/{port}"),
    );
    let (number, losses, is_up) = match root.number(format!("{netdev}/carrier_down_count")) {
        Some(losses) => (
            root.number(format!("{netdev}/ifindex"))?,
            losses,
            root.number(format!("{netdev}/carrier")) == Some(1),
        ),
        None => (
            inode(root, &port)?,
            root.number(format!("{port}/counters/link_downed"))?,
            root.text(format!("{port}/state"))?.ends_with("ACTIVE"),
        ),
    };
    Some(Reading {
        instance: format!("{} {number}", host::boot_id(root)),
        losses,
        is_up,
    })
}

fn read_all<'a>(
    root: &Root,
    names: impl IntoIterator<Item = &'a String>,
) -> BTreeMap<String, Reading> {
    let reading = |name: &String| Some((name.clone(), read(root, name)?));
    names.into_iter().filter_map(reading).collect()
}

fn load(root: &Root) -> Ledger {
    let stored = state_file::load(root, paths::FLAPS).unwrap_or_default();
    stored
        .filter(|_| !machine::state_is_of_another(root))
        .unwrap_or_default()
}

/// Without `rails`, it looks at the links that it knows.
fn look(root: &Root, before: &Ledger, rails: Option<&[String]>) -> Ledger {
    let readings = match rails {
        Some(rails) => read_all(root, rails),
        None => read_all(root, before.links.keys()),
    };
    let now = text::now();
    let is_ours = root
        .text(paths::OWN_BOUNCE)
        .and_then(|time| time.parse().ok())
        .is_some_and(|until| Timestamp::now() < until);
    let after = before.after(readings.clone(), now, is_ours);
    // Network managers bounce the links that they set up.
    if after != before.after(readings.clone(), now, true) && systemd::is_booting() {
        return before.after(readings, now, true);
    }
    after
}

fn listed(ledger: Ledger) -> Vec<Flaps> {
    let all = ledger.links.into_iter().map(|(nic, link)| Flaps {
        nic,
        times: link.times,
    });
    all.filter(|flaps| !flaps.times.is_empty()).collect()
}

/// The links that have flapped, with what the service has not yet seen. It writes nothing.
pub fn recent(root: &Root) -> Vec<Flaps> {
    let stored = load(root);
    listed(if root.is_live() {
        look(root, &stored, None)
    } else {
        stored
    })
}

fn lock() -> Result<File> {
    files::create_dir(paths::RUN_DIR)?;
    let file = File::options()
        .append(true)
        .create(true)
        .open(paths::OWN_BOUNCE);
    file.and_then(|file| file.lock().map(|()| file))
        .cannot("lock the record of flaps")
}

fn save(before: &Ledger, after: &Ledger) -> Result<()> {
    if before == after {
        return Ok(());
    }
    claim_state()?;
    state_file::save(paths::FLAPS, after)
}

fn entries(before: &Ledger, after: &Ledger) -> Vec<Entry> {
    let mut entries = Vec::new();
    for (name, link) in &after.links {
        let known = before.links.get(name).map_or(0, |old| {
            old.times
                .iter()
                .filter(|time| link.times.contains(time))
                .count()
        });
        let count = link.times.len();
        if known < count && known < MOST_IN_HISTORY {
            let entry = Entry::new(
                Kind::Setting,
                SETTING,
                known.to_string(),
                count.to_string(),
                "flapped",
            );
            entries.push(Entry {
                nic: Some(name.clone()),
                note: Some(format!("within {HOURS} hours")),
                ..entry
            });
        }
    }
    entries
}

/// Returns the entries for the history too.
fn update(rails: Option<&[String]>) -> Result<(Ledger, Vec<Entry>)> {
    let before = load(&Root::live());
    let after = look(&Root::live(), &before, rails);
    save(&before, &after)?;
    let entries = entries(&before, &after);
    Ok((after, entries))
}

/// For the service, which names the rails to watch.
pub fn record(rails: &[String], progress: &dyn Progress) -> Result<Vec<Flaps>> {
    let _lock = lock()?;
    let (ledger, entries) = update(Some(rails))?;
    if !entries.is_empty() {
        history::record(&entries, progress);
    }
    Ok(listed(ledger))
}

/// Runs work of ours that may bounce a link, at once or within `afterwards`. The work goes ahead even if
/// the record cannot be kept.
pub fn excusing<T>(afterwards: SignedDuration, work: impl FnOnce() -> T) -> T {
    if !files::is_present(paths::FLAPS) {
        return work();
    }
    let settle = |excuse: SignedDuration| -> Result<()> {
        let _lock = lock()?;
        state_file::append(paths::HISTORY, &update(None)?.1)?;
        let until = Timestamp::now().saturating_add(excuse).unwrap_or_default();
        std::fs::write(paths::OWN_BOUNCE, until.to_string()).cannot("note our own write")
    };
    let _ = settle(LONGEST_WRITE);
    let result = work();
    let _ = settle(afterwards);
    result
}

/// Forgets the flaps of these links, or of all. Returns what it has forgotten.
pub fn clear(nics: &[String], progress: &dyn Progress) -> Result<Vec<Flaps>> {
    let _lock = lock()?;
    let (before, _) = update(None)?;
    let (mut after, mut cleared) = (look_excused(&before), listed(before.clone()));
    cleared.retain(|flaps| nics.is_empty() || nics.contains(&flaps.nic));
    for (name, link) in &mut after.links {
        if nics.is_empty() || nics.contains(name) {
            link.times.clear();
        }
    }
    save(&before, &after)?;
    let entry = |flaps: &Flaps| Entry {
        nic: Some(flaps.nic.clone()),
        ..Entry::new(
            Kind::Setting,
            SETTING,
            flaps.times.len().to_string(),
            "0".into(),
            "cleared",
        )
    };
    history::record(&Vec::from_iter(cleared.iter().map(entry)), progress);
    Ok(cleared)
}

/// The link may still be down for its new cable.
fn look_excused(before: &Ledger) -> Ledger {
    let readings = read_all(&Root::live(), before.links.keys());
    before.after(readings, text::now(), true)
}

pub fn watched(root: &Root) -> Vec<String> {
    load(root).links.into_keys().collect()
}

#[test]
fn every_released_format_opens_whole() {
    state_file::assert_opens_whole::<Ledger>("flaps.json");
}
