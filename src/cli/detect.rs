//! `detect`.

use super::context::{Context, Reply};
use super::page::{Cell, row};
use super::source::{FormatArg, RegionArgs};
use crate::host::{
    self, accelerator::Accelerator, distro::Distro, rdma::RdmaDevice, region::RegionSources,
};
use crate::types::{Result, Status, text};
use serde_json::json;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    format: FormatArg,
    #[command(flatten)]
    region: RegionArgs,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Reply> {
        let (root, sources) = (context.root()?, RegionSources::from(self.region));
        // The metadata service is asked only on request.
        let may_ask = root.is_live() && (sources.cloud.is_some() || sources.metadata_url.is_some());
        let region = if may_ask {
            Some(sources.resolve(&root)?)
        } else {
            sources.offline(&root)
        };
        let (distro, architecture) = (
            Distro::detect(&root, self.format.package_format),
            host::architecture(&root),
        );
        let (cloud, accelerators, devices) = (
            sources.cloud(&root),
            Accelerator::all(&root),
            RdmaDevice::all(&root),
        );
        let content = json!({
            "distro": distro,
            "architecture": architecture,
            "cloud": { "name": cloud, "region": region },
            "accelerators": accelerators,
            "rdma_devices": devices,
        });
        context.reply(&content, |page| {
            let mut facts = vec![
                row![
                    "Distribution",
                    format!(
                        "{}{}",
                        distro.name,
                        if distro.tested { " (tested)" } else { "" }
                    )
                ],
                row![
                    "Packages",
                    Cell::or_dash(distro.package_format.map(|format| format.name()))
                ],
                row!["Architecture", Cell::or_dash(architecture.as_ref())],
                row!["Cloud", Cell::or_dash(cloud.map(text::name_of))],
                row!["Region", Cell::or_dash(region.as_ref())],
            ];
            facts.extend(
                distro
                    .warning
                    .iter()
                    .map(|warning| row!["Warning", Cell::from(warning).toned(Status::Warn)]),
            );
            facts.extend(
                distro
                    .refusal
                    .iter()
                    .map(|refusal| row!["Unsupported", Cell::from(refusal).toned(Status::Fail)]),
            );
            page.table(&[], facts);

            page.heading(text::count(accelerators.len(), "accelerator"));
            let rows = accelerators.iter().map(|found| {
                row![
                    found.pci_address,
                    text::name_of(found.kind).to_uppercase(),
                    &found.model,
                    Cell::or_dash(found.numa_node)
                ]
            });
            page.table(&["PCI", "KIND", "MODEL", "NUMA"], rows);

            page.heading(text::count(devices.len(), "RDMA device"));
            let portless = devices
                .iter()
                .filter(|device| device.ports.is_empty())
                .map(|device| {
                    row![
                        &device.name,
                        "-",
                        Cell::or_dash(device.pci.as_ref().map(|pci| pci.address))
                    ]
                });
            let ports = devices
                .iter()
                .flat_map(|device| device.ports.iter().map(move |port| (device, port)));
            let rows = ports.map(|(device, port)| {
                let (pci, netdev) = (
                    Cell::or_dash(device.pci.as_ref().map(|pci| pci.address)),
                    Cell::or_dash(port.netdev.as_ref()),
                );
                let [link, state, rate] = [&port.link_layer, &port.state, &port.rate]
                    .map(|fact| Cell::or_dash(fact.as_ref()));
                row![&device.name, port.port, pci, netdev, link, state, rate]
            });
            page.table(
                &["DEVICE", "PORT", "PCI", "NETDEV", "LINK", "STATE", "RATE"],
                rows.chain(portless),
            );
        })
    }
}
