//! Which cloud this is, told without any traffic.

use crate::sys::Root;
use serde::{Deserialize, Serialize};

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

/// A field of what cloud-init learned at boot.
pub fn instance_data(root: &Root, key: &str) -> Option<String> {
    let data: serde_json::Value =
        serde_json::from_str(&root.text("/run/cloud-init/instance-data.json")?).ok()?;
    data["v1"][key]
        .as_str()
        .filter(|value| !value.is_empty())
        .map(str::to_owned)
}

impl Cloud {
    pub fn identify(root: &Root) -> Option<Self> {
        Self::from_dmi(root).or_else(|| Self::from_cloud_init(root))
    }

    fn from_dmi(root: &Root) -> Option<Self> {
        let dmi = |field| {
            root.text(format!("/sys/class/dmi/id/{field}"))
                .unwrap_or_default()
        };
        let (vendor, product, tag) = (
            dmi("sys_vendor"),
            dmi("product_name"),
            dmi("chassis_asset_tag"),
        );
        // "ByteDance" is left out: its own data centres say so too.
        Some(match (vendor.as_str(), product.as_str(), tag.as_str()) {
            ("Volcengine" | "BytePlus", ..) => Self::Volcengine,
            (_, "Alibaba Cloud ECS", _) => Self::Alibaba,
            ("Amazon EC2", ..) => Self::Aws,
            (.., "7783-7084-3265-9085-8269-3286-77") => Self::Azure,
            (_, "Google Compute Engine", _) => Self::Gcp,
            (.., "OracleCloud.com") => Self::Oci,
            _ if root
                .text("/sys/hypervisor/uuid")
                .is_some_and(|uuid| uuid.starts_with("ec2")) =>
            {
                Self::Aws
            }
            _ => return None,
        })
    }

    fn from_cloud_init(root: &Root) -> Option<Self> {
        let dir = "/etc/cloud/cloud.cfg.d";
        let names = root
            .list(dir)
            .into_iter()
            .filter(|name| name.ends_with(".cfg"));
        let mut texts = names
            .map(|name| format!("{dir}/{name}"))
            .chain(["/etc/cloud/cloud.cfg".into()])
            .filter_map(|path| root.text(path));
        let names_volcengine = |line: &str| {
            let setting = line.split('#').next().unwrap_or_default();
            setting.contains("VolcStack") || setting.contains("100.96.0.96")
        };
        if texts.any(|text| text.lines().any(names_volcengine)) {
            return Some(Self::Volcengine);
        }
        match instance_data(root, "cloud_name")?.as_str() {
            "volcstack" => Some(Self::Volcengine),
            name => clap::ValueEnum::from_str(name, true).ok(),
        }
    }
}
