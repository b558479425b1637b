//! Works out each NIC's routing table and source rules. This module is pure.
//!
//! A source rule sends traffic from a NIC's address to that NIC's table, so that it leaves by that
//! NIC. The table must not take away a destination that the host reaches in some other way.

pub mod capture;
pub mod gateway;
pub mod layout;
pub mod leftovers;
mod routes;
mod rules;
pub mod shared;
pub mod slots;
