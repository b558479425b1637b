//! What a publisher does: init, add, yank, refresh and rotate.

pub use super::signer::Signing;

use super::keys::KeyDir;
use super::published::Published;
use super::signer::{SPEC_VERSION, Signer, hashes};
use super::{Lives, Role, YANKED, yanked_in};
use crate::package::{self, Architecture, Identity, VerifiedPackage};
use crate::sys::{files, lock::Lock};
use crate::types::{
    Context, Error, Progress, Result, Sha256, Span, Version, VersionRequest, paths,
};
use serde::Serialize;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use tough::TargetName;
use tough::schema::{Root, Target, Targets};

pub struct Publisher<'a> {
    pub dir: &'a Path,
    pub keys: &'a Path,
    pub lives: Lives,
    pub dry_run: bool,
    pub progress: &'a dyn Progress,
}

#[derive(Serialize)]
pub struct Binary {
    pub architecture: Architecture,
    /// Below the repository.
    pub path: String,
    pub sha256: Sha256,
}

pub struct Added {
    pub names: Vec<String>,
    /// The newest for each architecture.
    pub binaries: Vec<Binary>,
}

fn binary_name(version: &Version, architecture: &Architecture) -> String {
    format!("{}-{version}-{architecture}", paths::PACKAGE)
}

fn binary_named(name: &str) -> Option<(Version, Architecture)> {
    let (version, architecture) = name
        .strip_prefix(paths::PACKAGE)?
        .strip_prefix('-')?
        .rsplit_once('-')?;
    Some((version.parse().ok()?, Architecture::named(architecture)))
        .filter(|_| !architecture.contains('.'))
}

/// Of a package or a bare binary.
pub(super) fn version_of(name: &str) -> Option<Version> {
    Identity::from_file_name(name)
        .map(|file| file.version)
        .or_else(|| Some(binary_named(name)?.0))
}

fn set_yanked(targets: &mut Targets, versions: Vec<Version>) {
    match versions[..] {
        [] => targets._extra.remove(YANKED),
        _ => targets._extra.insert(
            YANKED.into(),
            versions.iter().map(ToString::to_string).collect(),
        ),
    };
}

/// Returns whether the name is new. A published name never changes its content, even after a yank.
fn add_file(signer: &mut Signer, name: &str, bytes: Vec<u8>) -> Result<bool> {
    let (sha256, folder) = (Sha256::of(&bytes), signer.published.dir.join("targets"));
    let path = folder.join(format!("{sha256}.{name}"));
    let listed = signer.published.files().get(name).copied();
    let was_yanked = Identity::from_file_name(name)
        .is_some_and(|file| yanked_in(&signer.published.targets).contains(&file.version));
    let is_namesake =
        |other: &PathBuf| *other != path && other.to_string_lossy().ends_with(&format!(".{name}"));
    if listed.map_or_else(
        || was_yanked && files::entries(&folder).iter().any(is_namesake),
        |listed| listed != sha256,
    ) {
        return Err(
            Error::failed(format!("{name} was published before, with other content")).hint(
                "build it with a new version: hosts that have this one would never take the change",
            ),
        );
    }
    let target = Target {
        length: bytes.len() as u64,
        hashes: hashes(sha256),
        custom: Default::default(),
        _extra: Default::default(),
    };
    signer
        .published
        .targets
        .targets
        .insert(TargetName::new(name).cannot("name the file")?, target);
    signer.new_files.push((path, bytes));
    Ok(listed.is_none())
}

fn newest_binaries(published: &Published) -> Vec<Binary> {
    let mut all: Vec<_> = published
        .files()
        .into_iter()
        .filter_map(|(name, hash)| Some((binary_named(&name)?, name, hash)))
        .collect();
    all.sort_by_key(|((version, architecture), ..)| {
        (architecture.clone(), std::cmp::Reverse(version.clone()))
    });
    all.dedup_by_key(|((_, architecture), ..)| architecture.clone());
    all.into_iter()
        .map(|((_, architecture), name, sha256)| Binary {
            architecture,
            path: format!("targets/{sha256}.{name}"),
            sha256,
        })
        .collect()
}

impl Publisher<'_> {
    fn lock(&self) -> Result<Option<Lock>> {
        let take = || {
            Lock::transient(
                &self.dir.join(".lock").to_string_lossy(),
                Span::seconds(600),
                self.progress,
            )
        };
        (!self.dry_run && self.dir.is_dir()).then(take).transpose()
    }

    fn open(&self) -> Result<(Option<Lock>, Signer)> {
        let keys = KeyDir::outside(self.dir, self.keys)?;
        Ok((
            self.lock()?,
            Signer::new(Published::open(self.dir)?, keys, self.lives),
        ))
    }

    pub fn init(&self) -> Result<Signing> {
        let (keys, _lock) = (KeyDir::outside(self.dir, self.keys)?, self.lock()?);
        if Published::exists(self.dir) {
            return Err(
                Error::failed(format!("{} is a repository already", self.dir.display()))
                    .hint("add packages with `repo add`, or replace its keys with `repo rotate`"),
            );
        }
        let (version, expires) = (NonZeroU64::MIN, self.lives.end(Role::Root));
        let (listed_keys, roles, _extra) = Default::default();
        let root = Root {
            spec_version: SPEC_VERSION.into(),
            consistent_snapshot: true,
            version,
            expires,
            keys: listed_keys,
            roles,
            _extra,
        };
        let targets = Targets {
            delegations: None,
            ..Targets::new(SPEC_VERSION.into(), version, expires)
        };
        let mut signer = Signer::new(
            Published {
                dir: self.dir.into(),
                root,
                targets,
            },
            keys,
            self.lives,
        );
        signer.replace_keys(&Role::ALL)?;
        signer.sign_targets()?;
        signer.finish(self.dry_run)
    }

    pub fn add(&self, paths: &[PathBuf]) -> Result<(Added, Signing)> {
        let (_lock, mut signer) = self.open()?;
        let (mut added, mut yanked) = (Vec::new(), yanked_in(&signer.published.targets));
        let mut add = |signer: &mut Signer, name: String, bytes| {
            add_file(signer, &name, bytes).map(|is_new| added.extend(is_new.then_some(name)))
        };
        for path in paths {
            let VerifiedPackage { identity, ours, .. } = VerifiedPackage::vouched_for(path)?;
            add(
                &mut signer,
                identity.file_name(),
                files::read(path, package::MAX_SIZE)?,
            )?;
            yanked.retain(|version| *version != identity.version);
            let binary = binary_name(&identity.version, &identity.architecture);
            if ours && !signer.published.files().contains_key(&binary) {
                add(
                    &mut signer,
                    binary,
                    package::binary_of(path, identity.format)?,
                )?;
            }
        }
        // A repository of vendor packages still needs an installer for first boot.
        if newest_binaries(&signer.published).is_empty() {
            let name = binary_name(&package::own_version(), &Architecture::of_this_program());
            add(
                &mut signer,
                name,
                files::read("/proc/self/exe", package::MAX_SIZE)?,
            )?;
        }
        set_yanked(&mut signer.published.targets, yanked);
        signer.sign_targets()?;
        Ok((
            Added {
                names: added,
                binaries: newest_binaries(&signer.published),
            },
            signer.finish(self.dry_run)?,
        ))
    }

    /// Returns the names withdrawn. Their files stay, for clients in the middle of a download.
    pub fn yank(&self, request: &VersionRequest) -> Result<(Vec<String>, Signing)> {
        if !request.is_exact() {
            return Err(Error::usage(format!("{request} is not one version"))
                .hint("name it in full, like 2.0.1"));
        }
        let (_lock, mut signer) = self.open()?;
        let mut names: Vec<_> = signer.published.files().into_keys().collect();
        names.retain(|name| version_of(name).is_some_and(|version| request.matches(&version)));
        let mut yanked = yanked_in(&signer.published.targets);
        yanked.extend(names.iter().filter_map(|name| version_of(name)));
        yanked.sort();
        yanked.dedup();
        if !yanked.iter().any(|version| request.matches(version)) {
            return Err(
                Error::failed(format!("{} has no version {request}", self.dir.display()))
                    .hint("`rdma-agent versions --repo DIR --trust ROOT` lists what it has"),
            );
        }
        signer
            .published
            .targets
            .targets
            .retain(|name, _| !names.iter().any(|gone| gone == name.raw()));
        set_yanked(&mut signer.published.targets, yanked);
        signer.sign_targets()?;
        Ok((names, signer.finish(self.dry_run)?))
    }

    /// Renews the targets too if their key is at hand.
    pub fn refresh(&self) -> Result<Signing> {
        let (_lock, mut signer) = self.open()?;
        if signer.holds(Role::Targets) {
            signer.sign_targets()?;
        }
        signer.finish(self.dry_run)
    }

    pub fn rotate(&self, roles: &[Role]) -> Result<Signing> {
        let (_lock, mut signer) = self.open()?;
        signer.replace_keys(roles)?;
        if roles.contains(&Role::Targets) {
            signer.sign_targets()?;
        }
        signer.finish(self.dry_run)
    }
}
