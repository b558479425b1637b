//! Fills a `Snapshot` from the host. This module changes no setting.
//!
//! To keep a pass fast it first reads links and rules, then selects the NICs, and then reads only
//! what those NICs, the lane and the configuration need.

use super::access::{
    dcb, dcqcn, firmware, hardware, jobs, neighbours, npu, paths, rdma_cm, routes, ssh, suspects,
    sysctl, topology,
};
use super::memory::Memory;
use super::options::{Lane, Options, VendorTools};
use super::plan::{self, Nic, Port, Selection, SharedRoutes};
use super::snapshot::{InterfaceState, Paths, Reading, Snapshot};
use crate::agent::config::Config;
use crate::agent::config::schema::Congestion;
use crate::agent::config::setting::SettingId;
use crate::agent::config::values::{Algorithm, Gateway};
use crate::host::accelerator::Vendor;
use crate::host::gid::Gid;
use crate::host::peer_memory::PeerMemory;
use crate::host::rdma::PortRef;
use crate::host::{self, lease, network::Network};
use crate::sys::netlink::neighbour::{self, Neighbour};
use crate::sys::{self, Root};
use crate::types::{Context, PciAddress, Result};

/// One adapter whose tool hangs must not hold up the others.
const ADAPTERS_AT_ONCE: usize = 16;

/// Reads what it takes to select the NICs, and none of their settings.
pub fn outline(root: &Root) -> Result<Snapshot> {
    let network = Network::observe(root)?;
    let rdma_ports = PortRef::all(root);
    let mut memory = Memory::load(root);
    let boot_id = host::boot_id(root);
    if root.is_live() && memory.boot_id != boot_id {
        memory = memory.unless_of_other_hardware(&network);
    }
    let mut found_paths = Paths::default();
    if root.is_live() {
        let look = if memory.management.is_empty() {
            paths::Look::First
        } else {
            paths::Look::Again
        };
        found_paths = paths::read(root, &network, look).cannot("ask the kernel for its routes")?;
    }
    let detached_ports = hardware::detached_ports(root, &network, &rdma_ports);
    let mut snapshot = Snapshot {
        hardware: hardware::of_links(root, &network, &rdma_ports),
        nvswitch_functions: hardware::nvswitch_functions(root, &network, &detached_ports),
        detached_ports,
        network,
        rdma_ports,
        boot_id,
        uptime_seconds: host::uptime_seconds(root).unwrap_or(u64::MAX),
        is_before_linux_6_1: host::kernel_version(root) < (6, 1),
        memory,
        paths: found_paths,
        ..Snapshot::default()
    };
    if root.is_live()
        && snapshot.paths.main_defaults.is_empty()
        && plan::default_route_has_moved(&snapshot)
    {
        snapshot.paths.main_defaults =
            paths::main_defaults(&snapshot.network).cannot("ask the kernel for its routes")?;
    }
    Ok(snapshot)
}

/// Also reads what it takes to give each NIC its settings.
pub fn outline_for(root: &Root, config: &Config) -> Result<Snapshot> {
    let mut snapshot = outline(root)?;
    if config.file.nics.recipe_on_rails_only && config.file.nics.include.is_none() {
        snapshot.no_rails = topology::no_rails(root, &config.file.topology, &snapshot.rdma_ports);
    }
    Ok(snapshot)
}

/// Reads what the settings of one lane need.
pub fn lane(root: &Root, config: &Config, options: Options, lane: Lane) -> Result<Snapshot> {
    let mut snapshot = outline_for(root, config)?;
    let selection = Selection::make(&snapshot, config, options);
    if lane == Lane::Kernel {
        snapshot.fabric_ports = hardware::fabric_ports(root, &snapshot);
    }
    match lane {
        Lane::Kernel => read_kernel_lane(root, config, options, &selection, &mut snapshot),
        Lane::Tools => read_tools_lane(root, config, options, &selection, &mut snapshot),
    }
    Ok(snapshot)
}

/// Which settings to read. A pass and a capture share their readers, so that neither can lack one.
#[derive(Clone, Copy, PartialEq)]
enum Extent {
    Managed(Options),
    Everything,
}

fn read_kernel_settings(root: &Root, nic: &Nic, extent: Extent, snapshot: &mut Snapshot) {
    let (qos, name) = (&nic.settings.qos, Some(&*nic.link.name));
    let state = snapshot.interface_mut(nic.link.index);
    state.sysctls = match extent {
        Extent::Managed(_) => sysctl::read(root, name, std::slice::from_ref(nic)),
        Extent::Everything => sysctl::read_all(root, name),
    };
    let is_all = extent == Extent::Everything;
    if let Some(port) = nic.roce_port().filter(|_| is_all || qos.tos().is_some()) {
        state.rdma_cm = match extent {
            Extent::Managed(options) => rdma_cm::read(root, port, options),
            Extent::Everything => rdma_cm::read_once(root, port),
        };
        state.ofed_traffic_class = rdma_cm::read_ofed(root, port);
    }
    if is_all || qos.effective_dcbx().is_some() || qos.cable_length.is_some() {
        read_dcb(root, nic, snapshot);
    }
}

fn read_tool_settings(
    root: &Root,
    config: &Config,
    nic: &Nic,
    port: &Port,
    extent: Extent,
) -> InterfaceState {
    let (settings, target, timeout) = (
        &nic.settings,
        &port.target,
        config.file.service.tool_timeout,
    );
    let mut state = InterfaceState::default();
    let mut congestion = &Congestion::default();
    if let Extent::Managed(options) = extent {
        state.dcqcn = dcqcn::read_configured(root, target, settings);
        if let Some(why) = why_tools_are_off(root, options) {
            state.firmware.algorithms = Reading::NeedsRoot(why.into());
            state.firmware.switches = Reading::NeedsRoot(why.into());
            return state;
        }
        congestion = &settings.congestion;
    } else {
        state.dcqcn = dcqcn::read_all(root, target);
    }
    let is_all = extent == Extent::Everything;
    if is_all
        || (congestion.algorithm != Algorithm::Unmanaged && settings.manages(SettingId::Algorithm))
    {
        state.firmware = firmware::read_algorithm(target, congestion, timeout);
    }
    if is_all
        || settings
            .roce_accl
            .keys()
            .any(|switch| settings.manages(SettingId::RoceAccl(*switch)))
    {
        state.firmware.switches = firmware::read_switches(target, timeout);
    }
    state
}

fn read_kernel_lane(
    root: &Root,
    config: &Config,
    options: Options,
    selection: &Selection,
    snapshot: &mut Snapshot,
) {
    if !selection.managed.is_empty() {
        snapshot.host.sysctls = sysctl::read(root, None, &selection.managed);
    }
    for nic in &selection.managed {
        read_kernel_settings(root, nic, Extent::Managed(options), snapshot);
        let has_address = !snapshot.network.addresses_of(nic.link.index).is_empty();
        let state = snapshot.interface_mut(nic.link.index);
        if let Some(mtu) = nic.settings.link.mtu
            && mtu.get() != nic.link.mtu
            && !(nic.settings.link.keep_larger_mtu && nic.link.mtu > mtu.get())
        {
            state.file_with_other_mtu =
                suspects::file_with_other_mtu(root, &nic.link.name, mtu.get());
        }
        if let Some(port) = nic.roce_port()
            && has_address
            && nic.link.up
            && nic.settings.manages(SettingId::Gid)
        {
            state.gid = Reading::Value(Gid::preferred(root, port, &nic.link.name));
        }
        if config.file.nics.expect.is_some() && !has_address {
            for port in &nic.ports {
                snapshot
                    .interface_mut(port.link.index)
                    .has_virtual_functions = hardware::has_virtual_functions(root, &port.target);
            }
        }
    }
    for id in snapshot
        .memory
        .rails
        .keys()
        .chain(snapshot.memory.active_ports.values().flatten())
    {
        if selection.target_with_id(id).is_none() && hardware::is_in_use_elsewhere(root, id) {
            snapshot.functions_in_use_elsewhere.insert(id.clone());
        }
    }
    if snapshot.network.routing.is_some() {
        read_routing(root, config, selection, snapshot);
        for (other, _) in plan::reached_through_rails(snapshot, selection) {
            snapshot.interface_mut(other.index).sysctls =
                sysctl::read(root, Some(&other.name), &[]);
        }
        read_gateways(config, options, selection, snapshot);
    }
}

fn read_routing(root: &Root, config: &Config, selection: &Selection, snapshot: &mut Snapshot) {
    if !selection.managed.is_empty() {
        routes::read_shared_tables(&selection.managed, snapshot);
    }
    for record in plan::records(snapshot, config, &selection.slots) {
        routes::read_table(record.table, snapshot);
    }
    for (nic, assignment) in plan::assignments(config, &selection.managed, &selection.slots) {
        routes::read_table(assignment.table, snapshot);
        let addresses = snapshot.network.addresses_of(nic.link.index);
        let wrong_egress = routes::wrong_egress(&snapshot.network, nic);
        let state = snapshot.interface_mut(nic.link.index);
        state.wrong_egress = wrong_egress;
        if nic.settings.routing.gateway == Gateway::Auto
            && let Some(address) = addresses.iter().find(|address| address.addr().is_ipv4())
        {
            match lease::router(root, &nic.link, address.addr()) {
                Ok(router) => state.lease_router = router,
                Err(error) => state.why_no_lease = Some(error.message),
            }
        }
    }
}

fn read_gateways(
    config: &Config,
    options: Options,
    selection: &Selection,
    snapshot: &mut Snapshot,
) {
    let mut nics = plan::assignments(config, &selection.managed, &selection.slots);
    nics.retain(|(nic, _)| nic.link.up && nic.link.carrier);
    let rails = plan::gateways(snapshot, &SharedRoutes::of(snapshot), &nics);
    let mut gateways = Vec::new();
    for (nic, _) in &nics {
        for gateway in rails.get(&nic.link.index).into_iter().flatten() {
            if !nic.settings.manages(SettingId::of_gateway(gateway.address)) {
                continue;
            }
            // Only a gateway that has answered before is worth a long wait.
            let patience = match snapshot.memory.answer_of(&nic.target.id, gateway.address) {
                Some(_) => neighbours::FULL_PATIENCE,
                None => neighbours::SHORT_PATIENCE,
            };
            gateways.push(((nic.link.index, gateway.address), patience));
        }
    }
    let mut silent = Vec::new();
    if options.ask_gateways && sys::is_root() {
        silent = neighbours::unanswered(&gateways);
    }
    for (gateway @ (index, address), _) in gateways {
        let reading = if silent.contains(&gateway) {
            Reading::Value(Neighbour::Silent)
        } else {
            neighbours::read(gateway)
        };
        snapshot
            .interface_mut(index)
            .gateways
            .insert(address, reading);
    }
}

fn read_dcb(root: &Root, nic: &Nic, snapshot: &mut Snapshot) {
    for port in nic
        .ethernet_ports()
        .filter(|port| !port.is_virtual_function)
    {
        let state = snapshot.interface_mut(port.link.index);
        state.dcb = dcb::read(root, &port.link.name);
        let pfc = state.dcb.value().and_then(|dcb| dcb.pfc);
        if nic.settings.qos.pfc.is_some() && pfc.is_some_and(|pfc| pfc.enabled == 0) {
            state.pause = dcb::read_pause(&port.link.name);
        }
    }
}

/// Why a vendor's tool is not to be run now.
fn why_tools_are_off(root: &Root, options: Options) -> Option<&'static str> {
    if root.is_live() && sys::is_root() && options.vendor_tools == VendorTools::Run {
        return None;
    }
    Some("only the running service, or `rdma-agent check` as root on the host, can read this")
}

fn read_tools_lane(
    root: &Root,
    config: &Config,
    options: Options,
    selection: &Selection,
    snapshot: &mut Snapshot,
) {
    let tools_are_off = why_tools_are_off(root, options);
    let timeout = config.file.service.tool_timeout;
    read_adapters(selection.managed.iter(), snapshot, |nic, port| {
        read_tool_settings(root, config, nic, port, Extent::Managed(options))
    });

    let functions = hardware::functions_of_interest(root);
    snapshot.host.adapters = hardware::adapters(root, &functions);
    snapshot.host.peer_memory = Reading::Value(PeerMemory::observe(root));
    if config.base.manages(SettingId::TopologyFile) {
        let has_gpu = !hardware::accelerators(root, &functions, Vendor::Nvidia).is_empty();
        snapshot.host.topology.file = topology::read_file(root);
        if has_gpu {
            snapshot.host.topology.derived = topology::derive(root, &config.file.topology);
        }
    }
    let npus = hardware::accelerators(root, &functions, Vendor::Huawei);
    if config.base.manages(SettingId::NpuPorts) && npus.iter().any(host::npu::has_port) {
        snapshot.host.npus = Some(match tools_are_off {
            Some(why) => Reading::NeedsRoot(why.into()),
            None => npu::read(root, &config.file.npu, timeout),
        });
    }
}

/// Runs `read` on each port that has firmware settings, and keeps its firmware and DCQCN readings.
fn read_adapters<'a>(
    nics: impl Iterator<Item = &'a Nic>,
    snapshot: &mut Snapshot,
    read: impl Fn(&Nic, &Port) -> InterfaceState + Sync,
) {
    let mut ports: Vec<(&Nic, &Port)> = Vec::new();
    for nic in nics {
        for port in nic.ethernet_ports() {
            // A VLAN and its parent share their ports.
            let is_listed = ports
                .iter()
                .any(|(_, listed)| listed.link.index == port.link.index);
            if !is_listed && port.why_no_firmware_settings().is_none() {
                ports.push((nic, port));
            }
        }
    }
    // The ports of one card share the semaphores that a tool takes.
    let card = |port: &Port| port.target.pci.map(PciAddress::card);
    ports.sort_by_key(|(_, port)| card(port));
    let cards: Vec<_> = ports.chunk_by(|a, b| card(a.1) == card(b.1)).collect();
    let states = sys::in_parallel(&cards, ADAPTERS_AT_ONCE, |ports| {
        Vec::from_iter(ports.iter().map(|(nic, port)| read(nic, port)))
    });
    for ((_, port), read) in ports.iter().zip(states.into_iter().flatten()) {
        let state = snapshot.interface_mut(port.link.index);
        state.firmware = read.firmware;
        state.dcqcn = read.dcqcn;
    }
}

/// Counts the jobs on these NICs. It is read apart from the rest, since it matters only once a
/// disruptive change is due.
pub fn jobs(root: &Root, nics: &[&Nic], snapshot: &mut Snapshot) {
    for nic in nics {
        snapshot.interface_mut(nic.link.index).busy_queue_pairs = jobs::busy_queue_pairs(root, nic);
    }
}

/// Reads every setting that a capture can hold, of every RoCE or managed NIC, whatever the
/// configuration manages.
pub fn everything(root: &Root, config: &Config) -> Result<Snapshot> {
    let mut snapshot = outline(root)?;
    let selection = Selection::make(&snapshot, config, Options::default());
    let others = selection
        .others
        .iter()
        .filter(|nic| nic.is_rdma_over_ethernet());
    let nics: Vec<_> = selection.managed.iter().chain(others).collect();
    snapshot.host.sysctls = sysctl::read_all(root, None);
    for nic in &nics {
        read_kernel_settings(root, nic, Extent::Everything, &mut snapshot);
        routes::read_tables_in_use(nic, &mut snapshot);
    }
    read_adapters(nics.into_iter(), &mut snapshot, |nic, port| {
        read_tool_settings(root, config, nic, port, Extent::Everything)
    });
    Ok(snapshot)
}

/// Notes where the open connections from these NICs' addresses leave.
pub fn connections(nics: &[Nic], snapshot: &mut Snapshot) -> Result<()> {
    let mut queries: std::collections::BTreeSet<_> = ssh::open_connections()?
        .into_iter()
        .map(|(_, query)| query)
        .collect();
    // A tunnel is a connection without a socket. One that is bound to an interface cannot move.
    for link in &snapshot.network.links {
        if let Some(tunnel) = link
            .tunnel
            .as_ref()
            .filter(|tunnel| tunnel.interface.is_none())
            && let Some(local) = tunnel.local
        {
            let ends = neighbour::tunnel_ends().cannot("ask the kernel for its tunnels")?;
            let own_ends = ends
                .into_iter()
                .filter(|(index, _)| *index == link.index)
                .map(|(_, end)| end);
            queries.extend(
                own_ends
                    .chain(tunnel.remote)
                    .map(|end| sys::netlink::route::Query::between(local, end)),
            );
        }
    }
    for nic in nics {
        let own = snapshot.network.addresses_of(nic.link.index);
        for query in queries
            .iter()
            .filter(|query| own.iter().any(|net| Some(net.addr()) == query.source))
        {
            let hops =
                sys::netlink::route::lookup(*query).cannot("ask the kernel for its routes")?;
            snapshot
                .interface_mut(nic.link.index)
                .connections
                .extend(hops.into_iter().map(|hop| (query.destination, hop)));
        }
    }
    Ok(())
}
