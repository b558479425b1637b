//! Tells whether the stored state describes this machine, or came with an image of another.

use crate::sys::Root;
use crate::types::paths;

/// It is empty in an image that has yet to boot, and in most captures.
pub fn id(root: &Root) -> String {
    root.text("/etc/machine-id").unwrap_or_default()
}

/// The id of the machine that wrote the state, if there is any.
pub fn id_in_state(root: &Root) -> Option<String> {
    root.text(paths::MACHINE).or_else(|| {
        // Up to release 2.1.0, only the engine's memory had it.
        let memory: serde_json::Value = serde_json::from_str(&root.text(paths::MEMORY)?).ok()?;
        memory["machine_id"].as_str().map(Into::into)
    })
}

pub fn state_is_of_another(root: &Root) -> bool {
    let id = id(root);
    !id.is_empty() && id_in_state(root).is_some_and(|stored| stored != id)
}

/// Differs between clones, even those that have kept their image's id and name.
pub fn identity(root: &Root) -> String {
    let read = |path: &str| root.text(path).unwrap_or_default();
    let routes = read("/proc/net/route");
    let default = routes
        .lines()
        .map(|line| Vec::from_iter(line.split('\t').take(2)))
        .find(|route| route.get(1) == Some(&"00000000"));
    let link_address = default.map(|route| read(&format!("/sys/class/net/{}/address", route[0])));
    [
        id(root),
        read("/proc/sys/kernel/hostname"),
        read("/sys/class/dmi/id/product_uuid"),
        link_address.unwrap_or_default(),
    ]
    .join("\n")
}
