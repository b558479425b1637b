//! What a deb's control file or an rpm's header says about the package. This is plain data.

/// Our packages provide this name and the vendor's do not, whatever their versions.
pub const MARKER: &str = "rdma-agent-rs";

/// The fields as the package has them. None of them has been checked.
pub struct Header {
    pub name: String,
    pub version: String,
    pub architecture: String,
    /// Whether the package provides `MARKER`.
    pub ours: bool,
    /// In bytes.
    pub installed_size: u64,
}
