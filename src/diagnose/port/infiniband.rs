//! Pauses an InfiniBand host by disabling its switch ports from another host.
//!
//! It works through the tools of infiniband-diags.

use super::fabric::{self, Fabric, Link, Node, guid_text, is_same_name};
use super::request::{PauseRequest, new_pause};
use crate::agent::pauses::{Pause, PausedPort, Sender, SwitchPort};
use crate::host::rdma;
use crate::sys::Root;
use crate::sys::process::{self, Program};
use crate::types::{Error, Result, text};
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

const SETTLING: Duration = Duration::from_secs(5);

fn tool(name: &str, sender: &Sender) -> Program {
    let ca = sender.ca.iter().flat_map(|ca| ["-C".into(), ca.clone()]);
    Program::new(name).args(
        ca.chain(
            sender
                .ca_port
                .iter()
                .flat_map(|port| ["-P".into(), port.to_string()]),
        ),
    )
}

/// From a line like `PhysLinkState:.....Disabled`.
fn query(sender: &Sender, arguments: &[&str], field: &str) -> Result<String> {
    let answer = tool("smpquery", sender).args(arguments).run()?;
    let value = answer
        .lines()
        .find_map(|line| line.strip_prefix(field)?.strip_prefix(':'));
    value
        .map(|value| value.trim_start_matches('.').trim().into())
        .ok_or_else(|| Error::failed(format!("smpquery did not report {field}")))
}

fn discover(sender: &Sender) -> Result<Fabric> {
    tool("ibnetdiscover", sender)
        .run()
        .map(|text| Fabric::parse(&text))
}

/// The port GUID of the subnet manager in charge.
fn subnet_manager(sender: &Sender) -> Result<u64> {
    let answer = tool("sminfo", sender).run().map_err(|error| {
        error.hint("without knowing the subnet manager's link, none is safe to pause")
    })?;
    let guid = answer
        .split_once("sm guid ")
        .and_then(|(_, rest)| fabric::parse_guid(rest.split(',').next()?));
    guid.ok_or_else(|| Error::failed("sminfo did not name the subnet manager"))
}

/// The adapter's end of each link that the request means.
fn chosen<'a>(fabric: &'a Fabric, request: &PauseRequest) -> Result<Vec<(&'a Node, &'a Link)>> {
    let (target, ends) = (
        &request.target,
        fabric
            .nodes
            .iter()
            .flat_map(|node| node.links.iter().map(move |link| (node, link))),
    );
    let found: Vec<_> = ends
        .filter(|(node, link)| {
            node.names(link)
                .iter()
                .any(|name| is_same_name(name, target))
        })
        .collect();
    let nodes: BTreeSet<_> = found.iter().map(|(node, _)| node.guid).collect();
    let descriptions: BTreeSet<_> = found.iter().map(|(node, _)| &node.description).collect();
    match (found.first(), request.switch_port) {
        (None, _) => {
            let meant = text::closest(
                target,
                fabric
                    .nodes
                    .iter()
                    .filter(|node| !node.is_switch)
                    .map(Node::host_name),
            );
            let hint = meant.map_or("`ibhosts` lists the names and GUIDs".into(), |meant| {
                format!("the nearest name is {meant}")
            });
            Err(Error::failed(format!(
                "{target} is neither an interface of this host nor a node of the fabric"
            ))
            .hint(hint))
        }
        // Adapters that were never given their host's name all have their model's.
        _ if descriptions.len() < nodes.len() => Err(Error::failed(format!(
            "{target} fits {} nodes that cannot be told apart",
            nodes.len()
        ))
        .hint("name one by its GUID or LID")),
        (Some((node, _)), None) if node.is_switch => Err(Error::failed(format!(
            "{target} is a switch, and links between switches are never paused"
        ))
        .hint("name a host, or one of the switch's ports with --switch-port")),
        (Some((node, _)), Some(_)) if !node.is_switch => Err(Error::usage(format!(
            "--switch-port needs a switch, and {target} is none"
        ))),
        (_, None) => Ok(found),
        (Some((switch, _)), Some(port)) => {
            let peer = switch
                .links
                .iter()
                .find(|link| link.port == port)
                .and_then(|link| {
                    let peer = fabric.node(link.peer_guid)?;
                    Some((
                        peer,
                        peer.links.iter().find(|back| back.port == link.peer_port)?,
                    ))
                });
            peer.map(|end| vec![end]).ok_or_else(|| {
                Error::failed(format!("nothing is linked to port {port} of {target}"))
                    .hint("`iblinkinfo` lists the links")
            })
        }
    }
}

pub fn plan(request: &PauseRequest) -> Result<Vec<Pause>> {
    if process::find("ibnetdiscover").is_none() {
        return Err(Error::failed(format!(
            "{} is no interface of this host, and ibnetdiscover is not installed",
            request.target
        ))
        .hint("for RoCE, name a local interface; for InfiniBand, install infiniband-diags"));
    }
    let root = Root::live();
    let fabric = discover(&request.sender)?;
    let ends = chosen(&fabric, request)?;
    let manager = subnet_manager(&request.sender);
    let sender = fabric
        .sender
        .and_then(|guid| fabric.node(guid))
        .ok_or_else(|| Error::failed("ibnetdiscover did not say which node is this host"))?;
    let local = root.list(rdma::CLASS).into_iter().filter_map(|device| {
        fabric::parse_guid(&root.text(format!("{}/{device}/node_guid", rdma::CLASS))?)
    });
    let own: Vec<_> = local.chain([sender.guid]).collect();
    let plan_link = |(node, link): (&Node, &Link)| {
        let cause = match fabric.node(link.peer_guid).filter(|peer| peer.is_switch) {
            _ if node.is_switch => "a link between switches, which carries other hosts' traffic",
            _ if own.contains(&node.guid) => {
                "this host's own link, so it could not be brought back from here"
            }
            None => {
                "cabled back to back to another adapter, with no switch port to bring it back by"
            }
            Some(_) if link.guid == Some(manager.clone()?) => {
                "the subnet manager's link, without which no port becomes active again"
            }
            Some(switch) => {
                let port = SwitchPort {
                    switch: switch.description.clone(),
                    switch_guid: guid_text(switch.guid),
                    switch_lid: switch.lid,
                    switch_port: link.peer_port,
                };
                return Ok(new_pause(
                    &node.description,
                    node.names(link),
                    PausedPort::Infiniband {
                        port,
                        sender: request.sender.clone(),
                    },
                ));
            }
        };
        Err(Error::failed(format!(
            "{} port {} is {cause}",
            node.description, link.port
        ))
        .hint("pause another host's link to a switch; nothing was changed"))
    };
    ends.into_iter().map(plan_link).collect()
}

/// A subnet manager may have given the recorded LID to another node since.
fn current_lid(port: &SwitchPort, sender: &Sender) -> Result<String> {
    let recorded = port.switch_lid.to_string();
    if query(sender, &["nodeinfo", &recorded], "Guid")
        .is_ok_and(|guid| is_same_name(&guid, &port.switch_guid))
    {
        return Ok(recorded);
    }
    if let Some(guid) = fabric::parse_guid(&port.switch_guid)
        && let Some(switch) = discover(sender)?.node(guid)
    {
        return Ok(switch.lid.to_string());
    }
    Err(Error::failed(format!(
        "the switch {} cannot be reached",
        port.switch_guid
    )))
}

#[derive(Clone, Copy, PartialEq)]
enum Operation {
    Disable,
    Enable,
}

/// Goes by what the switch reports afterwards, since ibportstate's own status and output can mislead.
fn operate(port: &SwitchPort, sender: &Sender, operation: Operation) -> Result<()> {
    let is_to_be_disabled = operation == Operation::Disable;
    // `on` leaves a working port alone, where `enable` would retrain it.
    let operation = if is_to_be_disabled { "disable" } else { "on" };
    let lid = current_lid(port, sender)?;
    let number = port.switch_port.to_string();
    let said = tool("ibportstate", sender)
        .args([&lid, &number, operation])
        .output()?;
    let started = Instant::now();
    loop {
        match query(sender, &["portinfo", &lid, &number], "PhysLinkState") {
            Ok(state) if (state == "Disabled") == is_to_be_disabled => return Ok(()),
            state if started.elapsed() >= SETTLING => {
                return Err(Error::failed(format!(
                    "port {number} of {} is {} after `ibportstate {operation}`: {}",
                    port.switch,
                    state?,
                    said.complaint()
                )));
            }
            _ => std::thread::sleep(Duration::from_millis(200)),
        }
    }
}

pub fn disable(port: &SwitchPort, sender: &Sender) -> Result<()> {
    operate(port, sender, Operation::Disable)
}

pub fn enable(port: &SwitchPort, sender: &Sender) -> Result<()> {
    operate(port, sender, Operation::Enable)
}
