//! Notes each time that the service starts again after a crash.
//!
//! The file has a line that stands for the program, and then one time on each line, which the fleet's
//! probe reads too. A clean stop deletes it, so finding it at a start means that there was none.

use super::engine::Item;
use super::history::{self, Entry, Kind};
use crate::sys::{Root, files};
use crate::types::{Progress, Status, paths, text};
use std::os::unix::fs::MetadataExt;

/// This many within an hour are a crash loop.
pub const CRASH_LOOP: usize = 3;
const HOUR: i64 = 3600;
const KEPT: usize = 100;

fn recent(file: &str, now: i64) -> Vec<i64> {
    let times = file.lines().skip(1).filter_map(|line| line.parse().ok());
    times
        .filter(|time| (now - HOUR..=now).contains(time))
        .collect()
}

pub fn in_last_hour(root: &Root) -> usize {
    recent(
        &root.text(paths::RESTARTS).unwrap_or_default(),
        text::now().as_second(),
    )
    .len()
}

/// The crashes of a release that has since been replaced say nothing of this one.
pub fn note_start(progress: &dyn Progress) {
    let program = std::fs::metadata("/proc/self/exe").map_or(String::new(), |found| {
        format!(
            "program {} {} {}",
            found.ino(),
            found.ctime(),
            found.ctime_nsec()
        )
    });
    let (now, mut times) = (text::now().as_second(), Vec::new());
    if let Some(file) = Root::live()
        .text(paths::RESTARTS)
        .filter(|file| file.lines().next() == Some(&program))
    {
        times = [recent(&file, now), vec![now]].concat();
    }
    // A crash loop must not push all else out of the history.
    if (1..=CRASH_LOOP).contains(&times.len()) {
        history::record(
            &[Entry::new(
                Kind::Service,
                "service",
                "crashed".into(),
                "running".into(),
                "restarted",
            )],
            progress,
        );
    }
    let kept = text::join(&times[times.len().saturating_sub(KEPT)..], "\n");
    if let Err(error) = files::write(
        paths::RESTARTS,
        files::PUBLIC,
        format!("{program}\n{kept}\n"),
    ) {
        progress.warn(&error.message);
    }
}

pub fn complaint(root: &Root) -> Option<String> {
    let count = in_last_hour(root);
    (count >= CRASH_LOOP).then(|| {
        format!(
            "the service has crashed {count} times within an hour; `journalctl -u {}` shows why",
            paths::UNIT
        )
    })
}

/// It is only a warning, since RDMA still works.
pub fn item(root: &Root) -> Option<Item> {
    Some(Item {
        status: Status::Warn,
        action: None,
        note: Some(complaint(root)?),
        ..Item::to_change(None, "service.restarts", "a crash loop", "none")
    })
}

#[test]
fn only_the_last_hour_counts() {
    assert_eq!(
        recent("7000\n1000\n5000\nnonsense\n8000\n9000", 8000),
        [5000, 8000]
    );
}
