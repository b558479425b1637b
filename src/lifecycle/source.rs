//! Which repository a command means, and on whose word it is trusted.

use crate::host::region::RegionSources;
use crate::repo::{Anchor, Catalog, Client, Location, Source, Trust, bundle};
use crate::sys::{Root, http};
use crate::types::{Error, Progress, Result, Sha256, Span, text};
use std::path::{Path, PathBuf};
use tempfile::TempDir;

pub struct Flags {
    pub mirrors: Vec<Location>,
    pub bundle: Option<PathBuf>,
    pub package: Option<(Location, Sha256)>,
    pub anchor: Option<Anchor>,
    pub replace_trust: bool,
    pub region: RegionSources,
    pub http: http::Options,
    pub retry_for: Span,
}

pub struct Repository<'a> {
    pub client: Client<'a>,
    pub catalog: Catalog,
    pub label: String,
    trust: Trust,
    remembered: Option<Trust>,
    _unpacked: Option<TempDir>,
}

impl Flags {
    /// For whatever repository is remembered.
    pub fn none() -> Self {
        let (mirrors, region, http) = Default::default();
        Self {
            mirrors,
            bundle: None,
            package: None,
            anchor: None,
            replace_trust: false,
            region,
            http,
            retry_for: Span::seconds(0),
        }
    }
    pub fn remembered(&self) -> Result<Option<Trust>> {
        match Trust::load(&Root::live()) {
            Err(_) if self.replace_trust => Ok(None),
            loaded => loaded,
        }
    }

    /// The flags over what is remembered. Other mirrors start from nothing.
    fn source(&self, remembered: Option<&Trust>) -> Source {
        let same_mirrors =
            |source: &Source| self.mirrors.is_empty() || self.mirrors == source.mirrors;
        let old = remembered
            .map(|trust| trust.source.clone())
            .filter(same_mirrors)
            .unwrap_or_default();
        Source {
            mirrors: if self.mirrors.is_empty() {
                old.mirrors
            } else {
                self.mirrors.clone()
            },
            region: self.region.region.clone().or(old.region),
            cloud: self.region.cloud.or(old.cloud),
            metadata_url: self
                .region
                .metadata_url
                .as_ref()
                .map(ToString::to_string)
                .or(old.metadata_url),
            ca_cert: self
                .http
                .ca_cert
                .as_deref()
                .and_then(|path| std::path::absolute(path).ok())
                .or(old.ca_cert),
        }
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
            && self
                .anchor
                .as_ref()
                .is_none_or(|anchor| anchor.is_known_to(trust))
    }

    /// With `may_write`, a root that follows from the remembered one is kept at once, whatever happens next.
    pub fn open<'a>(&self, may_write: bool, progress: &'a dyn Progress) -> Result<Repository<'a>> {
        let remembered = self.remembered()?;
        let source = self.source(remembered.as_ref());
        let remembered = remembered.filter(|_| !self.replace_trust);
        if self.bundle.is_none() && source.mirrors.is_empty() {
            return Err(Error::usage("no repository is named or remembered")
                .hint("pass --repo URL or --bundle FILE"));
        }
        let options = http::Options {
            ca_cert: source.ca_cert.clone(),
            proxy: self.http.proxy.clone(),
        };
        let client = Client::new(options, self.retry_for, progress);
        let start = match (&remembered, &self.anchor) {
            (Some(trust), _) => Ok(trust.clone()),
            (None, Some(anchor)) => Err(anchor),
            (None, None) => {
                return Err(Error::usage("nothing says whose signature to trust")
                    .hint("pass --trust 1.root.json or --trust-sha256 HEX, obtained from the repository's publisher"));
            }
        };
        let unpacked = self.bundle.as_deref().map(bundle::unpack).transpose()?;
        let locations = unpacked.as_ref().map_or_else(
            || source.mirrors.clone(),
            |dir| vec![Location::of_dir(dir.path())],
        );
        let metadata_url = source
            .metadata_url
            .as_deref()
            .and_then(|url| url.parse().ok());
        let mirrors = Location::resolve(
            &locations,
            &RegionSources {
                region: source.region.clone(),
                cloud: source.cloud,
                metadata_url,
            },
        )?;
        let label = self.bundle.as_deref().map_or_else(
            || text::join(&source.mirrors, ", "),
            |file| file.display().to_string(),
        );
        progress.step(&format!("verifying {label}"));

        let by_bundle_name =
            |error: Error| match unpacked.as_ref().map(TempDir::path).and_then(Path::to_str) {
                Some(dir) => Error {
                    message: error.message.replace(dir, &label),
                    ..error
                },
                None => error,
            };
        let mut trust = start
            .or_else(|anchor| client.start_at(&mirrors, anchor))
            .map_err(by_bundle_name)?;
        let loaded = match self
            .anchor
            .as_ref()
            .filter(|anchor| !anchor.is_known_to(&trust))
        {
            Some(anchor) => client.catalog_if_related(&mirrors, &mut trust, anchor),
            None => client.catalog(&mirrors, &mut trust),
        };
        if may_write
            && remembered
                .as_ref()
                .is_some_and(|old| trust.has_newer_root_than(old))
        {
            trust.save()?;
        }
        let mut catalog = loaded.map_err(by_bundle_name)?;
        match unpacked {
            Some(_) => bundle::keep_bundled(&mut catalog),
            None => trust.source = source,
        }
        Ok(Repository {
            client,
            catalog,
            label,
            trust,
            remembered,
            _unpacked: unpacked,
        })
    }
}

impl Repository<'_> {
    pub fn remember(&self) -> Result<()> {
        if self.remembered.as_ref() == Some(&self.trust) {
            Ok(())
        } else {
            self.trust.save()
        }
    }

    /// Keeps how new the metadata was, but not a source that has served nothing yet.
    pub fn remember_floor(&self) -> Result<()> {
        let Some(old) = &self.remembered else {
            return Ok(());
        };
        let mut trust = self.trust.clone();
        trust.source = old.source.clone();
        if trust == *old { Ok(()) } else { trust.save() }
    }
}
