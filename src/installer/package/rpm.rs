//! Builds and reads the rpm format, without rpm's tools. It reads only the package that it is
//! given. What it builds has the format version and the compression that rpm 4.14 reads.

use super::contents::{AUTHORS, BUILD_TIME, Body, Contents, DESCRIPTION, Entry, SUMMARY};
use super::header::{Header, MARKER};
use crate::host::distro::Format;
use crate::types::paths;
use rpm::{BuildConfig, CompressionWithLevel, Dependency, FileOptions, PackageBuilder, Scriptlet};
use std::io;
use std::path::Path;

pub fn build(contents: &Contents) -> io::Result<Vec<u8>> {
    assemble(contents).map_err(io::Error::other)
}

fn assemble(contents: &Contents) -> Result<Vec<u8>, rpm::Error> {
    let mut builder = describe(contents);
    for (path, entry) in &contents.entries {
        add_entry(&mut builder, path, entry)?;
    }
    for (name, text) in &contents.scripts {
        add_script(&mut builder, name, text);
    }
    let mut bytes = Vec::new();
    builder.build()?.write(&mut bytes)?;
    Ok(bytes)
}

/// Starts a package that has its header fields, and no files or scripts yet.
fn describe(contents: &Contents) -> PackageBuilder {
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
        .packager(AUTHORS)
        .group("System Environment/Daemons")
        .build_host("rdma-agent.invalid");
    if contents.ours {
        builder
            .provides(Dependency::any(MARKER))
            .recommends(Dependency::any("mstflint"));
        // Debian marks these Essential, and rpm has no such rule.
        for name in ["coreutils", "grep"] {
            builder.requires(Dependency::script_pre(name));
            builder.requires(Dependency::script_post(name));
            builder.requires(Dependency::script_preun(name));
            builder.requires(Dependency::script_postun(name));
        }
        builder.add_changelog_entry(
            format!("{AUTHORS} - {full_version}"),
            format!("- Release {full_version}"),
            BUILD_TIME,
        );
    }
    builder
}

fn add_entry(builder: &mut PackageBuilder, path: &str, entry: &Entry) -> Result<(), rpm::Error> {
    let mode = entry.mode as u16;
    match &entry.body {
        Body::Dir => builder.with_dir_entry(FileOptions::dir(path).permissions(mode))?,
        Body::Link(target) => builder.with_symlink(FileOptions::symlink(path, target))?,
        Body::File(bytes) => {
            let mut options = FileOptions::new(path).permissions(mode);
            if entry.is_config {
                options = options.config().noreplace();
            } else if path.starts_with("/usr/share/man/") {
                options = options.doc();
            } else if path.starts_with("/usr/share/licenses/") {
                options = options.license();
            }
            builder.with_file_contents(bytes.to_vec(), options)?
        }
    };
    Ok(())
}

fn add_script(builder: &mut PackageBuilder, name: &str, text: &str) {
    // An rpm keeps the interpreter in a field of its own, apart from the script.
    let (shebang, body) = text.split_once('\n').unwrap_or_default();
    let interpreter = shebang.trim_start_matches("#!").split_whitespace();
    let script = Scriptlet::new(body).prog(interpreter.collect());
    match name {
        "prein" => builder.pre_install_script(script),
        "postin" => builder.post_install_script(script),
        "preun" => builder.pre_uninstall_script(script),
        "postun" => builder.post_uninstall_script(script),
        "pretrans" => builder.pre_trans_script(script),
        _ => builder.post_trans_script(script),
    };
}

pub fn header(path: &Path) -> io::Result<Header> {
    read_header(path).map_err(io::Error::other)
}

fn read_header(path: &Path) -> Result<Header, rpm::Error> {
    let metadata = rpm::PackageMetadata::open(path)?;
    let is_marker = |provided: &Dependency| provided.name == MARKER;
    Ok(Header {
        name: metadata.get_name()?.into(),
        version: format!("{}-{}", metadata.get_version()?, metadata.get_release()?),
        architecture: metadata.get_arch()?.into(),
        ours: metadata.get_provides()?.iter().any(is_marker),
        installed_size: metadata.get_installed_size().unwrap_or_default(),
    })
}

/// The content of one of the files that the package installs.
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
