//! One binary that is the installer, the agent that it installs, and the operator's tool.
//! Modules import only from those below them in docs/architecture.md.

mod cli;
mod config;
mod doctor;
mod engine;
mod fleet;
mod host;
mod lifecycle;
mod package;
mod port;
mod repo;
mod state;
mod storage;
mod sys;
mod topology;
mod types;

fn main() -> std::process::ExitCode {
    (cli::main() as u8).into()
}
