//! Package versions, and the ways in which a user may ask for one.

use std::{fmt, str::FromStr};

/// A deb or rpm version such as `1.1.11-0`, ordered by number and then by package revision.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    number: semver::Version,
    revision: Vec<u64>,
    text: String,
}

impl Version {
    /// The version of a package that we build. Package managers write a pre-release with `~`.
    pub fn of_release(number: &semver::Version) -> Self {
        let text = format!("{}-1", number.to_string().replace('-', "~"));
        Self {
            number: number.clone(),
            revision: vec![1],
            text,
        }
    }

    pub fn number(&self) -> &semver::Version {
        &self.number
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub fn has_revision(&self) -> bool {
        !self.revision.is_empty()
    }

    /// The 1.0.x one-shot, whose settings do not persist.
    pub fn is_legacy(&self) -> bool {
        self.is_before(1, 1)
    }

    pub fn is_before(&self, major: u64, minor: u64) -> bool {
        (self.number.major, self.number.minor) < (major, minor)
    }
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid = || format!("`{text}` is not a package version like 1.1.11-0");
        // A version becomes part of a file's name.
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || ".+~-:_".contains(c);
        if !text.chars().all(is_allowed) {
            return Err(invalid());
        }
        let text = text.split_once(':').map_or(text, |(_epoch, rest)| rest);
        let (upstream, revision) = text.rsplit_once('-').unwrap_or((text, ""));
        let (release, pre) = upstream.split_once('~').unwrap_or((upstream, ""));
        if !release.starts_with(|c: char| c.is_ascii_digit()) {
            return Err(invalid());
        }
        // Numbers after the third count as part of the revision.
        let mut parts = numbers(release);
        let mut number = semver::Version::new(
            parts.next().ok_or_else(invalid)?,
            parts.next().unwrap_or(0),
            parts.next().unwrap_or(0),
        );
        number.pre = semver::Prerelease::new(&pre.replace('~', "-")).map_err(|_| invalid())?;
        Ok(Self {
            number,
            revision: parts.chain(numbers(revision)).collect(),
            text: text.into(),
        })
    }
}

/// Each run of digits in the text.
fn numbers(text: &str) -> impl Iterator<Item = u64> {
    text.split(|c: char| !c.is_ascii_digit())
        .filter_map(|digits| digits.parse().ok())
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

super::serde_as_text!(Version);

#[derive(Debug, Clone, PartialEq)]
pub enum VersionRequest {
    Latest,
    Exact(semver::Version),
    /// With the package revision, as `dpkg -l` prints it.
    Package(Version),
    Range(semver::VersionReq),
}

impl VersionRequest {
    pub fn is_exact(&self) -> bool {
        matches!(self, Self::Exact(_) | Self::Package(_))
    }

    pub fn require_exact(&self) -> super::Result<()> {
        if self.is_exact() {
            return Ok(());
        }
        Err(super::Error::usage(format!("{self} is not one version"))
            .hint("give the exact version, such as 2.0.1"))
    }

    pub fn matches(&self, version: &Version) -> bool {
        match self {
            Self::Latest => version.number.pre.is_empty(),
            Self::Exact(number) => version.number == *number,
            Self::Package(exact) => version == exact,
            Self::Range(range) => range.matches(&version.number),
        }
    }
}

impl FromStr for VersionRequest {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let text = text.strip_prefix(['v', 'V']).unwrap_or(text);
        if text.eq_ignore_ascii_case("latest") {
            return Ok(Self::Latest);
        }
        // semver would read the revision in `1.1.11-0` as a pre-release.
        if let Some((_, last)) = text.rsplit_once('-')
            && last.starts_with(|c: char| c.is_ascii_digit())
            && let Ok(version) = text.parse()
        {
            return Ok(Self::Package(version));
        }
        if let Ok(number) = text.replace('~', "-").parse() {
            return Ok(Self::Exact(number));
        }
        // semver reads a bare `1.0` as `^1.0`, which would admit 1.1.
        let is_bare = text.chars().all(|c| c.is_ascii_digit() || c == '.');
        let operator = if is_bare { "=" } else { "" };
        match format!("{operator}{text}").parse() {
            Ok(range) => Ok(Self::Range(range)),
            Err(_) => Err("expected a version such as 2.0.0, \
                           a requirement such as '>=2.0, <3', or `latest`"
                .into()),
        }
    }
}

impl fmt::Display for VersionRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Latest => f.write_str("latest"),
            Self::Exact(number) => number.fmt(f),
            Self::Package(version) => version.fmt(f),
            Self::Range(range) => range.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn version(text: &str) -> Version {
        text.parse().unwrap()
    }

    #[test]
    fn orders_by_number_then_revision() {
        let ascending = [
            "1.0.2-0",
            "1.1.9-0",
            "1.1.10-0",
            "1.1.10-2.el8",
            "1.1.10-10",
            "2.0.0~rc.1-1",
            "1:2.0.0-1",
        ];
        assert!(ascending.map(version).is_sorted());
    }

    #[test]
    fn a_package_revision_is_not_a_pre_release() {
        let matches = |request: &str, text| {
            request
                .parse::<VersionRequest>()
                .unwrap()
                .matches(&version(text))
        };
        for request in ["1.1.11", "v1.1.11", "1.1.11-0", "1.1", ">=1.1.11", "latest"] {
            assert!(matches(request, "1.1.11-0"), "{request}");
        }
        for request in ["1.1.1", "1.1.11-1", "1.0", ">1.1.11"] {
            assert!(!matches(request, "1.1.11-0"), "{request}");
        }
        assert!(!matches("latest", "2.1.0~rc.1-1"));
        assert!(matches("2.1.0-rc.1", "2.1.0~rc.1-1"));
    }

    #[test]
    fn a_version_cannot_name_a_path() {
        assert!("1.0/../../x".parse::<Version>().is_err());
    }

    proptest::proptest! {
        #[test]
        fn any_text_is_read_or_refused(text in "[0-9a-z.~:+*<>= -]{0,24}") {
            let _ = text.parse::<VersionRequest>();
            if let Ok(read) = text.parse::<Version>() {
                proptest::prop_assert!(text.ends_with(&read.to_string()));
            }
        }
    }
}
