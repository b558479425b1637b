//! The name under which a configuration is published, and the name of its file. It does no I/O.
//!
//! A name is often a machine type, and so may hold spaces, slashes or anything else that a vendor
//! likes. The file is named `config-NAME.toml`, with each such byte written as `~` and two
//! hexadecimal digits. That needs no escaping in a path or a URL, and release 2.0.0 takes it for
//! neither a package nor a binary.

use crate::types::text;
use serde::Serialize;
use std::{fmt, str::FromStr};

const PREFIX: &str = "config-";
const SUFFIX: &str = ".toml";
const ESCAPE: char = '~';

/// Leaves room for the hash in front, within the 255 bytes that a file name may have.
const MAX_FILE_NAME: usize = 170;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct ConfigName(String);

impl ConfigName {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(super) fn file_name(&self) -> String {
        let mut escaped = String::new();
        for byte in self.0.bytes() {
            if byte.is_ascii_alphanumeric() || b"._-".contains(&byte) {
                escaped.push(byte.into());
            } else {
                escaped += &format!("{ESCAPE}{byte:02X}");
            }
        }
        format!("{PREFIX}{escaped}{SUFFIX}")
    }

    pub(super) fn from_file_name(file_name: &str) -> Option<Self> {
        let escaped = file_name.strip_prefix(PREFIX)?.strip_suffix(SUFFIX)?;
        let mut parts = escaped.split(ESCAPE);
        let mut bytes = Vec::from(parts.next()?);
        for part in parts {
            let (digits, rest) = part.split_at_checked(2)?;
            bytes.extend(hex::decode(digits).ok()?);
            bytes.extend(rest.bytes());
        }
        let name: Self = String::from_utf8(bytes).ok()?.parse().ok()?;
        // With one spelling for each name, no two files can claim the same name.
        if name.file_name() != file_name {
            return None;
        }
        Some(name)
    }
}

impl FromStr for ConfigName {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        if name.is_empty() || name.trim() != name {
            return Err("a name may not be empty, or start or end with a space".into());
        }
        if text::printable(name) != name {
            return Err("a name may not hold control characters".into());
        }
        if name.contains("{machine}") {
            return Err("hosts fill in {machine}, so name the machine type itself".into());
        }
        let name = Self(name.into());
        if name.file_name().len() > MAX_FILE_NAME {
            return Err("the name is too long".into());
        }
        Ok(name)
    }
}

impl fmt::Display for ConfigName {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::installer::repo::names::version_of;

    #[test]
    fn spaces_and_slashes_stay_out_of_the_file_name() {
        let name: ConfigName = "../DL380 Gen10/G~".parse().unwrap();
        assert_eq!(name.file_name(), "config-..~2FDL380~20Gen10~2FG~7E.toml");
    }

    #[test]
    fn a_name_has_one_spelling() {
        for other in ["config-~61.toml", "config-a b.toml", "config-a~2.toml"] {
            assert_eq!(ConfigName::from_file_name(other), None, "{other}");
        }
    }

    #[test]
    fn names_that_no_host_could_ask_for_are_refused() {
        for name in ["", " a", "a\nb", "gpu-{machine}", &"/".repeat(60)] {
            assert!(name.parse::<ConfigName>().is_err(), "{name}");
        }
    }

    proptest::proptest! {
        #[test]
        fn any_name_reads_back_and_is_no_package(text in "[a-z0-9][ -~é]{0,20}[a-z/%]") {
            let name: ConfigName = text.parse().unwrap();
            let file_name = name.file_name();
            proptest::prop_assert_eq!(ConfigName::from_file_name(&file_name), Some(name));
            proptest::prop_assert_eq!(version_of(&file_name), None);
        }
    }
}
