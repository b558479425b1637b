//! Tells people and programs what a pass found.
//!
//! It writes the history and the congestion log, and no setting. The service writes the status
//! file, whose content is made here.

pub mod congestion_log;
mod flapping;
pub mod history;
mod item;
mod status_file;
mod summary;

pub use item::{Action, Item};
pub use status_file::Published;
pub use summary::Report;
pub(in crate::agent) use summary::WatchedGateway;
