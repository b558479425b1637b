//! A channel: what its publisher can do to it, and what it gives a host. This module is pure.

use super::waves::Waves;
use crate::types::{Error, Result, Sha256, text};
use jiff::Timestamp;
use semver::Version;
use serde::{Deserialize, Serialize};
use std::time::Duration;
use std::{fmt, str::FromStr};

const RELEASES_KEPT: usize = 10;
const LONGEST_NAME: usize = 64;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct ChannelName(String);

impl ChannelName {
    /// Earlier releases take this for neither a package nor a configuration.
    pub(super) fn file_name(&self) -> String {
        format!("channel-{self}.json")
    }
}

impl FromStr for ChannelName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim().to_ascii_lowercase();
        let is_plain = name.starts_with(|first: char| first.is_ascii_alphanumeric())
            && name
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
        if !is_plain || name.len() > LONGEST_NAME {
            return Err(format!(
                "a channel's name has up to {LONGEST_NAME} letters, digits, dots and dashes, such as `stable`"
            ));
        }
        Ok(Self(name))
    }
}

impl fmt::Display for ChannelName {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(&self.0)
    }
}

crate::types::serde_as_text!(ChannelName);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rollout {
    pub version: Version,
    pub waves: Waves,
    /// The waves count from here. Resuming moves it by the length of the pause.
    pub start: Timestamp,
    /// No further host takes a paused release, and those that have it keep it.
    pub paused_at: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Channel {
    pub name: ChannelName,
    /// The latest comes last.
    pub releases: Vec<Rollout>,
}

/// Why a host stays where it is for now.
#[derive(Debug, Clone, PartialEq)]
pub struct Wait {
    pub reason: String,
    pub until: Option<Timestamp>,
}

/// The host that looks at a channel.
pub struct Follower<'a> {
    pub identity: &'a str,
    /// `None` on a new host, and on one that must leave its version.
    pub installed: Option<&'a Version>,
    /// Why the host cannot take a version, if it cannot.
    pub obstacle: &'a dyn Fn(&Version) -> Option<String>,
}

#[derive(Debug, PartialEq)]
pub struct Turn {
    /// `None` if the channel gives this host nothing other than what it has.
    pub version: Option<Version>,
    pub wait: Option<Wait>,
}

impl Rollout {
    fn waves_are_over(&self, at: Timestamp) -> bool {
        let elapsed = Duration::try_from(at.duration_since(self.start)).unwrap_or_default();
        self.waves
            .length()
            .is_some_and(|length| length.0 <= elapsed)
    }

    pub fn has_reached_all(&self, now: Timestamp) -> bool {
        self.paused_at.is_none() && self.waves_are_over(now)
    }
}

impl Channel {
    pub fn release(&mut self, version: Version, waves: Waves, now: Timestamp) {
        let latest = self.releases.last_mut();
        // Running the same command again must neither start the waves anew nor lift a pause.
        if latest
            .as_ref()
            .is_some_and(|latest| latest.version == version && latest.waves == waves)
        {
            return;
        }
        if let Some(overtaken) = latest.filter(|latest| !latest.has_reached_all(now)) {
            overtaken.paused_at.get_or_insert(now);
        }
        self.releases.retain(|release| release.version != version);
        self.releases.push(Rollout {
            version,
            waves,
            start: now,
            paused_at: None,
        });
        // The release that new hosts get, and that a yank goes back to, must not age out.
        if self.releases.len() > RELEASES_KEPT {
            let fallback = self.releases[..RELEASES_KEPT]
                .iter()
                .rposition(|release| release.has_reached_all(now));
            self.releases.remove(usize::from(fallback == Some(0)));
        }
    }

    fn latest_mut(&mut self) -> Result<&mut Rollout> {
        let error = Error::failed(format!("every release of {} has been withdrawn", self.name));
        self.releases
            .last_mut()
            .ok_or(error.hint("give it one with `rdma-agent repo release`"))
    }

    pub fn pause(&mut self, now: Timestamp) -> Result<()> {
        self.latest_mut()?.paused_at.get_or_insert(now);
        Ok(())
    }

    pub fn resume(&mut self, now: Timestamp) -> Result<()> {
        let latest = self.latest_mut()?;
        if let Some(paused_at) = latest.paused_at.take() {
            latest.start = latest
                .start
                .saturating_add(now.duration_since(paused_at))
                .unwrap_or(now);
        }
        Ok(())
    }

    fn wait_for(&self, release: &Rollout, identity: &str, now: Timestamp) -> Option<Wait> {
        let version = &release.version;
        let endless = |reason| {
            Some(Wait {
                reason,
                until: None,
            })
        };
        if release.paused_at.is_some() {
            return endless(format!("{version} is paused"));
        }
        let seed = Sha256::of(format!("{}\n{version}\n{identity}", self.name));
        let Some(delay) = release.waves.delay_for(seed) else {
            return endless(format!("no wave of {version} has this host yet"));
        };
        let turn = release
            .start
            .saturating_add(delay.0)
            .unwrap_or(Timestamp::MAX);
        // The first wave does not depend on the publisher's clock and the host's agreeing.
        (!delay.0.is_zero() && now < turn).then(|| Wait {
            reason: format!("its turn for {version} comes at {turn}"),
            until: Some(turn),
        })
    }

    pub fn turn_of(&self, host: &Follower, now: Timestamp) -> Turn {
        let mut wait = None;
        for release in self.releases.iter().rev() {
            if host.installed == Some(&release.version) {
                return Turn {
                    version: None,
                    wait,
                };
            }
            let obstacle = (host.obstacle)(&release.version).map(|reason| Wait {
                reason,
                until: None,
            });
            match obstacle.or_else(|| self.wait_for(release, host.identity, now)) {
                Some(found) => wait = wait.or(Some(found)),
                None => {
                    return Turn {
                        version: Some(release.version.clone()),
                        wait,
                    };
                }
            }
        }
        // Having no agent, or a withdrawn one, is worse than being early.
        let usable = || {
            self.releases.iter().filter(|release| {
                host.installed.is_none() && (host.obstacle)(&release.version).is_none()
            })
        };
        let proven =
            usable().rfind(|release| release.waves_are_over(release.paused_at.unwrap_or(now)));
        match proven.or(usable().find(|release| release.paused_at.is_none())) {
            Some(release) => self.turn_on(&release.version, host, now),
            None => Turn {
                version: None,
                wait,
            },
        }
    }

    fn turn_on(&self, version: &Version, host: &Follower, now: Timestamp) -> Turn {
        let wait = self
            .turn_of(
                &Follower {
                    installed: Some(version),
                    ..*host
                },
                now,
            )
            .wait;
        Turn {
            version: Some(version.clone()),
            wait,
        }
    }

    pub fn has(&self, version: &Version) -> bool {
        self.releases
            .iter()
            .any(|release| release.version == *version)
    }
}

pub fn find_channel<'a>(channels: &'a [Channel], name: &ChannelName) -> Result<&'a Channel> {
    channels
        .iter()
        .find(|channel| channel.name == *name)
        .ok_or_else(|| {
            let hint = match text::join(channels.iter().map(|channel| &channel.name), ", ") {
                none if none.is_empty() => {
                    "its publisher makes one with `rdma-agent repo release`".into()
                }
                names => format!("it has {names}"),
            };
            Error::failed(format!("the repository has no channel `{name}`")).hint(hint)
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hour(number: i64) -> Timestamp {
        Timestamp::from_second(1_800_000_000 + number * 3600).unwrap()
    }

    fn version(minor: u64) -> Version {
        Version::new(2, minor, 0)
    }

    /// 2.1.0 has reached everyone, and 2.2.0 begins at hour 0.
    fn channel() -> Channel {
        let mut channel = Channel {
            name: "stable".parse().unwrap(),
            releases: Vec::new(),
        };
        channel.release(version(1), Waves::default(), hour(-9));
        channel.release(
            version(2),
            "1%,10%@4h,50%@1d,100%@2d".parse().unwrap(),
            hour(0),
        );
        channel
    }

    fn turn(channel: &Channel, host: u32, installed: Option<u64>, at: i64) -> Turn {
        let (identity, installed) = (format!("gpu{host}"), installed.map(version));
        let host = Follower {
            identity: &identity,
            installed: installed.as_ref(),
            obstacle: &|_| None,
        };
        channel.turn_of(&host, hour(at))
    }

    fn takers(channel: &Channel, hosts: u32, at: i64) -> Vec<u32> {
        let latest = channel.releases.last().map(|latest| latest.version.clone());
        (0..hosts)
            .filter(|host| turn(channel, *host, None, at).version == latest)
            .collect()
    }

    #[test]
    fn each_wave_gets_its_share_of_100_000_hosts() {
        for (at, wanted) in [(3, 1_000), (4, 10_000), (24, 50_000), (48, 100_000)] {
            let found = takers(&channel(), 100_000, at).len();
            assert!(
                found.abs_diff(wanted) * 20 <= wanted,
                "{found} at hour {at}"
            );
        }
    }

    #[test]
    fn other_hosts_go_first_in_the_next_release() {
        let (first, mut next) = (takers(&channel(), 5000, 4), channel());
        next.release(version(3), "10%".parse().unwrap(), hour(0));
        let again = takers(&next, 5000, 0)
            .into_iter()
            .filter(|host| first.contains(host));
        assert!(again.count() < first.len() / 5);
    }

    #[test]
    fn a_pause_moves_no_host_and_uses_up_no_time() {
        let mut paused = channel();
        paused.pause(hour(5)).unwrap();
        assert_eq!(takers(&paused, 2000, 99), [0; 0]);
        assert_eq!(
            turn(&paused, 0, Some(2), 99),
            Turn {
                version: None,
                wait: None
            }
        );
        paused.resume(hour(105)).unwrap();
        for at in [5, 23, 24] {
            assert_eq!(
                takers(&paused, 2000, at + 100),
                takers(&channel(), 2000, at)
            );
        }
    }

    #[test]
    fn a_host_is_told_the_moment_at_which_its_wait_ends() {
        for host in 0..500 {
            let Some(wait) = turn(&channel(), host, Some(1), 0).wait else {
                continue;
            };
            let at = wait.until.unwrap().duration_since(hour(0)).as_hours();
            assert_eq!(turn(&channel(), host, Some(1), at - 1).version, None);
            assert_eq!(
                turn(&channel(), host, Some(1), at).version,
                Some(version(2))
            );
        }
    }

    #[test]
    fn releases_that_never_finish_keep_the_one_that_new_hosts_get() {
        let mut channel = channel();
        for minor in 3..30 {
            channel.release(version(minor), "0.0001%".parse().unwrap(), hour(1));
        }
        assert_eq!(channel.releases.len(), RELEASES_KEPT);
        assert_eq!(turn(&channel, 0, None, 999).version, Some(version(1)));
    }

    #[test]
    fn a_release_that_has_reached_all_stays_the_last_resort_when_it_is_paused() {
        let mut channel = channel();
        channel.releases.pop();
        channel.pause(hour(0)).unwrap();
        channel.release(version(3), "0.0001%".parse().unwrap(), hour(1));
        assert_eq!(turn(&channel, 0, None, 2).version, Some(version(1)));
        assert_eq!(turn(&channel, 0, Some(0), 2).version, None);
    }

    #[test]
    fn only_a_host_with_nothing_is_early_for_a_first_release() {
        let mut channel = channel();
        channel.releases.remove(0);
        assert_eq!(takers(&channel, 100, 0).len(), 100);
        assert!((0..100).any(|host| turn(&channel, host, Some(1), 0).version.is_none()));
    }
}
