//! Reads the host into the plain values of `host_state`. It asks the package manager, systemd,
//! the checker and the engine, and changes nothing.

pub mod faults;
pub mod host;
pub mod migration;
pub mod package;
pub mod removal;
