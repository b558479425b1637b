//! The one way in which a configuration reaches the host, by command, reload, boot or package.
//!
//! `machine` decides, `runner` carries out its effects, `gate` judges, `way_back` says what to put back,
//! and `writer` writes the NICs. Whoever proposes a change holds the configuration's lock and makes the
//! writes. The service only follows the record.

mod command;
mod file;
mod gate;
pub mod generations;
pub mod health;
mod in_force;
mod machine;
mod propose;
mod record;
mod reload;
mod runner;
#[cfg(test)]
mod tests;
mod undo;
mod way_back;
mod writer;

pub use command::{apply, confirm, refuse_while_pending, return_to, revert, take_back};
pub use file::{is_private, keep_edit, write_first};
pub use gate::Gate;
pub use in_force::{FileState, InForce};
pub use record::{Stamp, clock, load as generations, stamp};
pub use reload::{guard, judge, note_edit, reload, start_service};
pub use runner::{Changed, Request};
