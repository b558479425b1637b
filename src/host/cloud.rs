//! Tells which cloud the host is in and which type of machine it is. It reads the firmware's DMI
//! strings and cloud-init's files, and sends no request.

use crate::sys::Root;
use serde::{Deserialize, Serialize};

/// Every Azure virtual machine has this as its chassis asset tag.
const AZURE_ASSET_TAG: &str = "7783-7084-3265-9085-8269-3286-77";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Cloud {
    #[value(alias = "byteplus")]
    Volcengine,
    #[value(alias = "aliyun")]
    Alibaba,
    Aws,
    Azure,
    #[value(alias = "gce")]
    Gcp,
    #[value(alias = "oracle")]
    Oci,
}

/// Where cloud-init keeps the instance type, which depends on the cloud's metadata service.
const INSTANCE_TYPE_FIELDS: [&str; 6] = [
    // Amazon, and a seed that is written by hand. Releases of cloud-init spell the key differently.
    "/ds/meta_data/instance-type",
    "/ds/meta-data/instance-type",
    // Alibaba.
    "/ds/meta_data/instance/instance-type",
    "/ds/meta-data/instance/instance-type",
    // OpenStack.
    "/ds/ec2_metadata/instance-type",
    // Azure.
    "/ds/meta_data/imds/compute/vmSize",
];

/// One of the standard fields of what cloud-init learned at boot.
pub fn instance_data(root: &Root, key: &str) -> Option<String> {
    first_instance_field(root, &[&format!("/v1/{key}")])
}

/// The first of these JSON pointers that leads to some text in cloud-init's instance data.
fn first_instance_field(root: &Root, pointers: &[&str]) -> Option<String> {
    let text = root.text("/run/cloud-init/instance-data.json")?;
    let data: serde_json::Value = serde_json::from_str(&text).ok()?;
    pointers
        .iter()
        .filter_map(|pointer| data.pointer(pointer)?.as_str())
        .find(|value| !value.is_empty())
        .map(str::to_owned)
}

/// The instance type, where cloud-init has recorded it.
pub fn instance_type(root: &Root) -> Option<String> {
    first_instance_field(root, &INSTANCE_TYPE_FIELDS)
}

/// The cloud's instance type, or else the firmware's product name. The instance type comes first
/// because most clouds give all their machines one product name.
pub fn machine_type(root: &Root) -> Option<String> {
    let name = instance_type(root).unwrap_or_else(|| dmi(root, "product_name"));
    match name.trim() {
        "" => None,
        name => Some(name.into()),
    }
}

/// One of the strings by which the firmware describes the machine. It is empty if there is none.
fn dmi(root: &Root, field: &str) -> String {
    root.text(format!("/sys/class/dmi/id/{field}"))
        .unwrap_or_default()
}

impl Cloud {
    pub fn identify(root: &Root) -> Option<Self> {
        Self::from_dmi(root)
            .or_else(|| Self::from_xen(root))
            .or_else(|| Self::from_cloud_init(root))
    }

    fn from_dmi(root: &Root) -> Option<Self> {
        let vendor = dmi(root, "sys_vendor");
        let product = dmi(root, "product_name");
        let asset_tag = dmi(root, "chassis_asset_tag");
        match (vendor.as_str(), product.as_str(), asset_tag.as_str()) {
            // "ByteDance" is left out, because servers in its own data centres say so too.
            ("Volcengine" | "BytePlus", _, _) => Some(Self::Volcengine),
            (_, "Alibaba Cloud ECS", _) => Some(Self::Alibaba),
            ("Amazon EC2", _, _) => Some(Self::Aws),
            (_, _, AZURE_ASSET_TAG) => Some(Self::Azure),
            (_, "Google Compute Engine", _) => Some(Self::Gcp),
            (_, _, "OracleCloud.com") => Some(Self::Oci),
            _ => None,
        }
    }

    /// Amazon's older instances run on Xen, and have no DMI strings of Amazon's.
    fn from_xen(root: &Root) -> Option<Self> {
        match root.text("/sys/hypervisor/uuid") {
            Some(uuid) if uuid.starts_with("ec2") => Some(Self::Aws),
            _ => None,
        }
    }

    fn from_cloud_init(root: &Root) -> Option<Self> {
        if cloud_init_is_set_up_for_volcengine(root) {
            return Some(Self::Volcengine);
        }
        match instance_data(root, "cloud_name")?.as_str() {
            "volcstack" => Some(Self::Volcengine),
            name => clap::ValueEnum::from_str(name, true).ok(),
        }
    }
}

/// Volcengine's images name its data source, or its metadata address, in cloud-init's settings.
fn cloud_init_is_set_up_for_volcengine(root: &Root) -> bool {
    let dir = "/etc/cloud/cloud.cfg.d";
    let mut paths = Vec::new();
    for name in root.list(dir) {
        if name.ends_with(".cfg") {
            paths.push(format!("{dir}/{name}"));
        }
    }
    paths.push("/etc/cloud/cloud.cfg".into());

    for path in paths {
        for line in root.text(path).unwrap_or_default().lines() {
            let setting = line.split('#').next().unwrap_or_default();
            if setting.contains("VolcStack") || setting.contains("100.96.0.96") {
                return true;
            }
        }
    }
    false
}
