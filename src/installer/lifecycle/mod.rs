//! Installs, upgrades, migrates, rolls back and removes the agent's package.
//!
//! Each command goes through these modules in turn:
//!
//! 1. `observe` reads the host into a `HostState`.
//! 2. `resolve` turns the request into a verified package, and `rehearsal` asks that for its plan.
//! 3. `plan` computes a `Plan` from those values. A dry run stops here.
//! 4. `transaction` journals what the plan sets out to do, has `execute` run its steps and gates, and then
//!    commits or reverts. `watcher` then holds the new release's trial.

pub mod configure;
mod endings;
mod execute;
mod follow;
mod following;
mod gate;
mod health;
mod host_state;
mod install;
pub mod journal;
mod metrics;
mod observe;
mod outcome;
mod plan;
mod rehearsal;
mod request;
mod resolve;
mod rollback;
mod session;
mod status;
mod step;
#[cfg(test)]
mod tests;
mod transaction;
mod trial;
mod uninstall;
mod unit_state;
mod vendor;
mod watcher;

pub use follow::unfollow;
pub use health::Health;
pub use install::install;
pub use metrics::metrics;
pub use outcome::CommandResult;
pub use plan::Migration;
pub use request::{
    Choices, Command, Data, InstallRequest, Removal, RollbackRequest, Settings, Yanked,
};
pub use rollback::rollback;
pub use session::{CommandOptions, manager_of_host};
pub use status::status;
pub use uninstall::uninstall;
pub use watcher::watch;
