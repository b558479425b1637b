//! Fetches from each mirror as a new host would, and names what is wrong with it. It writes nothing.

use super::catalog::{Catalog, SignedFile, signed_files};
use super::expiry::Expiry;
use super::fetcher::Fetcher;
use super::location::{below, shown};
use super::trust::{Anchor, Trust};
use super::{mirror, names};
use crate::installer::download::{http::HttpOptions, runtime};
use crate::types::{Error, Exit, Result, Sha256, Span, text};
use serde::Serialize;
use url::Url;

/// A pause or a yank must reach followers by their next look.
const LONGEST_CACHING: Span = Span::seconds(600);

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum FaultKind {
    Broken,
    Stale,
    HalfUploaded,
    CachedTooLong,
    NearExpiry,
}

#[derive(Clone, Serialize)]
pub struct MirrorFault {
    pub kind: FaultKind,
    pub cause: String,
}

#[derive(Clone, Default, Serialize)]
pub struct CheckedMirror {
    pub url: String,
    pub ok: bool,
    pub root_version: Option<u64>,
    pub timestamp_version: Option<u64>,
    pub expiries: Vec<Expiry>,
    pub faults: Vec<MirrorFault>,
    /// The hash of its snapshot.
    #[serde(skip)]
    content: Option<Sha256>,
}

impl CheckedMirror {
    fn add(&mut self, kind: FaultKind, cause: impl ToString) {
        self.faults.push(MirrorFault {
            kind,
            cause: cause.to_string(),
        });
    }

    fn lag_behind(&self, newest: &Self) -> Option<String> {
        let ((root, timestamp), (their_root, their_timestamp), other) =
            (self.newness()?, newest.newness()?, &newest.url);
        if root < their_root {
            return Some(format!(
                "its root is version {root}, and {other} has {their_root}"
            ));
        }
        if timestamp < their_timestamp {
            return Some(format!(
                "its metadata is version {timestamp}, and {other} has {their_timestamp}"
            ));
        }
        (self.content != newest.content)
            .then(|| format!("{other} has other metadata under the same version"))
    }

    fn newness(&self) -> Option<(u64, u64)> {
        self.root_version.zip(self.timestamp_version)
    }
}

/// What is wrong with one listed file, if anything. Only with `whole` is it fetched beyond its length.
async fn flaw_of(
    fetcher: &Fetcher,
    url: &Url,
    file: &SignedFile,
    whole: bool,
) -> Result<Option<(FaultKind, &'static str)>> {
    let (missing, short) = (
        Some((FaultKind::HalfUploaded, "is missing")),
        Some((FaultKind::HalfUploaded, "is cut short")),
    );
    let changed = Some((FaultKind::Broken, "has other content than was signed"));
    let Ok(stream) = fetcher.open(url, 0).await? else {
        return Ok(missing);
    };
    match stream.length() {
        Some(length) if length < file.size => return Ok(short),
        Some(length) if length > file.size => return Ok(changed),
        Some(_) if !whole => return Ok(None),
        _ => drop(stream),
    }
    Ok(match fetcher.read(url, file.size).await? {
        Err(_) => missing,
        Ok(bytes) if (bytes.len() as u64) < file.size => short,
        Ok(bytes) => changed.filter(|_| Sha256::of(&bytes) != file.sha256),
    })
}

async fn check_files(
    fetcher: &Fetcher,
    url: &Url,
    repository: &tough::Repository,
    checked: &mut CheckedMirror,
) -> Result<()> {
    let catalog = Catalog::of(repository, vec![url.clone()]);
    // Hosts take the newest version, or what a channel gives them.
    let versions = || {
        catalog
            .offers
            .iter()
            .map(|offer| offer.identity.version.number())
    };
    let newest = [
        versions().next_back(),
        versions().rfind(|version| version.pre.is_empty()),
    ];
    let mut in_use = Vec::from_iter(newest.into_iter().flatten());
    for channel in &catalog.channels {
        // The one before the last that has reached all is where a yank leads.
        let finished = channel
            .releases
            .iter()
            .rposition(|release| release.has_reached_all(text::now()));
        in_use.extend(
            channel.releases[finished.unwrap_or(0).saturating_sub(1)..]
                .iter()
                .map(|release| &release.version),
        );
    }
    let mut files = signed_files(repository);
    files.sort_by(|(one, _), (other, _)| one.cmp(other));
    for (name, file) in files {
        let whole =
            names::version_of(&name).is_none_or(|version| in_use.contains(&version.number()));
        if let Some((kind, flaw)) =
            flaw_of(fetcher, &catalog.locate(&file).urls[0], &file, whole).await?
        {
            checked.add(kind, format!("{name} {flaw}; copy the repository again"));
        }
    }
    Ok(())
}

async fn check_one(
    fetcher: &Fetcher,
    url: &Url,
    anchor: &Anchor,
    margin: Span,
    checked: &mut CheckedMirror,
) -> Result<()> {
    let mut trust = match anchor {
        Anchor::Root(trust) => Trust::clone(trust),
        Anchor::Hash(hash) => mirror::find_root(fetcher, url, *hash).await?,
    };
    let timestamp = fetcher
        .open(&below(url, "metadata/timestamp.json"), 0)
        .await?
        .ok();
    let cached_for = timestamp
        .as_ref()
        .map(|stream| Span::seconds(stream.cached_for().as_secs()));
    if let Some(time) = cached_for.filter(|time| *time > LONGEST_CACHING) {
        checked.add(
            FaultKind::CachedTooLong,
            format!(
                "caches keep timestamp.json for {time}; serve it with `Cache-Control: no-cache`"
            ),
        );
    }
    let repository = match mirror::load(fetcher, url, &mut trust).await {
        // The timestamp is there, and a file that it leads to is not.
        Err(error) if error.exit == Exit::Failed && timestamp.is_some() => {
            checked.add(
                FaultKind::HalfUploaded,
                format!("{error}; copy timestamp.json last"),
            );
            return Ok(());
        }
        loaded => loaded?,
    };
    // User data names a root by its hash, and a host looks for that from the first on.
    for version in 1..=trust.root_version {
        let name = format!("metadata/{version}.root.json");
        if fetcher.open(&below(url, &name), 0).await?.is_err() {
            checked.add(
                FaultKind::HalfUploaded,
                format!("{name} is missing; copy the repository again"),
            );
        }
    }
    checked.content = Some(Sha256::of(trust.snapshot.as_deref().unwrap_or_default()));
    checked.root_version = Some(trust.root_version);
    checked.timestamp_version = Some(repository.timestamp().signed.version.get());
    for expiry in &trust.expiries {
        if expiry.expires.duration_since(text::now()).unsigned_abs() < margin.0 {
            checked.add(FaultKind::NearExpiry, expiry.describe());
        }
    }
    checked.expiries = trust.expiries;
    check_files(fetcher, url, &repository, checked).await
}

/// `margin` is how long the metadata must still be valid.
pub fn check(
    mirrors: &[Url],
    anchor: &Anchor,
    options: HttpOptions,
    margin: Span,
) -> Result<Vec<CheckedMirror>> {
    let fetcher = Fetcher::new(options);
    let one = async |url: &Url| {
        let mut checked = CheckedMirror {
            url: shown(url),
            ..CheckedMirror::default()
        };
        if let Err(error) = check_one(&fetcher, url, anchor, margin, &mut checked).await {
            checked.add(FaultKind::Broken, error);
        }
        checked
    };
    let mut all = runtime::block_on(async {
        Ok::<_, Error>(futures_util::future::join_all(mirrors.iter().map(one)).await)
    })?;
    // Of equals, the first that was named counts.
    let newest = all
        .iter()
        .rev()
        .max_by_key(|mirror| mirror.newness())
        .cloned();
    for mirror in &mut all {
        if let Some(cause) = newest.as_ref().and_then(|newest| mirror.lag_behind(newest)) {
            mirror.add(
                FaultKind::Stale,
                format!("{cause}; copy the repository again"),
            );
        }
        mirror.ok = mirror.faults.is_empty();
    }
    Ok(all)
}
