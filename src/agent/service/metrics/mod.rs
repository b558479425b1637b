//! What the Prometheus textfile holds. The reporter writes it.

mod counters;
mod pause_storms;
mod prometheus;
mod textfile;

pub use textfile::{Metrics, ReadExpiries, RepositoryExpiry};
