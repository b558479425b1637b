//! The cloud region: from the flag, then cloud-init, then the metadata service.

use super::cloud::{self, Cloud};
use crate::sys::{Root, http};
use crate::types::{Context, Error, Exit, Result};
use reqwest::Method;
use std::{fmt, str::FromStr, time::Duration};
use url::Url;

const DEADLINE: Duration = Duration::from_secs(2);

/// A name that is safe in any part of a URL.
#[derive(Debug, Clone, PartialEq)]
pub struct Region(String);

impl FromStr for Region {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_word =
            |word: &str| !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_alphanumeric());
        if text.len() <= 63 && text.split('-').all(is_word) {
            Ok(Self(text.to_ascii_lowercase()))
        } else {
            let start: String = text.chars().take(40).collect();
            Err(format!(
                "`{start}` is not a region name, which has only letters, digits and hyphens"
            ))
        }
    }
}

impl fmt::Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

crate::types::serde_as_text!(Region);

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

    pub fn offline(&self, root: &Root) -> Option<Region> {
        self.region
            .clone()
            .or_else(|| cloud::instance_data(root, "region")?.parse().ok())
    }

    /// May ask the metadata service, but never on an unidentified host.
    pub fn resolve(&self, root: &Root) -> Result<Region> {
        if let Some(region) = self.offline(root) {
            return Ok(region);
        }
        let clouds = match (self.cloud(root), &self.metadata_url) {
            (Some(cloud), _) => vec![cloud],
            (None, Some(_)) => clap::ValueEnum::value_variants().to_vec(),
            (None, None) => {
                return Err(Error::usage(
                    "the region is needed, and this host is on no cloud that can be identified",
                )
                .hint("pass --region NAME, or --cloud NAME to ask that cloud's metadata service"));
            }
        };
        let mut failure = None;
        for cloud in clouds {
            match Service::of(cloud)
                .region(self.metadata_url.as_ref())
                .cannot("learn the region")
            {
                Ok(region) => return Ok(region),
                Err(error) if error.exit == Exit::Temporary => {
                    return Err(error.hint("pass --region NAME"));
                }
                Err(error) => failure = failure.or(Some(error)),
            }
        }
        Err(failure
            .unwrap_or_else(|| Error::failed("cannot learn the region"))
            .hint("pass --region NAME"))
    }
}

struct Service {
    base: &'static str,
    path: &'static str,
    /// The token's header; its lifetime goes in the same name plus `-ttl-seconds`.
    token_header: Option<&'static str>,
    header: Option<(&'static str, &'static str)>,
    extract: fn(&str) -> Option<String>,
}

fn json_field(reply: &str, pointer: &str) -> Option<String> {
    serde_json::from_str::<serde_json::Value>(reply)
        .ok()?
        .pointer(pointer)?
        .as_str()
        .map(str::to_owned)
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
                extract: |zone| Some(zone.rsplit('/').next()?.rsplit_once('-')?.0.into()),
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

    fn region(&self, base: Option<&Url>) -> Result<Region> {
        let base = base.map_or(self.base, Url::as_str).trim_end_matches('/');
        let ask = |method, path: &str, headers: &[(&str, &str)]| {
            let url = Url::parse(&format!("{base}{path}")).cannot("form the metadata URL")?;
            http::ask_metadata(method, &url, headers, DEADLINE)
        };
        // Some instance types offer no tokens, and answer without one.
        let token = self.token_header.and_then(|name| {
            Some((
                name,
                ask(
                    Method::PUT,
                    "/latest/api/token",
                    &[(&format!("{name}-ttl-seconds"), "60")],
                )
                .ok()?,
            ))
        });
        let headers: Vec<_> = self
            .header
            .into_iter()
            .chain(token.as_ref().map(|(name, token)| (*name, token.as_str())))
            .collect();
        let reply = ask(Method::GET, self.path, &headers)?;
        (self.extract)(&reply)
            .ok_or_else(|| "the reply names no region".to_owned())
            .and_then(|name| name.parse())
            .map_err(Error::failed)
    }
}
