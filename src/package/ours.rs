//! Our own package, built around the running program.

use super::contents::{AUTHORS, BUILD_TIME, Body, Contents};
use super::{Architecture, Identity, VerifiedPackage};
use crate::host::distro::Format;
use crate::sys::files::{self, EXECUTABLE, PUBLIC};
use crate::types::{Context, Result, Version, paths};
use flate2::{Compression, write::GzEncoder};
use std::io::Write;
use std::path::Path;

pub const IS_STATIC: bool = cfg!(target_feature = "crt-static");

pub const DYNAMIC_WARNING: &str = "this binary is linked dynamically, so its package may not run on older systems; `cargo build --release` in the checkout links statically";

/// What the command line says about itself.
pub struct Manuals {
    pub man_page: Vec<u8>,
    pub bash: Vec<u8>,
    pub zsh: Vec<u8>,
    pub fish: Vec<u8>,
}

pub fn own_version() -> Version {
    let part = |text: &str| text.parse().unwrap_or_default();
    Version::of_release(&semver::Version::new(
        part(env!("CARGO_PKG_VERSION_MAJOR")),
        part(env!("CARGO_PKG_VERSION_MINOR")),
        part(env!("CARGO_PKG_VERSION_PATCH")),
    ))
}

fn scripts(format: Format) -> Vec<(&'static str, String)> {
    let steps = match format {
        Format::Deb => [
            // The old prerm has run by now, so a vendor's unit does not show the operator's choice.
            (
                "preinst",
                r#"if [ "$1" = upgrade ] && unit_is_ours; then note_unit_state; else forget_unit_state; fi"#,
            ),
            ("postinst", r#"if [ "$1" = configure ]; then activate; fi"#),
            ("prerm", r#"if [ "$1" = remove ]; then deactivate; fi"#),
            (
                "postrm",
                r#"case $1 in remove) clean_up ;; purge) purge ;; esac"#,
            ),
        ],
        Format::Rpm => [
            (
                "prein",
                r#"if [ "$1" -gt 1 ]; then note_unit_state; else forget_unit_state; fi"#,
            ),
            // Only this runs after the old package's removal scripts.
            ("posttrans", "activate"),
            ("preun", r#"if [ "$1" = 0 ]; then deactivate; fi"#),
            (
                "postun",
                r#"if [ "$1" = 0 ]; then clean_up; [ -z "${RDMA_AGENT_PURGE:-}" ] || purge; fi"#,
            ),
        ],
    };
    let library = include_str!("../../packaging/scripts.sh");
    steps
        .into_iter()
        .map(|(name, step)| (name, format!("#!/bin/sh\nset -e\n{library}\n{step}\n")))
        .collect()
}

fn gzipped(bytes: &[u8]) -> Result<Body<'static>> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
    let packed = encoder
        .write_all(bytes)
        .and_then(|()| encoder.finish())
        .cannot("compress a manual")?;
    Ok(Body::File(packed.into()))
}

/// `gzip_level` trades size for time: a package that never leaves the host needs little.
pub fn build_ours(
    format: Format,
    version: Version,
    manuals: &Manuals,
    gzip_level: u32,
    dir: &Path,
) -> Result<VerifiedPackage> {
    let program = files::read("/proc/self/exe", super::MAX_SIZE)?;
    let identity = Identity {
        version: version.clone(),
        format,
        architecture: Architecture::of_this_program(),
    };
    let mut contents = Contents {
        identity,
        ours: true,
        entries: Default::default(),
        scripts: scripts(format),
        gzip_level,
    };
    let text = |text: &'static str| Body::File(text.as_bytes().into());
    let unit = text(include_str!("../../packaging/rdma_agent.service"));

    contents.add(paths::BINARY, EXECUTABLE, Body::File(program.into()));
    for dir in Path::new(paths::CHECKER).ancestors().skip(1).take(3) {
        contents.add(&dir.to_string_lossy(), EXECUTABLE, Body::Dir);
    }
    contents.add(paths::CHECKER, 0o777, Body::Link(paths::BINARY.into()));
    contents.add(
        "/usr/share/man/man8/rdma-agent.8.gz",
        PUBLIC,
        gzipped(&manuals.man_page)?,
    );
    contents.add(
        "/usr/share/bash-completion/completions/rdma-agent",
        PUBLIC,
        Body::File((&manuals.bash).into()),
    );
    contents.add(
        "/usr/share/fish/vendor_completions.d/rdma-agent.fish",
        PUBLIC,
        Body::File((&manuals.fish).into()),
    );
    match format {
        Format::Deb => {
            let date =
                jiff::Timestamp::constant(BUILD_TIME.into(), 0).strftime("%a, %d %b %Y %T +0000");
            let changelog = format!(
                "rdma-agent ({version}) stable; urgency=medium\n\n  * Release {version}.\n\n -- {AUTHORS}  {date}\n"
            );
            // Debian 10 without a merged /usr looks for units in /lib only.
            contents.add(
                &format!("/lib/systemd/system/{}", paths::UNIT),
                PUBLIC,
                unit,
            );
            contents.add(
                "/usr/share/zsh/vendor-completions/_rdma-agent",
                PUBLIC,
                Body::File((&manuals.zsh).into()),
            );
            contents.add(
                "/usr/share/doc/rdma-agent/copyright",
                PUBLIC,
                text(include_str!("../../packaging/copyright")),
            );
            contents.add(
                "/usr/share/doc/rdma-agent/changelog.Debian.gz",
                PUBLIC,
                gzipped(changelog.as_bytes())?,
            );
            let overrides = text(include_str!("../../packaging/lintian-overrides"));
            contents.add("/usr/share/lintian/overrides/rdma-agent", PUBLIC, overrides);
        }
        Format::Rpm => {
            contents.add(
                &format!("/usr/lib/systemd/system/{}", paths::UNIT),
                PUBLIC,
                unit,
            );
            contents.add(
                "/usr/share/zsh/site-functions/_rdma-agent",
                PUBLIC,
                Body::File((&manuals.zsh).into()),
            );
            // rpm removes only the folders that a package lists.
            let shared = [
                "bash-completion/completions",
                "fish/vendor_completions.d",
                "zsh/site-functions",
                "licenses/rdma-agent",
            ];
            for dir in shared
                .iter()
                .flat_map(|dir| Path::new(dir).ancestors().take(2))
            {
                contents.add(
                    &format!("/usr/share/{}", dir.display()),
                    EXECUTABLE,
                    Body::Dir,
                );
            }
            contents.add(
                "/usr/share/licenses/rdma-agent/LICENSE",
                PUBLIC,
                text(include_str!("../../LICENSE")),
            );
        }
    }
    contents.write(dir)
}
