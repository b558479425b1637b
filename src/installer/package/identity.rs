//! What tells one of our packages from another: its version, format and architecture. These also
//! make up its file name. It does no I/O.

use crate::host::distro::Format;
use crate::types::{Version, paths};
use serde::Serialize;
use std::fmt;

/// Each architecture that the two formats spell differently: rpm's name, then Debian's.
const SPELLINGS: [(&str, &str); 3] = [("x86_64", "amd64"), ("aarch64", "arm64"), ("noarch", "all")];

/// A processor family, by rpm's name for it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Architecture(String);

impl Architecture {
    /// Takes the name in either spelling.
    pub fn named(name: &str) -> Self {
        for (rpm_name, debian_name) in SPELLINGS {
            if name == debian_name {
                return Self(rpm_name.into());
            }
        }
        Self(name.into())
    }

    pub fn of_this_program() -> Self {
        Self::named(std::env::consts::ARCH)
    }

    pub fn name_in(&self, format: Format) -> &str {
        for (rpm_name, debian_name) in SPELLINGS {
            if format == Format::Deb && self.0 == rpm_name {
                return debian_name;
            }
        }
        &self.0
    }

    pub fn runs_here(&self) -> bool {
        self.runs_on(&Self::of_this_program())
    }

    pub fn runs_on(&self, host: &Self) -> bool {
        self.0 == "noarch" || self == host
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

impl Identity {
    /// Takes the fields from a header or a file name. They end up in paths, so they are checked.
    pub(super) fn parse(format: Format, version: &str, architecture: &str) -> Result<Self, String> {
        let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
        if architecture.is_empty() || !architecture.chars().all(is_allowed) {
            return Err(format!("{architecture:?} is not an architecture"));
        }
        Ok(Self {
            version: version.parse()?,
            format,
            architecture: Architecture::named(architecture),
        })
    }

    pub fn file_name(&self) -> String {
        let name = paths::PACKAGE;
        let version = &self.version;
        let architecture = self.architecture.name_in(self.format);
        match self.format {
            Format::Deb => format!("{name}_{version}_{architecture}.deb"),
            Format::Rpm => format!("{name}-{version}.{architecture}.rpm"),
        }
    }

    pub fn from_file_name(name: &str) -> Option<Self> {
        let rest = name.strip_prefix(paths::PACKAGE)?;
        if let Some(rest) = rest.strip_suffix(".deb") {
            let (version, architecture) = rest.strip_prefix('_')?.split_once('_')?;
            return Self::parse(Format::Deb, version, architecture).ok();
        }
        let rest = rest.strip_suffix(".rpm")?;
        let (version, architecture) = rest.strip_prefix('-')?.rsplit_once('.')?;
        Self::parse(Format::Rpm, version, architecture).ok()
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
            assert_eq!(Identity::from_file_name(name).unwrap().file_name(), name);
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
