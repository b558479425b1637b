//! The groups of flags that say where packages come from, which several commands share. It reads
//! the files of `--trust` and `--repo-file`, and nothing else.

use crate::host::cloud::Cloud;
use crate::host::distro::Format;
use crate::installer::download::credentials::Credentials;
use crate::installer::download::http;
use crate::installer::region::{Region, RegionSources};
use crate::installer::repo::source::Flags;
use crate::installer::repo::{Anchor, Location};
use crate::sys::{files, process};
use crate::types::Error;
use crate::types::{Result, Sha256, Span};
use std::path::Path;
use std::path::PathBuf;
use url::Url;

const MAX_MIRRORS_FILE: u64 = 1 << 20;

#[derive(clap::Args)]
pub struct FormatArg {
    /// The host's package format, where it cannot be detected
    #[arg(long, value_name = "FORMAT")]
    pub package_format: Option<Format>,
}

#[derive(clap::Args)]
pub struct RegionArgs {
    /// The value for {region} in a repository's URL [default: from cloud-init, then the cloud's
    /// metadata service]
    #[arg(long, value_name = "NAME")]
    region: Option<Region>,
    /// The cloud whose metadata service to ask, where it cannot be identified offline
    #[arg(long, value_name = "NAME", ignore_case = true)]
    cloud: Option<Cloud>,
    /// The metadata service's address, instead of the cloud's usual one
    #[arg(long, value_name = "URL")]
    metadata_url: Option<Url>,
}

impl From<RegionArgs> for RegionSources {
    fn from(args: RegionArgs) -> Self {
        Self {
            region: args.region,
            cloud: args.cloud,
            metadata_url: args.metadata_url,
        }
    }
}

#[derive(clap::Args)]
pub struct AccessArgs {
    /// Also trust this certificate authority for https (PEM)
    #[arg(long, value_name = "FILE")]
    ca_cert: Option<PathBuf>,
    /// Show this certificate to the mirrors (PEM)
    #[arg(long, value_name = "FILE")]
    client_cert: Option<PathBuf>,
    /// Its private key [default: in the certificate's file]
    #[arg(long, value_name = "FILE", requires = "client_cert")]
    client_key: Option<PathBuf>,
    /// A program that is given a mirror's https://HOST, and prints a token for it
    #[arg(long, value_name = "PROGRAM")]
    credential_helper: Option<PathBuf>,
    /// Download through this proxy [default: https_proxy, http_proxy and no_proxy]
    #[arg(long, value_name = "URL")]
    proxy: Option<String>,
}

impl AccessArgs {
    pub fn as_typed(&self) -> http::HttpOptions {
        http::HttpOptions {
            proxy: self.proxy.clone(),
            ca_cert: self.ca_cert.clone(),
            credentials: Credentials {
                client_cert: self.client_cert.clone(),
                client_key: self.client_key.clone(),
                credential_helper: self.credential_helper.clone(),
            },
        }
    }

    /// With absolute paths, since a later command may start in another folder and with another PATH.
    pub fn for_this_host(mut self) -> http::HttpOptions {
        self.credential_helper = self
            .credential_helper
            .map(|helper| process::find(&helper).unwrap_or(helper));
        let paths = [
            &mut self.ca_cert,
            &mut self.client_cert,
            &mut self.client_key,
            &mut self.credential_helper,
        ];
        for path in paths.into_iter().flatten() {
            *path = std::path::absolute(&path).unwrap_or(path.clone());
        }
        self.as_typed()
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Source")]
pub struct SourceArgs {
    /// A signed repository: http, https or a directory. Repeat it for mirrors. After an install from
    /// it, later commands use it by default
    #[arg(long, value_name = "URL")]
    repo: Vec<Location>,
    /// The same from a file, one on each line, for addresses that other users must not see
    #[arg(long, value_name = "FILE", conflicts_with = "repo")]
    repo_file: Option<PathBuf>,
    /// A repository in one file, from `repo bundle`
    #[arg(long, value_name = "FILE", conflicts_with_all = ["repo", "repo_file"])]
    bundle: Option<PathBuf>,
    /// The file that names the repository's signing keys, such as its metadata/1.root.json
    #[arg(long, value_name = "FILE", group = "anchor")]
    trust: Option<PathBuf>,
    /// Instead of --trust: the SHA-256 of that file, which is then fetched from the repository
    #[arg(long, value_name = "HEX", group = "anchor")]
    trust_sha256: Option<Sha256>,
    /// Stop trusting this host's present repository keys, and trust those of --trust or --trust-sha256
    #[arg(long, requires = "anchor")]
    replace_trust: bool,
    #[command(flatten)]
    region: RegionArgs,
    #[command(flatten)]
    access: AccessArgs,
    /// How long to keep trying a source that is down
    #[arg(long, value_name = "DURATION", default_value = "30s")]
    retry_for: Span,
}

fn mirrors_in(path: &Path) -> Result<Vec<Location>> {
    let text = files::read_text(path, MAX_MIRRORS_FILE)?;
    let lines = text
        .split(['\n', '\r'])
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with('#'));
    let parse = |line: &str| match line.contains("://") || line.starts_with('/') {
        true => line.parse(),
        false => Err("a line is neither a URL nor an absolute path".to_owned()),
    };
    let mirrors = lines.map(parse).collect::<Result<Vec<_>, _>>();
    let mirrors = mirrors.and_then(|found| {
        if found.is_empty() {
            Err("it names no mirror".into())
        } else {
            Ok(found)
        }
    });
    mirrors.map_err(|cause| {
        Error::usage(format!("{}: {cause}", path.display())).hint("write one address on each line")
    })
}

impl SourceArgs {
    pub fn into_flags(self) -> Result<Flags> {
        let anchor = match &self.trust {
            Some(path) => Some(Anchor::read(path)?),
            None => self.trust_sha256.map(Anchor::Hash),
        };
        Ok(Flags {
            anchor,
            mirrors: self
                .repo_file
                .as_deref()
                .map_or(Ok(self.repo), mirrors_in)?,
            bundle: self.bundle,
            package: None,
            replace_trust: self.replace_trust,
            region: self.region.into(),
            http: self.access.for_this_host(),
            retry_for: self.retry_for,
            keeps_targets: false,
        })
    }
}
