//! What must hold after a change for it to count. This module reads and writes nothing;
//! `execute::gates` watches the host.

use crate::types::Span;

#[derive(Debug, Clone, PartialEq)]
pub enum Gate {
    /// The service, if it was started, keeps one process for this long.
    ServiceStaysUp(Span),
    /// The checker passed before the change, and passes again within this time.
    CheckStillPasses(Span),
}
