//! Keeps the host's network settings right.
//!
//! A pass observes the host into a `Snapshot`, plans with a pure function, executes the plan's
//! writes, and verifies them by observing and planning again. `access` holds what is particular
//! to each kernel interface and vendor's tool. docs/architecture.md has the picture.

pub mod access;
pub(super) mod back_off;
pub mod capture;
mod device;
pub(super) mod execute;
pub(super) mod memory;
mod observe;
pub(super) mod options;
mod overwritten;
pub(super) mod pass;
pub(super) mod plan;
pub(super) mod rails;
pub(super) mod report;
mod safety_net;
mod snapshot;
mod survey;
#[cfg(test)]
mod tests;
mod undo;
pub(super) mod undo_log;
pub(super) mod verify;
mod write;

pub use options::{Options, VendorTools};
pub use pass::{apply, preview};
pub use rails::rails;
pub use report::{Action, Item, Published, Report};
pub use survey::{PortUse, Survey, remember_management};
pub use undo::{planned_restore, remove_rules_that_give_way, restore};

pub(super) use overwritten::{Key, Overwritten, originals, plan_undo};
pub(super) use {options::Lane, undo::Undo, verify::Outcome};
