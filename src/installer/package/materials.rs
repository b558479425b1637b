//! The bill of materials, as build.rs has worked it out.

const CRATES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/crates.zlib"));

/// Where syft and cargo-audit look for the list of crates.
#[used]
#[expect(
    unsafe_code,
    reason = "the section holds only data, and nothing else has its name"
)]
#[unsafe(link_section = ".dep-v0")]
static CRATES_SECTION: [u8; CRATES.len()] =
    *include_bytes!(concat!(env!("OUT_DIR"), "/crates.zlib"));

/// The licence notices of those crates, gzipped.
pub static NOTICES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/notices.gz"));
