//! Makes a host and a configuration from a seed, with networks as people have them.

use super::examples::host;
use crate::agent::engine::snapshot::{Reading, Snapshot};
use crate::sys::netlink::link::Tunnel;
use crate::sys::netlink::route::{Family, MAIN_TABLE, Route};
use crate::sys::netlink::rule::Rule;
use fastrand::Rng;
use std::net::IpAddr;

pub const THEIR_TABLES: [u32; 4] = [50, 60, 61, 100];

pub struct Generated {
    pub snapshot: Snapshot,
    /// The interfaces that carry management, which must never be written to.
    pub management: Vec<String>,
    pub rails: Vec<String>,
    /// Hosts that have a specific route which does not lead into the fabric.
    pub neighbours: Vec<IpAddr>,
}

struct Generator {
    random: Rng,
    host: Generated,
}

pub fn generate(seed: u64) -> Generated {
    let mut snapshot = host(0);
    snapshot.flush_addresses("eth0");
    for table in THEIR_TABLES.into_iter().chain(8000..8016) {
        snapshot.tables.insert(table, Reading::Value(Vec::new()));
    }
    let host = Generated {
        snapshot,
        management: vec!["eth0".into()],
        rails: Vec::new(),
        neighbours: Vec::new(),
    };
    let mut generator = Generator {
        random: Rng::with_seed(seed),
        host,
    };
    generator.add_management();
    for number in 1..=generator.random.u32(1..=4) {
        generator.add_rail(number);
    }
    generator.add_neighbours();
    generator.host
}

/// A configuration that selects exactly the rails of `host`.
pub fn configuration(host: &Generated, seed: u64) -> String {
    let mut random = Rng::with_seed(seed);
    let choices: [&[&str]; 8] = [
        &["", "link.mtu = 4200"],
        &[
            "",
            "routing.gateway = 'first-host'",
            "routing.gateway = 'first-host'",
            "routing.gateway = 'none'",
        ],
        &["", "routing.gateway6 = 'first-host'"],
        &[
            "",
            "",
            "routing.destinations = ['198.18.0.0/15', 'fd18::/16']",
        ],
        &["", "", "routing.tables = [8000, 8015]"],
        &["", "", "routing.priorities = [9000, 9015]"],
        &["", "arp.filter = true"],
        &[
            "",
            "",
            "nic.eth1.routing.table = 100",
            "nic.eth1.routing.table = 7000",
        ],
    ];
    let mut text = format!(
        "nics.include = {:?}\n",
        [&host.rails[..], &["eth0".into()]].concat()
    );
    for lines in choices {
        text += &format!("{}\n", lines[random.usize(..lines.len())]);
    }
    text
}

impl Generator {
    fn one_in(&mut self, odds: u32) -> bool {
        self.random.u32(..odds) == 0
    }

    fn enslave(&mut self, master: &str, kind: &str, members: &[&str]) {
        let snapshot = &mut self.host.snapshot;
        let index = snapshot.add_link(master, Some(kind));
        for member in members {
            snapshot.link_mut(member).master = Some(index);
        }
    }

    fn add_second_management_port(&mut self) {
        self.host.snapshot.add_roce_port(9);
        self.host.management.push("eth9".into());
    }

    /// Returns the interface that holds management's address.
    fn add_management_links(&mut self) -> &'static str {
        let mut top = "eth0";
        if self.one_in(4) {
            self.add_second_management_port();
            self.enslave("bond9", "bond", &["eth0", "eth9"]);
            top = "bond9";
        }
        if self.one_in(4) {
            self.host.snapshot.add_vlan("vlan9", top);
            top = "vlan9";
        }
        if self.one_in(4) {
            self.enslave("br9", "bridge", &[top]);
            top = "br9";
        }
        top
    }

    fn add_management(&mut self) {
        let top = self.add_management_links();
        let shape = self.random.u32(..6);
        if shape == 1 && self.host.management.len() == 1 {
            self.add_second_management_port();
            self.host.snapshot.add_address("eth9", "10.9.0.2/24");
            self.host
                .snapshot
                .add_gateway_route("0.0.0.0/0", "10.9.0.1", "eth9", 0);
        }
        let snapshot = &mut self.host.snapshot;
        let index = snapshot.index_of(top);
        snapshot.add_address(top, "fd00::2/64");
        snapshot.add_gateway_route("::/0", "fd00::1", top, 0);
        self.host.neighbours.push("fd00::7".parse().unwrap());
        if shape == 2 {
            return;
        }
        snapshot.add_address(top, "10.0.0.2/24");
        self.host.neighbours.push([10, 0, 0, 7].into());
        match shape {
            3 => {
                snapshot.add_link("vx0", Some("vxlan"));
                snapshot.link_mut("vx0").tunnel = Some(Tunnel {
                    interface: Some(index),
                    ..Tunnel::default()
                });
                snapshot.add_address("vx0", "10.5.0.2/24");
                snapshot.add_gateway_route("0.0.0.0/0", "10.5.0.1", "vx0", 0);
            }
            4 => {
                let everywhere = Family::V4.everywhere();
                snapshot.add_rule(Rule {
                    skips_default: true,
                    ..Rule::new(30000, everywhere, MAIN_TABLE)
                });
                snapshot.add_rule(Rule::new(30001, everywhere, 50));
                snapshot.add_route(Route::via(50, everywhere, [10, 0, 0, 1].into(), index));
            }
            _ => snapshot.add_gateway_route("0.0.0.0/0", "10.0.0.1", top, 0),
        }
    }

    fn add_rail(&mut self, number: u32) {
        let mut name = format!("eth{number}");
        self.host.snapshot.add_roce_port(number);
        if self.one_in(6) {
            self.host.snapshot.add_roce_port(number + 10);
            self.enslave(
                &format!("bond{number}"),
                "bond",
                &[&name, &format!("eth1{number}")],
            );
            name = format!("bond{number}");
        } else if self.one_in(6) {
            self.host.snapshot.add_vlan(&format!("vlan{number}"), &name);
            name = format!("vlan{number}");
        }
        self.add_ipv4(&name, number);
        if self.one_in(2) {
            let prefix = [64, 64, 127, 128][self.random.usize(..4)];
            self.host
                .snapshot
                .add_address(&name, &format!("fd18:{number}::2/{prefix}"));
            if self.one_in(2) {
                self.host.snapshot.add_gateway_route(
                    "fd18:200::/48",
                    &format!("fd18:{number}::3"),
                    &name,
                    100 + number,
                );
            }
        }
        self.host.rails.push(name);
    }

    fn add_ipv4(&mut self, name: &str, number: u32) {
        let address = match self.random.u32(..8) {
            0 => return,
            1 => format!("198.18.{number}.0/31"),
            2 => format!("198.18.{number}.2/32"),
            3 => format!("198.18.0.{}/24", number + 1),
            _ => format!("198.18.{number}.2/24"),
        };
        self.host.snapshot.add_address(name, &address);
        if self.one_in(4) {
            self.host
                .snapshot
                .add_address(name, &format!("198.19.{number}.2/24"));
        }
        let gateway = format!("{}.1", address.rsplit_once('.').unwrap().0);
        let has_ipv4_management = !self.host.snapshot.paths.default_v4.is_empty();
        match self.random.u32(..4) {
            0 => self
                .host
                .snapshot
                .add_gateway_route("198.18.128.0/17", &gateway, name, number),
            1 if has_ipv4_management => {
                self.host
                    .snapshot
                    .add_gateway_route("0.0.0.0/0", &gateway, name, 500 + number)
            }
            _ => {}
        }
    }

    /// Adds containers, storage and other tools' rules.
    fn add_neighbours(&mut self) {
        let wishes: [bool; 6] = std::array::from_fn(|_| self.one_in(3));
        let [pod, storage, source_rule, marked, last_rule, guests] = wishes;
        let Generated {
            snapshot,
            neighbours,
            ..
        } = &mut self.host;
        let docker = snapshot.add_link("docker0", Some("veth"));
        snapshot.add_address("docker0", "172.17.0.1/16");
        snapshot.add_address("docker0", "fd17::1/64");
        neighbours.extend([IpAddr::from([172, 17, 0, 5]), "fd17::5".parse().unwrap()]);
        let container = IpAddr::from([172, 17, 0, 9]);
        if pod {
            let veth = snapshot.add_link("pod0", Some("veth"));
            snapshot.add_route(Route::on_link(
                MAIN_TABLE,
                "198.18.1.77/32".parse().unwrap(),
                veth,
            ));
            neighbours.push([198, 18, 1, 77].into());
        }
        if storage {
            snapshot.add_gateway_route("198.18.222.0/24", "172.17.0.9", "docker0", 0);
            snapshot.add_gateway_route("fd18:222::/48", "fd17::9", "docker0", 0);
            neighbours.extend([
                IpAddr::from([198, 18, 222, 5]),
                "fd18:222::5".parse().unwrap(),
            ]);
        }
        if source_rule {
            let priority = if last_rule { 32765 } else { 20000 };
            snapshot.add_rule(Rule::new(priority, "198.18.0.0/15".parse().unwrap(), 60));
            snapshot.add_route(Route::via(
                60,
                "203.0.113.0/24".parse().unwrap(),
                container,
                docker,
            ));
        }
        if marked {
            snapshot.add_rule(Rule {
                selective: true,
                ..Rule::new(25000, Family::V4.everywhere(), 61)
            });
        }
        if guests {
            snapshot.add_rule(Rule::new(100, "192.168.122.0/24".parse().unwrap(), 100));
            snapshot.add_route(Route::via(100, Family::V4.everywhere(), container, docker));
        }
    }
}
