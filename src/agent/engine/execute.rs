//! Performs a plan's writes. It never chooses what to write.

use super::access::firmware::Adapter;
use super::access::{dcb, dcqcn, rdma_cm, sysctl};
use super::device::{Device, Target};
use super::options::Lane;
use super::plan::Decision;
use super::write::Write;
use crate::agent::flaps;
use crate::host::npu::NpuPort;
use crate::sys::netlink::link;
use crate::sys::{files, lock::Lock, process::Program};
use crate::types::{Context, Error, Progress, Result, Span, paths};
use jiff::SignedDuration;

const LOCK_WAIT: Span = Span::seconds(30);
/// Firmware reports a port that it has bounced only after the write has returned.
const FIRMWARE_BOUNCE: SignedDuration = SignedDuration::from_secs(3);

/// A change that was tried.
#[derive(Debug, Clone)]
pub struct Attempt {
    pub decision: Decision,
    /// Why a write failed, if one did.
    pub failure: Option<String>,
}

impl Attempt {
    pub fn refused(decisions: &[&Decision], why: &str) -> Vec<Self> {
        let refuse = |decision: &&Decision| Self {
            decision: (*decision).clone(),
            failure: Some(why.into()),
        };
        decisions.iter().map(refuse).collect()
    }
}

/// Keeps other processes from writing the settings of that lane.
pub fn lock(lane: Lane, progress: &dyn Progress) -> Result<Lock> {
    let path = match lane {
        Lane::Kernel => paths::PASS_LOCK,
        Lane::Tools => paths::TOOL_PASS_LOCK,
    };
    Lock::take(path, LOCK_WAIT, progress)
}

/// For the way back, which a vendor's tool or a service that hangs must not block.
pub fn lock_if_possible(lane: Lane, progress: &dyn Progress) -> Option<Lock> {
    let warn = |error: &Error| progress.warn(&format!("{error}; going on without it"));
    lock(lane, progress).inspect_err(warn).ok()
}

pub fn lock_both_if_possible(progress: &dyn Progress) -> [Option<Lock>; 2] {
    [Lane::Tools, Lane::Kernel].map(|lane| lock_if_possible(lane, progress))
}

/// Makes each change in turn. A failure ends only its own setting.
pub fn execute(due: &[&Decision], tool_timeout: Span) -> Vec<Attempt> {
    let mut attempts = Vec::new();
    for decision in due {
        let Some(change) = decision.due_change() else {
            continue;
        };
        let result = perform_all(&decision.subject.device, &change.writes, tool_timeout);
        attempts.push(Attempt {
            decision: (*decision).clone(),
            failure: result.err().map(|error| error.message),
        });
    }
    attempts
}

/// Takes back what was tried, the last first, and marks each attempt as failed for that reason.
pub fn undo(attempts: &mut [Attempt], reason: &str, tool_timeout: Span) {
    for attempt in attempts.iter_mut().rev() {
        let Some(change) = attempt.decision.due_change() else {
            continue;
        };
        attempt.failure = Some(
            match perform_all(&attempt.decision.subject.device, &change.undo, tool_timeout) {
                Ok(()) => reason.into(),
                Err(error) => format!("{reason}; taking this back failed: {error}"),
            },
        );
    }
}

/// Stops at the first write that fails.
pub fn perform_all(device: &Device, writes: &[Write], tool_timeout: Span) -> Result<()> {
    for write in writes {
        let perform = || perform(device, write, tool_timeout);
        match write {
            Write::Mtu(_) => flaps::excusing(SignedDuration::ZERO, perform),
            Write::Dcbx(_)
            | Write::DscpMap(_)
            | Write::Pfc(_)
            | Write::Pause(_)
            | Write::CableLength(_)
            | Write::Ets(_) => flaps::excusing(FIRMWARE_BOUNCE, perform),
            _ => perform(),
        }?;
    }
    Ok(())
}

fn perform(device: &Device, write: &Write, timeout: Span) -> Result<()> {
    let nic = || -> Result<&Target> {
        device
            .target()
            .ok_or_else(|| Error::failed("the write is for a NIC, and names none"))
    };
    let adapter = || Adapter::of(nic()?, timeout);
    match write {
        Write::Mtu(mtu) => link::set_mtu(nic()?.index, *mtu).cannot("set the MTU"),
        Write::Dcbx(mode) => dcb::write_dcbx(nic()?, *mode),
        Write::DscpMap(map) => dcb::write_dscp_map(nic()?, map),
        Write::Pfc(mask) => dcb::write_pfc(nic()?, *mask),
        Write::Pause(pause) => dcb::write_pause(nic()?, *pause),
        Write::CableLength(metres) => dcb::write_cable_length(nic()?, *metres),
        Write::Ets(ets) => dcb::write_ets(nic()?, ets),
        Write::Sysctl { name, value } => sysctl::write(device.target(), name, *value),
        Write::RdmaCm { file, value } => rdma_cm::write(nic()?, file, value),
        Write::TrafficClass(tos) => rdma_cm::write_ofed(nic()?, *tos),
        Write::Dcqcn {
            ofed,
            debugfs,
            value,
        } => dcqcn::write(nic()?, ofed, debugfs, *value),
        Write::AddRule(rule) => rule.add().cannot(format_args!("add the rule {rule}")),
        Write::DeleteRule(rule) => rule.delete().cannot(format_args!("delete the rule {rule}")),
        Write::AddRoute(route) => route
            .replace()
            .cannot(format_args!("add the route {route}")),
        Write::DeleteRoute(route) => route
            .delete()
            .cannot(format_args!("delete the route {route}")),
        Write::Algorithm { slot, enabled } => adapter()?.set_enabled(*slot, *enabled),
        Write::AlgorithmParameter { slot, index, value } => {
            adapter()?.set_parameter(*slot, *index, *value)
        }
        Write::Accelerate { switch, on } => adapter()?.set_switch(*switch, *on),
        Write::LoadModule(module) => modprobe(&[module], timeout),
        Write::UnloadModule(module) => modprobe(&["--remove", module], timeout),
        Write::Topology(Some(xml)) => files::write(paths::TOPOLOGY, files::PUBLIC, xml),
        Write::Topology(None) => files::remove(paths::TOPOLOGY),
        Write::Npu { number, arguments } => NpuPort {
            number: *number,
            timeout,
        }
        .set(arguments),
    }
}

fn modprobe(arguments: &[&str], timeout: Span) -> Result<()> {
    Program::new("modprobe")
        .args(arguments)
        .timeout(timeout.0)
        .run()?;
    Ok(())
}
