//! Reads the NPUs' ports through hccn_tool.

use crate::config::schema;
use crate::engine::snapshot::{NpuState, Reading};
use crate::host::npu::{self, NpuPort};
use crate::sys::{self, Root};
use crate::types::Span;

const PORTS_AT_ONCE: usize = 8;

pub fn read(root: &Root, wanted: &schema::Npu, timeout: Span) -> Reading<Vec<NpuState>> {
    let numbers = npu::numbers(root);
    if numbers.is_empty() {
        return Reading::Failed("there is no /dev/davinciN; the NPU driver is not loaded".into());
    }
    Reading::Value(sys::in_parallel(&numbers, PORTS_AT_ONCE, |&number| {
        read_port(&NpuPort { number, timeout }, wanted)
    }))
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
