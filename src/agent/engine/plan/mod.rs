//! Decides what to write, from a `Snapshot` and a configuration.
//!
//! Everything here is pure: it reads no file, asks no kernel and has no clock. A test holds it
//! to that.

mod decision;
mod deferral;
mod management;
mod nic;
mod planner;
mod qos;
mod routing;
mod selection;
mod setting;
mod settings;
mod unnumbered;

#[cfg(test)]
pub use decision::Expectation;
pub use decision::{Change, Decision, Detail, UNMATCHED, Verdict};
pub use deferral::may_disrupt;
pub use management::{Management, default_route_has_moved};
pub use nic::{Nic, Port};
pub use planner::{Plan, capture, plan};
pub use routing::gateway::choose as choose_gateways;
pub use routing::layout::{assignments, gateways};
pub use routing::leftovers::{clearing, records};
pub use routing::shared::{SharedRoutes, shared_tables};
pub use routing::slots::TableRange;
pub use selection::Selection;
pub use settings::algorithm::programmable_slot;
pub use settings::dcqcn::{dcqcn_enable_files, dcqcn_parameters, dcqcn_priorities};
pub use settings::gateway::answer;
pub use settings::inventory::missing_rails;
pub use unnumbered::{reached_through_rails, shared_address_holder};
