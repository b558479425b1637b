//! Reads a list with one host or range on each line, and whatever MPI or a scheduler puts after it.

use super::column::{at_line, is_number};
use crate::fleet::hostlist::{self, Names};
use crate::types::{Error, Result};

/// MPICH writes `HOST:SLOTS`. A larger number is a port, which ssh does not take with a name.
const MAX_SLOTS: u32 = 1024;
const NODE_STATES: [&str; 3] = ["Ready", "NotReady", "Unknown"];
const PARTITION_STATES: [&str; 4] = ["up", "down", "drain", "inact"];

fn not_one_host(line: &str) -> Error {
    let message = format!(
        "`{:.60}` is not one host or range, and no column has a title like Hostname or Private IP",
        line.trim()
    );
    Error::usage(message)
        .hint("put # before a title line, or name the hosts' column with --column TITLE or NUMBER")
}

/// Whether the text is Slurm's configuration, or what `scontrol show nodes` prints.
fn is_slurm_nodes(text: &str) -> bool {
    let mut lines = text.lines();
    lines.any(|line| line.trim_start().starts_with("NodeName="))
}

fn slurm_nodes(line: &str) -> Option<&str> {
    let nodes = line.split_whitespace().next()?.strip_prefix("NodeName=")?;
    Some(nodes).filter(|nodes| !nodes.eq_ignore_ascii_case("default"))
}

/// The hosts in a line that says more about them, if it has a known form.
fn described_hosts(line: &str) -> Option<&str> {
    let words: Vec<_> = line.split_whitespace().take(7).collect();
    let is_node_state = |word: &str| NODE_STATES.contains(&word.split(',').next().unwrap_or(word));
    match words[..] {
        // A rank file of Open MPI.
        ["rank", assignment, ..] => assignment.split_once('=').map(|(_, host)| host),
        // `kubectl get nodes --no-headers`.
        [host, state, _, _, _, ..] if is_node_state(state) => Some(host),
        // `sinfo --noheader`.
        [_, state, _, "0", "n/a"] if PARTITION_STATES.contains(&state) => Some(""),
        [_, state, _, count, _, hosts] if PARTITION_STATES.contains(&state) && is_number(count) => {
            Some(hosts)
        }
        // Open MPI's `slots=8`, and the count that Grid Engine and LSF write.
        [host, next, ..] if next.contains('=') => Some(host),
        [host, count] if is_number(count) => Some(host),
        [host, count, queue, _] if is_number(count) && queue.contains('@') => Some(host),
        [host, _, next, ..] if next.starts_with('=') => Some(host),
        _ => None,
    }
}

/// Takes off what MPICH puts after a name, and what `kubectl -o name` puts before it.
fn bare(word: &str) -> Result<&str> {
    let word = word.strip_prefix("node/").unwrap_or(word);
    let Some((host, slots)) = word.rsplit_once(':') else {
        return Ok(word);
    };
    match slots.parse::<u32>() {
        _ if host.contains(':') => Ok(word),
        Ok(..=MAX_SLOTS) => Ok(host),
        Ok(_) => Err(Error::usage(format!("`{word:.60}` has a port"))
            .hint("list only the host, and give it a Port in your ssh configuration")),
        Err(_) => Ok(word),
    }
}

fn add_line(line: &str, is_only_line: bool, names: &mut Names) -> Result<()> {
    let described = described_hosts(line);
    // A title or a row of a table would otherwise be taken for hosts, and contacted.
    if described.is_none() && !is_only_line && hostlist::patterns(line).nth(1).is_some() {
        return Err(not_one_host(line));
    }
    for pattern in hostlist::patterns(described.unwrap_or(line)) {
        if is_number(pattern) && described.is_some() {
            return Err(not_one_host(line));
        }
        names.add(bare(pattern)?)?;
    }
    Ok(())
}

pub fn read(text: &str, names: &mut Names) -> Result<()> {
    let without_comments = text
        .lines()
        .map(|line| line.split('#').next().unwrap_or_default());
    let lines = (1..)
        .zip(without_comments)
        .filter(|(_, line)| hostlist::patterns(line).next().is_some());
    let is_only_line = lines.clone().nth(1).is_none();
    let is_slurms = text.contains("NodeName=") && is_slurm_nodes(text);
    for (number, line) in lines {
        let added = if is_slurms {
            names.add(slurm_nodes(line).unwrap_or_default())
        } else {
            add_line(line, is_only_line, names)
        };
        added.map_err(|error| at_line(number, error))?;
    }
    Ok(())
}
