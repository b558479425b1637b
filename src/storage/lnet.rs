//! Lustre's LNet and its RDMA driver, ko2iblnd. Each check also corrects a copy of the options.

use super::lnet_file::{self, Options, Values};
use super::{Advice, File, Host};
use crate::sys::Root;
use crate::types::{Error, Finding, Result, Span, Status, text};

const MODPROBE_DIRS: [&str; 3] = ["/usr/lib/modprobe.d", "/run/modprobe.d", "/etc/modprobe.d"];
const YAML_FILE: &str = "/etc/lnet.conf";
#[rustfmt::skip]
const PARAMETERS: [&str; 28] = [
    "credits", "peer_credits", "peer_credits_hiw", "concurrent_sends", "ntx", "fmr_pool_size", "fmr_flush_trigger", "fmr_cache", "map_on_demand",
    "ib_mtu", "conns_per_peer", "wrq_sge", "use_fastreg_gaps", "tos", "timeout", "peer_timeout", "keepalive", "retry_count", "rnr_retry_count",
    "peer_buffer_credits", "nscheds", "cksum", "dev_failover", "service", "ipif_name", "use_privileged_port", "require_privileged_port", "pmr_pool_size",
];
const MAX_PEER_CREDITS: i64 = 255;
/// Fewer busy peers than this should not be able to use up the interface's credits.
const FEWEST_PEERS: i64 = 4;
const ADVISED_PEERS: i64 = 8;
const BITS_IN_A_MESSAGE: f64 = 8.0 * 1024.0 * 1024.0;

#[derive(Clone, Copy)]
pub struct LongLink {
    pub bits_per_second: f64,
    pub round_trip: Span,
}

pub fn is_driver_parameter(name: &str) -> bool {
    PARAMETERS.contains(&name)
}

fn number(values: &Values, name: &str) -> Option<i64> {
    let value = values.get(name)?;
    value
        .strip_prefix("0x")
        .map_or_else(|| value.parse::<i32>(), |hex| i32::from_str_radix(hex, 16))
        .ok()
        .map(i64::from)
}

fn set(values: &mut Values, name: &str, value: i64) {
    values.insert(name.into(), value.to_string());
}

fn credits(values: &Values) -> (i64, i64) {
    let total = number(values, "credits").unwrap_or(256);
    (
        total,
        number(values, "peer_credits")
            .unwrap_or(8)
            .clamp(8, MAX_PEER_CREDITS)
            .min(total)
            .max(1),
    )
}

fn transport(host: &Host, options: &mut Options) -> [Finding; 2] {
    let mut kind = Finding::new(
        "lnet-transport",
        "tcp over an RDMA interface works, at a fraction of the speed and with far more CPU than o2ib.",
    );
    let mut address = Finding::new(
        "lnet-address",
        "o2ib names a node by its interface's IP address, and does not start without one.",
    );
    let has_rdma = |name: &str| {
        let is_port = host
            .rdma
            .iter()
            .flat_map(|device| &device.ports)
            .any(|port| port.netdev.as_deref() == Some(name));
        is_port
            || name.starts_with("ib")
            || host.network.named(name).is_some_and(|link| link.infiniband)
    };
    let list = options.lnet.get("networks").cloned().unwrap_or_default();
    let nets = lnet_file::networks(&list);
    for net in &nets {
        let is_also_o2ib = |name: &String| {
            nets.iter()
                .any(|other| other.name.starts_with("o2ib") && other.interfaces.contains(name))
        };
        if let Some(name) = net
            .interfaces
            .iter()
            .find(|name| net.name.starts_with("tcp") && has_rdma(name) && !is_also_o2ib(name))
        {
            let better = net.name.replacen("tcp", "o2ib", 1);
            kind.fault(
                Status::Fail,
                format!("{}({name}) uses TCP, not RDMA", net.name),
                format!("Use {better}({name}), on servers and clients alike."),
            );
            options.lnet.entry("networks".into()).and_modify(|list| {
                *list = list.replace(
                    &format!("{}({}", net.name, net.interfaces[0]),
                    &format!("{better}({}", net.interfaces[0]),
                )
            });
        } else if net.name.starts_with("o2ib") {
            kind.see(Status::Pass, format!("{} uses RDMA", net.name));
            let default = [options
                .driver
                .get("ipif_name")
                .cloned()
                .unwrap_or("ib0".into())];
            for name in if net.interfaces.is_empty() {
                &default[..]
            } else {
                &net.interfaces
            } {
                match (host.network.named(name), host.addresses_on(name).as_deref()) {
                    (None, _) => address.fault(
                        Status::Fail,
                        format!("this host has no interface {name}"),
                        "`rdma-agent detect` lists the interfaces; IPoIB needs ib_ipoib.",
                    ),
                    (Some(link), _) if !link.up => address.fault(
                        Status::Fail,
                        format!("{name} is down"),
                        format!("Bring {name} up before LNet starts."),
                    ),
                    (_, None) => address.see(Status::Unknown, "a capture holds no addresses"),
                    (_, Some([])) => address.fault(
                        Status::Fail,
                        format!("{name} has no address"),
                        format!("Give {name} an IP address."),
                    ),
                    (_, Some([first, ..])) => {
                        address.see(Status::Pass, format!("{}@{}", first.addr(), net.name))
                    }
                }
            }
        } else if !["tcp", "lo", "kfi", "gni", "efa"]
            .iter()
            .any(|known| net.name.starts_with(known))
        {
            kind.fault(
                Status::Fail,
                format!("`{}` is not a kind of network", net.name),
                "Write o2ib(INTERFACE), with the letter o.",
            );
        }
    }
    if options.lnet.contains_key("ip2nets") && options.lnet.remove("networks").is_some() {
        kind.fault(
            Status::Fail,
            "networks and ip2nets are both set, which LNet refuses",
            "Keep one of them.",
        );
    }
    let unnamed = if options.lnet.contains_key("ip2nets") {
        "ip2nets chooses the networks"
    } else {
        "these options name no RDMA network"
    };
    [
        kind.or_else(Status::NotApplicable, unnamed),
        address.or_else(Status::NotApplicable, unnamed),
    ]
}

fn loading(options: &mut Options) -> Finding {
    let mut finding = Finding::new(
        "lnet-load",
        "With one of these the module does not load, the network does not start, or a setting is lost.",
    );
    options
        .misread
        .iter()
        .for_each(|cause| finding.fault(Status::Fail, cause, "Correct the line."));
    let values = &mut options.driver;
    for (name, value) in values.clone() {
        let (evidence, found) = (format!("{name}={value}"), number(values, &name));
        match (name.as_str(), found) {
            _ if !is_driver_parameter(&name) => {
                let meant = text::closest(&name, PARAMETERS);
                finding.fault(
                    Status::Warn,
                    format!("{evidence} is no parameter of ko2iblnd"),
                    meant.map_or("Remove it.".into(), |meant| format!("Write {meant}.")),
                );
                values.extend(
                    meant
                        .filter(|meant| !values.contains_key(*meant))
                        .map(|meant| (meant.into(), value)),
                );
            }
            ("ipif_name", _)
            | ("ib_mtu", Some(0 | 256 | 512 | 1024 | 2048 | 4096))
            | ("tos", Some(-1..=255)) => {
                continue;
            }
            (_, None) => finding.fault(
                Status::Fail,
                format!("{evidence} is not a number"),
                "Give a whole number.",
            ),
            ("ib_mtu", _) => finding.fault(
                Status::Fail,
                evidence,
                "ib_mtu takes 0, 256, 512, 1024, 2048 or 4096.",
            ),
            ("tos", _) => finding.fault(Status::Fail, evidence, "tos takes -1 to 255."),
            ("credits" | "ntx", Some(..=0)) => {
                finding.fault(Status::Fail, evidence, "Give a number above 0.")
            }
            _ => continue,
        }
        values.remove(&name);
    }
    let (pool, least) = fmr_pool(values);
    if pool < least {
        finding.fault(
            Status::Fail,
            format!("fmr_pool_size={pool} is below a quarter of ntx"),
            format!("Set fmr_pool_size={least}."),
        );
    }
    finding.or_else(Status::Pass, "every value is accepted")
}

/// Its size, and the least that it may be.
fn fmr_pool(values: &Values) -> (i64, i64) {
    (
        number(values, "fmr_pool_size").unwrap_or(512),
        number(values, "ntx").unwrap_or(512) / 4,
    )
}

fn clamping(values: &mut Values) -> Finding {
    let mut finding = Finding::new(
        "lnet-clamped",
        "The module changes these without a word, and sysfs still shows what was asked for.",
    );
    let (_, peer) = credits(values);
    for (name, lowest, highest) in [
        ("peer_credits", peer, peer),
        ("peer_credits_hiw", peer / 2, peer - 1),
        ("concurrent_sends", peer / 2, peer * 2),
    ] {
        // 0 asks for the default.
        let Some(asked) = number(values, name).filter(|asked| *asked != 0) else {
            continue;
        };
        let used = asked.clamp(lowest, highest);
        if used != asked {
            finding.fault(
                Status::Warn,
                format!("{name}={asked} becomes {used}"),
                "Write the values that take effect.",
            );
            set(values, name, used);
        }
    }
    finding.or_else(Status::Pass, "every value takes effect as written")
}

fn obsolete(values: &mut Values) -> Finding {
    let mut finding = Finding::new(
        "lnet-obsolete",
        "An obsolete option looks like tuning and does nothing.",
    );
    for (name, cause) in [
        (
            "map_on_demand",
            "has been only a flag since Lustre 2.11, and is on by default from 2.15",
        ),
        ("pmr_pool_size", "was removed in Lustre 2.8"),
    ] {
        values.remove(name).into_iter().for_each(|value| {
            finding.fault(
                Status::Warn,
                format!("{name}={value} {cause}"),
                format!("Remove {name}."),
            )
        });
    }
    finding.or_else(Status::Pass, "none is set")
}

/// Enough for all of `peer` on each of several peers.
fn provide_for(values: &mut Values, peer: i64) -> String {
    let total = (peer * ADVISED_PEERS)
        .cast_unsigned()
        .next_power_of_two()
        .cast_signed()
        .max(credits(values).0);
    let buffers = number(values, "ntx").unwrap_or_default().max(total * 2);
    set(values, "credits", total);
    set(values, "ntx", buffers);
    values.remove("concurrent_sends");
    format!("Set credits={total} and ntx={buffers}, and leave concurrent_sends unset.")
}

fn starvation(values: &mut Values) -> Finding {
    let mut finding = Finding::new(
        "lnet-credits",
        "Once a few peers hold all of the interface's credits, every other peer waits.",
    );
    let (total, peer) = credits(values);
    let evidence = format!(
        "with credits={total} and peer_credits={peer}, it takes {} to use all credits",
        text::count((total / peer) as usize, "peer")
    );
    if total / peer < FEWEST_PEERS {
        finding.fault(Status::Fail, &evidence, provide_for(values, peer));
    }
    finding.or_else(Status::Pass, evidence)
}

fn distance(values: &mut Values, link: LongLink) -> Finding {
    let mut finding = Finding::new(
        "lnet-long-link",
        "A peer gets one 1 MiB message for each credit in a round trip, and no more.",
    );
    let in_flight = (link.bits_per_second * link.round_trip.0.as_secs_f64() / BITS_IN_A_MESSAGE)
        .ceil()
        .min(1e9) as i64;
    // Credits come back in batches of half, so twice the messages in flight keep the link full.
    let (needed, connections) = (
        (in_flight * 2).max(8),
        number(values, "conns_per_peer").unwrap_or(1).max(1),
    );
    let evidence = format!(
        "the link holds {in_flight} MiB and needs {needed} credits; peer_credits gives {}",
        credits(values).1 * connections
    );
    if credits(values).1 * connections < needed {
        let peer = needed
            .cast_unsigned()
            .next_power_of_two()
            .cast_signed()
            .min(MAX_PEER_CREDITS);
        let connections = (needed + peer - 1) / peer;
        set(values, "peer_credits", peer);
        values.remove("peer_credits_hiw");
        let more = (connections > 1)
            .then(|| set(values, "conns_per_peer", connections))
            .map(|()| format!(" and conns_per_peer={connections}"));
        let remedy = format!(
            "Set peer_credits={peer}{} at both ends. {}",
            more.unwrap_or_default(),
            provide_for(values, peer)
        );
        finding.fault(Status::Fail, &evidence, remedy);
    }
    finding.or_else(Status::Pass, evidence)
}

fn line(module: &str, values: &Values) -> String {
    let assignment = |(name, value): (&String, &String)| {
        if value.contains([' ', '(']) {
            format!(" {name}=\"{value}\"")
        } else {
            format!(" {name}={value}")
        }
    };
    format!(
        "options {module}{}",
        values.iter().map(assignment).collect::<String>()
    )
}

fn is_yaml(text: &str) -> bool {
    text.lines()
        .any(|line| ["net:", "ip2nets:"].contains(&line.trim_end()))
}

pub fn check(root: &Root, file: Option<File>, link: Option<LongLink>) -> Result<Advice> {
    if let Some(file) = file.as_ref().filter(|file| is_yaml(&file.text)) {
        return Err(Error::usage(format!(
            "{} is lnetctl's YAML, which this does not read",
            file.name
        ))
        .hint("give the modprobe file, such as /etc/modprobe.d/lustre.conf"));
    }
    let (host, is_named) = (Host::observe(root)?, file.is_some());
    let of_host = || {
        let by_name: std::collections::BTreeMap<_, _> = MODPROBE_DIRS
            .iter()
            .flat_map(|dir| root.drop_ins(dir))
            .map(|path| (path.file_name().map(ToOwned::to_owned), path))
            .collect();
        let all = by_name.into_values().filter_map(|path| {
            Some(File {
                text: root.text(&path)?,
                name: path.display().to_string(),
            })
        });
        all.filter(|file| !Options::read(std::slice::from_ref(file)).is_empty())
            .collect()
    };
    let files: Vec<_> = file.map_or_else(of_host, |file| vec![file]);
    let written = Options::read(&files);
    let mut options = written.clone();
    let yaml = root
        .text(YAML_FILE)
        .filter(|text| !is_named && is_yaml(text))
        .map(|_| {
            Finding::new("lnet-yaml", "lnet.service applies that file too.").or_else(
                Status::Unknown,
                format!("{YAML_FILE} has settings, and is not read here"),
            )
        });
    if written.is_empty() && yaml.is_none() {
        let interface = host
            .first_port()
            .and_then(|(_, netdev)| netdev)
            .unwrap_or("ib0");
        options
            .lnet
            .insert("networks".into(), format!("o2ib({interface})"));
        options.driver.extend(
            [("peer_credits", "32"), ("credits", "256")]
                .map(|(name, value)| (name.into(), value.into())),
        );
        link.map(|link| distance(&mut options.driver, link));
        let (pool, least) = fmr_pool(&options.driver);
        options
            .driver
            .extend((pool < least).then(|| ("fmr_pool_size".into(), least.to_string())));
        return Ok(super::unconfigured(
            "lnet-config",
            "no `options lnet` or `options ko2iblnd` line was found",
            vec![
                line("lnet", &options.lnet),
                line("ko2iblnd", &options.driver),
            ],
        ));
    }
    let mut findings = Vec::from(transport(&host, &mut options));
    findings.extend([
        loading(&mut options),
        clamping(&mut options.driver),
        obsolete(&mut options.driver),
        starvation(&mut options.driver),
    ]);
    findings.extend(
        link.map(|link| distance(&mut options.driver, link))
            .into_iter()
            .chain(yaml),
    );
    let (pool, least) = fmr_pool(&options.driver);
    options
        .driver
        .extend((pool < least).then(|| ("fmr_pool_size".into(), least.to_string())));
    let changed = [
        ("lnet", &written.lnet, &options.lnet),
        ("ko2iblnd", &written.driver, &options.driver),
    ]
    .into_iter()
    .filter(|(_, old, new)| old != new);
    Ok(Advice {
        files: files.into_iter().map(|file| file.name).collect(),
        findings,
        suggested: changed.map(|(module, _, new)| line(module, new)).collect(),
    })
}
