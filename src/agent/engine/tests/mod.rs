//! What must hold on every host, tried on generated ones, and the hosts that unit tests start from.

mod against_the_kernel;
pub mod examples;
mod generate;
mod of_every_host;
mod of_known_shapes;
pub mod simulate;
