//! One binary that is the installer, the agent that it installs, and the operator's tool.
//! A module imports only from those that docs/architecture.md lists below it.

mod cli;
mod config;
mod doctor;
mod engine;
mod fleet;
mod host;
mod lifecycle;
mod package;
mod packets;
mod port;
mod repo;
mod state;
mod storage;
mod sys;
mod topology;
mod types;

use std::process::ExitCode;

fn main() -> ExitCode {
    ExitCode::from(cli::main() as u8)
}
