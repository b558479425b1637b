//! What a publisher does to a channel: release, pause and resume.

use super::channel::{Channel, ChannelName, find_channel};
use super::metadata::{channels_in, yanked_in};
use super::publish::{Publisher, Signing};
use super::signer::Signer;
use super::waves::Waves;
use crate::installer::package::Identity;
use crate::types::{Error, Result, VersionRequest, text};
use std::collections::BTreeSet;

impl Publisher<'_> {
    pub fn release(
        &self,
        name: &ChannelName,
        version: &VersionRequest,
        waves: Waves,
    ) -> Result<(Channel, Signing)> {
        version.require_exact()?;
        let (_lock, signer) = self.open()?;
        let packages = signer.published.packages();
        let Some(package) = packages
            .iter()
            .find(|package| version.matches(&package.version))
        else {
            let is_yanked = yanked_in(&signer.published.targets)
                .iter()
                .any(|yanked| version.matches(yanked));
            let cause = if is_yanked {
                "has been withdrawn from"
            } else {
                "is not in"
            };
            return Err(
                Error::failed(format!("{version} {cause} {}", self.dir.display()))
                    .hint("publish it with `rdma-agent repo add`"),
            );
        };
        let kind =
            |package: &Identity| format!("{} {}", package.architecture, package.format.name());
        let mut missing: BTreeSet<_> = packages.iter().map(kind).collect();
        missing.retain(|wanted| {
            !packages
                .iter()
                .any(|other| version.matches(&other.version) && kind(other) == *wanted)
        });
        if !missing.is_empty() {
            self.progress.warn(&format!(
                "{version} has no {}, so such hosts will not take it",
                text::join(missing, " and no ")
            ));
        }
        let channels = channels_in(&signer.published.targets);
        if !channels.is_empty() && find_channel(&channels, name).is_err() {
            let others = text::join(channels.iter().map(|channel| &channel.name), ", ");
            self.progress
                .warn(&format!("{name} is a new channel, beside {others}"));
        }
        let mut channel = find_channel(&channels, name).cloned().unwrap_or(Channel {
            name: name.clone(),
            releases: Vec::new(),
        });
        channel.release(package.version.number().clone(), waves, text::now());
        self.publish_channel(signer, channel)
    }

    /// `change` is `Channel::pause` or `Channel::resume`.
    pub fn change_channel(
        &self,
        name: &ChannelName,
        change: fn(&mut Channel, jiff::Timestamp) -> Result<()>,
    ) -> Result<(Channel, Signing)> {
        let (_lock, signer) = self.open()?;
        let mut channel = find_channel(&channels_in(&signer.published.targets), name)?.clone();
        change(&mut channel, text::now())?;
        self.publish_channel(signer, channel)
    }

    fn publish_channel(&self, mut signer: Signer, channel: Channel) -> Result<(Channel, Signing)> {
        signer.list_channel(&channel)?;
        signer.sign_targets()?;
        Ok((channel, self.finish(signer)?))
    }
}
