//! Versioned files. A new field keeps the format number, and readers skip fields that they do not
//! know, so that the release being rolled back to can still read what a later one wrote.

use crate::sys::{Root, files};
use crate::types::paths;
use crate::types::{Context, Error, Result};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

const FORMAT: u32 = 1;
const DAMAGED: &str = ".damaged";
const LOG_LIMIT: u64 = 1 << 20;

#[derive(Serialize)]
struct Stamped<'a, T> {
    format: u32,
    #[serde(flatten)]
    content: &'a T,
}

#[derive(Deserialize)]
struct Stamp {
    format: u32,
}

fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, String> {
    let damaged = |error: serde_json::Error| format!("it is damaged ({error})");
    match serde_json::from_slice::<Stamp>(bytes)
        .map_err(damaged)?
        .format
    {
        FORMAT => serde_json::from_slice(bytes).map_err(damaged),
        other => Err(format!(
            "it has format {other}, which only a newer rdma-agent reads"
        )),
    }
}

/// `None` if there is no such file.
pub fn load<T: DeserializeOwned>(root: &Root, path: impl AsRef<Path>) -> Result<Option<T>> {
    let path = path.as_ref();
    match root.bytes(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        bytes => parse(&bytes.cannot(format_args!("read {}", path.display()))?)
            .map(Some)
            .map_err(|cause| {
                Error::failed(format!("cannot read {}: {cause}", path.display()))
                    .hint("restore the file from a backup, or move it away to start afresh")
            }),
    }
}

pub fn save(path: impl AsRef<Path>, content: &impl Serialize) -> Result<()> {
    save_with_mode(path, files::PUBLIC, content)
}

pub fn save_with_mode(path: impl AsRef<Path>, mode: u32, content: &impl Serialize) -> Result<()> {
    let text = serde_json::to_string_pretty(&Stamped {
        format: FORMAT,
        content,
    })
    .cannot("encode the state")?;
    files::write(path, mode, text + "\n")
}

/// On a full disk it writes `unsaved`, which lasts until the next boot, and still returns the error.
pub fn save_with_stand_in(path: &str, unsaved: &str, content: &impl Serialize) -> Result<()> {
    match save(path, content) {
        Ok(()) => files::remove(unsaved),
        Err(error) => save(unsaved, content).and(Err(error)),
    }
}

fn lines_of<T: Serialize>(records: &[T]) -> Result<String> {
    let line = |content| {
        serde_json::to_string(&Stamped {
            format: FORMAT,
            content,
        })
        .map(|line| line + "\n")
    };
    records
        .iter()
        .map(line)
        .collect::<Result<String, _>>()
        .cannot("encode the log")
}

/// Adds one line for each record to a bounded log.
pub fn append<T: Serialize>(path: &str, records: &[T]) -> Result<()> {
    if records.is_empty() {
        return Ok(());
    }
    files::append_bounded(path, &lines_of(records)?, LOG_LIMIT)
}

/// Like `append`, for a log that must lose none of its old records.
pub fn append_for_good<T: Serialize>(path: &str, records: &[T]) -> Result<()> {
    files::append_bounded(path, &lines_of(records)?, u64::MAX)
}

/// Moves a file that cannot be understood out of the way of a new one.
pub fn set_aside_if_damaged<T: DeserializeOwned>(path: &str) -> Result<()> {
    if !std::fs::read(path).is_ok_and(|bytes| parse::<T>(&bytes).is_err()) {
        return Ok(());
    }
    files::rename(
        path.as_ref(),
        &files::first_free_name(|number| format!("{path}.{number}{DAMAGED}")),
    )
}

/// The files that were set aside.
pub fn damaged_files(root: &Root) -> Vec<PathBuf> {
    let mut found = root
        .locate(paths::STATE_DIR)
        .map(files::entries)
        .unwrap_or_default();
    found.retain(|path| path.to_string_lossy().ends_with(DAMAGED));
    found
}

/// Makes the log hold just these records.
pub fn replace_records<T: Serialize>(path: &str, records: &[T]) -> Result<()> {
    let text = lines_of(records)?;
    if records.is_empty() {
        files::remove(path)?;
    } else if std::fs::read(path).is_ok_and(|old| old.starts_with(text.as_bytes())) {
        // This works on a full disk too.
        files::truncate(path, text.len() as u64)?;
    } else {
        files::write(path, files::PUBLIC, text)?;
    }
    files::remove(files::rotated(path))
}

/// A log's records, oldest first. A line torn by a crash is skipped.
pub fn records<T: DeserializeOwned>(root: &Root, path: &str) -> Vec<T> {
    let halves =
        [files::rotated(path), path.into()].map(|half| root.bytes(half).unwrap_or_default());
    halves
        .iter()
        .flat_map(|half| half.split(|byte| *byte == b'\n'))
        .filter_map(|line| parse(line).ok())
        .collect()
}

/// Reads each fixture whose name ends in `name`, and compares all that it holds with what was read.
#[cfg(test)]
pub fn assert_opens_whole<T: DeserializeOwned + Serialize>(name: &str) {
    assert_opens_whole_as::<T>(name, |_| ());
}

/// `migrate` turns a stored record into the form that it should have once it is read.
#[cfg(test)]
pub fn assert_opens_whole_as<T: DeserializeOwned + Serialize>(
    name: &str,
    migrate: impl Fn(&mut serde_json::Value),
) {
    use serde_json::Value;
    fn holds(read: &Value, stored: &Value) -> bool {
        match stored {
            Value::Object(fields) => fields.iter().all(|(key, field)| holds(&read[key], field)),
            Value::Array(list) => list
                .iter()
                .enumerate()
                .all(|(index, element)| holds(&read[index], element)),
            _ => read == stored,
        }
    }
    let formats = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/formats");
    assert_eq!(files::entries(formats).len(), FORMAT as usize);
    let mut fixtures = files::tree(formats);
    fixtures.retain(|path| path.to_string_lossy().ends_with(name));
    assert!(!fixtures.is_empty(), "no release has stored {name}");
    for fixture in fixtures {
        let bytes = std::fs::read(fixture).unwrap();
        for stored in serde_json::Deserializer::from_slice(&bytes).into_iter::<Value>() {
            let mut stored = stored.unwrap();
            stored["from_a_later_release"] = true.into();
            let read =
                serde_json::to_value(parse::<T>(stored.to_string().as_bytes()).unwrap()).unwrap();
            let fields = stored.as_object_mut().unwrap();
            fields.retain(|key, _| key != "format" && key != "from_a_later_release");
            migrate(&mut stored);
            assert!(holds(&read, &stored), "{stored} was read as {read}");
        }
    }
}
