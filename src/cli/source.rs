//! The groups of flags that say where packages come from, which several commands share. It reads
//! the file of `--trust`, and nothing else.

use crate::host::cloud::Cloud;
use crate::host::distro::Format;
use crate::installer::download::http;
use crate::installer::region::{Region, RegionSources};
use crate::installer::repo::source::Flags;
use crate::installer::repo::{Anchor, Location};
use crate::types::{Result, Sha256, Span};
use std::path::PathBuf;
use url::Url;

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
#[command(next_help_heading = "Source")]
pub struct SourceArgs {
    /// A signed repository: http, https or a directory. Repeat it for mirrors. After an install from
    /// it, later commands use it by default
    #[arg(long, value_name = "URL")]
    repo: Vec<Location>,
    /// A repository in one file, from `repo bundle`
    #[arg(long, value_name = "FILE", conflicts_with = "repo")]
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
    /// Also trust this certificate authority for https (PEM)
    #[arg(long, value_name = "FILE")]
    ca_cert: Option<PathBuf>,
    /// Download through this proxy [default: https_proxy, http_proxy and no_proxy]
    #[arg(long, value_name = "URL")]
    proxy: Option<String>,
    /// How long to keep trying a source that is down
    #[arg(long, value_name = "DURATION", default_value = "30s")]
    retry_for: Span,
}

impl SourceArgs {
    pub fn into_flags(self) -> Result<Flags> {
        let anchor = match &self.trust {
            Some(path) => Some(Anchor::read(path)?),
            None => self.trust_sha256.map(Anchor::Hash),
        };
        Ok(Flags {
            anchor,
            mirrors: self.repo,
            bundle: self.bundle,
            package: None,
            replace_trust: self.replace_trust,
            region: self.region.into(),
            http: http::HttpOptions {
                proxy: self.proxy,
                ca_cert: self.ca_cert,
            },
            retry_for: self.retry_for,
        })
    }
}
