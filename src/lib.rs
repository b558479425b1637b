//! One binary that is the installer, the agent that it installs, and the operator's tool.
//! A module imports only from those that docs/architecture.md lists below it.
//!
//! The command line is the interface. Nothing that this library exports is promised to stay.

mod agent;
mod cli;
mod diagnose;
mod fleet;
pub mod fuzz;
mod host;
mod installer;
mod script_import;
mod sys;
mod types;

pub use cli::main;
