//! Speaks netlink to the kernel, with one file for each kind of object.
//!
//! The calls block. A pass is a few dozen small requests, which an async runtime would only slow.

pub mod dcb;
pub mod events;
pub mod fec;
pub mod link;
pub mod neighbour;
pub mod nexthop;
pub mod rdma;
mod request;
pub mod route;
pub mod rule;
pub mod saved;
