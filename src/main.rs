mod config;
mod engine;
mod host;
mod lifecycle;
mod package;
mod repo;
mod state;
mod sys;
mod types;
fn main() {}
