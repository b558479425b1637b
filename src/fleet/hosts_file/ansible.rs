//! Reads an Ansible inventory, as INI, YAML or the JSON that `ansible-inventory --list` prints.
//!
//! A host goes by its name in the inventory, as it does in Ansible's output. A variable of the
//! host's, such as `ansible_host`, can be asked for in its place.

use super::column::{at_line, is_number};
use crate::fleet::hostlist::{self, Names};
use crate::types::yaml::{self, Node};
use crate::types::{Error, Result};
use std::collections::{HashMap, HashSet};

const MAX_INI_LINE: usize = 1 << 20;

/// Each host's variables, by its name.
type Variables<'a> = HashMap<&'a str, &'a Node>;

/// What stands between the brackets of a line such as `[workers]` or `[all:vars]`.
fn section(line: &str) -> Option<&str> {
    let (name, after) = line.strip_prefix('[')?.split_once(']')?;
    let after = after.trim_start();
    let is_range = name.starts_with(|first: char| first.is_ascii_digit()) && name.contains('-');
    if is_range || !(after.is_empty() || after.starts_with('#')) {
        return None;
    }
    Some(name)
}

pub fn is_ini(text: &str) -> bool {
    let has_variable = |line: &str| {
        let second = line.split_whitespace().nth(1).unwrap_or_default();
        !line.starts_with('#') && second.starts_with("ansible_") && second.contains('=')
    };
    let mut lines = text.lines().map(str::trim);
    lines.any(|line| section(line).is_some() || has_variable(line))
}

pub fn is_yaml(text: &str) -> bool {
    let mut lines = text
        .lines()
        .map(|line| line.split('#').next().unwrap_or_default().trim());
    let first = lines.find(|line| !line.is_empty()).unwrap_or_default();
    if first == "---" || first.starts_with('{') {
        return true;
    }
    let has_hosts = |line: &str| line.starts_with("hosts:") || line.contains("{hosts:");
    first.contains(':') && (has_hosts(first) || lines.any(has_hosts))
}

/// `gpu01:2222` without its port. An IPv6 address keeps its colons.
fn without_port(pattern: &str) -> &str {
    let Some((host, port)) = pattern.rsplit_once(':') else {
        return pattern;
    };
    if !is_number(port) {
        return pattern;
    }
    if let Some(address) = host
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'))
    {
        return address;
    }
    let mut outside_ranges = host.split(['[', ']']).step_by(2);
    if outside_ranges.any(|part| part.contains(':')) {
        return pattern;
    }
    host
}

/// The hosts in the order of the inventory. A host may be in many groups, and have the wanted
/// variable in only one of them.
#[derive(Default)]
struct Hosts<'a> {
    variable: Option<&'a str>,
    lacking: Vec<String>,
    having: HashSet<String>,
}

impl Hosts<'_> {
    fn add(&mut self, pattern: &str, value: Option<&str>, names: &mut Names) -> Result<()> {
        let host = without_port(pattern);
        if self.variable.is_none() {
            return names.add(host);
        }
        match value {
            Some(value) if self.having.insert(host.into()) => names.add(value)?,
            Some(_) => {}
            None if self.lacking.len() > hostlist::MAX_HOSTS => return Err(hostlist::too_many()),
            None => self.lacking.push(host.into()),
        }
        Ok(())
    }

    /// As in Ansible, a host without `ansible_host` is reached by its name.
    fn finish(self, names: &mut Names) -> Result<()> {
        if let Some(variable) = self.variable
            && self.having.is_empty()
        {
            let error = Error::usage(format!(
                "no host of the inventory has a variable {variable}"
            ));
            return Err(error.hint("leave out --column, or pass --column ansible_host"));
        }
        for host in self
            .lacking
            .iter()
            .filter(|host| !self.having.contains(*host))
        {
            names.add(host)?;
        }
        Ok(())
    }

    fn add_ini_line(&mut self, line: &str, names: &mut Names) -> Result<()> {
        let unfit = |cause: &str| {
            Error::usage(format!("`{line:.60}` {cause}")).hint(
                "an inventory has one host on each line, and then NAME=VALUE for each variable",
            )
        };
        if line.len() > MAX_INI_LINE {
            return Err(unfit("is longer than 1 MiB"));
        }
        let words = shlex::split(line).ok_or_else(|| unfit("has a quote that is not closed"))?;
        let Some((pattern, assignments)) = words.split_first() else {
            return Ok(());
        };
        let mut value = None;
        for word in assignments {
            let (name, own) = word
                .split_once('=')
                .ok_or_else(|| unfit("is not one host"))?;
            if Some(name) == self.variable {
                value = Some(own);
            }
        }
        self.add(pattern, value, names)
    }

    fn add_group(&mut self, group: &Node, variables: &Variables, names: &mut Names) -> Result<()> {
        let hosts = group.get("hosts").map_or(&[][..], |hosts| &hosts.children);
        for (key, host) in hosts {
            // `ansible-inventory --list` has a list of names, and their variables elsewhere.
            let pattern = if key.is_empty() { &host.text } else { key };
            let own = variables.get(pattern.as_str()).copied().unwrap_or(host);
            let value = self.variable.and_then(|name| own.get(name));
            self.add(pattern, value.map(|value| &*value.text), names)?;
        }
        for child in group.items_of("children") {
            self.add_group(child, variables, names)?;
        }
        Ok(())
    }
}

pub fn read_ini(text: &str, variable: Option<&str>, names: &mut Names) -> Result<()> {
    let mut hosts = Hosts {
        variable,
        ..Hosts::default()
    };
    let mut lists_hosts = true;
    for (number, line) in (1..).zip(text.lines().map(str::trim)) {
        if let Some(name) = section(line) {
            lists_hosts = match name.split_once(':') {
                None | Some((_, "hosts")) => true,
                Some((_, "vars" | "children")) => false,
                Some(_) => {
                    let error = Error::usage(format!("[{name:.60}] is no section of an inventory"));
                    return Err(at_line(number, error.hint("write :vars or :children")));
                }
            };
        } else if lists_hosts && !line.is_empty() && !line.starts_with(['#', ';']) {
            let added = hosts.add_ini_line(line, names);
            added.map_err(|error| at_line(number, error))?;
        }
    }
    hosts.finish(names)
}

pub fn read_yaml(text: &str, variable: Option<&str>, names: &mut Names) -> Result<()> {
    let hint = "give what `ansible-inventory --list` or `kubectl get nodes` prints";
    let documents = yaml::parse(text).map_err(|cause| Error::usage(cause).hint(hint))?;
    let mut hosts = Hosts {
        variable,
        ..Hosts::default()
    };
    let mut has_groups = false;
    for (_, document) in &documents.children {
        let mut variables = Variables::new();
        if let Some(all) = document.get("_meta").and_then(|meta| meta.get("hostvars")) {
            variables.extend(all.children.iter().map(|(host, own)| (&**host, &**own)));
        }
        for (name, group) in &document.children {
            // A playbook has `hosts` too, in a list of plays.
            has_groups |=
                !name.is_empty() && group.get("hosts").or(group.get("children")).is_some();
            hosts.add_group(group, &variables, names)?;
        }
    }
    if !has_groups {
        return Err(Error::usage("it is YAML or JSON, and no Ansible inventory").hint(hint));
    }
    hosts.finish(names)
}
