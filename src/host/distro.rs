//! Tells which distribution the host runs, which package format it takes, and whether we can
//! install there. What is known of each distribution is in `distros/`.
//!
//! It reads files, and runs `systemctl --version` if they do not show systemd's version.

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

    /// The format whose package database has content. dpkg comes first, because a Debian
    /// derivative may have rpm installed as a mere tool.
    fn by_database(root: &Root) -> Option<Self> {
        if has_content(root, "/var/lib/dpkg/status") {
            return Some(Self::Deb);
        }
        for dir in ["/var/lib/rpm", "/usr/lib/sysimage/rpm"] {
            for file in ["rpmdb.sqlite", "Packages", "Packages.db"] {
                if has_content(root, &format!("{dir}/{file}")) {
                    return Some(Self::Rpm);
                }
            }
        }
        None
    }
}

fn has_content(root: &Root, path: &str) -> bool {
    let metadata = root.locate(path).and_then(|path| path.metadata());
    metadata.is_ok_and(|file| file.len() > 0)
}

/// One file of `distros/`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct KnownDistro {
    /// The values of `ID` in os-release.
    ids: Vec<String>,
    /// There are several where editions differ.
    package_formats: Vec<Format>,
    /// The releases that the tests boot.
    #[serde(default)]
    tested: Vec<String>,
    /// The releases whose systemd is too old.
    #[serde(default)]
    too_old: Vec<String>,
}

impl KnownDistro {
    fn all() -> impl Iterator<Item = Self> {
        DISTROS
            .files()
            .filter_map(|file| toml::from_slice(file.contents()).ok())
    }

    fn with_id(id: &str) -> Option<Self> {
        Self::all().find(|known| known.ids.iter().any(|own| own.eq_ignore_ascii_case(id)))
    }

    fn format(&self, root: &Root) -> Option<Format> {
        match self.package_formats[..] {
            [only] => Some(only),
            _ => Format::by_database(root),
        }
    }
}

/// Whether `version` is one of `releases`, or a point release of one.
fn is_among(releases: &[String], version: &str) -> bool {
    releases
        .iter()
        .any(|release| version == release || version.starts_with(&format!("{release}.")))
}

#[derive(Debug, Clone, Serialize)]
pub struct Distro {
    pub id: Option<String>,
    pub version: Option<String>,
    pub name: String,
    pub package_format: Option<Format>,
    pub systemd_version: Option<u32>,
    pub tested: bool,
    /// Says that the package format is a guess.
    pub warning: Option<String>,
    /// Why nothing can be installed here.
    pub refusal: Option<String>,
}

impl Distro {
    /// `forced` is the package format that the user named.
    pub fn detect(root: &Root, forced: Option<Format>) -> Self {
        let text = root
            .text("/etc/os-release")
            .or_else(|| root.text("/usr/lib/os-release"));
        let release = parse(&text.unwrap_or_default());
        let mut distro = Self {
            id: non_empty(&release.id),
            version: non_empty(&release.version_id),
            name: non_empty(&release.pretty_name)
                .or(non_empty(&release.id))
                .unwrap_or("a system with no os-release file".into()),
            package_format: None,
            systemd_version: systemd_version(root),
            tested: false,
            warning: None,
            refusal: None,
        };

        let known = KnownDistro::with_id(&release.id);
        if let Some(known) = &known {
            distro.package_format = known.format(root);
            distro.tested = is_among(&known.tested, &release.version_id);
        } else {
            let (format, basis) = guess_format(root, &release);
            distro.package_format = format;
            distro.warning = Some(format!("{} is untested; {basis}", distro.name));
        }
        if forced.is_some() {
            distro.package_format = forced;
        }
        distro.refusal = distro.why_unsupported(root, known.as_ref());
        if forced.is_some() || distro.refusal.is_some() {
            distro.warning = None;
        }
        distro
    }

    fn why_unsupported(&self, root: &Root, known: Option<&KnownDistro>) -> Option<String> {
        let name = &self.name;
        if self.package_format.is_none() {
            return Some(format!(
                "{name} has neither a dpkg nor an rpm package database"
            ));
        }
        let release = self.version.as_deref().unwrap_or_default();
        let is_known_as_too_old = known.is_some_and(|known| is_among(&known.too_old, release));
        match self.systemd_version {
            Some(version) if version < OLDEST_SYSTEMD => Some(format!(
                "{name} has systemd {version}, and {OLDEST_SYSTEMD} or later is needed"
            )),
            Some(_) => None,
            None if is_known_as_too_old => Some(format!(
                "{name} ships a systemd older than {OLDEST_SYSTEMD}"
            )),
            None if root.is_live() => Some(format!("{name} has no systemd")),
            // A capture may simply lack the files that show the version.
            None => None,
        }
    }

    /// The format to install in, or an error if nothing can be installed here.
    pub fn supported_format(&self) -> Result<Format> {
        let refusal = self.refusal.as_deref().unwrap_or_default();
        let error = Error::failed(format!("cannot install here: {refusal}"));
        let Some(format) = self.package_format else {
            return Err(error.hint(
                "if it does use one of them, pass --package-format; `rdma-agent apply` needs no \
                 package",
            ));
        };
        if self.refusal.is_some() {
            return Err(error.hint("use a newer release; `rdma-agent apply` needs no service"));
        }
        Ok(format)
    }
}

/// The likely format of a distribution that we do not know, and what the guess rests on.
fn guess_format(root: &Root, release: &OsRelease) -> (Option<Format>, String) {
    for id in release.id_like.split_whitespace() {
        if let Some(relative) = KnownDistro::with_id(id) {
            return (relative.format(root), format!("treating it like {id}"));
        }
    }
    let basis = "going by its package database";
    (Format::by_database(root), basis.into())
}

fn non_empty(text: &str) -> Option<String> {
    match text {
        "" => None,
        _ => Some(text.into()),
    }
}

fn parse(text: &str) -> OsRelease {
    // The os-release crate panics on a value that is one lone quote.
    let has_lone_quote = |line: &str| {
        line.split_once('=')
            .is_some_and(|(_, value)| matches!(value.trim(), "\"" | "'"))
    };
    text.trim_start_matches('\u{feff}')
        .lines()
        .filter(|line| !has_lone_quote(line))
        .map(str::to_owned)
        .collect()
}

fn systemd_version(root: &Root) -> Option<u32> {
    // The name of systemd's private library costs no process, and a capture has it too.
    let from_library = systemd_library_version(root);
    if from_library.is_some() || !root.is_live() {
        return from_library;
    }
    let banner = Program::new("systemctl").args(["--version"]).run().ok()?;
    leading_number(banner.strip_prefix("systemd ")?)
}

fn systemd_library_version(root: &Root) -> Option<u32> {
    let multiarch = format!("/usr/lib/{}-linux-gnu/systemd", std::env::consts::ARCH);
    let dirs = [
        &multiarch,
        "/usr/lib64/systemd",
        "/usr/lib/systemd",
        "/lib/systemd",
    ];
    dirs.iter()
        .flat_map(|dir| root.list(dir))
        .filter_map(|name| leading_number(name.strip_prefix("libsystemd-shared-")?))
        .max()
}

fn leading_number(text: &str) -> Option<u32> {
    let digits = text.split(|c: char| !c.is_ascii_digit()).next()?;
    digits.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_distro_file_is_valid() {
        assert_eq!(KnownDistro::all().count(), DISTROS.files().count());
    }

    proptest::proptest! {
        #[test]
        fn odd_lines_do_not_hide_the_id(noise in "(NAME|VERSION|#ID)=[\"' a=]{0,3}") {
            let text = format!("\u{feff}ID=debian\r\n{noise}\r\n");
            proptest::prop_assert_eq!(parse(&text).id, "debian");
        }
    }
}
