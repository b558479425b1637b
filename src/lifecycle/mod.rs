//! Installing, upgrading, migrating, rolling back and removing the agent's package.

mod backup;
mod cache;
mod candidate;
mod health;
mod install;
mod migrate;
mod outcome;
mod placement;
mod rollback;
mod service;
mod session;
pub mod source;
mod status;
mod transaction;
mod uninstall;
mod vendor;

pub use health::Health;
pub use install::{Request, install};
pub use migrate::Migration;
pub use outcome::Outcome;
pub use rollback::rollback;
pub use session::{Options, manager_of_host};
pub use status::status;
pub use uninstall::{Removal, uninstall};
