//! Runs NVIDIA's or mstflint's firmware tools on one adapter, and tells their refusals apart.

use crate::sys::process::{self, Program};
use crate::types::{Error, Result, Span};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub const REGISTER_TOOLS: [&str; 2] = ["mlxreg", "mstreg"];
pub const CONFIG_TOOLS: [&str; 2] = ["mlxconfig", "mstconfig"];

/// Earlier ones lack PPCC or `--op`, and ignore every option after one that they do not know.
const OLDEST_WITH_PPCC: (u32, u32) = (4, 21);
const WHAT_TO_INSTALL: &str =
    "install mstflint 4.21 or later, or NVIDIA's MFT where the distribution's is older";
/// A tool holds two semaphores in the adapter, which nothing frees if it is killed. It catches
/// SIGTERM and finishes its command, for which the firmware may take 6 s.
const GRACE: Duration = Duration::from_secs(30);
const BUSY_PAUSES: [Duration; 2] = [Duration::from_millis(200), Duration::from_millis(800)];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Refusal {
    BadParameter,
    /// The firmware lacks the register or the parameter.
    NoSuchThing,
    /// This tool will never work with this adapter.
    NoTool,
    Busy,
    Other,
}

/// The words of mstflint 4.11 to 4.33, in lower case.
const REFUSALS: [(&str, Refusal); 20] = [
    ("bad parameter", Refusal::BadParameter),
    ("bad_param", Refusal::BadParameter),
    ("register not supported", Refusal::NoSuchThing),
    ("reg_not_supp", Refusal::NoSuchThing),
    ("method not supported", Refusal::NoSuchThing),
    ("class not supported", Refusal::NoSuchThing),
    (
        "access is not supported by the device",
        Refusal::NoSuchThing,
    ),
    ("icmd_not_supported", Refusal::NoSuchThing),
    ("icmd interface is not supported", Refusal::NoSuchThing),
    ("doesn't support user_programmable_cc", Refusal::NoSuchThing),
    ("is installed; install mstflint", Refusal::NoTool),
    ("is too old", Refusal::NoTool),
    ("can't find access register name", Refusal::NoTool),
    ("device is not supported", Refusal::NoTool),
    ("unsupported device", Refusal::NoTool),
    ("device is busy", Refusal::Busy),
    ("dev_busy", Refusal::Busy),
    ("semaphore locked", Refusal::Busy),
    ("semaphore_to", Refusal::Busy),
    ("take the icmd semaphore", Refusal::Busy),
];

impl Refusal {
    pub fn of(error: &Error) -> Self {
        let said = error.message.to_lowercase();
        let known = REFUSALS.iter().find(|(words, _)| said.contains(words));
        known.map_or(Self::Other, |(_, refusal)| *refusal)
    }
}

fn installed(tools: [&'static str; 2]) -> Result<&'static str> {
    let found = tools.into_iter().find(|tool| process::find(tool).is_some());
    found.ok_or_else(|| {
        let names = tools.join(" nor ");
        Error::failed(format!("neither {names} is installed; {WHAT_TO_INSTALL}"))
    })
}

/// Reads a line such as `mstreg, mstflint 4.21.0, Git SHA Hash: N/A`.
pub fn parse_version(said: &str) -> Option<(u32, u32)> {
    said.split_whitespace().find_map(|word| {
        let mut numbers = word.trim_end_matches(',').split('.');
        Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
    })
}

pub fn require_tool_with_ppcc(timeout: Span) -> Result<()> {
    static IS_NEW_ENOUGH: AtomicBool = AtomicBool::new(false);
    if IS_NEW_ENOUGH.load(Ordering::Relaxed) {
        return Ok(());
    }
    let tool = installed(REGISTER_TOOLS)?;
    let said = Program::new(tool).args(["--version"]).timeout(timeout.0);
    if let Some((major, minor)) = parse_version(&said.output()?.stdout)
        && (major, minor) < OLDEST_WITH_PPCC
    {
        return Err(Error::failed(format!(
            "{tool} {major}.{minor} is too old to read the algorithm; {WHAT_TO_INSTALL}"
        )));
    }
    IS_NEW_ENOUGH.store(true, Ordering::Relaxed);
    Ok(())
}

/// Tries again while another program has the adapter.
pub fn run(
    tools: [&'static str; 2],
    device: &str,
    arguments: &[&str],
    timeout: Span,
) -> Result<String> {
    let tool = installed(tools)?;
    let mut pauses = BUSY_PAUSES.into_iter();
    loop {
        let program = Program::new(tool).args(["-d", device]).args(arguments);
        let error = match program.timeout(timeout.0).grace(GRACE).run() {
            Err(error) if Refusal::of(&error) == Refusal::Busy => error,
            other => return other,
        };
        let Some(pause) = pauses.next() else {
            return Err(Error::failed(format!(
                "{error}; if no other tool is running, `mstmcra -c {device}` and \
                 `mstconfig -d {device} clear_semaphore` unlock the adapter"
            )));
        };
        std::thread::sleep(pause);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_and_new_spellings_mean_the_same() {
        let refusals = [
            (
                Refusal::BadParameter,
                "Bad parameter|Register access bad parameter",
            ),
            (
                Refusal::NoSuchThing,
                "Register not supported|Method not supported|Class not supported|\
                 The Register access is not supported by the device|\
                 ME_REG_ACCESS_ICMD_NOT_SUPPORTED|Register access class not supported|\
                 ICMD interface is not supported for this device",
            ),
            (
                Refusal::Busy,
                "Device is busy|Semaphore locked|ME_ICMD_STATUS_SEMAPHORE_TO|\
                 Register access failed, device is busy|\
                 Timed out trying to take the ICMD semaphore",
            ),
            (
                Refusal::NoTool,
                "Can't find access register name: PPCC|Device is not supported",
            ),
            (
                Refusal::Other,
                "FW burnt on device does not support generic access register",
            ),
        ];
        for (refusal, spellings) in refusals {
            for words in spellings.split('|') {
                let error = Error::failed(format!("-E- Failed to send access register: {words}"));
                assert_eq!(Refusal::of(&error), refusal, "{words}");
            }
        }
    }

    #[test]
    fn both_vendors_versions_are_read() {
        let mstflint = "mstreg, mstflint 4.15.0, Git SHA Hash: N/A";
        let mft = "mlxreg, mft 4.22.1-11, built on Nov 28 2022, 00:17:53.";
        assert_eq!(parse_version(mstflint), Some((4, 15)));
        assert_eq!(parse_version(mft), Some((4, 22)));
    }
}
