//! Gives a fuzzer's bytes to each parser that we wrote. The binary does not call this.
// A panic is what a fuzzer looks for, and the parsers' answers do not matter.
#![allow(clippy::unwrap_used, unused_must_use)]

use crate::agent::engine::access;
use crate::agent::{config, packets, topology};
use crate::diagnose::{doctor, explain, port, storage};
use crate::installer::{package, repo};
use crate::{fleet, host, script_import, sys, types};
use std::net::Ipv4Addr;
use std::path::Path;

/// `empty_host` is a folder that holds only an empty `sys`.
pub fn parse(target: &str, bytes: &[u8], empty_host: &Path) {
    let text = sys::decode::text(bytes);
    let host = sys::Root::captured(empty_host).unwrap();
    match target {
        "script" => script(text),
        "config" => configuration(&text),
        "hosts" => hosts(&text),
        "replies" => replies(bytes),
        "ceph" => drop(storage::ceph::check(&host, file(bytes), None)),
        "lnet" => drop(storage::lnet::check(&host, file(bytes), None)),
        "log" => log(bytes),
        "topology" => template(&host, &text),
        "lldp" => lldp(bytes),
        "netlink" => netlink(bytes),
        "answers" => answers(&text),
        "excerpts" => excerpts(&text),
        "audit" => saved_audit(&text),
        "channel" => channel(&text),
        other => panic!("there is no target called {other}"),
    }
}

fn file(bytes: &[u8]) -> Option<storage::File> {
    Some(storage::File {
        name: "input".into(),
        bytes: bytes.into(),
    })
}

fn script(text: String) {
    let name = "input".into();
    let import = script_import::Import::of(&[script_import::Script { name, text }]);
    for skipped in import.not_understood {
        skipped.to_string();
    }
}

fn configuration(text: &str) {
    if let Ok(parsed) = config::Config::parse(text, None) {
        config::warnings::of(&parsed);
        parsed.effective();
        parsed.for_nic(&["eth1".into(), "mlx5_1".into()]);
    }
}

/// Whatever is accepted goes to ssh, so it must be a host's name.
fn hosts(text: &str) {
    let names = fleet::hosts_file::parse("input", text, None).unwrap_or_default();
    for name in &names {
        assert!(fleet::hostlist::is_host_name(name), "{name:?}");
    }
    fleet::hostlist::fold(names.iter().map(String::as_str));
}

fn replies(bytes: &[u8]) {
    let target: fleet::Target = "2.1.0".parse().unwrap();
    let mut collection = fleet::collected::Collection::new(target.clone());
    collection.read(bytes).unwrap();
    if let Ok(hosts) = collection.into_hosts(&[]) {
        fleet::audit::Audit::of(hosts, target, None);
    }
}

fn saved_audit(text: &str) {
    let Ok(audit) = fleet::saved::SavedAudit::parse("input", text) else {
        return;
    };
    let goal = fleet::plan::Goal::Version(audit.target());
    let limits = fleet::plan::Limits {
        wave: "25%".parse().unwrap(),
        canaries: None,
    };
    fleet::inventory::inventory(&fleet::plan::plan(&audit.hosts, &goal, limits), &goal);
    let target = audit.target();
    fleet::export::csv(&fleet::audit::Audit::of(audit.hosts, target, None));
}

fn channel(text: &str) {
    if let Ok(waves) = text.parse::<repo::Waves>() {
        assert_eq!(waves.to_string().parse(), Ok(waves));
    }
    repo::public_key::from_pem(text);
    text.parse::<fleet::plan::WaveSize>();
    let Ok(mut channel) = serde_json::from_str::<repo::channel::Channel>(text) else {
        return;
    };
    let (now, host) = (
        types::text::now(),
        repo::channel::Follower {
            identity: "gpu1",
            installed: None,
            obstacle: &|_| None,
        },
    );
    channel.turn_of(&host, now);
    channel.resume(now);
    channel.release(semver::Version::new(2, 3, 0), repo::Waves::default(), now);
}

fn log(mut bytes: &[u8]) {
    let mut explainer = explain::Explainer::new();
    explainer.read("input", &mut bytes);
    explainer.finish();
}

/// The host has no devices, so the file's entries are read and then fail to fit.
fn template(host: &sys::Root, text: &str) {
    topology::dialect::fault(text);
    topology::template::apply(&mut topology::Topology::from_sysfs(host), text);
}

/// A switch's text is shown on a terminal.
fn lldp(bytes: &[u8]) {
    if let Some(heard) = packets::lldp::Announcement::parse(bytes) {
        let description = heard.port_description.unwrap_or_default();
        let shown = [heard.switch, heard.port, description].concat();
        assert!(!shown.contains(char::is_control), "{shown:?}");
    }
}

/// What a support bundle keeps of another program's file. The first line is its path.
fn excerpts(text: &str) {
    let (path, content) = text.split_once('\n').unwrap_or_default();
    doctor::excerpt::of(Path::new(path), content);
}

fn netlink(bytes: &[u8]) {
    use sys::netlink::{dcb, link, neighbour, nexthop, route, rule};
    dcb::parse(bytes);
    link::parse(bytes);
    link::parse_address(bytes);
    neighbour::parse(bytes);
    nexthop::parse(bytes);
    route::parse(bytes);
    rule::parse(bytes);
}

/// The short readers of what other programs print or store, and of single values.
fn answers(text: &str) {
    access::firmware::parse_table(text);
    access::firmware_tool::parse_version(text);
    access::ssh::parse_ssh_connection(text);
    access::ssh::parse_socket(text);
    host::npu::parse_link(text);
    host::npu::parse_address(text);
    host::npu::parse_gateway(text);
    host::npu::parse_mtu(text);
    host::npu::parse_pfc(text);
    host::lease::from_keyed_line(text);
    host::lease::from_nmcli(text);
    host::lease::from_dhclient(text, "eth1", Ipv4Addr::new(10, 1, 0, 2).into());
    host::pci::parse_speed(text);
    package::dpkg::parse(text, || Ok(text.into()));
    package::rpm_database::parse(text);
    for (_, pins, _) in package::version_locks::LOCKS {
        pins(text);
    }
    crate::installer::download::http::pause_in(text);
    host::nccl::assigned_values(text, "NCCL_IB_GID_INDEX");
    text.parse::<fleet::Target>();
    text.parse::<repo::channel::ChannelName>();
    port::fabric::Fabric::parse(text);
    sys::credentials::masked_list(text);
    text.parse::<types::Version>();
    text.parse::<types::VersionRequest>();
    text.parse::<types::Span>();
    text.parse::<types::PciAddress>();
    text.parse::<config::setting::SettingName>();
    text.parse::<repo::ConfigName>();
}
