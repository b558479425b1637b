//! Looks at the host before and after a change, and waits for what needs time to come back.

use super::health::{Cause, Health, Regression, regressions};
use crate::agent::config::Config;
use crate::agent::engine::options::Options;
use crate::agent::engine::{pass, rails};
use crate::agent::packets::{PathOutcome, Peer, Proof};
use crate::sys::Root;
use crate::types::{Error, Result, text};
use std::time::{Duration, Instant};

/// The kernel asks a gateway three times, a second apart.
const PATIENCE: Duration = Duration::from_secs(4);
/// A new MTU or PFC mask makes a real link train again.
const LINK_PATIENCE: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(250);
const FAULTS_NAMED: usize = 3;

/// The pings that judge a change to `new`, with nothing sent yet. `peers` is what `--verify` has named.
pub fn pings(of: &Config, new: &Config, peers: Option<&[Peer]>) -> Result<Proof> {
    if !new.file.verify.gateways && peers.is_none() {
        return Ok(Proof::default());
    }
    Ok(Proof::plan(rails(of)?, peers.unwrap_or_default()))
}

/// The host before any write, with the pings yet to be sent. `old` is `None` before the first configuration.
pub fn baseline(old: Option<&Config>, new: &Config, peers: Option<&[Peer]>) -> Result<Health> {
    let look = |config| -> Result<Health> {
        let options = Options {
            ask_gateways: true,
            may_create_folders: true,
            ..Options::default()
        };
        let outcomes = pass::look(&Root::live(), config, options)?.outcomes;
        Ok(Health {
            pings: pings(config, new, peers)?,
            ..Health::of(&outcomes)
        })
    };
    // A rail that only the new configuration manages may work by the host's own routes, or be dead.
    let unconfigured = new.with_same_nics(&[])?;
    let mut as_it_is = look(&unconfigured)?;
    let Some(old) = old else {
        // NICs can appear late at a first boot.
        as_it_is
            .faults
            .retain(|fault| !matches!(fault.cause, Cause::Unwritten(_)));
        return Ok(as_it_is);
    };
    let mut before = look(old)?;
    before.faults.extend(
        as_it_is
            .faults
            .into_iter()
            .filter(|fault| fault.cause == Cause::Link),
    );
    before.faults.append(&mut before.deferred);
    before.answering.extend(as_it_is.answering);
    as_it_is
        .pings
        .paths
        .retain(|path| before.pings.paths.iter().all(|known| known.nic != path.nic));
    before.pings.paths.extend(as_it_is.pings.paths);
    before.pings.rails.extend(as_it_is.pings.rails);
    Ok(before)
}

pub struct Gate<'a> {
    pub before: Health,
    pub peers: Option<&'a [Peer]>,
}

fn require_none(worse: &[Regression]) -> Result<()> {
    if worse.is_empty() {
        return Ok(());
    }
    let sentences = Vec::from_iter(worse.iter().map(|one| one.sentence.clone()));
    Err(Error::failed(text::join_first(
        &sentences,
        FAULTS_NAMED,
        "; ",
    )))
}

impl Gate<'_> {
    /// The error says what got worse. `pass_again` repairs what a link has lost meanwhile, and looks again.
    pub fn judge(
        &self,
        new: &Config,
        mut after: Health,
        mut pass_again: impl FnMut() -> Result<Health>,
    ) -> Result<Health> {
        let started = Instant::now();
        loop {
            let worse = regressions(&self.before, &after);
            let has = |cause: fn(&Cause) -> bool| worse.iter().any(|one| cause(&one.cause));
            let patience = if has(|cause| *cause == Cause::Link) {
                LINK_PATIENCE
            } else {
                PATIENCE
            };
            // A write that was refused or undone would only do its harm again.
            if worse.is_empty()
                || has(|cause| matches!(cause, Cause::Refused(_)))
                || started.elapsed() >= patience
            {
                require_none(&worse)?;
                break;
            }
            std::thread::sleep(POLL);
            after = pass_again()?;
        }
        after.pings = self.ping(new)?;
        // A link that has only just come up may lose its first packets.
        if !regressions(&self.before, &after).is_empty() {
            after.pings = self.ping(new)?;
        }
        require_none(&regressions(&self.before, &after)).map(|()| after)
    }

    fn ping(&self, new: &Config) -> Result<Proof> {
        if !new.file.verify.gateways && self.peers.is_none() {
            return Ok(Proof::default());
        }
        let mut rails = rails(new)?;
        // A change that drops a gateway must not thereby drop the test of its MTU.
        for old in self
            .before
            .pings
            .rails
            .iter()
            .filter(|old| !old.gateways.is_empty())
        {
            if let Some(rail) = rails
                .iter_mut()
                .find(|rail| rail.nic == old.nic && rail.gateways.is_empty())
            {
                rail.gateways.clone_from(&old.gateways);
            }
        }
        Ok(Proof::plan(rails, self.peers.unwrap_or_default()).run())
    }

    /// What the pings have shown. A test that could not be made is never called passed.
    pub fn note(&self, after: &Health) -> Option<String> {
        let mut untested = Vec::new();
        for rail in after
            .pings
            .rails
            .iter()
            .filter(|rail| !rail.addresses.is_empty())
        {
            let mut own = after.pings.paths.iter().filter(|path| path.nic == rail.nic);
            if own.all(|path| path.is_silent() || path.outcome == PathOutcome::Untried) {
                untested.push(&rail.nic);
            }
        }
        if untested.is_empty() {
            return self
                .peers
                .map(|_| "The pings of --verify found no path worse than before.".into());
        }
        Some(format!(
            "Full-size packets were not tested on {}: nothing there answers a ping.",
            text::join(untested, ", ")
        ))
    }
}
