//! Builds an OCI image archive around the running program, without a container engine. It reads
//! /proc/self/exe, and writes the archive into the folder that it is given.
//!
//! The image has one layer, which holds the binary and its licence.

use super::contents::{BUILD_TIME, Body, SUMMARY};
use super::identity::Architecture;
use super::ours::LICENSE;
use super::tarball::Tarball;
use crate::host::distro::Format;
use crate::sys::files::{self, EXECUTABLE, PUBLIC};
use crate::sys::own_copy;
use crate::types::{Context, Result, Sha256, Version, paths};
use serde_json::{Value, json};
use std::io;
use std::path::Path;

const MEDIA_TYPES: &str = "application/vnd.oci.image";

pub struct Image {
    /// Such as `localhost/rdma-agent:2.1.0`.
    pub name: String,
    pub file_name: String,
    pub sha256: Sha256,
}

pub fn build_image(version: &Version, dir: &Path) -> Result<Image> {
    // A tag cannot hold a plus sign.
    let tag = version.number().to_string().replace('+', "_");
    let name = format!("localhost/{}:{tag}", paths::PACKAGE);
    // Images name processors as Debian does.
    let architecture = Architecture::of_this_program();
    let architecture = architecture.name_in(Format::Deb);
    let file_name = format!("{}-{tag}-{architecture}.tar", paths::PACKAGE);
    let bytes = layer(&own_copy::this_program()?)
        .and_then(|layer| archive(&name, architecture, &layer))
        .cannot(format_args!("build {file_name}"))?;
    files::write(dir.join(&file_name), PUBLIC, &bytes)?;
    Ok(Image {
        name,
        file_name,
        sha256: Sha256::of(&bytes),
    })
}

fn layer(binary: &[u8]) -> io::Result<Vec<u8>> {
    let mut tar = Tarball::new(Vec::new());
    for dir in ["licenses", "usr", "usr/bin"] {
        tar.add(dir, EXECUTABLE, &Body::Dir)?;
    }
    tar.add("licenses/LICENSE", PUBLIC, &Body::File(LICENSE.into()))?;
    tar.add(
        "licenses/third-party-notices.gz",
        PUBLIC,
        &Body::File(super::materials::NOTICES.into()),
    )?;
    tar.add(paths::BINARY, EXECUTABLE, &Body::File(binary.into()))?;
    tar.finish()
}

/// A file of the archive that others refer to by its hash.
struct Blob {
    path: String,
    descriptor: Value,
}

fn add_blob(tar: &mut Tarball<Vec<u8>>, kind: &str, bytes: &[u8]) -> io::Result<Blob> {
    let sha256 = Sha256::of(bytes);
    let path = format!("blobs/sha256/{sha256}");
    tar.add(&path, PUBLIC, &Body::File(bytes.into()))?;
    let descriptor = json!({
        "mediaType": format!("{MEDIA_TYPES}.{kind}"),
        "digest": format!("sha256:{sha256}"),
        "size": bytes.len(),
    });
    Ok(Blob { path, descriptor })
}

fn archive(name: &str, architecture: &str, layer: &[u8]) -> io::Result<Vec<u8>> {
    let mut tar = Tarball::new(Vec::new());
    for dir in ["blobs", "blobs/sha256"] {
        tar.add(dir, EXECUTABLE, &Body::Dir)?;
    }
    let layer = add_blob(&mut tar, "layer.v1.tar", layer)?;
    let config = json!({
        "created": jiff::Timestamp::constant(BUILD_TIME.into(), 0),
        "os": "linux",
        "architecture": architecture,
        "rootfs": { "type": "layers", "diff_ids": [layer.descriptor["digest"]] },
        "config": {
            "Entrypoint": [paths::BINARY],
            "Cmd": ["run", "--pod"],
            "Env": ["PATH=/usr/sbin:/usr/bin"],
            "Labels": { "org.opencontainers.image.description": SUMMARY },
        },
    });
    let config = add_blob(&mut tar, "config.v1+json", config.to_string().as_bytes())?;
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": format!("{MEDIA_TYPES}.manifest.v1+json"),
        "config": config.descriptor,
        "layers": [layer.descriptor],
    });
    let manifest = manifest.to_string();
    let mut manifest = add_blob(&mut tar, "manifest.v1+json", manifest.as_bytes())?.descriptor;
    manifest["annotations"] = json!({
        "io.containerd.image.name": name,
        "org.opencontainers.image.ref.name": name,
    });
    let index = json!({ "schemaVersion": 2, "manifests": [manifest] });
    // `docker load` reads this in place of the index.
    let for_docker = json!([{ "Config": config.path, "RepoTags": [name], "Layers": [layer.path] }]);
    for (path, content) in [
        ("index.json", index),
        ("manifest.json", for_docker),
        ("oci-layout", json!({ "imageLayoutVersion": "1.0.0" })),
    ] {
        let bytes = content.to_string().into_bytes();
        tar.add(path, PUBLIC, &Body::File(bytes.into()))?;
    }
    tar.finish()
}
