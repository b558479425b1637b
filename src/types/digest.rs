//! SHA-256 hashes, which are written as 64 hexadecimal digits.

use sha2::Digest;
use std::{fmt, io, str::FromStr};

/// How many digits of a digest a table shows.
pub const SHORT_DIGEST: usize = 12;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Sha256(pub [u8; 32]);

impl Sha256 {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(sha2::Sha256::digest(bytes).into())
    }

    pub fn of_reader(reader: impl io::Read) -> io::Result<Self> {
        let mut hasher = sha2::Sha256::new();
        let mut buffered = io::BufReader::with_capacity(1 << 16, reader);
        io::copy(&mut buffered, &mut hasher)?;
        Ok(Self(hasher.finalize().into()))
    }
}

impl FromStr for Sha256 {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        hex::FromHex::from_hex(text.trim())
            .map(Self)
            .map_err(|_| "a SHA-256 hash is 64 hexadecimal digits, as sha256sum prints it".into())
    }
}

impl fmt::Display for Sha256 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

super::serde_as_text!(Sha256);
