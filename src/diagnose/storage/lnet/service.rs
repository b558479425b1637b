//! Tells whether lnet.service starts LNet without the networks in modprobe's files.

use super::options::Values;
use crate::host::systemd_files::systemd_files;
use crate::sys::Root;
use crate::types::{Finding, Status};

const UNITS: &str = "/etc/systemd/system";
const UNIT: &str = "lnet.service";
const WHY: &str = "The unit runs `lnetctl lnet configure` without --all, \
                   and then imports /etc/lnet.conf.";

fn is_enabled(root: &Root) -> bool {
    let mut folders = root.list(UNITS).into_iter();
    folders.any(|folder| {
        (folder.ends_with(".wants") || folder.ends_with(".requires"))
            && root.link_name(format!("{UNITS}/{folder}/{UNIT}")).is_some()
    })
}

/// Sites change the unit so that it does use them.
fn loads_module_networks(root: &Root) -> bool {
    let files = systemd_files(root, &format!("system/{UNIT}"));
    let loads = |line: &str| {
        line.starts_with("ExecStart")
            && (line.contains("configure --all")
                || line.contains("configure -a")
                || line.contains("network up"))
    };
    let mut texts = files.iter().filter_map(|file| root.text(file));
    texts.any(|text| text.lines().any(loads))
}

/// There is a finding only if a network is left out.
pub fn check(root: &Root, lnet: &Values) -> Option<Finding> {
    let name = ["networks", "ip2nets"]
        .into_iter()
        .find(|name| lnet.contains_key(*name))?;
    if !is_enabled(root) || loads_module_networks(root) {
        return None;
    }
    let mut finding = Finding::new("lnet-service", WHY);
    finding.fault(
        Status::Warn,
        format!("{UNIT} is enabled, so {name}= in modprobe's files is not used"),
        "Put the networks in /etc/lnet.conf, or disable the unit.",
    );
    Some(finding)
}
