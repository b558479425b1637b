//! Tools for a person who is looking for a fault. Only `doctor --fix` and `port` change the host.

pub mod doctor;
pub mod explain;
pub mod job_variables;
pub mod port;
pub mod storage;
