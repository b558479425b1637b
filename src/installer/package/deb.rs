//! Builds and reads the deb format, without dpkg. It reads only the package that it is given.
//!
//! A deb is an ar archive that holds two tar files: `control`, with the package's description and
//! scripts, and `data`, with the files to install.

use super::contents::{AUTHORS, BUILD_TIME, Body, Contents, DESCRIPTION, MAX_SIZE, SUMMARY};
use super::header::{Header, MARKER};
use super::tarball::Tarball;
use crate::host::distro::Format;
use crate::sys::files::{self, EXECUTABLE, PUBLIC};
use crate::types::paths;
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use md5::{Digest, Md5};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

const MAX_CONTROL: u64 = 1 << 20;
const MAX_XZ_MEMORY_KIB: u32 = 1 << 18;

pub fn build(contents: &Contents) -> io::Result<Vec<u8>> {
    let members = [
        ("debian-binary", b"2.0\n".to_vec()),
        ("control.tar.gz", control_tar(contents)?),
        ("data.tar.gz", data_tar(contents)?),
    ];
    let mut ar = ar::Builder::new(Vec::new());
    for (name, bytes) in members {
        let mut header = ar::Header::new(name.into(), bytes.len() as u64);
        header.set_mode(0o100644);
        header.set_mtime(BUILD_TIME.into());
        ar.append(&header, &bytes[..])?;
    }
    ar.into_inner()
}

fn data_tar(contents: &Contents) -> io::Result<Vec<u8>> {
    let mut members = BTreeMap::new();
    // dpkg creates no parent directory by itself.
    for path in contents.entries.keys() {
        for parent in Path::new(path).ancestors().skip(1).filter_map(Path::to_str) {
            members.insert(parent, (EXECUTABLE, &Body::Dir));
        }
    }
    for (path, entry) in &contents.entries {
        members.insert(path, (entry.mode, &entry.body));
    }
    let mut tar = tar_gz(Compression::new(contents.gzip_level));
    for (path, (mode, body)) in members {
        tar.add(path, mode, body)?;
    }
    tar.finish()?.finish()
}

fn control_tar(contents: &Contents) -> io::Result<Vec<u8>> {
    let mut members = vec![
        ("control", PUBLIC, control_file(contents)),
        ("md5sums", PUBLIC, md5sums_file(contents)),
        ("conffiles", PUBLIC, conffiles_file(contents)),
    ];
    for (name, text) in &contents.scripts {
        members.push((name, EXECUTABLE, text.clone()));
    }
    let mut tar = tar_gz(Compression::best());
    for (name, mode, text) in members {
        if !text.is_empty() {
            tar.add(name, mode, &Body::File(text.as_bytes().into()))?;
        }
    }
    tar.finish()?.finish()
}

fn control_file(contents: &Contents) -> String {
    let mut size_kib = 0;
    for entry in contents.entries.values() {
        if let Body::File(bytes) = &entry.body {
            size_kib += bytes.len().div_ceil(1024);
        }
    }
    let relations = if contents.ours {
        format!("Provides: {MARKER}\nRecommends: mstflint\n")
    } else {
        String::new()
    };
    format!(
        "Package: {name}\n\
         Version: {version}\n\
         Architecture: {architecture}\n\
         Maintainer: {AUTHORS}\n\
         Installed-Size: {size_kib}\n\
         {relations}\
         Section: net\n\
         Priority: optional\n\
         Description: {SUMMARY}\n {description}\n",
        name = paths::PACKAGE,
        version = contents.identity.version,
        architecture = contents.identity.architecture.name_in(Format::Deb),
        description = DESCRIPTION.replace('\n', "\n "),
    )
}

fn md5sums_file(contents: &Contents) -> String {
    let mut text = String::new();
    for (path, entry) in &contents.entries {
        if let Body::File(bytes) = &entry.body {
            let sum = hex::encode(Md5::digest(bytes));
            text += &format!("{sum}  {}\n", path.trim_start_matches('/'));
        }
    }
    text
}

fn conffiles_file(contents: &Contents) -> String {
    let mut text = String::new();
    for (path, entry) in &contents.entries {
        if entry.is_config {
            text += &format!("{path}\n");
        }
    }
    text
}

fn tar_gz(compression: Compression) -> Tarball<GzEncoder<Vec<u8>>> {
    Tarball::for_dpkg(GzEncoder::new(Vec::new(), compression))
}

pub fn header(path: &Path) -> io::Result<Header> {
    let bytes = read_member(path, "control", "control", MAX_CONTROL)?;
    let control = String::from_utf8_lossy(&bytes);
    let size_kib: u64 = field(&control, "Installed-Size").parse().unwrap_or(0);
    Ok(Header {
        name: field(&control, "Package").into(),
        version: field(&control, "Version").into(),
        architecture: field(&control, "Architecture").into(),
        ours: field(&control, "Provides").contains(MARKER),
        installed_size: size_kib.saturating_mul(1024),
    })
}

/// The first line of a field of the control file, or nothing if the field is absent.
fn field<'a>(control: &'a str, name: &str) -> &'a str {
    for line in control.lines() {
        if let Some((key, value)) = line.split_once(':')
            && key.eq_ignore_ascii_case(name)
        {
            return value.trim();
        }
    }
    ""
}

/// The content of one of the files that the package installs.
pub fn extract(path: &Path, wanted: &str) -> io::Result<Vec<u8>> {
    read_member(path, "data", wanted, MAX_SIZE)
}

/// Reads one file from the tar file that `part` names, `control` or `data`.
fn read_member(path: &Path, part: &str, wanted: &str, limit: u64) -> io::Result<Vec<u8>> {
    let mut ar = ar::Archive::new(BufReader::new(File::open(path)?));
    while let Some(packed) = ar.next_entry() {
        let packed = packed?;
        let name = String::from_utf8_lossy(packed.header().identifier()).into_owned();
        let Some(extension) = name.strip_prefix(part) else {
            continue;
        };
        let Some(unpacked) = decompressed(packed, extension)? else {
            continue;
        };
        for entry in tar::Archive::new(unpacked).entries()? {
            let entry = entry?;
            // Joining to the root makes `./a`, `a` and `/a` equal.
            if Path::new("/").join(entry.path()?) == Path::new("/").join(wanted) {
                return files::read_limited(entry, limit);
            }
        }
    }
    Err(io::Error::other(format!("it holds no file named {wanted}")))
}

/// Returns `None` for a compression that we do not read.
fn decompressed<'a>(
    packed: impl Read + 'a,
    extension: &str,
) -> io::Result<Option<Box<dyn Read + 'a>>> {
    use lzma_rust2::XzReader;
    use ruzstd::decoding::StreamingDecoder;
    Ok(Some(match extension {
        ".tar" => Box::new(packed),
        ".tar.gz" => Box::new(GzDecoder::new(packed)),
        ".tar.xz" => Box::new(XzReader::new_mem_limit(packed, true, MAX_XZ_MEMORY_KIB)),
        ".tar.zst" => Box::new(StreamingDecoder::new(packed).map_err(io::Error::other)?),
        _ => return Ok(None),
    }))
}
