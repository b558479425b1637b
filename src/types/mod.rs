//! Words that every layer shares: errors, validated values, paths and progress.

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
mod version;

pub use digest::Sha256;
pub use duration::Span;
pub use error::{Context, Error, Exit, Result, causes};
pub use finding::Finding;
pub use pci_address::PciAddress;
pub use progress::Progress;
pub use ranged::{Dscp, Priority, Ranged};
pub use status::Status;
pub use version::{Version, VersionRequest};

/// Stores a type as the text that its `Display` and `FromStr` use.
macro_rules! serde_as_text {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(
                &self,
                serializer: S,
            ) -> std::result::Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }
        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(
                deserializer: D,
            ) -> std::result::Result<Self, D::Error> {
                String::deserialize(deserializer)?
                    .parse()
                    .map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use serde_as_text;
