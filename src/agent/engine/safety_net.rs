//! Notices a pass that changes how the host is reached, whatever shape its network has.
//!
//! It asks the kernel the same questions before and after the writes, and writes nothing itself.

use super::access::{paths, ssh};
use super::plan::Plan;
use super::snapshot::Snapshot;
use crate::host::network::Network;
use crate::sys::Root;
use crate::sys::netlink::route::{self, Family, Query};
use crate::types::{Context, Result, text};
use std::collections::BTreeSet;
use std::net::IpAddr;

/// The interface and gateway of each next hop.
type Answer = BTreeSet<(u32, Option<IpAddr>)>;

#[derive(Default)]
pub struct SafetyNet {
    answers: Vec<(Query, Answer)>,
}

fn answer(query: Query) -> Result<Answer> {
    let hops = route::lookup(query).cannot(format_args!(
        "ask the kernel for its route to {}",
        query.destination
    ))?;
    Ok(hops
        .into_iter()
        .map(|hop| (hop.interface, hop.gateway))
        .collect())
}

/// The way to each management gateway and to the world behind it, for a program that names no
/// source address and for each of management's addresses.
fn management_queries(snapshot: &Snapshot, plan: &Plan) -> Vec<Query> {
    let network = &snapshot.network;
    let netdevs = &plan.selection.management.netdevs;
    let is_management = |index| {
        network
            .link(index)
            .is_some_and(|link| netdevs.contains(&link.name))
    };
    let mut destinations = Vec::new();
    for hop in snapshot
        .paths
        .default_v4
        .iter()
        .chain(&snapshot.paths.default_v6)
    {
        destinations.extend(hop.gateway.filter(|_| is_management(hop.interface)));
        destinations.push(paths::elsewhere(hop.family())[0]);
    }
    let mut queries = Vec::new();
    for destination in destinations {
        queries.push(Query::to(destination));
        for address in network
            .addresses()
            .iter()
            .filter(|address| is_management(address.index))
        {
            if Family::of(address.net.addr()) == Family::of(destination) {
                queries.push(Query::between(address.net.addr(), destination));
            }
        }
    }
    queries
}

fn describe(answer: &Answer, network: &Network) -> String {
    let mut hops = Vec::new();
    for (interface, gateway) in answer {
        let name = network.link(*interface).map_or("?", |link| &link.name);
        hops.push(match gateway {
            Some(gateway) => format!("{name} via {gateway}"),
            None => name.into(),
        });
    }
    if hops.is_empty() {
        "no route".into()
    } else {
        text::join(hops, " and ")
    }
}

impl SafetyNet {
    /// Takes the answers that the plan's writes must leave as they are.
    pub fn before(root: &Root, snapshot: &Snapshot, plan: &Plan) -> Result<Self> {
        let mut queries = BTreeSet::from_iter(management_queries(snapshot, plan));
        // A repair brings back routes that were in force before. A session that runs over a rail,
        // such as mpirun's, has lost its way meanwhile and must not block the repair.
        if plan.has_new_routing
            && plan
                .due()
                .any(|decision| decision.subject.setting.is_routing())
        {
            queries.extend(ssh::all_sessions(root)?);
        }
        let mut answers = Vec::new();
        for query in queries {
            answers.push((query, answer(query)?));
        }
        // What could not be reached before cannot be cut off.
        answers.retain(|(_, answer)| !answer.is_empty());
        Ok(Self { answers })
    }

    /// Says which answer has changed, if one has.
    pub fn harm(&self, network: &Network) -> Option<String> {
        for (query, before) in &self.answers {
            let after = match answer(*query) {
                Ok(after) => after,
                Err(error) => return Some(format!("the pass was undone: {error}")),
            };
            if after == *before {
                continue;
            }
            let from = query
                .source
                .map_or(String::new(), |source| format!("from {source} "));
            return Some(format!(
                "the pass was undone, because it moved the route {from}to {}, which management or \
                 an SSH session uses, from {} to {}; narrow [routing] destinations, or log in by \
                 the management address",
                query.destination,
                describe(before, network),
                describe(&after, network),
            ));
        }
        None
    }
}
