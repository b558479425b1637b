//! Which distribution this is, and which package format it takes. The facts are in `distros/`.

use crate::sys::{Root, process::Program};
use crate::types::{Error, Result};
use include_dir::{Dir, include_dir};
use os_release::OsRelease;
use serde::{Deserialize, Serialize};

static DISTROS: Dir = include_dir!("$CARGO_MANIFEST_DIR/distros");
const OLDEST_SYSTEMD: u32 = 239;

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Deb,
    Rpm,
}

impl Format {
    pub fn name(self) -> &'static str {
        match self {
            Self::Deb => "deb",
            Self::Rpm => "rpm",
        }
    }

    fn database_is_populated(self, root: &Root) -> bool {
        let has_content = |path: String| {
            root.locate(path)
                .and_then(|path| path.metadata())
                .is_ok_and(|file| file.len() > 0)
        };
        match self {
            Self::Deb => has_content("/var/lib/dpkg/status".into()),
            Self::Rpm => ["/var/lib/rpm", "/usr/lib/sysimage/rpm"].iter().any(|dir| {
                ["rpmdb.sqlite", "Packages", "Packages.db"]
                    .iter()
                    .any(|file| has_content(format!("{dir}/{file}")))
            }),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    ids: Vec<String>,
    /// Several, where editions differ.
    package_formats: Vec<Format>,
    /// Releases that the tests boot.
    #[serde(default)]
    tested: Vec<String>,
    /// Releases whose systemd is too old.
    #[serde(default)]
    too_old: Vec<String>,
}

fn entries() -> impl Iterator<Item = Entry> {
    DISTROS
        .files()
        .filter_map(|file| toml::from_slice(file.contents()).ok())
}

#[derive(Debug, Clone, Serialize)]
pub struct Distro {
    pub id: Option<String>,
    pub version: Option<String>,
    pub name: String,
    pub package_format: Option<Format>,
    pub systemd_version: Option<u32>,
    pub tested: bool,
    pub warning: Option<String>,
    /// Why nothing can be installed here.
    pub refusal: Option<String>,
}

impl Distro {
    pub fn detect(root: &Root, forced: Option<Format>) -> Self {
        let text = root
            .text("/etc/os-release")
            .or_else(|| root.text("/usr/lib/os-release"))
            .unwrap_or_default();
        let release = parse(&text);
        let known = |id: &str| {
            entries().find(|entry| entry.ids.iter().any(|known| known.eq_ignore_ascii_case(id)))
        };
        let own = known(&release.id);
        let relative = || {
            release
                .id_like
                .split_whitespace()
                .find_map(|id| Some((id, known(id)?)))
        };
        // dpkg first: a Debian derivative may have rpm installed as a mere tool.
        let by_database = || {
            [Format::Deb, Format::Rpm]
                .into_iter()
                .find(|format| format.database_is_populated(root))
        };
        let by_entry = |entry: &Entry| match entry.package_formats[..] {
            [only] => Some(only),
            _ => by_database(),
        };
        let name = [&release.pretty_name, &release.id]
            .into_iter()
            .find(|name| !name.is_empty());
        let name = name
            .map_or("a system with no os-release file", String::as_str)
            .to_owned();
        let (format, basis) = if let Some(entry) = &own {
            (by_entry(entry), None)
        } else if let Some((id, entry)) = relative() {
            (by_entry(&entry), Some(format!("treating it like {id}")))
        } else {
            (by_database(), Some("going by its package database".into()))
        };
        let is_among = |releases: &[String]| {
            releases.iter().any(|listed| {
                release.version_id == *listed
                    || release.version_id.starts_with(&format!("{listed}."))
            })
        };
        let package_format = forced.or(format);
        let systemd_version = systemd_version(root);
        let refusal = match systemd_version {
            _ if package_format.is_none() => Some(format!(
                "{name} has neither a dpkg nor an rpm package database"
            )),
            Some(version) if version < OLDEST_SYSTEMD => Some(format!(
                "{name} has systemd {version}, and {OLDEST_SYSTEMD} or later is needed"
            )),
            None if own.as_ref().is_some_and(|entry| is_among(&entry.too_old)) => Some(format!(
                "{name} ships a systemd older than {OLDEST_SYSTEMD}"
            )),
            None if root.is_live() => Some(format!("{name} has no systemd")),
            _ => None,
        };
        Self {
            tested: own.is_some_and(|entry| is_among(&entry.tested)),
            warning: basis
                .filter(|_| forced.is_none() && refusal.is_none())
                .map(|basis| format!("{name} is untested; {basis}")),
            id: Some(release.id).filter(|id| !id.is_empty()),
            version: Some(release.version_id).filter(|version| !version.is_empty()),
            name,
            package_format,
            systemd_version,
            refusal,
        }
    }

    /// The format to install in, unless this host is refused.
    pub fn supported_format(&self) -> Result<Format> {
        match (self.package_format, &self.refusal) {
            (Some(format), None) => Ok(format),
            (format, refusal) => Err(Error::failed(format!(
                "cannot install here: {}",
                refusal.as_deref().unwrap_or_default()
            ))
            .hint(match format {
                None => "if it does use one of them, pass --package-format; `rdma-agent apply` needs no package",
                Some(_) => "use a newer release; `rdma-agent apply` needs no service",
            })),
        }
    }
}

fn parse(text: &str) -> OsRelease {
    // The crate panics on a value that is one lone quote.
    let is_safe = |line: &&str| {
        !line
            .split_once('=')
            .is_some_and(|(_, value)| matches!(value.trim(), "\"" | "'"))
    };
    text.trim_start_matches('\u{feff}')
        .lines()
        .filter(is_safe)
        .map(str::to_owned)
        .collect()
}

/// From the name of systemd's private library, which a capture has too and which costs no process.
fn systemd_version(root: &Root) -> Option<u32> {
    let leading_number = |text: &str| {
        text.split(|c: char| !c.is_ascii_digit())
            .next()?
            .parse()
            .ok()
    };
    let multiarch = format!("/usr/lib/{}-linux-gnu/systemd", std::env::consts::ARCH);
    [
        &multiarch,
        "/usr/lib64/systemd",
        "/usr/lib/systemd",
        "/lib/systemd",
    ]
    .iter()
    .flat_map(|dir| root.list(dir))
    .filter_map(|name| leading_number(name.strip_prefix("libsystemd-shared-")?))
    .max()
    .or_else(|| {
        let banner = root
            .is_live()
            .then(|| Program::new("systemctl").args(["--version"]).run().ok())??;
        leading_number(banner.strip_prefix("systemd ")?)
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_distro_file_is_valid() {
        assert_eq!(super::entries().count(), super::DISTROS.files().count());
    }

    proptest::proptest! {
        #[test]
        fn odd_lines_do_not_hide_the_id(noise in "(NAME|VERSION|#ID)=[\"' a=]{0,3}") {
            proptest::prop_assert_eq!(super::parse(&format!("\u{feff}ID=debian\r\n{noise}\r\n")).id, "debian");
        }
    }
}
