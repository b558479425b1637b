//! Keeps the host's settings right: observe, compare, write the difference, read it back.

pub mod capture;
pub mod check;
mod congestion_log;
mod fights;
mod firmware;
mod item;
pub mod job_environment;
pub mod management;
mod memory;
mod metrics;
mod nic;
mod originals;
mod pass;
mod report;
mod selection;
pub mod service;
mod settings;
mod suspects;
mod write;

pub use item::{Action, Item};
pub use nic::Nic;
pub use originals::{planned_restore, restore};
pub use pass::{Options, Survey, apply, plan};
pub use report::{Published, Report};
