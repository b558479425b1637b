//! Turns a request into a verified package. It may download, and writes only to the cache and
//! the trust file.

mod by_channel;
pub mod cache;
pub mod candidate;
