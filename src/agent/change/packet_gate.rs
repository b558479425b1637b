//! The gate of `config apply --verify`: it pings before and after, and asks what got worse.

use super::trial::rejection;
use crate::agent::config::Config;
use crate::agent::engine::rails::rails;
use crate::agent::packets::{Peer, Proof, worse};
use crate::types::{Error, Result};

pub struct PacketGate<'a> {
    peers: &'a [Peer],
    before: Proof,
}

impl<'a> PacketGate<'a> {
    pub fn look_before(old: &Config, new: &Config, peers: &'a [Peer]) -> Result<Self> {
        if peers.is_empty() && Proof::plan(rails(new)?, peers).paths.is_empty() {
            return Err(
                Error::usage("nothing was changed, because no rail has a gateway to ping")
                    .hint("name peers on the rails, as in --verify=10.1.0.9,10.2.0.9"),
            );
        }
        let before = Proof::plan(rails(old)?, peers).run();
        Ok(Self { peers, before })
    }

    fn what_got_worse(&self, new: &Config) -> Result<Vec<String>> {
        let after = Proof::plan(rails(new)?, self.peers).run();
        if after.paths.is_empty() {
            return Ok(vec![
                "no rail has a gateway or a route to a peer that was named".into(),
            ]);
        }
        Ok(worse::what_got_worse(&self.before, &after))
    }

    /// The error says what got worse.
    pub fn judge(&self, new: &Config) -> Result<()> {
        if self.what_got_worse(new)?.is_empty() {
            return Ok(());
        }
        // A link that has only just come up may lose its first packets, so it gets a second try.
        let worse = self.what_got_worse(new)?;
        if worse.is_empty() {
            return Ok(());
        }
        Err(rejection(&worse))
    }
}
