//! Finds the host's cloud region and machine type: from the flag, then from cloud-init, then from the cloud's
//! metadata service. The service is asked only if the cloud is known or its address was given.

use super::download::metadata_service;
use crate::host::cloud::{self, Cloud};
use crate::sys::Root;
use crate::types::{Context, Error, Exit, Result};
use reqwest::Method;
use std::{fmt, str::FromStr, time::Duration};
use url::Url;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
const TOKEN_PATH: &str = "/latest/api/token";
const MAX_DNS_LABEL: usize = 63;

/// A name that is safe in any part of a URL.
#[derive(Debug, Clone, PartialEq)]
pub struct Region(String);

impl FromStr for Region {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_word =
            |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric());
        if text.len() > MAX_DNS_LABEL || !text.split('-').all(is_word) {
            let start: String = text.chars().take(40).collect();
            return Err(format!(
                "`{start}` is not a region name, which has only letters, digits and hyphens"
            ));
        }
        Ok(Self(text.to_ascii_lowercase()))
    }
}

impl fmt::Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

crate::types::serde_as_text!(Region);

/// What the user said about the region, or about where to learn it.
#[derive(Debug, Clone, Default)]
pub struct RegionSources {
    pub region: Option<Region>,
    pub cloud: Option<Cloud>,
    pub metadata_url: Option<Url>,
}

impl RegionSources {
    pub fn cloud(&self, root: &Root) -> Option<Cloud> {
        self.cloud.or_else(|| Cloud::identify(root))
    }

    /// The region, if it is known without a request.
    pub fn offline(&self, root: &Root) -> Option<Region> {
        if self.region.is_some() {
            return self.region.clone();
        }
        cloud::instance_data(root, "region")?.parse().ok()
    }

    /// The region, from the metadata service if need be.
    pub fn resolve(&self, root: &Root) -> Result<Region> {
        if let Some(region) = self.offline(root) {
            return Ok(region);
        }
        let hint = "pass --region NAME";
        let mut first_failure = None;
        for cloud in self.clouds_to_ask(root)? {
            let answer = Service::of(cloud).region(self.metadata_url.as_ref());
            match answer.cannot("learn the region") {
                Ok(region) => return Ok(region),
                // Nothing answers there, so another cloud's question would fare no better.
                Err(error) if error.exit == Exit::Temporary => return Err(error.hint(hint)),
                Err(error) => first_failure = first_failure.or(Some(error)),
            }
        }
        let failure = first_failure.unwrap_or_else(|| Error::failed("cannot learn the region"));
        Err(failure.hint(hint))
    }

    /// The instance type, or else the product name. cloud-init records no type on GCE and Oracle,
    /// whose machines all have one product name, so their metadata service is asked.
    pub fn machine_type(&self, root: &Root) -> Result<Option<String>> {
        let (cloud, path) = match self.cloud(root) {
            _ if cloud::instance_type(root).is_some() => return Ok(cloud::machine_type(root)),
            Some(cloud @ Cloud::Gcp) => (cloud, "/computeMetadata/v1/instance/machine-type"),
            Some(cloud @ Cloud::Oci) => (cloud, "/opc/v2/instance/shape"),
            _ => return Ok(cloud::machine_type(root)),
        };
        let service = Service {
            path,
            ..Service::of(cloud)
        };
        let reply = service
            .ask(self.metadata_url.as_ref())
            .cannot("learn the machine type")?;
        // Google answers `projects/1/machineTypes/a3-ultragpu-8g`.
        Ok(reply
            .rsplit('/')
            .next()
            .filter(|name| !name.is_empty())
            .map(Into::into))
    }

    /// For a shell script: where to ask for the region, where to get a token, and the header for that.
    /// The clouds that answer otherwise all tell cloud-init their region.
    pub fn plain_question(&self) -> Option<[String; 3]> {
        let service = Service::of(self.cloud?);
        let base = self
            .metadata_url
            .as_ref()
            .map_or(service.base, Url::as_str)
            .trim_end_matches('/');
        Some([
            format!("{base}{}", service.path),
            format!("{base}{TOKEN_PATH}"),
            service.token_header?.into(),
        ])
    }

    /// With an address and no known cloud, each cloud's way of asking is tried at that address.
    fn clouds_to_ask(&self, root: &Root) -> Result<Vec<Cloud>> {
        if let Some(cloud) = self.cloud(root) {
            return Ok(vec![cloud]);
        }
        if self.metadata_url.is_some() {
            return Ok(clap::ValueEnum::value_variants().to_vec());
        }
        let message = "the region is needed, and this host is on no cloud that can be identified";
        Err(Error::usage(message)
            .hint("pass --region NAME, or --cloud NAME to ask that cloud's metadata service"))
    }
}

/// How to ask one cloud's metadata service for the region.
struct Service {
    base: &'static str,
    path: &'static str,
    /// The header that carries a session token, if the service uses them.
    token_header: Option<&'static str>,
    /// A header that the service requires on every request.
    header: Option<(&'static str, &'static str)>,
    /// Finds the region's name in the reply.
    extract: fn(&str) -> Option<String>,
}

fn json_field(reply: &str, pointer: &str) -> Option<String> {
    let document: serde_json::Value = serde_json::from_str(reply).ok()?;
    document.pointer(pointer)?.as_str().map(str::to_owned)
}

/// Google names the zone, as in `projects/1/zones/us-central1-a`.
fn region_of_zone(reply: &str) -> Option<String> {
    let zone = reply.rsplit('/').next()?;
    let (region, _letter) = zone.rsplit_once('-')?;
    Some(region.into())
}

impl Service {
    fn of(cloud: Cloud) -> Self {
        let plain = Self {
            base: "http://169.254.169.254",
            path: "",
            token_header: None,
            header: None,
            extract: |reply| Some(reply.into()),
        };
        match cloud {
            Cloud::Volcengine => Self {
                base: "http://100.96.0.96",
                path: "/latest/region_id",
                token_header: Some("X-volc-ecs-metadata-token"),
                ..plain
            },
            Cloud::Alibaba => Self {
                base: "http://100.100.100.200",
                path: "/latest/meta-data/region-id",
                token_header: Some("X-aliyun-ecs-metadata-token"),
                ..plain
            },
            Cloud::Aws => Self {
                path: "/latest/meta-data/placement/region",
                token_header: Some("X-aws-ec2-metadata-token"),
                ..plain
            },
            Cloud::Azure => Self {
                path: "/metadata/instance?api-version=2021-08-01",
                header: Some(("Metadata", "true")),
                extract: |reply| json_field(reply, "/compute/location"),
                ..plain
            },
            Cloud::Gcp => Self {
                path: "/computeMetadata/v1/instance/zone",
                header: Some(("Metadata-Flavor", "Google")),
                extract: region_of_zone,
                ..plain
            },
            Cloud::Oci => Self {
                path: "/opc/v2/instance/",
                header: Some(("Authorization", "Bearer Oracle")),
                extract: |reply| json_field(reply, "/canonicalRegionName"),
                ..plain
            },
        }
    }

    /// Asks the service at `address`, or at its usual one.
    fn ask(&self, address: Option<&Url>) -> Result<String> {
        let base = address.map_or(self.base, Url::as_str).trim_end_matches('/');
        let mut headers = Vec::from_iter(self.header);
        let token;
        // Some instance types offer no tokens, and answer without one.
        let mut outage = None;
        if let Some(name) = self.token_header {
            match request_token(base, name) {
                Ok(issued) => {
                    token = issued;
                    headers.push((name, &token));
                }
                Err(error) => outage = Some(error).filter(|error| error.exit == Exit::Temporary),
            }
        }
        // A service that was too busy to give a token refuses the question for want of one.
        ask(Method::GET, base, self.path, &headers).map_err(|error| outage.unwrap_or(error))
    }

    fn region(&self, address: Option<&Url>) -> Result<Region> {
        let reply = self.ask(address)?;
        let Some(name) = (self.extract)(&reply) else {
            return Err(Error::failed("the reply names no region"));
        };
        name.parse().map_err(Error::failed)
    }
}

fn request_token(base: &str, token_header: &str) -> Result<String> {
    let lifetime_header = format!("{token_header}-ttl-seconds");
    let headers = [(lifetime_header.as_str(), "60")];
    ask(Method::PUT, base, TOKEN_PATH, &headers)
}

fn ask(method: Method, base: &str, path: &str, headers: &[(&str, &str)]) -> Result<String> {
    let url = Url::parse(&format!("{base}{path}")).cannot("form the metadata URL")?;
    metadata_service::ask(method, &url, headers, REQUEST_TIMEOUT)
}
