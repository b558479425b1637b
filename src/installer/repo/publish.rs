//! What a publisher does to a repository: init, add, yank and refresh.
//!
//! Each command locks the repository's folder, makes its change in memory with a `Signer`, and
//! then writes it. It touches that folder and the folder of keys, and no network.

pub use super::signer::Signing;

use super::channel::Channel;
use super::config_file::ConfigFile;
use super::config_name::ConfigName;
use super::expiry::Lifetimes;
use super::key_dir::KeyDir;
use super::metadata::{channels_in, set_yanked, yanked_in};
use super::names::{self, BinaryName};
use super::published::PublishedRepository;
use super::role::Role;
use super::root_change::RootChange;
use super::signer::Signer;
use crate::installer::package::{self, Architecture, Identity, VerifiedPackage};
use crate::sys::own_copy;
use crate::sys::{files, lock::Lock};
use crate::types::{Error, Progress, Result, Sha256, Span, Version, VersionRequest};
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// How long to wait for another publisher of the same folder.
const LOCK_WAIT: Span = Span::seconds(600);

pub struct Publisher<'a> {
    pub dir: &'a Path,
    pub keys: &'a Path,
    pub lifetimes: Lifetimes,
    pub dry_run: bool,
    pub progress: &'a dyn Progress,
}

/// A bare binary, which a host downloads at first boot to install with.
#[derive(Serialize)]
pub struct Binary {
    #[serde(skip)]
    pub version: Version,
    pub architecture: Architecture,
    /// Where it is, below the repository's address.
    pub path: String,
    pub sha256: Sha256,
    /// The version that first boot installs with it, if there is a package for its architecture.
    pub installs: Option<semver::Version>,
}

/// What became of one configuration that was given to `add`.
#[derive(Serialize)]
pub struct AddedConfig {
    pub name: ConfigName,
    pub sha256: Sha256,
    pub change: ConfigChange,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ConfigChange {
    Added,
    Replaced,
    Unchanged,
}

pub struct Added {
    /// The packages and binaries that the repository did not list before.
    pub names: Vec<String>,
    pub configs: Vec<AddedConfig>,
    /// The newest binary for each architecture.
    pub binaries: Vec<Binary>,
    pub signing: Signing,
}

pub struct Yanked {
    /// The names that the repository stopped listing.
    pub names: Vec<String>,
    /// The channels that had the version, as they are now.
    pub channels: Vec<Channel>,
    pub signing: Signing,
}

impl Publisher<'_> {
    pub fn init(&self, change: &RootChange) -> Result<Signing> {
        let keys = KeyDir::outside(self.dir, self.keys)?;
        let _lock = self.lock()?;
        if PublishedRepository::exists(self.dir) {
            return Err(
                Error::failed(format!("{} is a repository already", self.dir.display()))
                    .hint("add packages with `repo add`, or replace its keys with `repo rotate`"),
            );
        }
        let mut signer = Signer::new(PublishedRepository::empty(self.dir), keys, self.lifetimes);
        let proposal = signer.propose(change)?;
        signer.adopt(proposal)?;
        self.finish(signer)
    }

    pub fn add(&self, packages: &[PathBuf], configs: &[ConfigFile]) -> Result<Added> {
        let (_lock, mut signer) = self.open()?;
        let mut yanked = yanked_in(&signer.published.targets);
        let mut names = Vec::new();
        let packages = packages
            .iter()
            .map(|path| VerifiedPackage::vouched_for(path))
            .collect::<Result<Vec<_>>>()?;
        // Adding a withdrawn package again undoes the yank, unless a glob has merely picked it up among others.
        let undoes_yank = packages
            .iter()
            .all(|package| yanked.contains(&package.identity.version));
        for package in &packages {
            let version = &package.identity.version;
            if !undoes_yank && yanked.contains(version) {
                self.progress.warn(&format!(
                    "{} stays withdrawn; to undo that, add only that version",
                    package.identity.file_name()
                ));
                continue;
            }
            add_package(&mut signer, package, &mut names)?;
            if yanked.contains(version) {
                self.progress
                    .warn(&format!("this undoes the yank of {version}"));
                yanked.retain(|other| other != version);
            }
        }
        // A repository of the vendor's packages still needs an installer for first boot.
        if newest_binaries(&signer.published).is_empty()
            && !yanked.contains(&package::own_version())
        {
            let name = BinaryName {
                version: package::own_version(),
                architecture: Architecture::of_this_program(),
            };
            let bytes = own_copy::this_program()?;
            add_immutable(&mut signer, name.file_name(), bytes, &mut names)?;
        }
        let configs = add_configs(&mut signer, configs)?;
        set_yanked(&mut signer.published.targets, &yanked);
        signer.sign_targets()?;
        Ok(Added {
            names,
            configs,
            binaries: newest_binaries(&signer.published),
            signing: self.finish(signer)?,
        })
    }

    /// Stops listing a version. Its files stay, for clients in the middle of a download.
    pub fn yank(&self, request: &VersionRequest) -> Result<Yanked> {
        request.require_exact()?;
        let (_lock, mut signer) = self.open()?;
        let mut yanked = yanked_in(&signer.published.targets);
        let mut names = Vec::new();
        for name in signer.published.files().into_keys() {
            if let Some(version) = names::version_of(&name)
                && request.matches(&version)
            {
                signer.unlist(&name);
                yanked.push(version);
                names.push(name);
            }
        }
        if !yanked.iter().any(|version| request.matches(version)) {
            return Err(
                Error::failed(format!("{} has no version {request}", self.dir.display()))
                    .hint("`rdma-agent versions --repo DIR --trust ROOT` lists what it has"),
            );
        }
        yanked.sort();
        yanked.dedup();
        set_yanked(&mut signer.published.targets, &yanked);
        let channels = drop_withdrawn(&mut signer)?;
        signer.sign_targets()?;
        let signing = self.finish(signer)?;
        Ok(Yanked {
            names,
            channels,
            signing,
        })
    }

    /// Renews the timestamp and snapshot, and the targets too if their key is at hand.
    pub fn refresh(&self) -> Result<Signing> {
        let (_lock, mut signer) = self.open()?;
        if signer.has_key(Role::Targets) {
            signer.sign_targets()?;
        }
        self.finish(signer)
    }

    /// A dry run takes no lock, because the lock is a file in the repository.
    fn lock(&self) -> Result<Option<Lock>> {
        if self.dry_run || !self.dir.is_dir() {
            return Ok(None);
        }
        let path = self.dir.join(".lock");
        let lock = Lock::transient(&path.to_string_lossy(), LOCK_WAIT, self.progress)?;
        Ok(Some(lock))
    }

    pub(super) fn open(&self) -> Result<(Option<Lock>, Signer)> {
        let keys = KeyDir::outside(self.dir, self.keys)?;
        let lock = self.lock()?;
        let signer = Signer::new(PublishedRepository::open(self.dir)?, keys, self.lifetimes);
        Ok((lock, signer))
    }

    pub(super) fn finish(&self, signer: Signer) -> Result<Signing> {
        let change = signer.seal()?;
        if !self.dry_run {
            change.write()?;
        }
        Ok(change.signing)
    }
}

/// Adds the package, and the bare binary inside it if the package is ours.
fn add_package(
    signer: &mut Signer,
    package: &VerifiedPackage,
    added: &mut Vec<String>,
) -> Result<()> {
    let identity = &package.identity;
    let bytes = files::read(package.path(), package::MAX_SIZE)?;
    add_immutable(signer, identity.file_name(), bytes, added)?;

    let binary = BinaryName {
        version: identity.version.clone(),
        architecture: identity.architecture.clone(),
    };
    let name = binary.file_name();
    if package.ours && !signer.published.files().contains_key(&name) {
        let bytes = package::binary_of(package.path(), identity.format)?;
        add_immutable(signer, name, bytes, added)?;
    }
    Ok(())
}

/// Unlike a package's name, a configuration's name can be given new content. The old file stays
/// under its own hash, for clients that read the metadata a moment ago.
fn add_configs(signer: &mut Signer, configs: &[ConfigFile]) -> Result<Vec<AddedConfig>> {
    let mut added: Vec<AddedConfig> = Vec::new();
    for ConfigFile { name, bytes, .. } in configs {
        if added.iter().any(|earlier| earlier.name == *name) {
            return Err(Error::usage(format!("the name {name} is given twice"))
                .hint("each configuration needs a name of its own"));
        }
        let sha256 = Sha256::of(bytes);
        let change = match signer.published.files().get(&name.file_name()) {
            None => ConfigChange::Added,
            Some(listed) if *listed == sha256 => ConfigChange::Unchanged,
            Some(_) => ConfigChange::Replaced,
        };
        signer.list(&name.file_name(), sha256, bytes.clone())?;
        added.push(AddedConfig {
            name: name.clone(),
            sha256,
            change,
        });
    }
    Ok(added)
}

/// Adds a file whose name must never get other content, and notes the name in `added` if it is new.
fn add_immutable(
    signer: &mut Signer,
    name: String,
    bytes: Vec<u8>,
    added: &mut Vec<String>,
) -> Result<()> {
    let sha256 = Sha256::of(&bytes);
    let listed = signer.published.files().get(&name).copied();
    let had_other_content = match listed {
        Some(listed) => listed != sha256,
        None => was_yanked_with_other_content(&signer.published, &name, sha256),
    };
    if had_other_content {
        return Err(
            Error::failed(format!("{name} was published before, with other content")).hint(
                "build it with a new version: hosts that have this one would never take the change",
            ),
        );
    }
    signer.list(&name, sha256, bytes)?;
    if listed.is_none() {
        added.push(name);
    }
    Ok(())
}

/// The metadata forgets a withdrawn package's hash, but its file stays under that hash.
fn was_yanked_with_other_content(
    published: &PublishedRepository,
    name: &str,
    sha256: Sha256,
) -> bool {
    let Some(package) = Identity::from_file_name(name) else {
        return false;
    };
    if !yanked_in(&published.targets).contains(&package.version) {
        return false;
    }
    let same_content = published.dir.join(names::stored_path(name, sha256));
    let suffix = format!(".{name}");
    files::entries(published.dir.join("targets"))
        .iter()
        .any(|path| *path != same_content && path.to_string_lossy().ends_with(&suffix))
}

fn newest_binaries(published: &PublishedRepository) -> Vec<Binary> {
    best_binaries(published, preference)
}

/// For each architecture, the binary whose version ranks highest.
pub(super) fn best_binaries<T: Ord>(
    published: &PublishedRepository,
    rank: impl Fn(&Version) -> T,
) -> Vec<Binary> {
    let mut newest: BTreeMap<Architecture, Binary> = BTreeMap::new();
    for (name, sha256) in published.files() {
        let Some(binary) = BinaryName::parse(&name) else {
            continue;
        };
        let best = newest.get(&binary.architecture);
        if best.is_some_and(|best| rank(&best.version) >= rank(&binary.version)) {
            continue;
        }
        let binary = Binary {
            installs: version_to_install(published, &binary.architecture),
            version: binary.version,
            architecture: binary.architecture,
            path: names::stored_path(&name, sha256),
            sha256,
        };
        newest.insert(binary.architecture.clone(), binary);
    }
    newest.into_values().collect()
}

fn version_to_install(
    published: &PublishedRepository,
    architecture: &Architecture,
) -> Option<semver::Version> {
    let newest = published
        .packages()
        .into_iter()
        .filter(|package| package.architecture.runs_on(architecture))
        .max_by_key(|package| preference(&package.version))?;
    Some(newest.version.number().clone())
}

/// First boot takes the newest release, and a pre-release only if there is no release.
pub(super) fn preference(version: &Version) -> (bool, Version) {
    (version.number().pre.is_empty(), version.clone())
}

/// Drops the releases whose packages are no longer listed, and returns the channels that had one.
fn drop_withdrawn(signer: &mut Signer) -> Result<Vec<Channel>> {
    let packages = signer.published.packages();
    let mut changed = Vec::new();
    for mut channel in channels_in(&signer.published.targets) {
        let before = channel.releases.len();
        channel.releases.retain(|release| {
            packages
                .iter()
                .any(|package| *package.version.number() == release.version)
        });
        if channel.releases.len() < before {
            signer.list_channel(&channel)?;
            changed.push(channel);
        }
    }
    Ok(changed)
}
