//! From a request to the package that answers it, fetching no more than it takes to decide.

use super::session::Session;
use super::source::Repository;
use super::{Request, cache, placement};
use crate::package::manager::Installed;
use crate::package::{self, Architecture, VerifiedPackage};
use crate::repo::{Client, Location, Offer, Wanted};
use crate::sys::files;
use crate::types::{Error, Result, Sha256, Version};
use std::path::Path;

pub const THIS_BINARY: &str = "this binary";
/// More than our package takes before and after compression.
const ROOM_FOR_OUR_PACKAGE: u64 = 16 << 20;

enum Supply<'a> {
    /// What is installed will do.
    Nothing,
    ThisBinary,
    Repository(Box<Repository<'a>>, Offer),
    AtHand(VerifiedPackage),
}

pub struct Candidate<'a> {
    pub version: Version,
    /// A repository does not say, so this may be unknown until the package is fetched.
    pub ours: Option<bool>,
    pub source: String,
    supply: Supply<'a>,
}

fn download(
    session: &Session,
    client: &Client,
    wanted: &Wanted,
    dir: &Path,
) -> Result<VerifiedPackage> {
    if session.may_write() {
        cache::prune(&session.journal, Some(wanted.sha256))?;
    }
    client.download(
        wanted,
        &cache::file_in(dir, wanted.sha256, session.manager.format()),
    )
}

impl<'a> Candidate<'a> {
    fn at_hand(package: VerifiedPackage, source: String) -> Self {
        Self {
            version: package.identity.version.clone(),
            ours: Some(package.ours),
            source,
            supply: Supply::AtHand(package),
        }
    }

    /// The installed package itself, from the cache if it needs repair.
    fn installed(session: &Session, installed: &Installed) -> Option<Self> {
        let release = session.journal.release_of(installed.version());
        let source = release.map_or("the package manager".into(), |release| {
            release.source.clone()
        });
        if placement::flaw(installed).is_none() {
            return Some(Self {
                version: installed.version().clone(),
                ours: Some(installed.ours),
                source,
                supply: Supply::Nothing,
            });
        }
        Some(Self::at_hand(
            cache::package_of(release?, session.manager.format()).ok()?,
            source,
        ))
    }

    fn of_file(
        session: &Session,
        request: &Request,
        location: &Location,
        sha256: Sha256,
        dir: &Path,
    ) -> Result<Self> {
        let urls = Location::resolve(std::slice::from_ref(location), &request.source.region)?;
        let client = Client::new(
            request.source.http.clone(),
            request.source.retry_for,
            session.progress,
        );
        let package = download(
            session,
            &client,
            &Wanted {
                urls,
                sha256,
                size: None,
            },
            dir,
        )?;
        let (identity, format) = (&package.identity, session.manager.format());
        let misfit = match &request.version {
            _ if identity.format != format => {
                format!("this host takes the {} format", format.name())
            }
            _ if !identity.architecture.runs_here() => {
                format!("this host is {}", Architecture::of_this_program())
            }
            Some(version) if !version.matches(&identity.version) => {
                format!("{version} was asked for")
            }
            _ => return Ok(Self::at_hand(package, location.to_string())),
        };
        files::remove(package.path())?;
        Err(Error::usage(format!(
            "{location} is {}, but {misfit}",
            identity.file_name()
        ))
        .hint("give --package the file that fits"))
    }

    fn of_repository(session: &Session<'a>, request: &Request) -> Result<Self> {
        let repository = request.source.open(session.may_write(), session.progress)?;
        let version = request
            .version
            .clone()
            .unwrap_or(crate::types::VersionRequest::Latest);
        let offer = match repository
            .catalog
            .choose(&version, session.manager.format())
        {
            Err(error) if session.may_write() => {
                return repository.remember_floor().and(Err(error));
            }
            chosen => chosen?.clone(),
        };
        let (version, source) = (offer.identity.version.clone(), repository.label.clone());
        Ok(Self {
            version,
            ours: None,
            source,
            supply: Supply::Repository(repository.into(), offer),
        })
    }

    fn of_this_binary(request: &Request) -> Result<Self> {
        let version = package::own_version();
        match request.version.as_ref().filter(|wanted| !wanted.matches(&version)) {
            None => Ok(Self { version, ours: Some(true), source: THIS_BINARY.into(), supply: Supply::ThisBinary }),
            Some(wanted) => Err(Error::usage(format!(
                "this binary is {version}, and no repository is known that could have {wanted}"
            ))
            .hint("pass --repo URL with --trust FILE, or --bundle FILE, or --package FILE with --sha256 HEX")),
        }
    }

    pub fn find(
        session: &Session<'a>,
        request: &Request,
        installed: Option<&Installed>,
        dir: &Path,
    ) -> Result<Self> {
        let as_installed = |answers: &dyn Fn(&Installed) -> bool| {
            installed
                .filter(|found| answers(found))
                .and_then(|found| Self::installed(session, found))
        };
        if let Some((location, sha256)) = &request.source.package {
            let is_it = |found: &Installed| {
                request.admits(found.version())
                    && session
                        .journal
                        .release_of(found.version())
                        .is_some_and(|release| release.sha256 == *sha256)
            };
            return as_installed(&is_it).map_or_else(
                || Self::of_file(session, request, location, *sha256, dir),
                Ok,
            );
        }
        let is_named = |found: &Installed| request.is_exact() && request.admits(found.version());
        let remembered = request.source.remembered()?;
        let found = if !request.source.names_a_repository(remembered.as_ref()) {
            Self::of_this_binary(request).or_else(|error| {
                as_installed(&|found| request.admits(found.version())).ok_or(error)
            })?
        } else if let Some(same) = remembered
            .filter(|trust| request.source.add_nothing_to(trust))
            .and_then(|_| as_installed(&is_named))
        {
            same
        } else {
            Self::of_repository(session, request)?
        };
        // "latest" or a range never means going down, unless that is allowed.
        let is_newer = |have: &Installed| {
            !request.is_exact()
                && !request.allow_downgrade
                && request.admits(have.version())
                && *have.version() > found.version
        };
        // A binary that is run without a version does mean itself.
        let Some(newer) = as_installed(&is_newer)
            .filter(|_| request.is_upgrade || !matches!(found.supply, Supply::ThisBinary))
        else {
            return Ok(found);
        };
        found.remember(session)?;
        if found.withdrew(&newer.version) {
            session.progress.warn(&format!(
                "{} was withdrawn by its publisher; --allow-downgrade goes to {}",
                newer.version, found.version
            ));
        }
        Ok(newer)
    }

    fn withdrew(&self, version: &Version) -> bool {
        matches!(&self.supply, Supply::Repository(repository, _) if repository.catalog.yanked.contains(version))
    }

    pub fn remember(&self, session: &Session) -> Result<()> {
        match &self.supply {
            Supply::Repository(repository, _) if session.may_write() => repository.remember(),
            _ => Ok(()),
        }
    }

    pub fn fetch(
        &self,
        session: &Session,
        request: &Request,
        dir: &Path,
    ) -> Result<VerifiedPackage> {
        match &self.supply {
            Supply::AtHand(package) => Ok(package.clone()),
            Supply::Nothing => Err(Error::temporary("the installed package changed just now")
                .hint("run the command again")),
            Supply::ThisBinary => {
                if !package::IS_STATIC {
                    session.progress.warn(package::DYNAMIC_WARNING);
                }
                files::require_space(dir, ROOM_FOR_OUR_PACKAGE)?;
                let built = package::build_ours(
                    session.manager.format(),
                    self.version.clone(),
                    &(request.manuals)()?,
                    1,
                    dir,
                )?;
                cache::keep(built, dir)
            }
            Supply::Repository(repository, offer) => {
                let package = download(
                    session,
                    &repository.client,
                    &repository.catalog.wanted(offer),
                    dir,
                )?;
                if package.identity != offer.identity {
                    files::remove(package.path())?;
                    let (signed, found) =
                        (offer.identity.file_name(), package.identity.file_name());
                    return Err(Error::untrusted(format!(
                        "the repository's {signed} is really {found}"
                    ))
                    .hint("tell its publisher"));
                }
                self.remember(session).map(|()| package)
            }
        }
    }
}
