//! Decides which repository a command means and on whose word it is trusted, and opens it.
//!
//! The command's flags are laid over what the host remembers in trust.json. This module uses the
//! network through `repo`, and trust.json is the only file of the host that it writes.

use super::{Anchor, Catalog, Client, Location, Source, Trust, bundle};
use crate::installer::download::http;
use crate::installer::download::retry::Retry;
use crate::installer::region::RegionSources;
use crate::sys::Root;
use crate::sys::lock::Lock;
use crate::types::{Error, Progress, Result, Sha256, Span, paths, text};
use std::path::PathBuf;
use tempfile::TempDir;

/// What the command line says about where packages come from.
pub struct Flags {
    pub mirrors: Vec<Location>,
    pub bundle: Option<PathBuf>,
    /// One unsigned package and the hash that it must have.
    pub package: Option<(Location, Sha256)>,
    pub anchor: Option<Anchor>,
    pub replace_trust: bool,
    pub region: RegionSources,
    pub http: http::HttpOptions,
    pub retry_for: Span,
    /// For a host with a channel, which looks often.
    pub keeps_targets: bool,
}

/// A repository whose metadata has been verified.
pub struct Repository<'a> {
    pub client: Client<'a>,
    pub catalog: Catalog,
    /// What messages and the journal call it. It holds no secrets.
    pub label: String,
    /// Where to ask about this host, by the flags and by what is remembered.
    pub region: RegionSources,
    /// What the host would remember after this visit.
    trust: Trust,
    /// What trust.json held before, unless that is being replaced.
    remembered: Option<Trust>,
    /// Keeps an unpacked bundle on the disk for as long as it is needed.
    _unpacked: Option<TempDir>,
}

/// Where the chain of trust starts.
enum Start<'a> {
    Remembered(&'a Trust),
    Given(&'a Anchor),
}

impl Flags {
    /// No flags at all, which means whatever repository is remembered.
    pub fn none() -> Self {
        Self {
            mirrors: Vec::new(),
            bundle: None,
            package: None,
            anchor: None,
            replace_trust: false,
            region: RegionSources::default(),
            http: http::HttpOptions::default(),
            retry_for: Span::seconds(0),
            keeps_targets: false,
        }
    }

    /// What trust.json holds. `--replace-trust` is the way past a damaged one.
    pub fn remembered(&self) -> Result<Option<Trust>> {
        match Trust::load(&Root::live()) {
            Err(_) if self.replace_trust => Ok(None),
            loaded => loaded,
        }
    }

    /// Lays the flags over what is remembered. Naming other mirrors forgets all of that, since a
    /// region or a certificate belongs to the mirrors that it came with.
    fn source(&self, remembered: Option<&Trust>) -> Source {
        let mut source = remembered.map_or_else(Source::default, |trust| trust.source.clone());
        if !self.mirrors.is_empty() && self.mirrors != source.mirrors {
            source = Source {
                mirrors: self.mirrors.clone(),
                ..Source::default()
            };
        }
        if let Some(region) = &self.region.region {
            source.region = Some(region.clone());
        }
        if let Some(cloud) = self.region.cloud {
            source.cloud = Some(cloud);
        }
        if let Some(url) = &self.region.metadata_url {
            source.metadata_url = Some(url.to_string());
        }
        source.ca_cert = self.http.ca_cert.clone().or(source.ca_cert);
        let (given, kept) = (self.http.credentials.clone(), &mut source.credentials);
        if given.client_cert.is_some() {
            (kept.client_cert, kept.client_key) = (given.client_cert, given.client_key);
        }
        kept.credential_helper = given.credential_helper.or(kept.credential_helper.take());
        source
    }

    pub fn names_a_repository(&self, remembered: Option<&Trust>) -> bool {
        self.bundle.is_some()
            || self.anchor.is_some()
            || !self.source(remembered).mirrors.is_empty()
    }

    /// Whether these flags say nothing that the host does not remember.
    pub fn add_nothing_to(&self, trust: &Trust) -> bool {
        !self.replace_trust
            && self.source(Some(trust)) == trust.source
            && self.anchor_unknown_to(trust).is_none()
    }

    fn anchor_unknown_to(&self, trust: &Trust) -> Option<&Anchor> {
        let anchor = self.anchor.as_ref();
        anchor.filter(|anchor| !anchor.is_known_to(trust))
    }

    /// What the host trusts already outranks what the command line offers.
    fn start<'a>(&'a self, remembered: Option<&'a Trust>) -> Result<Start<'a>> {
        match (remembered, &self.anchor) {
            (Some(trust), _) => Ok(Start::Remembered(trust)),
            (None, Some(anchor)) => Ok(Start::Given(anchor)),
            (None, None) => Err(Error::usage("nothing says whose signature to trust").hint(
                "pass --trust 1.root.json or --trust-sha256 HEX, obtained from the repository's \
                 publisher",
            )),
        }
    }

    /// Fetches and verifies the repository's metadata.
    ///
    /// With `may_write`, a newer root that follows from the remembered one is saved at once,
    /// whatever happens next, because it may revoke stolen keys.
    pub fn open<'a>(&self, may_write: bool, progress: &'a dyn Progress) -> Result<Repository<'a>> {
        let mut remembered = self.remembered()?;
        let source = self.source(remembered.as_ref());
        if self.replace_trust {
            remembered = None;
        }
        if self.bundle.is_none() && source.mirrors.is_empty() {
            return Err(Error::usage("no repository is named or remembered")
                .hint("pass --repo URL or --bundle FILE"));
        }
        let start = self.start(remembered.as_ref())?;
        let region = RegionSources {
            region: source.region.clone(),
            cloud: source.cloud,
            metadata_url: source
                .metadata_url
                .as_deref()
                .and_then(|url| url.parse().ok()),
        };
        let mirrors = self.mirrors_of(&source, &region, Retry::new(self.retry_for, progress))?;
        progress.step(&format!("verifying {}", mirrors.label));

        let options = http::HttpOptions {
            ca_cert: source.ca_cert.clone(),
            credentials: source.credentials.clone(),
            proxy: self.http.proxy.clone(),
        };
        let client = Client::new(options, self.retry_for, progress);
        let mut trust = match start {
            Start::Remembered(trust) => trust.clone(),
            Start::Given(anchor) => client
                .start_at(&mirrors.urls, anchor)
                .map_err(|error| mirrors.name_bundle_in(error))?,
        };
        let loaded = match self.anchor_unknown_to(&trust) {
            Some(anchor) => client.catalog_if_related(&mirrors.urls, &mut trust, anchor),
            None => client.catalog(&mirrors.urls, &mut trust),
        };
        trust.targets.take_if(|_| !self.keeps_targets);
        if may_write
            && let Some(old) = &remembered
            && trust.has_newer_root_than(old)
        {
            trust.save()?;
        }
        let mut catalog = loaded.map_err(|error| mirrors.name_bundle_in(error))?;

        // A bundle serves this one command, so it does not replace the remembered mirrors.
        match &mirrors.unpacked {
            Some(dir) => catalog.keep_files_in(dir.path()),
            None => trust.source = source,
        }
        Ok(Repository {
            client,
            catalog,
            label: mirrors.label,
            region,
            trust,
            remembered,
            _unpacked: mirrors.unpacked,
        })
    }

    /// Fetches the remembered repository's metadata, and stores what was seen.
    pub fn visit(&self, progress: &dyn Progress) -> Result<Catalog> {
        let _lock = Lock::transient(paths::LIFECYCLE_LOCK, self.retry_for, progress)?;
        let may_write = true;
        let repository = self.open(may_write, progress)?;
        repository.remember_floor()?;
        Ok(repository.catalog)
    }

    /// Unpacks the bundle if there is one, and otherwise fills in the mirrors' region.
    fn mirrors_of(&self, source: &Source, region: &RegionSources, retry: Retry) -> Result<Mirrors> {
        let Some(bundle) = &self.bundle else {
            return Ok(Mirrors {
                urls: Location::resolve(&source.mirrors, region, retry)?,
                label: text::join(&source.mirrors, ", "),
                unpacked: None,
            });
        };
        let dir = bundle::unpack(bundle)?;
        Ok(Mirrors {
            urls: Location::resolve(&[Location::of_dir(dir.path())], region, retry)?,
            label: bundle.display().to_string(),
            unpacked: Some(dir),
        })
    }
}

/// The places to ask, ready to use.
struct Mirrors {
    urls: Vec<url::Url>,
    label: String,
    unpacked: Option<TempDir>,
}

impl Mirrors {
    /// Makes an error name the bundle that the user gave, in place of our temporary folder.
    fn name_bundle_in(&self, mut error: Error) -> Error {
        if let Some(dir) = &self.unpacked {
            let folder = dir.path().to_string_lossy();
            error.message = error.message.replace(&*folder, &self.label);
        }
        error
    }
}

impl Repository<'_> {
    /// Saves the repository as the host's own, with the newest metadata seen.
    pub fn remember(&self) -> Result<()> {
        self.save_if_changed(&self.trust)
    }

    /// Saves how new the metadata was, but not mirrors that have served nothing yet.
    pub fn remember_floor(&self) -> Result<()> {
        let Some(old) = &self.remembered else {
            return Ok(());
        };
        let mut trust = self.trust.clone();
        trust.source = old.source.clone();
        self.save_if_changed(&trust)
    }

    fn save_if_changed(&self, trust: &Trust) -> Result<()> {
        if self.remembered.as_ref() == Some(trust) {
            return Ok(());
        }
        trust.save()
    }
}
