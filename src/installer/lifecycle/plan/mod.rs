//! Decides what each lifecycle command does. Everything here is a function from values to a
//! `Plan`: it reads no file, starts no process and looks at no clock.

pub mod install;
mod migrate;
pub mod rollback;
pub mod same_version;
mod switch;
pub mod uninstall;
mod value;

pub use switch::plan_for;
pub use value::{Migration, Plan};
