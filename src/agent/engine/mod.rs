//! Keeps the host's network settings right.
//!
//! A pass observes the host into a `Snapshot`, plans with a pure function, executes the plan's
//! writes, and verifies them by observing and planning again. `access` holds what is particular
//! to each kernel interface and vendor's tool. docs/architecture.md has the picture.

pub mod access;
pub(super) mod back_off;
pub mod capture;
pub(super) mod checkpoint;
mod device;
mod execute;
pub(super) mod memory;
mod observe;
pub(super) mod options;
mod originals;
pub(super) mod pass;
pub(super) mod plan;
pub(super) mod rails;
pub(super) mod report;
mod restore;
mod safety_net;
mod snapshot;
mod survey;
#[cfg(test)]
mod tests;
mod verify;
mod write;

pub use checkpoint::Checkpoint;
pub use options::{Lane, Options, VendorTools};
pub use pass::{apply, preview};
pub use rails::rails;
pub use report::{Action, Item, Published, Report};
pub use restore::{planned_restore, restore};
pub use survey::{PortUse, Survey, remember_management};
