//! What verified metadata offers.

use super::location::below;
use super::{Expiry, Role, Wanted};
use crate::host::distro::Format;
use crate::package::{Architecture, Identity};
use crate::types::{Error, Result, Sha256, Version, VersionRequest, text};
use serde::Serialize;
use url::Url;

#[derive(Debug, Clone, Serialize)]
pub struct Offer {
    #[serde(flatten)]
    pub identity: Identity,
    pub size: u64,
    pub sha256: Sha256,
    /// Below a mirror's root.
    #[serde(skip)]
    pub(super) path: String,
}

pub struct Catalog {
    /// Oldest first.
    pub offers: Vec<Offer>,
    pub yanked: Vec<Version>,
    pub expiries: Vec<Expiry>,
    /// The one whose metadata this is comes first.
    pub(super) mirrors: Vec<Url>,
}

impl Catalog {
    pub(super) fn of(repository: &tough::Repository, mirrors: Vec<Url>) -> Self {
        let (root, targets) = (&repository.root().signed, &repository.targets().signed);
        let offer = |(name, target): (&tough::TargetName, &tough::schema::Target)| {
            let (dir, file) = name
                .resolved()
                .split_at(name.resolved().rfind('/').map_or(0, |slash| slash + 1));
            let sha256 = Sha256(target.hashes.sha256.as_ref().try_into().ok()?);
            let prefix = if root.consistent_snapshot {
                format!("{sha256}.")
            } else {
                String::new()
            };
            let path = format!("targets/{dir}{prefix}{file}");
            Some(Offer {
                identity: Identity::from_file_name(file)?,
                size: target.length,
                sha256,
                path,
            })
        };
        let mut offers: Vec<_> = targets.targets.iter().filter_map(offer).collect();
        offers.sort_by_key(|offer| (offer.identity.version.clone(), offer.identity.file_name()));
        let expiries = [
            (Role::Root, root.expires),
            (Role::Targets, targets.expires),
            (
                Role::Timestamp,
                repository
                    .timestamp()
                    .signed
                    .expires
                    .min(repository.snapshot().signed.expires),
            ),
        ];
        let expiries = expiries
            .map(|(role, expires)| Expiry { role, expires })
            .into();
        Self {
            offers,
            yanked: super::yanked_in(targets),
            expiries,
            mirrors,
        }
    }

    pub fn for_this_host(&self, format: Format) -> impl DoubleEndedIterator<Item = &Offer> {
        self.offers.iter().filter(move |offer| {
            offer.identity.format == format && offer.identity.architecture.runs_here()
        })
    }

    pub fn choose(&self, request: &VersionRequest, format: Format) -> Result<&Offer> {
        if let Some(offer) = self
            .for_this_host(format)
            .rfind(|offer| request.matches(&offer.identity.version))
        {
            return Ok(offer);
        }
        let kind = format!("{} {}", Architecture::of_this_program(), format.name());
        let message = match self
            .yanked
            .iter()
            .find(|version| request.is_exact() && request.matches(version))
        {
            Some(version) => format!("version {version} was withdrawn by its publisher"),
            None => format!("the repository has no {kind} that matches {request}"),
        };
        let newest: Vec<_> = self
            .for_this_host(format)
            .rev()
            .take(8)
            .map(|offer| &offer.identity.version)
            .collect();
        Err(Error::failed(message).hint(match newest[..] {
            [] => format!("its publisher can add a {kind} with `rdma-agent repo add`"),
            _ => format!("it has {}", text::join(newest, ", ")),
        }))
    }

    pub fn wanted(&self, offer: &Offer) -> Wanted {
        Wanted {
            urls: self
                .mirrors
                .iter()
                .map(|mirror| below(mirror, &offer.path))
                .collect(),
            sha256: offer.sha256,
            size: Some(offer.size),
        }
    }
}
