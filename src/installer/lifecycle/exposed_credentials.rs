//! Finds and hides the credentials that release 2.0.0 stored where every user can read them.
//!
//! That release wrote an address's user name into the journal, and left trust.json readable when
//! only `--metadata-url` had credentials. It can do so again after any rollback, so every command
//! that may write looks. This module touches those two files.

use crate::installer::repo::Trust;
use crate::sys::{Root, credentials, files};
use crate::types::{Progress, Result, paths};
use serde_json::Value;
use std::os::unix::fs::PermissionsExt;

const READABLE_BY_OTHERS: u32 = 0o044;

/// The files that expose credentials. One that cannot be read is left to its usual reader.
pub fn find(root: &Root) -> Vec<&'static str> {
    let mut exposed = Vec::new();
    if masked_journal(root).is_some() {
        exposed.push(paths::JOURNAL);
    }
    if exposed_trust(root).is_some() {
        exposed.push(paths::TRUST);
    }
    exposed
}

/// The caller holds the lifecycle lock. A failure must not stop its command, so it only warns.
pub fn hide(progress: &dyn Progress) {
    let root = Root::live();
    if let Some(journal) = masked_journal(&root) {
        let written = files::write(paths::JOURNAL, files::PUBLIC, format!("{journal:#}\n"));
        report(paths::JOURNAL, written, progress);
    }
    if let Some(trust) = exposed_trust(&root) {
        report(paths::TRUST, trust.save(), progress);
    }
}

fn report(path: &str, outcome: Result<()>, progress: &dyn Progress) {
    progress.warn(&match outcome {
        Ok(()) => format!(
            "{path} held an address's credentials, which every user could read; they are hidden \
             from here on, but replace them if they are secret"
        ),
        Err(error) => format!("every user can read the credentials in {path}: {error}"),
    });
}

/// The journal with its sources masked, if that changes anything. It is handled as plain JSON, so
/// that all else stays as it is.
fn masked_journal(root: &Root) -> Option<Value> {
    let stored: Value = serde_json::from_slice(&root.bytes(paths::JOURNAL).ok()?).ok()?;
    let mut masked = stored.clone();
    mask_sources(&mut masked);
    if masked == stored {
        return None;
    }
    Some(masked)
}

fn mask_sources(value: &mut Value) {
    let Value::Object(fields) = value else {
        return;
    };
    for (key, field) in fields {
        match field {
            Value::String(text) if key == "source" => *text = credentials::masked_list(text),
            _ => mask_sources(field),
        }
    }
}

fn exposed_trust(root: &Root) -> Option<Trust> {
    let file = root.locate(paths::TRUST).ok()?.metadata().ok()?;
    if file.permissions().mode() & READABLE_BY_OTHERS == 0 {
        return None;
    }
    let trust = Trust::load(root).ok()?;
    trust.filter(|trust| trust.source.has_secrets())
}
