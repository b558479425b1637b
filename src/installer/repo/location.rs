//! The address of a repository or a package, as the user gave it and as it is safe to show.
//!
//! Filling in `{region}` may ask the cloud's metadata service. Nothing else here makes a request.

use crate::installer::download::credentials::Credentials;
use crate::installer::download::retry::Retry;
use crate::installer::region::RegionSources;
use crate::sys::{Root, credentials};
use crate::types::{Error, Result};
use std::path::Path;
use std::{fmt, str::FromStr};
use url::Url;

const REGION: &str = "{region}";

/// An http or https URL or an absolute path, in which `{region}` is still to be filled in.
#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Location(String);

fn to_url(text: &str) -> Result<Url, String> {
    if Path::new(text).is_absolute() {
        return Url::from_file_path(text).map_err(|()| "it is not a usable path".into());
    }
    let url = Url::parse(text).map_err(|error| format!("it is not a URL: {error}"))?;
    match url.scheme() {
        "http" | "https" | "file" => Ok(url),
        other => Err(format!(
            "{other}:// is not supported; use http, https or a path"
        )),
    }
}

impl FromStr for Location {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut text = text.trim().to_owned();
        // A path is remembered for later runs, which may start in another folder.
        if !text.contains("://") {
            let path = std::path::absolute(&text).map_err(|error| error.to_string())?;
            text = path.to_string_lossy().into_owned();
        }
        let filled = text.replace(REGION, "region");
        if filled.contains(['{', '}']) {
            return Err(format!("the only placeholder is {REGION}"));
        }
        to_url(&filled)?;
        Ok(Self(text))
    }
}

impl Location {
    pub fn of_dir(dir: &Path) -> Self {
        Self(dir.to_string_lossy().into())
    }

    /// Whether it may hold credentials, or a query that is a signed token.
    pub fn has_secrets(&self) -> bool {
        credentials::has_secrets(&self.0)
    }

    /// The address with all escaped that curl would not take, and `{region}` left in.
    pub(super) fn for_curl(&self, credentials: &Credentials) -> Result<String> {
        const STAND_IN: &str = "regionofthishost";
        let url = to_url(&self.0.replace(REGION, STAND_IN)).map_err(Error::usage)?;
        credentials.require_safe_way_to(&url)?;
        Ok(url[..url::Position::AfterQuery].replace(STAND_IN, REGION))
    }

    /// Fills in `{region}`. The region is looked up only if one of the locations needs it.
    pub fn resolve(
        locations: &[Self],
        sources: &RegionSources,
        mut retry: Retry,
    ) -> Result<Vec<Url>> {
        let mut region = String::new();
        if locations.iter().any(|location| location.0.contains(REGION)) {
            region = loop {
                match sources.resolve(&Root::live()) {
                    Ok(region) => break region.to_string(),
                    Err(failure) => retry.after(vec![failure])?,
                }
            };
        }
        let mut urls = Vec::new();
        for location in locations {
            let url = to_url(&location.0.replace(REGION, &region))
                .map_err(|cause| Error::usage(format!("{location}: {cause}")))?;
            urls.push(url);
        }
        Ok(urls)
    }
}

/// Shows the location without its secrets.
impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&credentials::masked(&self.0))
    }
}

/// How messages name a URL: a local file by its path, and anything else without its secrets.
pub fn shown(url: &Url) -> String {
    match url.to_file_path() {
        Ok(path) if url.scheme() == "file" => path.display().to_string(),
        _ => credentials::masked(url.as_str()),
    }
}

/// The URL of `path` under `base`. The query stays, since it may be a bucket's token.
pub fn below(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.pop_if_empty().extend(path.split('/'));
    }
    url
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_not_shown() {
        let location: Location = "https://u:secret@b-{region}.example/r?sig=secret"
            .parse()
            .unwrap();
        assert_eq!(location.to_string(), "https://***@b-{region}.example/r");
    }

    #[test]
    fn a_name_cannot_leave_its_base() {
        let base = Url::parse("http://host/repo/?token=1").unwrap();
        assert_eq!(
            below(&base, "targets/../a?b#c").as_str(),
            "http://host/repo/targets/a%3Fb%23c?token=1"
        );
    }

    #[test]
    fn other_schemes_and_placeholders_are_named() {
        let refusal = |text: &str| text.parse::<Location>().unwrap_err();
        assert!(refusal("s3://bucket").contains("s3://"));
        assert!(refusal("http://{zone}/").contains("{region}"));
    }
}
