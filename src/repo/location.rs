//! Where a repository or a package is.

use crate::host::region::RegionSources;
use crate::sys::{Root, http};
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
        let text = match text.trim() {
            url if url.contains("://") => url.into(),
            path => std::path::absolute(path)
                .map_err(|error| error.to_string())?
                .to_string_lossy()
                .into_owned(),
        };
        let filled = text.replace(REGION, "region");
        if filled.contains(['{', '}']) {
            return Err(format!("the only placeholder is {REGION}"));
        }
        to_url(&filled).map(|_| Self(text))
    }
}

impl Location {
    pub fn of_dir(dir: &Path) -> Self {
        Self(dir.to_string_lossy().into())
    }

    pub fn has_secrets(&self) -> bool {
        self.0.contains("://") && self.0.contains(['@', '?'])
    }

    /// Asks for the region only if one of them needs it.
    pub fn resolve(locations: &[Self], sources: &RegionSources) -> Result<Vec<Url>> {
        let needs_region = locations.iter().any(|location| location.0.contains(REGION));
        let region = needs_region
            .then(|| sources.resolve(&Root::live()))
            .transpose()?;
        let region = region.map(|region| region.to_string()).unwrap_or_default();
        let resolve = |location: &Self| {
            to_url(&location.0.replace(REGION, &region))
                .map_err(|cause| Error::usage(format!("{location}: {cause}")))
        };
        locations.iter().map(resolve).collect()
    }
}

/// Without a password or a query.
impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        const STAND_IN: &str = "region-placeholder";
        match to_url(&self.0.replace(REGION, STAND_IN)) {
            Ok(url) if self.has_secrets() => out.write_str(&shown(&url).replace(STAND_IN, REGION)),
            _ => out.write_str(&self.0),
        }
    }
}

pub fn shown(url: &Url) -> String {
    match url.to_file_path() {
        Ok(path) if url.scheme() == "file" => path.display().to_string(),
        _ => http::masked(url),
    }
}

/// `path` under `base`. The query stays, since it may be a bucket's token.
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
        assert_eq!(location.to_string(), "https://u:***@b-{region}.example/r");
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
        assert!(
            "s3://bucket"
                .parse::<Location>()
                .unwrap_err()
                .contains("s3://")
        );
        assert!(
            "http://{zone}/"
                .parse::<Location>()
                .unwrap_err()
                .contains("{region}")
        );
    }
}
