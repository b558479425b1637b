//! What the Prometheus textfile holds. The reporter writes it.

mod counters;
mod pause_storms;
pub mod prometheus;
mod textfile;

pub use textfile::{InstallerMetrics, Metrics};
