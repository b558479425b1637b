//! The commands about a repository's keys: `repo key`, `rotate`, `sign` and `publish`.

use super::context::{Context, Reply};
use super::page::{Page, row};
use super::repo_signing::{Repository, reply, verb};
use crate::installer::repo::Role;
use crate::installer::repo::key_dir::{KeyDir, OfferedKey};
use crate::installer::repo::proposal::{Proposal, Standing};
use crate::installer::repo::publish::Signing;
use crate::installer::repo::root_change::RootChange;
use crate::types::Result;
use serde_json::json;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct RootArgs {
    /// Make this many root keys in the folder of --keys
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=32))]
    root_keys: Option<u8>,
    /// How many root keys must sign a new root [default: as before; for new keys, more than half]
    #[arg(long, value_name = "K")]
    threshold: Option<NonZeroU64>,
    /// Take in the key of this .pub file from `repo key`; repeatable
    #[arg(long, value_name = "FILE")]
    add_key: Vec<PathBuf>,
}

impl RootArgs {
    pub fn change(&self) -> Result<RootChange> {
        let add = self
            .add_key
            .iter()
            .map(|path| OfferedKey::read(path))
            .collect::<Result<_>>()?;
        Ok(RootChange {
            root_keys: self.root_keys,
            threshold: self.threshold,
            add,
            ..RootChange::default()
        })
    }
}

#[derive(clap::Args)]
pub struct KeyArgs {
    /// The folder for your keys
    #[arg(long, value_name = "DIR")]
    keys: PathBuf,
    /// What the key is to sign
    #[arg(long, default_value = "root", ignore_case = true)]
    role: Role,
    /// For a key in a token or a key service: its public half (PEM)
    #[arg(long, value_name = "FILE", requires = "sign_command")]
    public_key: Option<PathBuf>,
    /// The shell command that signs its standard input with that key, and prints the raw signature
    #[arg(long, value_name = "COMMAND", requires = "public_key")]
    sign_command: Option<String>,
}

#[derive(clap::Args)]
pub struct RotateArgs {
    #[command(flatten)]
    repository: Repository,
    /// Replace only this role's keys; repeatable [default: all, unless another flag says what to change]
    #[arg(long, value_delimiter = ',')]
    role: Vec<Role>,
    #[command(flatten)]
    root: RootArgs,
    /// Drop the root key whose id begins so; repeatable
    #[arg(long, value_name = "ID")]
    remove_key: Vec<String>,
    /// Publish nothing, and write the new root here for its holders to sign
    #[arg(long, short, value_name = "PROPOSAL")]
    out: Option<PathBuf>,
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a key on its holder's machine, or name one that lives in a token or a key service
    Key(KeyArgs),
    /// Replace, add or drop signing keys; hosts accept the new ones automatically
    Rotate(RotateArgs),
    /// Show what a proposed root changes, and add your signature to it; --dry-run only shows
    Sign {
        /// The file from `repo rotate --out`
        proposal: PathBuf,
        /// The folder with your root key
        #[arg(long, value_name = "DIR")]
        keys: PathBuf,
        /// Your own copy of the present root, metadata/N.root.json
        #[arg(long, value_name = "FILE")]
        trust: PathBuf,
    },
    /// Publish a proposed root that has enough signatures
    Publish {
        #[command(flatten)]
        repository: Repository,
        /// The proposal, or several copies of it that were signed apart
        #[arg(required = true, value_name = "PROPOSAL")]
        copies: Vec<PathBuf>,
    },
}

fn key(context: &Context, args: KeyArgs) -> Result<Reply> {
    let may_write = !context.shared.dry_run;
    let new = KeyDir::at(&args.keys).add(
        args.role,
        args.public_key.as_deref().zip(args.sign_command),
        may_write,
    )?;
    context.reply(&json!({ "changed": may_write, "key": new }), |page| {
        page.line(format!(
            "{} the {} key {}.",
            verb(context, "Stored", "Would store"),
            args.role,
            new.id
        ));
        page.table(
            &[],
            [
                row!["Keep to yourself", new.file.display()],
                row!["For --add-key", new.public_file.display()],
            ],
        );
    })
}

fn draw_standing(page: &mut Page, standing: &Standing, path: &Path) {
    page.list(
        &format!("Root {}", standing.root_version),
        &standing.changes,
    );
    page.list("Signed by", &standing.signed_by);
    page.gap();
    page.line(match &standing.lacks {
        Some(lacks) => format!(
            "It needs {lacks}. Each holder runs `rdma-agent repo sign` on {}.",
            path.display()
        ),
        None => format!(
            "It has enough signatures. Run `rdma-agent repo publish` with {}.",
            path.display()
        ),
    });
}

fn published(context: &Context, (standing, signing): (Standing, Signing)) -> Result<Reply> {
    reply(context, &signing, json!({ "proposal": standing }), |page| {
        let version = standing.root_version;
        page.list(
            &format!(
                "{} root {version}",
                verb(context, "Published", "Would publish")
            ),
            &standing.changes,
        );
        page.list(
            "Retired; these no longer count",
            signing.retired_keys.iter().map(|path| path.display()),
        );
        page.gap();
        page.line("Each host trusts the old keys until it next reads the repository. Followers do so within 15 minutes.");
        page.line(format!("On the others, run `sudo rdma-agent versions --remember`. `fleet audit` then shows root_version {version}."));
    })
}

fn rotate(context: &Context, args: RotateArgs) -> Result<Reply> {
    let publisher = args.repository.publisher(context);
    let mut change = RootChange {
        fresh: args.role,
        remove: args.remove_key,
        ..args.root.change()?
    };
    if change.fresh.is_empty()
        && change.add.is_empty()
        && change.remove.is_empty()
        && change.root_keys.is_none()
        && change.threshold.is_none()
    {
        change.fresh = publisher.usual_roles()?;
    }
    let Some(out) = &args.out else {
        return published(context, publisher.rotate(&change)?);
    };
    let (standing, new_keys) = publisher.propose(&change, out)?;
    context.reply(
        &json!({ "changed": !context.shared.dry_run, "proposal": standing, "new_keys": new_keys }),
        |page| {
            page.list("New keys", new_keys.iter().map(|path| path.display()));
            draw_standing(page, &standing, out);
        },
    )
}

fn sign(context: &Context, path: &Path, keys: &Path, trust: &Path) -> Result<Reply> {
    let mut proposal = Proposal::read_against(trust, path)?;
    if !context.shared.dry_run {
        proposal.sign(&KeyDir::at(keys))?;
        proposal.save(path)?;
    }
    let standing = proposal.standing();
    context.reply(
        &json!({ "changed": !context.shared.dry_run, "proposal": standing }),
        |page| draw_standing(page, &standing, path),
    )
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Reply> {
        match self {
            Self::Key(args) => key(context, args),
            Self::Rotate(args) => rotate(context, args),
            Self::Sign {
                proposal,
                keys,
                trust,
            } => sign(context, &proposal, &keys, &trust),
            Self::Publish { repository, copies } => {
                published(context, repository.publisher(context).publish(&copies)?)
            }
        }
    }
}
