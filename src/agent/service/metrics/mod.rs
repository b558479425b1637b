//! What the Prometheus textfile holds. The publisher writes it.

mod counters;
mod pause_storms;
mod prometheus;
mod textfile;

pub use textfile::{Metrics, ReadExpiries, RepositoryExpiry};
