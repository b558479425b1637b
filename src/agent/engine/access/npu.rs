//! Reads the NPUs' ports through hccn_tool.

use crate::agent::config::schema;
use crate::agent::engine::snapshot::{NpuState, Reading};
use crate::host::npu::{self, NpuPort};
use crate::types::Span;
use crate::{host, sys::Root};

/// The driver may take this long after a boot to put back its saved settings.
const DRIVER_START_SECONDS: u64 = 150;

pub fn read(root: &Root, wanted: &schema::Npu, timeout: Span) -> Reading<Vec<NpuState>> {
    let numbers = npu::numbers(root);
    if numbers.is_empty() {
        return Reading::Failed("there is no /dev/davinciN; the NPU driver is not loaded".into());
    }
    let is_early = host::uptime_seconds(root).is_some_and(|up| up < DRIVER_START_SECONDS);
    let mut ports = Vec::new();
    for number in numbers {
        let port = NpuPort { number, timeout };
        ports.push(NpuState {
            is_restoring: port.is_restoring().unwrap_or(is_early),
            ..read_port(&port, wanted)
        });
    }
    Reading::Value(ports)
}

fn read_port(port: &NpuPort, wanted: &schema::Npu) -> NpuState {
    let mut state = NpuState {
        number: port.number,
        link: port.link().into(),
        ..NpuState::default()
    };
    // A tool that hangs or is missing would do the same for every other question.
    if state.link.value().is_none() {
        return state;
    }
    state.address = port.address().into();
    state.gateway = port.gateway().into();
    state.mtu = port.mtu().into();
    state.pfc = port.pfc().into();
    if let Some(dscp) = wanted.dscp {
        state.traffic_class = port.traffic_class_of(dscp.byte()).into();
    }
    state
}
