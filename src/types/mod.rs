//! The types that every layer shares: errors, validated values, paths and progress.
//! Nothing here touches the host, except that `text::now` reads the clock.

mod digest;
mod duration;
mod error;
mod finding;
pub mod paths;
mod pci_address;
mod progress;
mod ranged;
mod status;
pub mod text;
mod text_form;
mod version;
pub mod yaml;

pub use digest::{SHORT_DIGEST, Sha256};
pub use duration::Span;
pub use error::{Context, Error, Exit, Result, causes};
pub use finding::Finding;
pub use pci_address::PciAddress;
pub use progress::Progress;
pub use ranged::{Dscp, Priority, Ranged, dscp_of, priorities_in, usual_priority};
pub use status::Status;
pub(crate) use text_form::serde_as_text;
pub use version::{Version, VersionRequest};
