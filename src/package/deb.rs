//! The deb format: an ar file of two tar files.

use super::MARKER;
use super::contents::{AUTHORS, BUILD_TIME, Body, Contents, DESCRIPTION, SUMMARY};
use super::identity::Header;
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

fn tar_gz<'a>(
    level: u32,
    members: impl IntoIterator<Item = (&'a str, (u32, &'a Body<'a>))>,
) -> io::Result<Vec<u8>> {
    let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::new(level)));
    for (path, (mode, body)) in members {
        let path = path.trim_start_matches('/');
        let mut header = tar::Header::new_gnu();
        header.set_mode(mode);
        header.set_mtime(BUILD_TIME.into());
        header.set_size(0);
        header.set_uid(0);
        header.set_gid(0);
        header.set_username("root")?;
        header.set_groupname("root")?;
        match body {
            Body::Dir => {
                header.set_entry_type(tar::EntryType::Directory);
                tar.append_data(&mut header, format!("./{path}/"), io::empty())
            }
            Body::File(bytes) => {
                header.set_size(bytes.len() as u64);
                tar.append_data(&mut header, path, &bytes[..])
            }
            Body::Link(target) => {
                header.set_entry_type(tar::EntryType::Symlink);
                tar.append_link(&mut header, path, target)
            }
        }?;
    }
    tar.into_inner()?.finish()
}

fn control_files(contents: &Contents) -> Vec<(&'static str, u32, String)> {
    let (mut size, mut sums, mut conffiles) = (0, String::new(), String::new());
    for (path, entry) in &contents.entries {
        if let Body::File(bytes) = &entry.body {
            size += bytes.len().div_ceil(1024);
            sums += &format!(
                "{}  {}\n",
                hex::encode(Md5::digest(bytes)),
                path.trim_start_matches('/')
            );
        }
        if entry.is_config {
            conffiles += &format!("{path}\n");
        }
    }
    let relations = if contents.ours {
        format!("Provides: {MARKER}\nRecommends: mstflint\n")
    } else {
        String::new()
    };
    let control = format!(
        "Package: {}\nVersion: {}\nArchitecture: {}\nMaintainer: {AUTHORS}\nInstalled-Size: {size}\n{relations}\
         Section: net\nPriority: optional\nDescription: {SUMMARY}\n {}\n",
        paths::PACKAGE,
        contents.identity.version,
        contents.identity.architecture.name_in(Format::Deb),
        DESCRIPTION.replace('\n', "\n "),
    );
    let mut members = vec![
        ("control", PUBLIC, control),
        ("md5sums", PUBLIC, sums),
        ("conffiles", PUBLIC, conffiles),
    ];
    members.extend(
        contents
            .scripts
            .iter()
            .map(|(name, text)| (*name, EXECUTABLE, text.clone())),
    );
    members.retain(|(_, _, text)| !text.is_empty());
    members
}

pub fn build(contents: &Contents) -> io::Result<Vec<u8>> {
    // dpkg creates no parent directory by itself.
    let parents = contents
        .entries
        .keys()
        .flat_map(|path| Path::new(path).ancestors().skip(1).filter_map(Path::to_str));
    let mut members: BTreeMap<_, _> = parents.map(|dir| (dir, (EXECUTABLE, &Body::Dir))).collect();
    members.extend(
        contents
            .entries
            .iter()
            .map(|(path, entry)| (path.as_str(), (entry.mode, &entry.body))),
    );
    let data = tar_gz(contents.gzip_level, members)?;
    let control: Vec<_> = control_files(contents)
        .into_iter()
        .map(|(name, mode, text)| (name, mode, Body::File(text.into_bytes().into())))
        .collect();
    let control = tar_gz(
        9,
        control
            .iter()
            .map(|(name, mode, body)| (*name, (*mode, body))),
    )?;

    let mut ar = ar::Builder::new(Vec::new());
    for (name, bytes) in [
        ("debian-binary", &b"2.0\n"[..]),
        ("control.tar.gz", &control),
        ("data.tar.gz", &data),
    ] {
        let mut header = ar::Header::new(name.into(), bytes.len() as u64);
        header.set_mode(0o100644);
        header.set_mtime(BUILD_TIME.into());
        ar.append(&header, bytes)?;
    }
    ar.into_inner()
}

/// One file from the `control` or the `data` part.
fn member(path: &Path, part: &str, wanted: &str, limit: u64) -> io::Result<Vec<u8>> {
    let mut ar = ar::Archive::new(BufReader::new(File::open(path)?));
    while let Some(packed) = ar.next_entry().transpose()? {
        let name = String::from_utf8_lossy(packed.header().identifier()).into_owned();
        let unpacked: Box<dyn Read> = match name.strip_prefix(part) {
            Some(".tar") => Box::new(packed),
            Some(".tar.gz") => Box::new(GzDecoder::new(packed)),
            Some(".tar.xz") => Box::new(lzma_rust2::XzReader::new_mem_limit(
                packed,
                true,
                MAX_XZ_MEMORY_KIB,
            )),
            Some(".tar.zst") => {
                Box::new(ruzstd::decoding::StreamingDecoder::new(packed).map_err(io::Error::other)?)
            }
            _ => continue,
        };
        for entry in tar::Archive::new(unpacked).entries()? {
            let entry = entry?;
            if Path::new("/").join(entry.path()?) == Path::new("/").join(wanted) {
                return files::read_limited(entry, limit);
            }
        }
    }
    Err(io::Error::other(format!("it holds no file named {wanted}")))
}

pub fn extract(path: &Path, wanted: &str) -> io::Result<Vec<u8>> {
    member(path, "data", wanted, super::MAX_SIZE)
}

pub fn header(path: &Path) -> io::Result<Header> {
    let control =
        String::from_utf8_lossy(&member(path, "control", "control", MAX_CONTROL)?).into_owned();
    let field = |name: &str| {
        let found = control
            .lines()
            .filter_map(|line| line.split_once(':'))
            .find(|(key, _)| key.eq_ignore_ascii_case(name));
        found.map_or("", |(_, value)| value.trim()).to_owned()
    };
    Ok(Header {
        name: field("Package"),
        version: field("Version"),
        architecture: field("Architecture"),
        ours: field("Provides").contains(MARKER),
        installed_size: field("Installed-Size")
            .parse::<u64>()
            .unwrap_or_default()
            .saturating_mul(1024),
    })
}
