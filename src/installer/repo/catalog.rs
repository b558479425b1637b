//! What a repository offers, according to its verified metadata, and the choice of one package.
//!
//! It makes no request. For a bundle, it looks at which files were unpacked.

use super::channel::{Channel, ChannelName, find_channel};
use super::config_name::ConfigName;
use super::download::Wanted;
use super::expiry::Expiry;
use super::location::below;
use super::metadata;
use crate::host::distro::Format;
use crate::installer::package::{Architecture, Identity};
use crate::sys::files;
use crate::types::{Error, Result, Sha256, Version, VersionRequest, text};
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::Path;
use url::Url;

/// How many versions an error lists when none matches.
const VERSIONS_IN_HINT: usize = 8;

/// A file that the metadata lists.
#[derive(Debug, Clone, Serialize)]
pub struct SignedFile {
    pub size: u64,
    pub sha256: Sha256,
    /// Where it is, below a mirror's address.
    #[serde(skip)]
    path: String,
}

/// A package that the metadata lists.
#[derive(Debug, Clone, Serialize)]
pub struct Offer {
    #[serde(flatten)]
    pub identity: Identity,
    #[serde(flatten)]
    pub file: SignedFile,
}

pub struct Catalog {
    /// The oldest version comes first.
    pub offers: Vec<Offer>,
    pub configs: BTreeMap<ConfigName, SignedFile>,
    /// The versions that the publisher has withdrawn.
    pub yanked: Vec<Version>,
    pub channels: Vec<Channel>,
    pub expiries: Vec<Expiry>,
    /// The mirror that served this metadata comes first.
    mirrors: Vec<Url>,
}

/// Every listed file, with its name. A publisher that uses another tool may put files in folders.
pub(super) fn signed_files(repository: &tough::Repository) -> Vec<(String, SignedFile)> {
    let mut files = Vec::new();
    for (target_name, target) in &repository.targets().signed.targets {
        let Some(sha256) = metadata::sha256_of(target) else {
            continue;
        };
        let full_name = target_name.resolved();
        let name_start = full_name.rfind('/').map_or(0, |slash| slash + 1);
        let (folder, name) = full_name.split_at(name_start);
        let path = if repository.root().signed.consistent_snapshot {
            format!("targets/{folder}{sha256}.{name}")
        } else {
            format!("targets/{folder}{name}")
        };
        let size = target.length;
        files.push((name.to_owned(), SignedFile { size, sha256, path }));
    }
    files
}

impl Catalog {
    pub(super) fn of(repository: &tough::Repository, mirrors: Vec<Url>) -> Self {
        let mut offers = Vec::new();
        let mut configs = BTreeMap::new();
        for (name, file) in signed_files(repository) {
            if let Some(identity) = Identity::from_file_name(&name) {
                offers.push(Offer { identity, file });
            } else if let Some(name) = ConfigName::from_file_name(&name) {
                configs.insert(name, file);
            }
        }
        offers.sort_by_key(|offer| (offer.identity.version.clone(), offer.identity.file_name()));
        Self {
            offers,
            configs,
            yanked: metadata::yanked_in(&repository.targets().signed),
            channels: metadata::channels_in(&repository.targets().signed),
            expiries: Expiry::all_of(repository),
            mirrors,
        }
    }

    /// Drops what is not in `dir`. A bundle's metadata also lists the files that were left out.
    pub fn keep_files_in(&mut self, dir: &Path) {
        let is_there = |file: &SignedFile| files::is_present(dir.join(&file.path));
        self.offers.retain(|offer| is_there(&offer.file));
        self.configs.retain(|_, file| is_there(file));
    }

    pub fn for_this_host(&self, format: Format) -> impl DoubleEndedIterator<Item = &Offer> {
        self.offers.iter().filter(move |offer| {
            offer.identity.format == format && offer.identity.architecture.runs_here()
        })
    }

    /// The newest package for this host that matches `request`.
    pub fn choose(&self, request: &VersionRequest, format: Format) -> Result<&Offer> {
        self.for_this_host(format)
            .rfind(|offer| request.matches(&offer.identity.version))
            .ok_or_else(|| self.no_match(request, format))
    }

    pub fn channel(&self, name: &ChannelName) -> Result<&Channel> {
        find_channel(&self.channels, name)
    }

    fn no_match(&self, request: &VersionRequest, format: Format) -> Error {
        let kind = format!("{} {}", Architecture::of_this_program(), format.name());
        let withdrawn = self.yanked.iter().find(|version| request.matches(version));
        let error = Error::failed(match withdrawn {
            Some(version) if request.is_exact() => {
                format!("version {version} was withdrawn by its publisher")
            }
            _ => format!("the repository has no {kind} that matches {request}"),
        });
        let newest: Vec<_> = self
            .for_this_host(format)
            .rev()
            .take(VERSIONS_IN_HINT)
            .map(|offer| &offer.identity.version)
            .collect();
        if newest.is_empty() {
            error.hint(format!(
                "its publisher can add a {kind} with `rdma-agent repo add`"
            ))
        } else {
            error.hint(format!("it has {}", text::join(newest, ", ")))
        }
    }

    /// What to download for this offer.
    pub fn wanted(&self, offer: &Offer) -> Wanted {
        self.locate(&offer.file)
    }

    /// Where each mirror has this file.
    pub fn locate(&self, file: &SignedFile) -> Wanted {
        let on_mirror = |mirror| below(mirror, &file.path);
        Wanted {
            urls: self.mirrors.iter().map(on_mirror).collect(),
            sha256: file.sha256,
            size: Some(file.size),
        }
    }
}
