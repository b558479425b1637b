//! Finds the package that answers a request, and fetches no more than it takes to decide. It
//! writes only package files and the trust file.

use super::{by_channel, cache};
use crate::installer::download::retry::Retry;
use crate::installer::lifecycle::host_state::Present;
use crate::installer::lifecycle::request::{Command, InstallRequest};
use crate::installer::lifecycle::session::Session;
use crate::installer::package::{self, Architecture, VerifiedPackage};
use crate::installer::repo::channel::{ChannelName, Wait};
use crate::installer::repo::source::Repository;
use crate::installer::repo::{Client, Location, Offer, Wanted};
use crate::sys::files;
use crate::types::{Error, Result, Sha256, Version, VersionRequest, paths};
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
    ours: Option<bool>,
    pub source: String,
    /// False on a host that knows no repository, and was given no package.
    pub was_looked_for: bool,
    /// Why it is not the version that one might expect.
    pub note: Option<String>,
    /// Why it is not its channel's latest release.
    pub wait: Option<Wait>,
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

/// The cache names a file by its hash, so the download may be the very package that a rollback
/// needs. A dry run downloads into a temporary folder.
fn discard_download(session: &Session) -> Result<()> {
    if !session.may_write() {
        return Ok(());
    }
    cache::prune(&session.journal, None)
}

impl<'a> Candidate<'a> {
    fn at_hand(package: VerifiedPackage, source: String) -> Self {
        Self {
            version: package.identity.version.clone(),
            ours: Some(package.ours),
            source,
            was_looked_for: true,
            note: None,
            wait: None,
            supply: Supply::AtHand(package),
        }
    }

    /// The installed package itself, from the cache if it needs repair.
    fn installed(session: &Session, installed: &Present) -> Option<Self> {
        let release = session.journal.release_of(installed.version());
        let source = release.map_or("the package manager".into(), |release| {
            release.source.clone()
        });
        if installed.flaw.is_none() {
            return Some(Self {
                version: installed.version().clone(),
                ours: Some(installed.package.ours),
                source,
                was_looked_for: true,
                note: None,
                wait: None,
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
        request: &InstallRequest,
        location: &Location,
        sha256: Sha256,
        dir: &Path,
    ) -> Result<Self> {
        let retry = Retry::new(request.source.retry_for, session.progress);
        let urls = Location::resolve(
            std::slice::from_ref(location),
            &request.source.region,
            retry,
        )?;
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
        let identity = &package.identity;
        let format = session.manager.format();
        let misfit = if identity.format != format {
            format!("this host takes the {} format", format.name())
        } else if !identity.architecture.runs_here() {
            format!("this host is {}", Architecture::of_this_program())
        } else if let Some(version) = &request.version
            && !version.matches(&identity.version)
        {
            format!("{version} was asked for")
        } else {
            return Ok(Self::at_hand(package, location.to_string()));
        };
        discard_download(session)?;
        Err(Error::usage(format!(
            "{location} is {}, but {misfit}",
            identity.file_name()
        ))
        .hint(
            "give --package a file for this host's package format and architecture; \
             `rdma-agent detect` shows them",
        ))
    }

    fn of_offer(repository: Repository<'a>, offer: Offer) -> Self {
        Self {
            version: offer.identity.version.clone(),
            ours: None,
            source: repository.label.clone(),
            was_looked_for: true,
            note: None,
            wait: None,
            supply: Supply::Repository(repository.into(), offer),
        }
    }

    fn of_repository(
        session: &Session<'a>,
        request: &InstallRequest,
        present: Option<&Present>,
    ) -> Result<Self> {
        let repository = request.source.open(session.may_write(), session.progress)?;
        let version = request.version.clone().unwrap_or(VersionRequest::Latest);
        let (catalog, format) = (&repository.catalog, session.manager.format());
        let mut offer = match catalog.choose(&version, format) {
            Err(error) if session.may_write() => {
                repository.remember_floor()?;
                return Err(error);
            }
            chosen => chosen?.clone(),
        };
        let mut note = None;
        if let Some(failed) = session
            .journal
            .failure_of(&offer.identity.version)
            .filter(|_| !request.is_exact())
        {
            let skipped = format!(
                "{0} has failed here: {1}. To try it again, name it: `rdma-agent upgrade {0}`",
                failed.version, failed.reason
            );
            let is_usable = |other: &&Offer| {
                version.matches(&other.identity.version)
                    && session
                        .journal
                        .failure_of(&other.identity.version)
                        .is_none()
            };
            // With no other, the host keeps what it has.
            let Some(other) = catalog.for_this_host(format).rfind(is_usable) else {
                let kept = present.and_then(|present| Self::installed(session, present));
                return kept
                    .map(|kept| Self {
                        note: Some(format!("{skipped}.")),
                        ..kept
                    })
                    .ok_or(Error::failed(skipped));
            };
            (offer, note) = (other.clone(), Some(format!("{skipped}.")));
        }
        Ok(Self {
            note,
            ..Self::of_offer(repository, offer)
        })
    }

    fn of_channel(
        session: &Session<'a>,
        request: &InstallRequest,
        name: &ChannelName,
        present: Option<&Present>,
    ) -> Result<Self> {
        let repository = request.source.open(session.may_write(), session.progress)?;
        // An older channel must be refused from here on, whatever comes of this one.
        if session.may_write() {
            repository.remember_floor()?;
        }
        let catalog = &repository.catalog;
        let (mut offer, wait) =
            by_channel::choose(session, request, catalog, catalog.channel(name)?, present)?;
        if let Some(present) = present.filter(|_| offer.is_none()) {
            if let Some(kept) = Self::installed(session, present) {
                if session.may_write() {
                    repository.remember()?;
                }
                return Ok(Self { wait, ..kept });
            }
            let same = VersionRequest::Package(present.version().clone());
            offer = Some(catalog.choose(&same, session.manager.format())?.clone());
        }
        let offer = offer.ok_or(Error::failed(format!(
            "the channel {name} has nothing for this host"
        )))?;
        Ok(Self {
            wait,
            ..Self::of_offer(repository, offer)
        })
    }

    fn of_this_binary(request: &InstallRequest) -> Result<Self> {
        let version = package::own_version();
        if let Some(wanted) = &request.version
            && !wanted.matches(&version)
        {
            return Err(Error::usage(format!(
                "this binary is {version}, and no repository is known that could have {wanted}"
            ))
            .hint(
                "pass --repo URL with --trust FILE, or --bundle FILE, or --package FILE with \
                 --sha256 HEX",
            ));
        }
        Ok(Self {
            version,
            ours: Some(true),
            source: THIS_BINARY.into(),
            was_looked_for: false,
            note: None,
            wait: None,
            supply: Supply::ThisBinary,
        })
    }

    pub fn find(
        session: &Session<'a>,
        request: &InstallRequest,
        present: Option<&Present>,
        dir: &Path,
    ) -> Result<Self> {
        if let Some(name) = &request.channel {
            return Self::of_channel(session, request, name, present);
        }
        let admitted = present.filter(|present| request.admits(present.version()));
        if let Some((location, sha256)) = &request.source.package {
            if let Some(present) = admitted
                && let Some(release) = session.journal.release_of(present.version())
                && release.sha256 == *sha256
                && let Some(same) = Self::installed(session, present)
            {
                return Ok(same);
            }
            return Self::of_file(session, request, location, *sha256, dir);
        }

        let found = Self::of_source(session, request, admitted)?;
        // "latest" or a range never means going down, unless that is allowed. A binary that is
        // run with `install` does mean itself.
        let means_itself = request.choices.command == Command::Install
            && matches!(found.supply, Supply::ThisBinary);
        if request.is_exact() || request.choices.allow_downgrade || means_itself {
            return Ok(found);
        }
        let newer = admitted.filter(|present| *present.version() > found.version);
        let Some(newer) = newer.and_then(|present| Self::installed(session, present)) else {
            return Ok(found);
        };
        found.remember(session)?;
        if found.withdrew(&newer.version) {
            session.progress.warn(&format!(
                "{} was withdrawn by its publisher; --allow-downgrade goes to {}",
                newer.version, found.version
            ));
        }
        Ok(Self {
            was_looked_for: found.was_looked_for,
            note: found.note,
            ..newer
        })
    }

    /// `admitted` is the installed package, if its version is one that was asked for.
    fn of_source(
        session: &Session<'a>,
        request: &InstallRequest,
        admitted: Option<&Present>,
    ) -> Result<Self> {
        let installed = || Self::installed(session, admitted?);
        let remembered = request.source.remembered()?;
        if !request.source.names_a_repository(remembered.as_ref()) {
            let found = Self::of_this_binary(request).or_else(|error| installed().ok_or(error))?;
            // The program that runs may be the changed one, and must not pack itself as the repair.
            if let Some(present) = admitted
                .filter(|present| present.flaw.is_some() && session.manager.has_changed_program())
                && std::env::current_exe().is_ok_and(|own| own == Path::new(paths::BINARY))
            {
                return Self::installed(session, present).ok_or(
                    Error::failed(format!(
                        "{} has been changed, and no copy of its package is kept",
                        paths::BINARY
                    ))
                    .hint("run `install` with a good copy of the binary, or with --repo"),
                );
            }
            return Ok(Self {
                was_looked_for: false,
                ..found
            });
        }
        // An exact version that is installed needs no request to a known repository.
        if request.is_exact()
            && remembered.is_some_and(|trust| request.source.add_nothing_to(&trust))
            && let Some(same) = installed()
        {
            return Ok(same);
        }
        Self::of_repository(session, request, admitted)
    }

    /// Whether this is the installed package, with nothing to repair.
    pub fn is_whole_in(&self, present: &Present) -> bool {
        *present.version() == self.version
            && self.ours.is_none_or(|ours| ours == present.package.ours)
            && present.flaw.is_none()
    }

    pub fn is_signed(&self) -> bool {
        matches!(self.supply, Supply::Repository(..))
    }

    pub fn withdrew(&self, version: &Version) -> bool {
        match &self.supply {
            Supply::Repository(repository, _) => repository.catalog.yanked.contains(version),
            _ => false,
        }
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
        request: &InstallRequest,
        dir: &Path,
    ) -> Result<VerifiedPackage> {
        match &self.supply {
            Supply::AtHand(package) => Ok(package.clone()),
            Supply::Nothing => Err(Error::temporary("the installed package changed just now")
                .hint("run the command again")),
            Supply::ThisBinary => {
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
                    discard_download(session)?;
                    let (signed, found) =
                        (offer.identity.file_name(), package.identity.file_name());
                    return Err(Error::untrusted(format!(
                        "the repository's {signed} is really {found}"
                    ))
                    .hint("tell its publisher"));
                }
                self.remember(session)?;
                Ok(package)
            }
        }
    }
}
