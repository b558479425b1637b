//! Looks at the host before and after a change, and waits for what needs time to come back.

use super::generations::{Generation, NOTHING};
use super::health::{Cause, Health, Regression, regressions};
use crate::agent::config::Config;
use crate::agent::engine::{Options, pass, rails};
use crate::agent::packets::{Path, PathOutcome, Peer, Proof, Rail};
use crate::sys::Root;
use crate::types::{Error, Result, text};
use std::time::{Duration, Instant};

/// The kernel asks a gateway three times, a second apart.
const PATIENCE: Duration = Duration::from_secs(4);
/// A new MTU or PFC mask makes a real link train again.
const LINK_PATIENCE: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(250);
const FAULTS_NAMED: usize = 3;

pub struct Gate<'a> {
    /// The new one.
    pub config: Config,
    pub before: Health,
    /// Those that `--verify` has named.
    peers: Option<&'a [Peer]>,
}

fn rejection(worse: Vec<Regression>) -> Error {
    let sentences = Vec::from_iter(worse.into_iter().map(|one| one.sentence));
    Error::failed(text::join_first(&sentences, FAULTS_NAMED, "; "))
}

impl<'a> Gate<'a> {
    /// One that has seen nothing of the host yet.
    pub fn blind(config: Config, peers: Option<&'a [Peer]>) -> Self {
        Self {
            config,
            before: Health::default(),
            peers,
        }
    }

    /// Looks at the host before any write. Its pings are yet to be sent.
    pub fn new(old: Option<&Config>, config: Config, peers: Option<&'a [Peer]>) -> Result<Self> {
        // A rail that only the new configuration manages may work by the host's own routes, or be dead.
        let (unconfigured, mut gate) = (config.with_same_nics(&[])?, Self::blind(config, peers));
        let mut as_it_is = gate.look(&unconfigured)?;
        gate.before = match old {
            Some(old) => gate.look(old)?.with_further_rails(as_it_is),
            // Nobody has asked for the defaults, so one that cannot be written spoils no install.
            None if gate.config.text.is_empty() => as_it_is,
            None => {
                // NICs can appear late at a first boot.
                let faults = &mut as_it_is.faults;
                faults.retain(|fault| !matches!(fault.cause, Cause::Unwritten(_)));
                as_it_is
            }
        };
        Ok(gate)
    }

    pub fn between(old: &Generation, new: Config, peers: Option<&'a [Peer]>) -> Result<Self> {
        let old = (old.number != NOTHING).then(|| old.config());
        Self::new(old.transpose()?.as_ref(), new, peers)
    }

    fn look(&self, config: &Config) -> Result<Health> {
        let options = Options {
            ask_gateways: true,
            may_create_folders: true,
            ..Options::default()
        };
        let mut health = Health::of(&pass::look(&Root::live(), config, options)?.outcomes);
        health.pings = self.plan_pings(config)?;
        Ok(health)
    }

    pub fn plan_pings(&self, config: &Config) -> Result<Proof> {
        if !self.config.file.verify.gateways && self.peers.is_none() {
            return Ok(Proof::default());
        }
        let mut rails = rails(config)?;
        // A change that drops a gateway must not thereby drop the test of its MTU.
        for rail in rails.iter_mut().filter(|rail| rail.gateways.is_empty()) {
            let is_same = |old: &&Rail| old.nic == rail.nic && !old.gateways.is_empty();
            if let Some(old) = self.before.pings.rails.iter().find(is_same) {
                rail.gateways.clone_from(&old.gateways);
            }
        }
        Ok(Proof::plan(rails, self.peers.unwrap_or_default()))
    }

    /// The error says what got worse. `again` repairs what a link has lost meanwhile, and looks anew.
    pub fn judge(
        &self,
        first: Health,
        mut again: impl FnMut() -> Result<Health>,
    ) -> Result<Health> {
        let (started, mut after) = (Instant::now(), first);
        loop {
            let worse = regressions(&self.before, &after);
            if worse.is_empty() {
                // A link that has only just come up may lose its first packets.
                let first = self.judge_pings(after.clone());
                return first.or_else(|_| self.judge_pings(after));
            }
            let patience = |one: &Regression| match one.cause {
                Cause::Link => LINK_PATIENCE,
                _ => PATIENCE,
            };
            // A write that was refused or undone would only do its harm again.
            let is_refused = |one: &Regression| matches!(one.cause, Cause::Refused(_));
            let is_late = worse.iter().all(|one| started.elapsed() >= patience(one));
            if is_late || worse.iter().any(is_refused) {
                return Err(rejection(worse));
            }
            std::thread::sleep(POLL);
            after = again()?;
        }
    }

    pub fn judge_pings(&self, mut after: Health) -> Result<Health> {
        after.pings = self.plan_pings(&self.config)?.run();
        match regressions(&self.before, &after) {
            worse if worse.is_empty() => Ok(after),
            worse => Err(rejection(worse)),
        }
    }

    /// What the pings have shown. A test that could not be made is never called passed.
    pub fn note(&self, Health { pings, .. }: &Health) -> Option<String> {
        let is_untested = |rail: &&Rail| {
            let is_mute = |path: &Path| path.is_silent() || path.outcome == PathOutcome::Untried;
            let mut own = pings.paths.iter().filter(|path| path.nic == rail.nic);
            !rail.addresses.is_empty() && own.all(is_mute)
        };
        let untested = pings.rails.iter().filter(is_untested);
        let nics = text::join(untested.map(|rail| &rail.nic), ", ");
        if nics.is_empty() {
            let passed = "The pings of --verify found no path worse than before.";
            return self.peers.map(|_| passed.into());
        }
        Some(format!(
            "Full-size packets were not tested on {nics}: nothing there answers a ping."
        ))
    }
}
