//! The `detect` command, which shows what kind of host this is. It changes nothing, and asks the
//! cloud's metadata service only if a flag says so.

use super::context::{Context, Reply};
use super::page::{Cell, Page, row};
use super::source::{FormatArg, RegionArgs};
use crate::host::{self, accelerator::Accelerator, cloud::Cloud, distro::Distro, rdma::RdmaDevice};
use crate::installer::region::{Region, RegionSources};
use crate::types::{Result, Status, text};
use serde_json::json;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    format: FormatArg,
    #[command(flatten)]
    region: RegionArgs,
}

struct Detected {
    distro: Distro,
    architecture: Option<String>,
    machine: Option<String>,
    cloud: Option<Cloud>,
    region: Option<Region>,
    accelerators: Vec<Accelerator>,
    devices: Vec<RdmaDevice>,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Reply> {
        let root = context.root()?;
        let sources = RegionSources::from(self.region);
        let may_ask = root.is_live() && (sources.cloud.is_some() || sources.metadata_url.is_some());
        let region = if may_ask {
            Some(sources.resolve(&root)?)
        } else {
            sources.offline(&root)
        };
        let found = Detected {
            distro: Distro::detect(&root, self.format.package_format),
            architecture: host::architecture(&root),
            // The region has shown that the service answers, and a type is not what was asked for.
            machine: may_ask
                .then(|| sources.machine_type(&root).ok())
                .flatten()
                .unwrap_or_else(|| host::cloud::machine_type(&root)),
            cloud: sources.cloud(&root),
            region,
            accelerators: Accelerator::all(&root),
            devices: RdmaDevice::all(&root),
        };
        let content = json!({
            "distro": found.distro,
            "architecture": found.architecture,
            "machine": found.machine,
            "cloud": { "name": found.cloud, "region": found.region },
            "accelerators": found.accelerators,
            "rdma_devices": found.devices,
        });
        context.reply(&content, |page| {
            draw_system(page, &found);
            draw_accelerators(page, &found.accelerators);
            draw_devices(page, &found.devices);
        })
    }
}

fn draw_system(page: &mut Page, found: &Detected) {
    let distro = &found.distro;
    let tested = if distro.tested { " (tested)" } else { "" };
    let format = distro.package_format.map(|format| format.name());
    let mut rows = vec![
        row!["Distribution", format!("{}{tested}", distro.name)],
        row!["Packages", Cell::or_dash(format)],
        row!["Architecture", Cell::or_dash(found.architecture.as_ref())],
        row!["Machine", Cell::or_dash(found.machine.as_ref())],
        row!["Cloud", Cell::or_dash(found.cloud.map(text::name_of))],
        row!["Region", Cell::or_dash(found.region.as_ref())],
    ];
    if let Some(warning) = &distro.warning {
        rows.push(row!["Warning", Cell::from(warning).toned(Status::Warn)]);
    }
    if let Some(refusal) = &distro.refusal {
        rows.push(row!["Unsupported", Cell::from(refusal).toned(Status::Fail)]);
    }
    page.table(&[], rows);
}

fn draw_accelerators(page: &mut Page, accelerators: &[Accelerator]) {
    let mut rows = Vec::new();
    for accelerator in accelerators {
        rows.push(row![
            accelerator.pci_address,
            text::name_of(accelerator.kind).to_uppercase(),
            &accelerator.model,
            Cell::or_dash(accelerator.numa_node)
        ]);
    }
    page.heading(text::count(accelerators.len(), "accelerator"));
    page.table(&["PCI", "KIND", "MODEL", "NUMA"], rows);
}

/// Draws one row for each port, and then one for each device that has no ports.
fn draw_devices(page: &mut Page, devices: &[RdmaDevice]) {
    let pci = |device: &RdmaDevice| Cell::or_dash(device.pci.as_ref().map(|pci| pci.address));
    let mut rows = Vec::new();
    for device in devices {
        for port in &device.ports {
            rows.push(row![
                &device.name,
                port.port,
                pci(device),
                Cell::or_dash(port.netdev.as_ref()),
                Cell::or_dash(port.link_layer.as_ref()),
                Cell::or_dash(port.state.as_ref()),
                Cell::or_dash(port.rate.as_ref())
            ]);
        }
    }
    for device in devices.iter().filter(|device| device.ports.is_empty()) {
        rows.push(row![&device.name, "-", pci(device)]);
    }
    page.heading(text::count(devices.len(), "RDMA device"));
    let header = ["DEVICE", "PORT", "PCI", "NETDEV", "LINK", "STATE", "RATE"];
    page.table(&header, rows);
}
