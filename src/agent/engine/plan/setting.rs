//! What each file in `settings` provides, and what it is given. This module is pure.

use super::decision::Decision;
use super::nic::Nic;
use super::routing::layout::Layouts;
use super::selection::Selection;
use crate::agent::config::Config;
use crate::agent::engine::memory::{BootMemory, Memory};
use crate::agent::engine::options::Lane;
use crate::agent::engine::snapshot::Snapshot;
use serde_json::Value;

#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub snapshot: &'a Snapshot,
    pub config: &'a Config,
    pub selection: &'a Selection,
    /// The routing of each NIC, which only the kernel lane works out.
    pub layouts: &'a Layouts,
    pub this_boot: &'a BootMemory,
}

/// Configuration keys and their values.
#[derive(Debug, Default, PartialEq)]
pub struct Captured(pub Vec<(String, Value)>);

impl Captured {
    pub fn set(&mut self, key: &str, value: impl serde::Serialize) {
        self.0
            .push((key.into(), serde_json::to_value(value).unwrap_or_default()));
    }
}

pub trait Setting: Sync {
    fn lane(&self) -> Lane {
        Lane::Kernel
    }

    /// Decides what is host-wide, or needs all the NICs at once.
    fn plan_host(&self, _input: Input) -> Vec<Decision> {
        Vec::new()
    }

    /// Decides for one managed NIC.
    fn plan_nic(&self, _input: Input, _nic: &Nic) -> Vec<Decision> {
        Vec::new()
    }

    /// Adds what later passes must know.
    fn remember(&self, _input: Input, _memory: &mut Memory) {}

    /// Adds the keys that reproduce the NIC's live state, without the driver's defaults.
    fn capture(&self, _snapshot: &Snapshot, _config: &Config, _nic: &Nic, _keys: &mut Captured) {}
}
