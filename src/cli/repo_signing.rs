//! What the publisher's commands that sign have in common: their flags, and the end of their answer.

use super::context::{Context, Reply};
use super::page::{Page, row};
use crate::installer::repo::publish::{Publisher, Signing};
use crate::installer::repo::{Expiry, Lifetimes};
use crate::types::{Result, Span};
use serde::Serialize;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Repository {
    /// The repository's folder, which any web server or bucket can serve
    pub dir: PathBuf,
    /// The folder for the private keys, which must be outside the repository
    #[arg(long, value_name = "DIR")]
    keys: PathBuf,
    /// How long hosts accept the repository before it needs `repo refresh`
    #[arg(long, value_name = "DURATION", default_value = "90d")]
    expires: Span,
    /// How long the list of packages stays valid, if this command signs it
    #[arg(long, value_name = "DURATION", default_value = "365d")]
    targets_expires: Span,
    /// How long the list of keys (the root) stays valid, if this command signs it
    #[arg(long, value_name = "DURATION", default_value = "10y")]
    root_expires: Span,
}

impl Repository {
    pub fn publisher<'a>(&'a self, context: &'a Context) -> Publisher<'a> {
        Publisher {
            dir: &self.dir,
            keys: &self.keys,
            lifetimes: Lifetimes {
                timestamp: self.expires,
                targets: self.targets_expires,
                root: self.root_expires,
            },
            dry_run: context.shared.dry_run,
            progress: context.progress,
        }
    }
}

pub fn verb<'a>(context: &Context, done: &'a str, planned: &'a str) -> &'a str {
    if context.shared.dry_run {
        planned
    } else {
        done
    }
}

/// The answer of a command that signs: its own `details` and text, then the facts of the signing.
pub fn reply(
    context: &Context,
    signing: &Signing,
    details: impl Serialize,
    draw: impl FnOnce(&mut Page),
) -> Result<Reply> {
    #[derive(Serialize)]
    struct RepoDocument<'a, T> {
        changed: bool,
        #[serde(flatten)]
        signing: &'a Signing,
        #[serde(flatten)]
        details: T,
    }
    Expiry::warn_of(&signing.expiries, context.progress);
    let content = RepoDocument {
        changed: !context.shared.dry_run,
        signing,
        details,
    };
    context.reply(&content, |page| {
        draw(page);
        if content.changed {
            draw_signing(page, signing);
        }
    })
}

fn draw_signing(page: &mut Page, signing: &Signing) {
    let mut rows = vec![
        row!["Root of trust", signing.root.display()],
        row!["Its SHA-256", signing.root_sha256],
    ];
    for expiry in &signing.expiries {
        rows.push(row![format!("Expiry of {}", expiry.role), expiry.expires]);
    }
    page.gap();
    page.table(&[], rows);
    let new_keys = signing.new_keys.iter().map(|key| key.display());
    page.list(
        "New keys; back them up, and keep any root key offline",
        new_keys,
    );
}
