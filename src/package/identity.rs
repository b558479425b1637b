//! What a package is, by its own header or by its name in a repository.

use super::{deb, rpm};
use crate::host::distro::Format;
use crate::sys::files;
use crate::types::{Error, Result, Version, paths};
use serde::Serialize;
use std::fmt;
use std::io::{self, Read};
use std::path::Path;

/// A processor family, by rpm's names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Architecture(String);

impl Architecture {
    const DEBIAN_NAMES: [(&str, &str); 3] =
        [("x86_64", "amd64"), ("aarch64", "arm64"), ("noarch", "all")];

    pub fn named(name: &str) -> Self {
        Self(
            Self::DEBIAN_NAMES
                .iter()
                .find(|(_, debian)| *debian == name)
                .map_or(name, |(rpm, _)| rpm)
                .into(),
        )
    }

    pub fn of_this_program() -> Self {
        Self::named(std::env::consts::ARCH)
    }

    pub fn name_in(&self, format: Format) -> &str {
        let debian = Self::DEBIAN_NAMES
            .iter()
            .find(|(rpm, _)| format == Format::Deb && *rpm == self.0);
        debian.map_or(&self.0, |(_, debian)| debian)
    }

    pub fn runs_here(&self) -> bool {
        self.0 == "noarch" || *self == Self::of_this_program()
    }
}

impl fmt::Display for Architecture {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Identity {
    pub version: Version,
    pub format: Format,
    pub architecture: Architecture,
}

/// The fields of a package's header, unchecked.
pub(super) struct Header {
    pub name: String,
    pub version: String,
    pub architecture: String,
    pub ours: bool,
    pub installed_size: u64,
}

impl Identity {
    pub fn file_name(&self) -> String {
        let (name, version, architecture) = (
            paths::PACKAGE,
            &self.version,
            self.architecture.name_in(self.format),
        );
        match self.format {
            Format::Deb => format!("{name}_{version}_{architecture}.deb"),
            Format::Rpm => format!("{name}-{version}.{architecture}.rpm"),
        }
    }

    pub fn from_file_name(name: &str) -> Option<Self> {
        let rest = name.strip_prefix(paths::PACKAGE)?;
        let (format, (version, architecture)) = match rest.strip_suffix(".deb") {
            Some(rest) => (Format::Deb, rest.strip_prefix('_')?.split_once('_')?),
            None => (
                Format::Rpm,
                rest.strip_suffix(".rpm")?
                    .strip_prefix('-')?
                    .rsplit_once('.')?,
            ),
        };
        Self::checked(format, version, architecture).ok()
    }

    fn checked(format: Format, version: &str, architecture: &str) -> Result<Self, String> {
        if architecture.is_empty()
            || !architecture
                .chars()
                .all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
        {
            return Err(format!("{architecture:?} is not an architecture"));
        }
        Ok(Self {
            version: version.parse()?,
            format,
            architecture: Architecture::named(architecture),
        })
    }

    /// Reads a file's header. `label` is what the user calls the file.
    pub(super) fn read(path: &Path, label: &str) -> Result<(Self, Header)> {
        let refusal = |cause: String| {
            Error::usage(format!(
                "{label} is not an {} package: {cause}",
                paths::PACKAGE
            ))
            .hint(
                "give a deb or an rpm, as built by `rdma-agent package` or published by the vendor",
            )
        };
        let mut magic = [0; 4];
        let (format, header) = match files::open(path)?.read_exact(&mut magic).map(|()| &magic) {
            Ok(b"!<ar") => (Format::Deb, deb::header(path)),
            Ok([0xed, 0xab, 0xee, 0xdb]) => (Format::Rpm, rpm::header(path)),
            _ => return Err(refusal("it is neither a deb nor an rpm".into())),
        };
        let header =
            header.map_err(|error: io::Error| refusal(format!("it is damaged ({error})")))?;
        if header.name != paths::PACKAGE {
            return Err(refusal(format!("its name is {:?}", header.name)));
        }
        Ok((
            Self::checked(format, &header.version, &header.architecture).map_err(refusal)?,
            header,
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn file_names_read_back() {
        for name in [
            "rdma-agent_1.1.11-0_all.deb",
            "rdma-agent-1.1.11-0.noarch.rpm",
            "rdma-agent_2.0.0-1_amd64.deb",
            "rdma-agent-2.0.0-1.x86_64.rpm",
        ] {
            assert_eq!(
                Identity::from_file_name(name)
                    .map(|identity| identity.file_name())
                    .as_deref(),
                Some(name)
            );
        }
    }

    #[test]
    fn other_names_are_no_packages() {
        for name in [
            "rdma-agent-2.0.0-1-x86_64",
            "rdma-agent-tools-1.0.0-1.noarch.rpm",
            "rdma-agent_2.0.0-1_../x.deb",
        ] {
            assert_eq!(Identity::from_file_name(name), None, "{name}");
        }
    }
}
