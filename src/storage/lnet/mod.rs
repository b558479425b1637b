//! Checks the modprobe options of Lustre's LNet and of its RDMA driver, ko2iblnd.
//!
//! Each check also corrects a copy of the options, and the next check sees that copy. So the
//! suggested lines pass all of them.

mod options;
mod transport;
mod tuning;

use super::host::Host;
use super::{Advice, File};
use crate::sys::Root;
use crate::types::{Error, Finding, Result, Status};
use options::Options;
use std::collections::BTreeMap;

pub use tuning::LongLink;

/// A file in a later folder hides one of the same name in an earlier folder.
const MODPROBE_DIRS: [&str; 3] = ["/usr/lib/modprobe.d", "/run/modprobe.d", "/etc/modprobe.d"];
const YAML_FILE: &str = "/etc/lnet.conf";

fn is_yaml(text: &str) -> bool {
    text.lines()
        .any(|line| ["net:", "ip2nets:"].contains(&line.trim_end()))
}

/// The host's modprobe files that speak of either module, in the order in which they are read.
fn host_files(root: &Root) -> Vec<File> {
    let mut by_name = BTreeMap::new();
    for dir in MODPROBE_DIRS {
        for path in root.drop_ins(dir) {
            by_name.insert(path.file_name().map(ToOwned::to_owned), path);
        }
    }
    let mut files = Vec::new();
    for path in by_name.into_values() {
        if let Some(text) = root.text(&path) {
            let name = path.display().to_string();
            files.push(File { name, text });
        }
    }
    files.retain(|file| !Options::read(std::slice::from_ref(file)).is_empty());
    files
}

/// Settings in lnetctl's YAML are not read, and must not go unmentioned.
fn unread_yaml(root: &Root) -> Option<Finding> {
    if !is_yaml(&root.text(YAML_FILE)?) {
        return None;
    }
    let mut finding = Finding::new("lnet-yaml", "lnet.service applies that file too.");
    finding.see(
        Status::Unknown,
        format!("{YAML_FILE} has settings, and is not read here"),
    );
    Some(finding)
}

fn starting_point(host: &Host, link: Option<LongLink>) -> Advice {
    let netdev = host
        .preferred_port()
        .and_then(|(_, port)| port.netdev.as_deref());
    let networks = format!("o2ib({})", netdev.unwrap_or("ib0"));
    let lnet = BTreeMap::from([("networks".into(), networks)]);
    let lines = vec![
        options::line("lnet", &lnet),
        options::line("ko2iblnd", &tuning::starting_values(link)),
    ];
    let evidence = "no `options lnet` or `options ko2iblnd` line was found";
    Advice::to_start_from("lnet-config", evidence, lines)
}

/// Checks `file`, or else the host's own files. With `link`, it also sizes the credits for that.
pub fn check(root: &Root, file: Option<File>, link: Option<LongLink>) -> Result<Advice> {
    let (files, yaml) = match file {
        Some(File { name, text }) if is_yaml(&text) => {
            let error = Error::usage(format!(
                "{name} is lnetctl's YAML, which this does not read"
            ));
            return Err(error.hint("give the modprobe file, such as /etc/modprobe.d/lustre.conf"));
        }
        Some(file) => (vec![file], None),
        None => (host_files(root), unread_yaml(root)),
    };
    let host = Host::observe(root)?;
    let written = Options::read(&files);
    if written.is_empty() && yaml.is_none() {
        return Ok(starting_point(&host, link));
    }

    let mut corrected = written.clone();
    let mut findings = transport::check(&host, &mut corrected);
    findings.extend(tuning::check(&mut corrected, link));
    findings.extend(yaml);

    let mut suggested = Vec::new();
    if corrected.lnet != written.lnet {
        suggested.push(options::line("lnet", &corrected.lnet));
    }
    if corrected.driver != written.driver {
        suggested.push(options::line("ko2iblnd", &corrected.driver));
    }
    Ok(Advice {
        files: files.into_iter().map(|file| file.name).collect(),
        findings,
        suggested,
    })
}
