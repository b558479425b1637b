//! Writes the user data that installs the agent on a new host. It only reads the repository's folder.

use super::channel::{ChannelName, find_channel};
use super::location::Location;
use super::metadata::{MAX_METADATA, channels_in};
use super::publish::{best_binaries, preference};
use super::published::PublishedRepository;
use super::{ConfigName, signed_config};
use crate::installer::download::http::HttpOptions;
use crate::installer::region::RegionSources;
use crate::sys::files;
use crate::types::{Error, Result, Sha256, Version, paths, text};
use std::path::{Path, PathBuf};

const SCRIPT: &str = include_str!("../../../packaging/first-boot.sh");
const END_OF_SCRIPT: &str = "END_OF_FIRST_BOOT";

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    CloudConfig,
    Sh,
}

pub struct FirstBoot {
    pub mirrors: Vec<Location>,
    pub channel: Option<ChannelName>,
    /// The name of a published configuration, which may hold `{machine}`.
    pub config: Option<String>,
    pub region: RegionSources,
    /// Its paths are the host's.
    pub http: HttpOptions,
    /// Further arguments of `install`.
    pub arguments: Vec<String>,
}

fn path_text(path: &Option<PathBuf>) -> Option<String> {
    path.as_ref().map(|path| path.display().to_string())
}

impl FirstBoot {
    /// The installer stays the same for as long as the user data lives, so it is one that has proved itself.
    fn installers(&self, published: &PublishedRepository) -> Result<Vec<String>> {
        let channels = channels_in(&published.targets);
        let channel = self
            .channel
            .as_ref()
            .map(|name| find_channel(&channels, name))
            .transpose()?;
        let is_proven = |version: &Version| {
            let mut releases = channel.iter().flat_map(|channel| &channel.releases);
            releases.any(|release| {
                release.version == *version.number() && release.has_reached_all(text::now())
            })
        };
        let mut binaries = best_binaries(published, |version| {
            (
                !version.is_before(2, 2),
                is_proven(version),
                preference(version),
            )
        });
        binaries.retain(|binary| !binary.version.is_before(2, 2));
        if binaries.is_empty() {
            return Err(Error::failed(
                "first boot needs an installer of 2.2.0 or later, and the repository has none",
            )
            .hint("run `rdma-agent package`, and publish the result with `rdma-agent repo add`"));
        }
        Ok(binaries.into_iter().map(|binary| binary.path).collect())
    }

    /// The flags that say how to reach the mirrors.
    fn access(&self) -> [(&'static str, Option<String>); 7] {
        [
            (
                "region",
                self.region.region.as_ref().map(ToString::to_string),
            ),
            ("cloud", self.region.cloud.map(text::name_of)),
            (
                "metadata-url",
                self.region.metadata_url.as_ref().map(ToString::to_string),
            ),
            ("ca-cert", path_text(&self.http.ca_cert)),
            ("client-cert", path_text(&self.http.credentials.client_cert)),
            ("client-key", path_text(&self.http.credentials.client_key)),
            (
                "credential-helper",
                path_text(&self.http.credentials.credential_helper),
            ),
        ]
    }

    fn script(&self, dir: &Path) -> Result<String> {
        let files = [
            &self.http.ca_cert,
            &self.http.credentials.client_cert,
            &self.http.credentials.client_key,
        ];
        if let Some(path) = files.into_iter().flatten().find(|path| path.is_relative()) {
            return Err(
                Error::usage(format!("{} is a relative path", path.display()))
                    .hint("give the path that the file has on the new host"),
            );
        }
        let published = PublishedRepository::open(dir)?;
        let root = files::read(
            published.metadata_file(&format!("{}.root.json", published.root.version)),
            MAX_METADATA,
        )?;
        let mut arguments = vec![format!("--trust-sha256={}", Sha256::of(root))];
        // A new host has no jobs, and its image may have any version.
        arguments
            .extend(["--allow-downgrade", "--accept-changes", "--retry-for=5s"].map(Into::into));
        arguments.extend(self.channel.iter().map(|name| format!("--channel={name}")));
        arguments.extend(
            self.access()
                .into_iter()
                .filter_map(|(name, value)| Some(format!("--{name}={}", value?))),
        );
        if let Some(name) = &self.config {
            let names = Vec::from_iter(
                published
                    .files()
                    .keys()
                    .filter_map(|file| ConfigName::from_file_name(file)),
            );
            signed_config::require_published(name, &Vec::from_iter(&names))?;
            arguments.push(format!("--config=repo:{name}"));
        }
        arguments.extend(self.arguments.clone());

        let mirrors = self
            .mirrors
            .iter()
            .map(|mirror| mirror.for_curl(&self.http.credentials))
            .collect::<Result<Vec<_>>>()?;
        let [region_url, token_url, token_header] =
            self.region.plain_question().unwrap_or_default();
        let [region, _, _, ca_cert, client_cert, client_key, helper] =
            self.access().map(|(_, value)| Vec::from_iter(value));
        let values = [
            ("mirrors", mirrors),
            ("binaries", self.installers(&published)?),
            ("region", region),
            ("region_url", vec![region_url]),
            ("token_url", vec![token_url]),
            ("token_header", vec![token_header]),
            ("ca_cert", ca_cert),
            ("client_cert", client_cert),
            ("client_key", client_key),
            ("helper", helper),
            ("proxy", Vec::from_iter(self.http.proxy.clone())),
        ];
        // Only a line break could end the YAML block or the here-document.
        let breaks_line = |text: &String| {
            text.contains(|letter: char| {
                letter.is_control() || "\u{2028}\u{2029}\u{feff}\u{fffe}\u{ffff}".contains(letter)
            })
        };
        if values
            .iter()
            .flat_map(|(_, lines)| lines)
            .chain(&arguments)
            .any(breaks_line)
        {
            return Err(
                Error::usage("a value holds a control character").hint("give each on one line")
            );
        }
        let mut lines = Vec::new();
        for (name, value) in values
            .into_iter()
            .filter(|(_, value)| !value.concat().is_empty())
        {
            lines.push(format!(
                "{name}={}",
                text::join(value.iter().map(|line| text::shell_word(line)), "'\n'")
            ));
        }
        lines.push(format!(
            "set -- {}",
            text::join(arguments.iter().map(|word| text::shell_word(word)), " ")
        ));
        Ok(SCRIPT.replacen("# VALUES", &lines.join("\n"), 1))
    }

    pub fn user_data(&self, dir: &Path, format: Format) -> Result<String> {
        let (script, path, folder) = (self.script(dir)?, paths::FIRST_BOOT, paths::STATE_DIR);
        let indented = text::join(
            script.lines().map(|line| {
                if line.is_empty() {
                    String::new()
                } else {
                    format!("      {line}")
                }
            }),
            "\n",
        );
        Ok(match format {
            Format::CloudConfig => format!(
                "#cloud-config\nwrite_files:\n  - path: {path}\n    permissions: \"0600\"\n    content: |\n{indented}\nruncmd:\n  - [sh, {path}]\n"
            ),
            Format::Sh => format!(
                "#!/bin/sh\nset -e\numask 022\nmkdir -p {folder}\ninstall -m 600 /dev/null {path}\ncat >{path} <<'{END_OF_SCRIPT}'\n{script}{END_OF_SCRIPT}\nexec sh {path}\n"
            ),
        })
    }
}
