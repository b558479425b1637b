//! What a transaction sets out to do. This module holds data only.
//!
//! The journal stores the intent and never the steps, so that another release can finish the
//! work. A new kind of transaction is a variant here, with its arm in `plan::plan_for`, in each
//! function of `endings`, and where `transaction::resume` reads the journal.

use super::journal::{RestorePoint, Transaction};

#[derive(Debug, Clone)]
pub enum Intent {
    Package(Transaction),
}

impl Intent {
    pub fn restore_point(&self) -> Option<&RestorePoint> {
        match self {
            Self::Package(transaction) => transaction.from.as_ref(),
        }
    }

    /// Whether the revert steps lead back to an earlier state that was working.
    pub fn can_go_back(&self) -> bool {
        match self {
            Self::Package(transaction) => transaction.from.is_some(),
        }
    }

    /// The reason, once the change is given up and only its revert is left to do.
    pub fn going_back(&self) -> Option<&str> {
        match self {
            Self::Package(transaction) => transaction.going_back.as_deref(),
        }
    }

    pub fn give_up(&mut self, reason: &str) {
        match self {
            Self::Package(transaction) => transaction.going_back = Some(reason.into()),
        }
    }

    /// Adds what the plan's preparing steps have saved.
    pub fn add(&mut self, saved: &Saved) {
        match self {
            Self::Package(transaction) => {
                transaction.from = saved.restore_point.clone();
                transaction.checkpoint = saved.checkpoint.clone();
            }
        }
    }
}

/// What the preparing steps save, and the revert steps put back.
#[derive(Debug, Clone, Default)]
pub struct Saved {
    pub restore_point: Option<RestorePoint>,
    /// An `engine::Checkpoint`, as the journal stores it.
    pub checkpoint: Option<serde_json::Value>,
}

impl Saved {
    pub fn in_intent(intent: &Intent) -> Self {
        match intent {
            Intent::Package(transaction) => Self {
                restore_point: transaction.from.clone(),
                checkpoint: transaction.checkpoint.clone(),
            },
        }
    }
}
