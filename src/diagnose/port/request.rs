//! What the operator asks to pause, and the record that a pause starts with. This module is data.

use crate::agent::pauses::{Pause, PausedPort, Sender};
use crate::types::{Span, text};

pub struct PauseRequest {
    pub target: String,
    /// With a switch as the target, which of its ports.
    pub switch_port: Option<u8>,
    pub sender: Sender,
    pub duration: Option<Span>,
}

pub fn new_pause(target: &str, aliases: Vec<String>, place: PausedPort) -> Pause {
    Pause {
        id: format!("p{:08x}", fastrand::u32(..)),
        target: target.into(),
        aliases,
        place,
        since: text::now(),
        until: None,
    }
}
