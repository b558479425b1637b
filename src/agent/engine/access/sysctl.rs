//! Reads and writes the ARP and reverse-path files under /proc/sys/net/ipv4/conf.
//!
//! With no interface named, it uses the host-wide folder, `all`.

use crate::agent::engine::device::Target;
use crate::agent::engine::plan::Nic;
use crate::agent::engine::snapshot::{Reading, Sysctls};
use crate::sys::{Root, files};
use crate::types::Result;

/// A container's /proc/sys is read-only, and runtimes allow no mount below it. So the DaemonSet
/// mounts the host's /proc/sys/net below this folder.
const HOST_IN_POD: &str = "/host";
const ALWAYS_READ: [&str; 3] = ["arp_ignore", "arp_announce", "rp_filter"];
const READ_IF_CONFIGURED: [&str; 2] = ["accept_local", "arp_filter"];

fn path(netdev: Option<&str>, name: &str) -> String {
    format!("/proc/sys/net/ipv4/conf/{}/{name}", netdev.unwrap_or("all"))
}

fn read_into(sysctls: &mut Sysctls, root: &Root, netdev: Option<&str>, names: &[&str]) {
    for name in names {
        let path = path(netdev, name);
        let reading = match root.number(&path) {
            Some(value) => Reading::Value(value),
            None => Reading::Failed(format!("cannot read {path}")),
        };
        sysctls.0.insert((*name).into(), reading);
    }
}

/// Reads the values that the settings of `nics` need.
pub fn read(root: &Root, netdev: Option<&str>, nics: &[Nic]) -> Sysctls {
    let mut sections = nics.iter().map(|nic| &nic.settings.arp);
    if sections.any(|arp| arp.accept_local.is_some() || arp.filter.is_some()) {
        return read_all(root, netdev);
    }
    let mut sysctls = Sysctls::default();
    read_into(&mut sysctls, root, netdev, &ALWAYS_READ);
    sysctls
}

pub fn read_all(root: &Root, netdev: Option<&str>) -> Sysctls {
    let mut sysctls = Sysctls::default();
    read_into(&mut sysctls, root, netdev, &ALWAYS_READ);
    read_into(&mut sysctls, root, netdev, &READ_IF_CONFIGURED);
    sysctls
}

pub fn write(target: Option<&Target>, name: &str, value: u32) -> Result<()> {
    let netdev = target.map(|target| target.netdev.as_str());
    let mut path = path(netdev, name);
    if files::is_read_only(path.as_ref()) && files::is_present(format!("{HOST_IN_POD}{path}")) {
        path.insert_str(0, HOST_IN_POD);
    }
    files::write_attribute(path, &value.to_string())
}
