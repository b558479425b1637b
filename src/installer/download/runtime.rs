//! The one async runtime. Async code stays in `download` and `repo`, behind `block_on`.

use crate::types::{Error, Result};
use std::sync::OnceLock;
use tokio::runtime::{self, Runtime};

/// Runs async work to its end on this thread.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    // The process has one runtime, since a pooled connection belongs to the one that opened it.
    static RUNTIME: OnceLock<std::io::Result<Runtime>> = OnceLock::new();
    match RUNTIME.get_or_init(|| runtime::Builder::new_current_thread().enable_all().build()) {
        Ok(runtime) => runtime.block_on(work),
        Err(error) => Err(Error::failed(format!(
            "cannot start the network runtime: {error}"
        ))),
    }
}
