//! What the explainer's tests share.

use crate::diagnose::explain::{Explainer, Explanation};

/// Explains files that are given as their name and their text.
pub fn explain(files: &[(impl AsRef<str>, impl AsRef<str>)]) -> Explanation {
    let mut explainer = Explainer::new();
    for (name, text) in files {
        let mut bytes = text.as_ref().as_bytes();
        explainer.read(name.as_ref(), &mut bytes).unwrap();
    }
    explainer.finish()
}

pub fn suspects(explained: &Explanation) -> Vec<&str> {
    let hosts = explained.suspects.iter().map(|suspect| &suspect.host[..]);
    hosts.collect()
}

pub fn kinds(explained: &Explanation) -> Vec<&str> {
    let kinds = explained.events.iter().map(|event| &event.kind[..]);
    kinds.collect()
}
