//! Tells people and programs what a pass found.
//!
//! It writes the history and the congestion log, and no setting. The service writes the status
//! file and the metrics file, whose content is made here.

pub mod congestion_log;
mod counter_metrics;
pub mod history;
mod item;
pub mod metrics;
mod pause_storms;
mod prometheus;
mod status_file;
mod summary;

pub use item::{Action, Item};
pub use status_file::Published;
pub use summary::Report;
pub(super) use summary::WatchedGateway;
