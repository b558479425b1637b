//! Changes the configuration as a transaction, which commits or is taken back whole.
//!
//! A command and the service use the same `gate` and the same record, generations.json. Whoever
//! writes that record holds the configuration's lock. While a command's change is pending, the
//! service only follows it.

mod after_boot;
mod command;
mod edit;
mod file;
mod gate;
pub mod generations;
mod going_back;
mod guard;
mod packet_gate;
mod record;
mod trial;

pub(super) use after_boot::{Judgement, Patience, judge};
pub use command::{Changed, Terms, apply, confirm, refuse_while_pending, revert};
pub(super) use edit::{Choice, choose};
pub use guard::guard;
pub(super) use record::last_good;
pub use record::{file_or_last_good, generations};
