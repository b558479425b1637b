//! Holds the settings that bear on RDMA, and looks up the value that an OSD would use.

use std::collections::BTreeMap;

pub const DEVICE: &str = "ms_async_rdma_device_name";
pub const PORT: &str = "ms_async_rdma_port_num";
pub const GID: &str = "ms_async_rdma_gid_idx";
/// Despite its name, Ceph writes this unshifted as the whole traffic class.
pub const TRAFFIC_CLASS: &str = "ms_async_rdma_dscp";
/// The keys that choose the transport and the networks, and all that Ceph has for RDMA.
pub const KEYS: [&str; 21] = [
    "cluster_network",
    "public_network",
    "ms_type",
    "ms_cluster_type",
    "ms_public_type",
    DEVICE,
    PORT,
    GID,
    TRAFFIC_CLASS,
    "ms_async_rdma_buffer_size",
    "ms_async_rdma_cm",
    "ms_async_rdma_enable_hugepage",
    "ms_async_rdma_local_gid",
    "ms_async_rdma_polling_us",
    "ms_async_rdma_receive_buffers",
    "ms_async_rdma_receive_queue_len",
    "ms_async_rdma_roce_ver",
    "ms_async_rdma_send_buffers",
    "ms_async_rdma_sl",
    "ms_async_rdma_support_srq",
    "ms_async_rdma_type",
];

/// No right value is nearly as long, and thousands of OSDs may share one.
const MAX_VALUE: usize = 4096;

/// The values by section and key.
pub type Sections = BTreeMap<String, BTreeMap<String, String>>;

#[derive(Default)]
pub struct Settings {
    pub sections: Sections,
    /// The mask with which the monitors' database names this host, such as `host:ceph1`.
    pub own_mask: Option<String>,
}

/// The settings of one kind of OSD: its own section over [osd] over [global].
pub struct View<'a> {
    /// Those of its sections that exist, the narrowest first.
    layers: Vec<(&'a String, &'a BTreeMap<String, String>)>,
    section: &'a str,
}

pub fn set(sections: &mut Sections, section: &str, key: &str, value: &str) {
    let values = sections.entry(section.into()).or_default();
    values.insert(key.into(), format!("{value:.MAX_VALUE$}"));
}

pub fn is_read_by_osds(section: &str) -> bool {
    matches!(section, "global" | "osd") || section.starts_with("osd.")
}

impl Settings {
    fn view<'a>(&'a self, section: &'a str) -> View<'a> {
        let mut layers = Vec::new();
        for name in [section, "osd", "global"] {
            if let Some(mask) = &self.own_mask {
                layers.extend(self.sections.get_key_value(&format!("{name}/{mask}")));
            }
            layers.extend(self.sections.get_key_value(name));
        }
        View { layers, section }
    }

    /// One for each OSD with messenger settings of its own, or else one for all.
    pub fn views(&self) -> Vec<View<'_>> {
        let mut views = Vec::new();
        for (section, values) in &self.sections {
            if section.starts_with("osd.") && values.keys().any(|key| key.starts_with("ms_")) {
                views.push(self.view(section));
            }
        }
        if views.is_empty() {
            views.push(self.view("osd"));
        }
        views
    }
}

impl<'a> View<'a> {
    /// Whether it stands for every OSD, and not for one that has a section of its own.
    pub fn is_for_all(&self) -> bool {
        self.section == "osd"
    }

    /// The value, and the section that it stands in.
    fn find(&self, key: &str) -> Option<(&'a str, &'a str)> {
        let mut layers = self.layers.iter();
        layers.find_map(|(section, values)| Some((values.get(key)?.as_str(), section.as_str())))
    }

    /// The section in which a corrected value of the key belongs.
    pub fn section_for(&self, key: &str) -> &'a str {
        match self.find(key) {
            Some((_, section)) => section,
            None if self.is_for_all() => "global",
            None => self.section,
        }
    }

    /// An empty value leaves the key at its default, whatever a wider section says.
    pub fn get(&self, key: &str) -> Option<&'a str> {
        let (value, _) = self.find(key)?;
        Some(value).filter(|value| !value.is_empty())
    }
}
