//! Carries out steps and watches gates. This is the part of the lifecycle that changes the
//! package, the units and the configuration. It may retry a step, but never chooses one.

mod backup;
mod executor;
mod gates;
mod package;
mod settings;
pub mod trial_unit;
mod unit;
pub mod update_timer;

pub use executor::{Executor, Finished};
pub use unit::require_restartable;
