//! The settings of one host: what they should be, making them so, and keeping them so.

pub mod change;
pub mod check;
mod clone;
pub mod config;
pub mod engine;
pub mod flaps;
pub mod history;
pub mod packets;
pub mod pauses;
pub mod restarts;
pub mod service;
pub mod topology;
