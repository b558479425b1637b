//! Our own package, which is built around the running program.
//!
//! Everything in it comes from the binary itself: the unit, the scripts and the manuals. It reads
//! /proc/self/exe, and writes the package into the folder that it is given.

use super::contents::{AUTHORS, BUILD_TIME, Body, Contents};
use super::identity::{Architecture, Identity};
use super::materials::NOTICES;
use super::verified::VerifiedPackage;
use super::{deb, rpm};
use crate::host::distro::Format;
use crate::sys::files::{EXECUTABLE, PUBLIC};
use crate::sys::own_copy;
use crate::types::{Context, Result, Version, paths};
use flate2::{Compression, write::GzEncoder};
use std::borrow::Cow;
use std::io::Write;
use std::path::Path;

pub(super) static LICENSE: &[u8] = include_bytes!("../../../LICENSE");

const UNIT_FILE: &[u8] = include_bytes!("../../../packaging/rdma_agent.service");

/// The shell functions that the steps below call. Each script of the package starts with them.
const SCRIPT_LIBRARY: &str = include_str!("../../../packaging/scripts.sh");

const DEB_STEPS: [(&str, &str); 4] = [
    // The old prerm has run by now, so a vendor's unit does not show the operator's choice.
    (
        "preinst",
        "if [ \"$1\" = upgrade ] && unit_is_ours; then note_unit_state; \
         else forget_unit_state; fi; [ \"$1\" != upgrade ] || note_vendor",
    ),
    ("postinst", r#"if [ "$1" = configure ]; then activate; fi"#),
    ("prerm", r#"if [ "$1" = remove ]; then deactivate; fi"#),
    (
        "postrm",
        "case $1 in remove) clean_up ;; purge) purge ;; esac",
    ),
];

const RPM_STEPS: [(&str, &str); 4] = [
    (
        "prein",
        r#"if [ "$1" -gt 1 ]; then note_unit_state; note_vendor; else forget_unit_state; fi"#,
    ),
    // Only this runs after the old package's removal scripts.
    ("posttrans", "activate"),
    ("preun", r#"if [ "$1" = 0 ]; then deactivate; fi"#),
    (
        "postun",
        r#"if [ "$1" = 0 ]; then clean_up; [ -z "${RDMA_AGENT_PURGE:-}" ] || purge; fi"#,
    ),
];

/// The man page and the shell completions, which `cli` renders from the command line's definition.
pub struct Manuals {
    pub man_page: Vec<u8>,
    pub bash: Vec<u8>,
    pub zsh: Vec<u8>,
    pub fish: Vec<u8>,
}

/// The version of the package that this program builds around itself.
pub fn own_version() -> Version {
    package_version(env!("CARGO_PKG_VERSION"))
}

fn package_version(crate_version: &str) -> Version {
    // Cargo builds no crate whose version is not valid.
    let mut number = semver::Version::parse(crate_version).unwrap_or(semver::Version::new(0, 0, 0));
    // Semver gives build metadata no order, and dpkg and rpm would.
    number.build = semver::BuildMetadata::EMPTY;
    Version::of_release(&number)
}

fn member_of(package: &Path, format: Format, path: &str) -> Result<Vec<u8>> {
    let extracted = match format {
        Format::Deb => deb::extract(package, path),
        Format::Rpm => rpm::extract(package, path),
    };
    extracted.cannot(format!("read {path} from {}", package.display()))
}

/// The bytes of the program inside one of our packages.
pub fn binary_of(package: &Path, format: Format) -> Result<Vec<u8>> {
    member_of(package, format, paths::BINARY)
}

/// A path, a mode and a content.
pub type ProgramFile = (String, u32, Vec<u8>);

/// All that the service needs of one of our packages: the program and the unit.
pub fn program_files(package: &VerifiedPackage) -> Result<[ProgramFile; 2]> {
    let format = package.identity.format;
    let file = |path: String, mode| {
        member_of(package.path(), format, &path).map(|bytes| (path, mode, bytes))
    };
    Ok([
        file(paths::BINARY.into(), EXECUTABLE)?,
        file(unit_path(format), PUBLIC)?,
    ])
}

/// Debian 10 without a merged /usr looks for units in /lib only.
fn systemd_folder(format: Format) -> &'static str {
    match format {
        Format::Deb => "/lib/systemd",
        Format::Rpm => "/usr/lib/systemd",
    }
}

fn unit_path(format: Format) -> String {
    format!("{}/system/{}", systemd_folder(format), paths::UNIT)
}

/// Builds the package in `dir`. `gzip_level` trades size for time, and a package that never leaves
/// the host needs little compression.
pub fn build_ours(
    format: Format,
    version: Version,
    manuals: &Manuals,
    gzip_level: u32,
    dir: &Path,
) -> Result<VerifiedPackage> {
    let mut contents = Contents {
        identity: Identity {
            version,
            format,
            architecture: Architecture::of_this_program(),
        },
        ours: true,
        entries: Default::default(),
        scripts: scripts(format),
        gzip_level,
    };
    add_common_files(&mut contents, manuals)?;
    match format {
        Format::Deb => add_deb_files(&mut contents, manuals)?,
        Format::Rpm => add_rpm_files(&mut contents, manuals),
    }
    contents.write(dir)
}

fn scripts(format: Format) -> Vec<(&'static str, String)> {
    let steps = match format {
        Format::Deb => DEB_STEPS,
        Format::Rpm => RPM_STEPS,
    };
    let script = |step| format!("#!/bin/sh\nset -e\n{SCRIPT_LIBRARY}\n{step}\n");
    steps.map(|(name, step)| (name, script(step))).into()
}

fn add_common_files<'a>(contents: &mut Contents<'a>, manuals: &'a Manuals) -> Result<()> {
    contents.add(
        paths::BINARY,
        EXECUTABLE,
        Body::File(own_copy::this_program()?.into()),
    );
    // The package owns the checker's three folders below /etc, so that they go when it does.
    for dir in Path::new(paths::CHECKER).ancestors().skip(1).take(3) {
        contents.add(&dir.to_string_lossy(), EXECUTABLE, Body::Dir);
    }
    contents.add(paths::CHECKER, 0o777, Body::Link(paths::BINARY.into()));

    let format = contents.identity.format;
    contents.add(&unit_path(format), PUBLIC, Body::File(UNIT_FILE.into()));
    // At the first boot of an image, systemd disables every unit that no preset enables.
    let enabled = [
        paths::UNIT,
        paths::UPDATE_TIMER,
        paths::TRIAL_UNIT,
        paths::FIRST_BOOT_UNIT,
    ];
    let preset = format!(
        "{}/system-preset/50-rdma-agent.preset",
        systemd_folder(format)
    );
    contents.add(
        &preset,
        PUBLIC,
        Body::File(
            enabled
                .map(|unit| format!("enable {unit}\n"))
                .concat()
                .into_bytes()
                .into(),
        ),
    );

    let man_page = gzipped(&manuals.man_page)?;
    add_shared(contents, "man/man8/rdma-agent.8.gz", man_page);
    let bash_path = "bash-completion/completions/rdma-agent";
    add_shared(contents, bash_path, &manuals.bash);
    let fish_path = "fish/vendor_completions.d/rdma-agent.fish";
    add_shared(contents, fish_path, &manuals.fish);
    Ok(())
}

fn add_deb_files<'a>(contents: &mut Contents<'a>, manuals: &'a Manuals) -> Result<()> {
    add_shared(contents, "zsh/vendor-completions/_rdma-agent", &manuals.zsh);

    let copyright = include_bytes!("../../../packaging/copyright").as_slice();
    add_shared(contents, "doc/rdma-agent/copyright", copyright);
    add_shared(contents, "doc/rdma-agent/third-party-notices.gz", NOTICES);
    let changelog = gzipped(deb_changelog(&contents.identity.version).as_bytes())?;
    add_shared(contents, "doc/rdma-agent/changelog.Debian.gz", changelog);
    let overrides = include_bytes!("../../../packaging/lintian-overrides").as_slice();
    add_shared(contents, "lintian/overrides/rdma-agent", overrides);
    Ok(())
}

fn add_rpm_files<'a>(contents: &mut Contents<'a>, manuals: &'a Manuals) {
    add_shared(contents, "zsh/site-functions/_rdma-agent", &manuals.zsh);
    add_shared(contents, "licenses/rdma-agent/LICENSE", LICENSE);
    add_shared(
        contents,
        "licenses/rdma-agent/third-party-notices.gz",
        NOTICES,
    );

    // rpm removes only the folders that a package lists.
    for dir in [
        "bash-completion",
        "bash-completion/completions",
        "fish",
        "fish/vendor_completions.d",
        "zsh",
        "zsh/site-functions",
        "licenses",
        "licenses/rdma-agent",
    ] {
        contents.add(&format!("/usr/share/{dir}"), EXECUTABLE, Body::Dir);
    }
}

/// Adds a file below /usr/share.
fn add_shared<'a>(contents: &mut Contents<'a>, path: &str, bytes: impl Into<Cow<'a, [u8]>>) {
    let path = format!("/usr/share/{path}");
    contents.add(&path, PUBLIC, Body::File(bytes.into()));
}

fn deb_changelog(version: &Version) -> String {
    let date = jiff::Timestamp::constant(BUILD_TIME.into(), 0).strftime("%a, %d %b %Y %T +0000");
    format!(
        "rdma-agent ({version}) stable; urgency=medium\n\n  \
         * Release {version}.\n\n \
         -- {AUTHORS}  {date}\n"
    )
}

fn gzipped(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    encoder.write_all(bytes).cannot("compress a manual")?;
    encoder.finish().cannot("compress a manual")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pre_release_stays_in_the_version_and_comes_before_its_release() {
        let candidate = package_version("2.1.0-rc.1+build.5");
        assert_eq!(candidate.to_string(), "2.1.0~rc.1-1");
        assert_eq!(candidate.to_string().parse(), Ok(candidate.clone()));
        assert!(candidate < package_version("2.1.0"));
    }
}
