//! `repo init`, `add`, `yank`, `refresh`, `rotate` and `bundle`.

use super::context::{Context, Reply};
use super::page::{Page, row};
use crate::repo::publish::{Binary, Publisher, Signing};
use crate::repo::{Expiry, Lives, Role, bundle};
use crate::types::{Result, Span, VersionRequest, text};
use serde::Serialize;
use serde_json::json;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Repository {
    /// The repository's folder, which any web server or bucket can serve
    dir: PathBuf,
    /// The folder of its private keys, which must lie outside it
    #[arg(long, value_name = "DIR")]
    keys: PathBuf,
    /// The life of the timestamp and snapshot
    #[arg(long, value_name = "DURATION", default_value = "90d")]
    expires: Span,
    /// The life of the list of packages, when that is signed
    #[arg(long, value_name = "DURATION", default_value = "365d")]
    targets_expires: Span,
    /// The life of the root, when that is signed
    #[arg(long, value_name = "DURATION", default_value = "10y")]
    root_expires: Span,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a repository and its keys
    Init(Repository),
    /// Sign and publish debs and rpms, ours or the vendor's, and print the first-boot line
    Add {
        #[command(flatten)]
        repository: Repository,
        /// Packages named rdma-agent
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        /// Where the repository will be served, for the first-boot line
        #[arg(
            long,
            value_name = "URL",
            default_value = "https://mirror.example/rdma-agent"
        )]
        url: String,
    },
    /// Withdraw a version
    Yank {
        #[command(flatten)]
        repository: Repository,
        /// An exact version
        version: VersionRequest,
    },
    /// Renew the metadata before it expires; the root key is not needed
    Refresh(Repository),
    /// Replace keys; clients follow by themselves
    Rotate {
        #[command(flatten)]
        repository: Repository,
        /// Replace only this role's key; repeatable [default: all]
        #[arg(long, value_delimiter = ',')]
        role: Vec<Role>,
    },
    /// Write the repository as one tar.gz, for hosts with no network
    Bundle {
        /// The repository's folder
        dir: PathBuf,
        /// Take only the packages that match this [default: all]
        version: Option<VersionRequest>,
        /// The file to write
        #[arg(
            long,
            short,
            value_name = "FILE",
            default_value = "rdma-agent-bundle.tar.gz"
        )]
        out: PathBuf,
    },
}

impl Repository {
    fn publisher<'a>(&'a self, context: &'a Context) -> Publisher<'a> {
        let lives = Lives {
            timestamp: self.expires,
            targets: self.targets_expires,
            root: self.root_expires,
        };
        Publisher {
            dir: &self.dir,
            keys: &self.keys,
            lives,
            dry_run: context.shared.dry_run,
            progress: context.progress,
        }
    }
}

fn first_boot_line(url: &str, binary: &Binary, signing: &Signing) -> String {
    const PROGRAM: &str = "/root/rdma-agent";
    let url = url.trim_end_matches('/');
    format!(
        "curl -fsS --retry 10 --retry-connrefused -o {PROGRAM} {} && echo '{}  {PROGRAM}' | sha256sum -c - && \
         chmod +x {PROGRAM} && {PROGRAM} install --repo {} --trust-sha256 {}",
        text::shell_word(&format!("{url}/{}", binary.path)),
        binary.sha256,
        text::shell_word(url),
        signing.root_sha256,
    )
}

/// `verbs` are what would be done and what was done.
fn headline(
    page: &mut Page,
    context: &Context,
    verbs: (&str, &str),
    object: impl std::fmt::Display,
) {
    page.line(if context.shared.dry_run {
        format!("Would {} {object}.", verbs.0)
    } else {
        format!("{} {object}.", verbs.1)
    });
}

fn warn_of_expiry(context: &Context, expiries: &[Expiry]) {
    expiries
        .iter()
        .filter_map(Expiry::warning)
        .for_each(|warning| context.progress.warn(&warning));
}

fn reply(
    context: &Context,
    signing: &Signing,
    more: impl Serialize,
    draw: impl FnOnce(&mut Page),
) -> Result<Reply> {
    #[derive(Serialize)]
    struct Content<'a, T> {
        changed: bool,
        #[serde(flatten)]
        signing: &'a Signing,
        #[serde(flatten)]
        more: T,
    }
    warn_of_expiry(context, &signing.expiries);
    context.reply(
        &Content {
            changed: !context.shared.dry_run,
            signing,
            more,
        },
        |page| {
            draw(page);
            if !context.shared.dry_run {
                page.gap();
                let root = [
                    row!["Root of trust", signing.root.display()],
                    row!["Its SHA-256", signing.root_sha256],
                ];
                let expiries = signing
                    .expiries
                    .iter()
                    .map(|expiry| row![format!("Expiry of {}", expiry.role), expiry.expires]);
                page.table(&[], root.into_iter().chain(expiries));
                page.list(
                    "New keys; keep the root key offline",
                    signing.new_keys.iter().map(|key| key.display()),
                );
            }
        },
    )
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Reply> {
        context.refuse_sysroot()?;
        match self {
            Self::Init(repository) => reply(
                context,
                &repository.publisher(context).init()?,
                (),
                |page| {
                    headline(
                        page,
                        context,
                        ("make", "Made"),
                        format!("a repository in {}", repository.dir.display()),
                    );
                },
            ),
            Self::Add {
                repository,
                files,
                url,
            } => {
                let (added, signing) = repository.publisher(context).add(&files)?;
                let lines: Vec<_> = added
                    .binaries
                    .iter()
                    .map(|binary| first_boot_line(&url, binary, &signing))
                    .collect();
                reply(
                    context,
                    &signing,
                    json!({ "added": added.names, "binaries": added.binaries, "first_boot": lines }),
                    |page| {
                        headline(
                            page,
                            context,
                            ("add", "Added"),
                            if added.names.is_empty() {
                                "nothing new".into()
                            } else {
                                added.names.join(", ")
                            },
                        );
                        added
                            .binaries
                            .iter()
                            .zip(&lines)
                            .for_each(|(binary, line)| {
                                page.list(&format!("First boot on {}", binary.architecture), [line])
                            });
                    },
                )
            }
            Self::Yank {
                repository,
                version,
            } => {
                let (names, signing) = repository.publisher(context).yank(&version)?;
                reply(context, &signing, json!({ "yanked": names }), |page| {
                    headline(page, context, ("withdraw", "Withdrew"), version)
                })
            }
            Self::Refresh(repository) => reply(
                context,
                &repository.publisher(context).refresh()?,
                (),
                |page| {
                    headline(page, context, ("renew", "Renewed"), "the metadata");
                },
            ),
            Self::Rotate { repository, role } => {
                let roles = if role.is_empty() {
                    Role::ALL.into()
                } else {
                    role
                };
                reply(
                    context,
                    &repository.publisher(context).rotate(&roles)?,
                    (),
                    |page| {
                        headline(
                            page,
                            context,
                            ("replace", "Replaced"),
                            format!("the keys of: {}", text::join(&roles, ", ")),
                        );
                    },
                )
            }
            Self::Bundle { dir, version, out } => {
                let bundled = bundle::write(&dir, version.as_ref(), &out, context.shared.dry_run)?;
                warn_of_expiry(context, &bundled.expiries);
                let content = json!({ "changed": !context.shared.dry_run, "path": out, "files": bundled.files, "expiries": bundled.expiries });
                context.reply(&content, |page| {
                    let until = bundled
                        .expiries
                        .iter()
                        .map(|expiry| expiry.expires)
                        .min()
                        .unwrap_or_default();
                    headline(
                        page,
                        context,
                        ("write", "Wrote"),
                        format!("{}, which hosts accept until {until}", out.display()),
                    );
                    page.list("It holds", &bundled.files);
                })
            }
        }
    }
}
