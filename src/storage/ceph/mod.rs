//! Checks Ceph with an RDMA cluster network: ceph.conf, and the limits of the OSDs' unit.

mod conf;
mod limits;
mod review;

use super::host::Host;
use super::{Advice, File};
use crate::config::Config;
use crate::sys::Root;
use crate::types::Result;
use conf::Conf;
use review::Review;

const HOST_FILE: &str = "/etc/ceph/ceph.conf";

fn host_file(root: &Root) -> Option<File> {
    Some(File {
        name: HOST_FILE.into(),
        text: root.text(HOST_FILE)?,
    })
}

/// Checks `file`, or else the host's own. `config` is the agent's, whose DSCP Ceph must use too.
pub fn check(root: &Root, file: Option<File>, config: Option<&Config>) -> Result<Advice> {
    let file = file.or_else(|| host_file(root));
    let conf = match &file {
        Some(file) => Conf::parse(&file.text),
        None => Conf::default(),
    };
    let host = Host::observe(root)?;
    let mut review = Review::new(root, &host, config);
    for view in conf.views() {
        review.check(&view);
    }
    let mut suggested = review.corrected_lines();

    // The corrections to an empty file make a whole configuration.
    if conf.is_empty() {
        if host.rdma.is_empty() {
            suggested.push(format!("{} = mlx5_0", review::DEVICE));
        }
        let evidence = match file {
            Some(file) => format!("{} has no `key = value` line", file.name),
            None => format!("there is no {HOST_FILE}"),
        };
        return Ok(Advice::to_start_from("ceph-config", &evidence, suggested));
    }
    let mut findings = review.into_findings();
    findings.push(limits::check(root));
    Ok(Advice {
        files: file.into_iter().map(|file| file.name).collect(),
        findings,
        suggested,
    })
}
