//! The rpm format, in the version and compression that rpm 4.14 reads.

use super::MARKER;
use super::contents::{AUTHORS, BUILD_TIME, Body, Contents, DESCRIPTION, SUMMARY};
use super::identity::Header;
use crate::host::distro::Format;
use crate::types::paths;
use rpm::{BuildConfig, CompressionWithLevel, Dependency, FileOptions, PackageBuilder, Scriptlet};
use std::io;
use std::path::Path;

fn assemble(contents: &Contents) -> Result<Vec<u8>, rpm::Error> {
    let full_version = contents.identity.version.to_string();
    let (version, release) = full_version
        .rsplit_once('-')
        .unwrap_or((&full_version, "0"));
    let architecture = contents.identity.architecture.name_in(Format::Rpm);
    let config = BuildConfig::v4()
        .compression(CompressionWithLevel::Gzip(contents.gzip_level))
        .source_date(BUILD_TIME);
    let mut builder =
        PackageBuilder::new(paths::PACKAGE, version, "Apache-2.0", architecture, SUMMARY);
    builder
        .using_config(config)
        .release(release)
        .description(DESCRIPTION)
        .packager(AUTHORS);
    builder
        .group("System Environment/Daemons")
        .build_host("rdma-agent.invalid");
    if contents.ours {
        builder
            .provides(Dependency::any(MARKER))
            .recommends(Dependency::any("mstflint"));
        builder.add_changelog_entry(
            format!("{AUTHORS} - {full_version}"),
            format!("- Release {full_version}"),
            BUILD_TIME,
        );
    }
    for (path, entry) in &contents.entries {
        let mode = entry.mode as u16;
        match &entry.body {
            Body::Dir => builder.with_dir_entry(FileOptions::dir(path).permissions(mode)),
            Body::Link(target) => builder.with_symlink(FileOptions::symlink(path, target)),
            Body::File(bytes) => {
                let options = FileOptions::new(path).permissions(mode);
                let options = match path {
                    _ if entry.is_config => options.config().noreplace(),
                    _ if path.starts_with("/usr/share/man/") => options.doc(),
                    _ if path.starts_with("/usr/share/licenses/") => options.license(),
                    _ => options,
                };
                builder.with_file_contents(bytes.to_vec(), options)
            }
        }?;
    }
    for (name, text) in &contents.scripts {
        let (first_line, body) = text.split_once('\n').unwrap_or_default();
        let script = Scriptlet::new(body).prog(
            first_line
                .trim_start_matches("#!")
                .split_whitespace()
                .collect(),
        );
        match *name {
            "prein" => builder.pre_install_script(script),
            "postin" => builder.post_install_script(script),
            "preun" => builder.pre_uninstall_script(script),
            "postun" => builder.post_uninstall_script(script),
            "pretrans" => builder.pre_trans_script(script),
            _ => builder.post_trans_script(script),
        };
    }
    let mut bytes = Vec::new();
    builder.build()?.write(&mut bytes)?;
    Ok(bytes)
}

pub fn build(contents: &Contents) -> io::Result<Vec<u8>> {
    assemble(contents).map_err(io::Error::other)
}

pub fn header(path: &Path) -> io::Result<Header> {
    let read = || -> Result<_, rpm::Error> {
        let metadata = rpm::PackageMetadata::open(path)?;
        Ok(Header {
            name: metadata.get_name()?.into(),
            version: format!("{}-{}", metadata.get_version()?, metadata.get_release()?),
            architecture: metadata.get_arch()?.into(),
            ours: metadata
                .get_provides()?
                .iter()
                .any(|provided| provided.name == MARKER),
            installed_size: metadata.get_installed_size().unwrap_or_default(),
        })
    };
    read().map_err(io::Error::other)
}

pub fn extract(path: &Path, wanted: &str) -> io::Result<Vec<u8>> {
    let package = rpm::Package::open(path).map_err(io::Error::other)?;
    for file in package.files().map_err(io::Error::other)? {
        let file = file.map_err(io::Error::other)?;
        if file.metadata.path() == Path::new(wanted) {
            return Ok(file.into_content().unwrap_or_default());
        }
    }
    Err(io::Error::other(format!("it holds no file named {wanted}")))
}
