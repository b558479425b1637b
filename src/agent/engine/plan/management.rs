//! Finds the management path: the interfaces that people reach the host by. This module is pure.
//!
//! The evidence is where the kernel sends traffic that has no specific route. Where two pieces of
//! evidence disagree, all that they name is protected, and the operator is asked to decide.

use super::nic::Nic;
use super::routing::slots::TableRange;
use crate::agent::config::{Config, glob};
use crate::agent::engine::memory::Memory;
use crate::agent::engine::options::Options;
use crate::agent::engine::snapshot::Snapshot;
use crate::sys::netlink::link::Link;
use crate::sys::netlink::route::{Family, Route};

/// For this long after a boot, the only default route may be a rail's.
const DHCP_SECONDS: u64 = 120;

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Certainty {
    /// Nothing shows the path, or it is too early in a boot to believe what does.
    #[default]
    Unknown,
    /// The path is one of several, and every other NIC is safe to manage.
    InDoubt,
    Certain,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Management {
    /// The ports that carry it, by `Target::id`.
    pub ids: Vec<String>,
    pub netdevs: Vec<String>,
    pub certainty: Certainty,
    /// Another interface that has since taken over the default route.
    pub rival: Option<String>,
    /// The ports that are left alone for now, though they are not remembered as the path.
    spared: Vec<String>,
    /// `[nics] management` is set, and matches no interface.
    pub is_misnamed: bool,
}

/// The NICs that one kind of traffic passes, down to the ports.
type Path<'a> = Vec<&'a Nic>;

struct Evidence<'a> {
    snapshot: &'a Snapshot,
    nics: &'a [Nic],
}

impl<'a> Evidence<'a> {
    /// The interfaces that carry a tunnel's own packets.
    fn underlay(&self, link: &Link) -> Vec<u32> {
        let Some(tunnel) = &link.tunnel else {
            return Vec::new();
        };
        let network = &self.snapshot.network;
        let paths = &self.snapshot.paths;
        let is_plain = |index: &u32| {
            network
                .link(*index)
                .is_some_and(|link| link.tunnel.is_none() && link.name != "lo")
        };
        let to_remote = paths
            .underlays
            .get(&link.index)
            .into_iter()
            .flatten()
            .map(|hop| hop.interface);
        let candidates = [
            Vec::from_iter(tunnel.interface.or(link.lower)),
            to_remote.filter(|index| *index != link.index).collect(),
            tunnel
                .local
                .iter()
                .flat_map(|local| network.owners_of(*local))
                .filter(is_plain)
                .collect(),
            // A VPN keeps the host's own default route for its packets.
            Vec::from_iter(
                paths
                    .main_defaults
                    .iter()
                    .map(|route| route.interface)
                    .find(is_plain),
            ),
        ];
        candidates
            .into_iter()
            .find(|interfaces| !interfaces.is_empty())
            .unwrap_or_default()
    }

    /// Open vSwitch does not tell the kernel which ports belong to which of its bridges.
    fn open_vswitch_ports(&self) -> Vec<u32> {
        let network = &self.snapshot.network;
        let is_port = |link: &&Link| {
            link.master
                .and_then(|index| network.link(index))
                .is_some_and(|master| master.is_kind("openvswitch"))
        };
        network
            .links
            .iter()
            .filter(is_port)
            .map(|link| link.index)
            .collect()
    }

    /// Follows the hops through every tunnel. The path is empty if it ends in one that hides its way.
    fn path_of(&self, hops: &[Route]) -> Path<'a> {
        let mut path = Path::new();
        let mut interfaces: Vec<_> = hops.iter().map(|hop| hop.interface).collect();
        while let Some(index) = interfaces.pop() {
            let nic = self.nics.iter().find(|nic| {
                nic.link.index == index || nic.link.is_kind("bond") && nic.has_port(index)
            });
            let Some(nic) =
                nic.filter(|nic| path.iter().all(|known| known.link.index != nic.link.index))
            else {
                continue;
            };
            path.push(nic);
            if nic.link.is_kind("openvswitch") {
                interfaces.extend(self.open_vswitch_ports());
            }
            // The tunnels of a bridge that also has a real port lead to guests and other sites.
            if nic.ports.iter().all(|port| port.link.tunnel.is_some()) {
                interfaces.extend(nic.ports.iter().flat_map(|port| self.underlay(&port.link)));
            }
        }
        if path
            .iter()
            .flat_map(|nic| &nic.ports)
            .all(|port| port.link.tunnel.is_some())
        {
            path.clear();
        }
        path
    }

    /// The paths that could be management's, the most likely first.
    fn candidates(&self) -> Vec<Path<'a>> {
        let paths = &self.snapshot.paths;
        let mut candidates = vec![self.path_of(&paths.default_v4)];
        // Router advertisements give IPv6 default routes to rails too, so beside an IPv4 default
        // route one counts only where an interface has nothing else.
        let has_ipv4 = |hop: &Route| self.snapshot.network.has_address(hop.interface, Family::V4);
        if paths.default_v4.is_empty() || !paths.default_v6.iter().any(has_ipv4) {
            candidates.push(self.path_of(&paths.default_v6));
        }
        candidates.extend(paths.vrf_defaults.iter().map(|hops| self.path_of(hops)));
        candidates.push(self.path_of(&paths.own_session));
        candidates.retain(|path| !path.is_empty());
        candidates
    }

    /// The ports of a path that has the only default route, as on a clone with other cabling. One that
    /// has been a rail in this boot stays one, since management may only have lost its lease.
    fn only_way_in(&self, path: &[&Nic], remembered: &Management) -> Vec<String> {
        let snapshot = self.snapshot;
        let with_a_default = self.path_of(&snapshot.paths.main_defaults);
        let mut tables = snapshot.memory.of_boot(&snapshot.boot_id).tables;
        tables.retain(|table| !table.in_force.is_empty());
        let is_rail = |nic: &&Nic| tables.iter().any(|table| table.nic == nic.target.id);
        if with_a_default.iter().any(|nic| remembered.carries(nic)) || path.iter().any(is_rail) {
            return Vec::new();
        }
        Management::of(path, Certainty::InDoubt).ids
    }

    /// The one interface that only a source rule reaches, while the default route leaves by what could be a rail.
    /// Where several have such rules, those are the rails.
    fn reached_by_source_rule(&self, config: &Config) -> Option<Path<'a>> {
        let mut hops = self.snapshot.paths.source_defaults.clone();
        hops.retain(|hop| TableRange::of(config).slot_of(hop.table).is_none());
        let (path, usual) = (self.path_of(&hops), self.candidates().into_iter().next()?);
        let is_one = hops.iter().all(|hop| hop.interface == hops[0].interface);
        let is_configured = |nic: &&Nic| {
            config
                .file
                .nic
                .keys()
                .any(|pattern| glob::matches(pattern, &nic.names))
        };
        (is_one
            && usual.iter().any(|nic| !nic.target.rdma.is_empty())
            && !path.is_empty()
            && !path.iter().any(is_configured))
        .then_some(path)
    }

    fn remembered(&self) -> Path<'a> {
        let ids = &self.snapshot.memory.management;
        self.nics
            .iter()
            .filter(|nic| nic.ports.iter().any(|port| ids.contains(&port.target.id)))
            .collect()
    }
}

/// Whether traffic with no specific route leaves by none of the ports that are remembered for it.
pub fn default_route_has_moved(snapshot: &Snapshot) -> bool {
    let nics = Nic::all(snapshot);
    let evidence = Evidence {
        snapshot,
        nics: &nics,
    };
    let remembered = Management::of(&evidence.remembered(), Certainty::Certain);
    let is_elsewhere = |path: &Path| !path.iter().any(|nic| remembered.carries(nic));
    evidence.candidates().first().is_some_and(is_elsewhere)
}

impl Management {
    pub fn find(snapshot: &Snapshot, config: &Config, options: Options, nics: &[Nic]) -> Self {
        let patterns = &config.file.nics.management;
        let named: Path = nics
            .iter()
            .filter(|nic| glob::any_matches(patterns, &nic.names))
            .collect();
        let evidence = Evidence { snapshot, nics };
        if !named.is_empty() {
            let hops: Vec<_> = named
                .iter()
                .map(|nic| Route::on_link(0, Family::V4.everywhere(), nic.link.index))
                .collect();
            return Self::of(
                &[named, evidence.path_of(&hops)].concat(),
                Certainty::Certain,
            );
        }
        // A misspelt name must not leave the real path unprotected.
        Self {
            is_misnamed: !patterns.is_empty(),
            ..Self::detect(&evidence, config, options)
        }
    }

    fn detect(evidence: &Evidence, config: &Config, options: Options) -> Self {
        let snapshot = evidence.snapshot;
        let is_booting = options.unattended && snapshot.uptime_seconds < DHCP_SECONDS;
        let mut candidates = evidence.candidates();
        candidates.extend(evidence.reached_by_source_rule(config));
        let remembered = evidence.remembered();
        if !remembered.is_empty() && !snapshot.memory.management_is_in_doubt {
            let mut management = Self::of(&remembered, Certainty::Certain);
            match candidates.first() {
                // The path has grown, as by a second next hop.
                Some(path) if path.iter().any(|nic| management.carries(nic)) => {
                    management = Self::of(&[&remembered[..], path].concat(), Certainty::Certain);
                }
                Some(path) => {
                    management.rival = (!is_booting).then(|| path[0].link.name.clone());
                    management.spared = evidence.only_way_in(path, &management);
                }
                None => {}
            }
            // A bond's other member may not have arrived yet.
            management
                .ids
                .extend_from_slice(&snapshot.memory.management);
            return management;
        }
        if is_booting {
            candidates.push(evidence.path_of(&snapshot.paths.main_defaults));
            candidates.push(remembered);
            return Self::of(&candidates.concat(), Certainty::Unknown);
        }
        candidates.extend(remembered.into_iter().map(|nic| vec![nic]));
        let Some((likeliest, others)) = candidates.split_first() else {
            return Self::default();
        };
        let management = Self::of(likeliest, Certainty::Certain);
        // What `include` names is a rail by the operator's word.
        let wanted = &config.file.nics;
        let is_rival = |nic: &&Nic| {
            !(management.carries(nic) || wanted.include.is_some() && wanted.picks(&nic.names))
        };
        let rivals: Path = others.concat().into_iter().filter(is_rival).collect();
        if rivals.is_empty() {
            return management;
        }
        Self::of(&[&likeliest[..], &rivals].concat(), Certainty::InDoubt)
    }

    fn of(path: &[&Nic], certainty: Certainty) -> Self {
        let mut management = Self {
            certainty,
            ..Self::default()
        };
        for nic in path {
            management.netdevs.push(nic.link.name.clone());
            for port in &nic.ports {
                management.netdevs.push(port.link.name.clone());
                management.ids.push(port.target.id.clone());
            }
        }
        management.netdevs.sort();
        management.netdevs.dedup();
        management
    }

    pub fn is_known(&self) -> bool {
        self.certainty != Certainty::Unknown
    }

    pub fn carries(&self, nic: &Nic) -> bool {
        nic.ports
            .iter()
            .any(|port| self.ids.contains(&port.target.id) || self.spared.contains(&port.target.id))
    }

    /// A guess never replaces what is remembered.
    pub fn remember(&self, memory: &mut Memory) {
        if !self.is_known() {
            return;
        }
        memory.management.clone_from(&self.ids);
        memory.management.sort();
        memory.management.dedup();
        memory.management_is_in_doubt = self.certainty == Certainty::InDoubt;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::engine::plan::selection::Selection;
    use crate::agent::engine::tests::examples::{config, host, remember};
    use crate::sys::netlink::link::Tunnel;

    fn found(snapshot: &Snapshot, config_text: &str) -> (String, Certainty) {
        let selection = Selection::make(snapshot, &config(config_text), Options::default());
        (
            selection.management.netdevs.join(" "),
            selection.management.certainty,
        )
    }

    fn default_through(snapshot: &Snapshot, name: &str) -> Vec<Route> {
        vec![Route::on_link(
            254,
            Family::V4.everywhere(),
            snapshot.index_of(name),
        )]
    }

    #[test]
    fn a_tunnel_is_followed_by_whatever_it_tells_of_its_way() {
        let tunnels = [
            Tunnel {
                interface: Some(host(0).index_of("eth0")),
                ..Tunnel::default()
            },
            Tunnel {
                local: Some([10, 0, 0, 2].into()),
                ..Tunnel::default()
            },
            Tunnel::default(),
        ];
        for tunnel in tunnels {
            let mut snapshot = host(1);
            snapshot.paths.main_defaults = default_through(
                &snapshot,
                if tunnel == Tunnel::default() {
                    "eth0"
                } else {
                    "eth1"
                },
            );
            snapshot.add_link("vpn", Some("vxlan"));
            snapshot.link_mut("vpn").tunnel = Some(tunnel);
            snapshot.paths.default_v4 = default_through(&snapshot, "vpn");
            assert_eq!(
                found(&snapshot, ""),
                ("eth0 vpn".into(), Certainty::Certain)
            );
        }
    }

    #[test]
    fn a_tunnel_that_hides_its_way_leaves_the_path_unknown() {
        let mut snapshot = host(1);
        snapshot.add_link("wg0", Some("wireguard"));
        snapshot.link_mut("wg0").tunnel = Some(Tunnel::default());
        snapshot.paths.default_v4 = default_through(&snapshot, "wg0");
        assert_eq!(found(&snapshot, "").1, Certainty::Unknown);
    }

    #[test]
    fn with_no_default_route_the_operators_session_shows_the_path() {
        let mut snapshot = host(1);
        snapshot.paths.default_v4.clear();
        assert_eq!(found(&snapshot, "").1, Certainty::Unknown);
        snapshot.paths.own_session = default_through(&snapshot, "eth0");
        assert_eq!(found(&snapshot, ""), ("eth0".into(), Certainty::Certain));
    }

    #[test]
    fn evidence_that_disagrees_protects_both_until_the_operator_decides() {
        let mut snapshot = host(2);
        snapshot.paths.own_session = default_through(&snapshot, "eth1");
        remember(&mut snapshot, "");
        snapshot.paths.own_session.clear();
        assert_eq!(
            found(&snapshot, ""),
            ("eth0 eth1".into(), Certainty::InDoubt)
        );
        assert_eq!(
            found(&snapshot, "nics.include = ['eth[12]']"),
            ("eth0".into(), Certainty::Certain)
        );
        assert_eq!(
            found(&snapshot, "nics.management = ['eth1']"),
            ("eth1".into(), Certainty::Certain)
        );
    }

    #[test]
    fn a_rails_ipv6_default_route_is_no_evidence_unless_it_has_nothing_else() {
        let mut snapshot = host(2);
        snapshot.paths.default_v6 = default_through(&snapshot, "eth1");
        assert_eq!(found(&snapshot, ""), ("eth0".into(), Certainty::Certain));
        snapshot.flush_addresses("eth1");
        assert_eq!(
            found(&snapshot, ""),
            ("eth0 eth1".into(), Certainty::InDoubt)
        );
    }

    #[test]
    fn the_only_default_route_is_spared_after_a_boot_whatever_is_remembered() {
        let mut snapshot = host(2);
        remember(&mut snapshot, "");
        for table in &mut snapshot.memory.this_boot.as_mut().unwrap().tables {
            table.in_force = "as planned".into();
        }
        let managed = |snapshot: &Snapshot| {
            Selection::make(snapshot, &config(""), Options::default())
                .managed
                .len()
        };
        let before = snapshot.paths.default_v4.clone();
        snapshot.paths.default_v4 = default_through(&snapshot, "eth1");
        snapshot.paths.main_defaults = default_through(&snapshot, "eth1");
        assert_eq!(managed(&snapshot), 2, "it has been a rail in this boot");
        snapshot.boot_id = "the next".into();
        assert_eq!(managed(&snapshot), 1);
        snapshot.paths.main_defaults.extend(before);
        assert_eq!(
            managed(&snapshot),
            2,
            "management has its default route too"
        );
    }

    #[test]
    fn a_misspelt_name_still_protects_the_real_path() {
        assert_eq!(found(&host(1), "nics.management = ['eno1']").0, "eth0");
    }
}
