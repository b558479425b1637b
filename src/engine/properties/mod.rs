//! For tests only: what must hold on every host, tried on generated ones.

mod against_the_kernel;
mod generate;
mod of_every_host;
mod of_known_shapes;
