//! The service, which makes a pass on every relevant event, and a slow periodic one for what has
//! no event. It writes settings, and files under /run and /var.

mod configuration;
mod event_loop;
mod gateway_watch;
mod metrics;
mod pod;
mod reporter;
mod tool_lane;
mod turn;

pub use event_loop::run;
pub use metrics::prometheus;
pub use turn::RunsIn;
