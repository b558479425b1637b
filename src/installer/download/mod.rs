//! HTTP, retries and the least speed. It knows nothing of repositories or signatures.

pub mod credentials;
pub mod http;
pub mod metadata_service;
pub mod pace;
mod proxy;
pub mod retry;
pub mod runtime;
mod tls;
