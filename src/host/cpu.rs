//! The processor, as NCCL's topology file names it. This module only reads /proc/cpuinfo.

use crate::sys::Root;

#[derive(Debug, Clone, PartialEq)]
pub enum Processor {
    X86 {
        /// The twelve characters of CPUID leaf 0. One maker pads them with spaces.
        vendor: String,
        /// As /proc/cpuinfo counts it, which is not as NCCL does.
        family: u32,
        model: u32,
    },
    Arm64,
    Ppc64,
}

impl Processor {
    /// Returns `None` if the host does not say, as a capture without /proc/cpuinfo does not.
    pub fn observe(root: &Root) -> Option<Self> {
        let cpuinfo = root.text("/proc/cpuinfo").unwrap_or_default();
        if let Some(processor) = Self::parse(&cpuinfo) {
            return Some(processor);
        }
        match super::architecture(root)?.as_str() {
            "aarch64" => Some(Self::Arm64),
            "ppc64" | "ppc64le" | "powerpc64" => Some(Self::Ppc64),
            _ => None,
        }
    }

    fn parse(cpuinfo: &str) -> Option<Self> {
        if field(cpuinfo, "CPU implementer").is_some() {
            return Some(Self::Arm64);
        }
        if field(cpuinfo, "cpu").is_some_and(|name| name.starts_with("POWER")) {
            return Some(Self::Ppc64);
        }
        Some(Self::X86 {
            vendor: field(cpuinfo, "vendor_id")?.to_owned(),
            family: field(cpuinfo, "cpu family")?.trim().parse().ok()?,
            model: field(cpuinfo, "model")?.trim().parse().ok()?,
        })
    }
}

/// The first value of that name, with all but the one space that follows the colon.
fn field<'a>(cpuinfo: &'a str, name: &str) -> Option<&'a str> {
    for line in cpuinfo.lines() {
        if let Some((key, value)) = line.split_once(':')
            && key.trim() == name
        {
            return Some(value.strip_prefix(' ').unwrap_or(value));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::Processor;

    #[test]
    fn a_padded_vendor_keeps_its_spaces_and_the_model_is_not_the_model_name() {
        let cpuinfo =
            "vendor_id\t:   Shanghai  \ncpu family\t: 7\nmodel name\t: KH\nmodel\t\t: 91\n";
        let zhaoxin = Processor::X86 {
            vendor: "  Shanghai  ".into(),
            family: 7,
            model: 91,
        };
        assert_eq!(Processor::parse(cpuinfo), Some(zhaoxin));
    }

    #[test]
    fn other_architectures_need_no_numbers_and_half_an_answer_is_none() {
        let grace = "processor\t: 0\nCPU implementer\t: 0x41\n";
        assert_eq!(Processor::parse(grace), Some(Processor::Arm64));
        let power = "cpu\t\t: POWER9, altivec supported\n";
        assert_eq!(Processor::parse(power), Some(Processor::Ppc64));
        assert_eq!(Processor::parse("vendor_id\t: GenuineIntel\n"), None);
    }
}
