//! Keeps the host's network settings right.
//!
//! A pass observes the host into a `Snapshot`, plans with a pure function, executes the plan's
//! writes, and verifies them by observing and planning again. `access` holds what is particular
//! to each kernel interface and vendor's tool. docs/architecture.md has the picture.

mod access;
mod back_off;
pub mod capture;
pub mod change;
pub mod check;
mod checkpoint;
mod device;
mod execute;
pub mod job_environment;
mod memory;
mod observe;
pub mod old_installer;
mod options;
mod originals;
mod pass;
mod plan;
#[cfg(test)]
mod properties;
mod rails;
mod report;
mod restore;
mod safety_net;
pub mod service;
#[cfg(test)]
mod simulate;
mod snapshot;
mod survey;
#[cfg(test)]
mod testing;
mod verify;
mod write;

pub use checkpoint::Checkpoint;
pub use options::{Lane, Options, VendorTools};
pub use pass::{apply, preview};
pub use rails::rails;
pub use report::{Action, Item, Published, Report};
pub use restore::{planned_restore, restore};
pub use survey::{PortUse, Survey, remember_management};
