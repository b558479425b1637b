//! `topo`.

use super::context::{Context, Reply};
use super::page::{Cell, Page, row};
use crate::config::schema;
use crate::topology::{Branch, Distance, Topology, svg, xml};
use crate::types::{Result, Status, text};
use serde_json::json;
use std::path::PathBuf;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    /// The tree, and the distance from each GPU to each NIC
    Text,
    /// NCCL's topology file
    Xml,
    /// The same as the text, as a picture
    Svg,
}

#[derive(clap::Args)]
pub struct Args {
    /// What to print
    #[arg(long, default_value = "text", ignore_case = true)]
    format: Format,
    /// Take the pairing from a vendor's topology file [default: the configuration's]
    #[arg(long, value_name = "FILE")]
    template: Option<PathBuf>,
}

fn tree_rows(branches: &[Branch], indent: &str) -> Vec<Vec<Cell>> {
    let rows_of = |(position, branch): (usize, &Branch)| {
        let (twig, trunk) = if position + 1 == branches.len() {
            ("└─ ", "   ")
        } else {
            ("├─ ", "│  ")
        };
        match branch {
            Branch::Device(device) => {
                let function = &device.function;
                vec![row![
                    Cell::from(format!("{indent}{twig}{}", device.label)),
                    function.address,
                    Cell::from(function.link()).dim(),
                    device.description()
                ]]
            }
            Branch::Switch(switch, below) => {
                let own = [
                    format!("{indent}{twig}switch"),
                    switch.address.to_string(),
                    switch.link(),
                ]
                .map(|text| Cell::from(text).dim());
                [
                    vec![own.into()],
                    tree_rows(below, &format!("{indent}{trunk}")),
                ]
                .concat()
            }
        }
    };
    branches.iter().enumerate().flat_map(rows_of).collect()
}

fn draw_distances(page: &mut Page, topology: &Topology) {
    // A NIC with no name goes by its address, without the domain that all share.
    let header: Vec<_> = [""]
        .into_iter()
        .chain(
            topology
                .nics()
                .map(|nic| nic.label.trim_start_matches("0000:")),
        )
        .collect();
    let rows = topology.rows().into_iter().map(|row| {
        let cells = topology
            .nics()
            .map(|nic| match Distance::between(row.device, nic) {
                distance if row.best_nics.contains(&nic.label.as_str()) => {
                    Cell::from(format!("{}*", text::name_of(distance)))
                        .toned(Status::Pass)
                        .bold()
                }
                Distance::Sys => Cell::from("SYS").dim(),
                distance => Cell::from(text::name_of(distance)),
            });
        [Cell::from(row.accelerator).bold()]
            .into_iter()
            .chain(cells)
            .collect()
    });
    page.table(&header, rows);
    page.gap();
    let legend = Distance::LEGEND
        .map(|(distance, meaning)| format!("{} {meaning}", text::name_of(distance)));
    page.line(Cell::from(format!("{}, * best NIC", legend.join(", "))).dim());
}

fn draw(page: &mut Page, topology: &Topology) {
    for node in topology.tree(|_| true) {
        page.heading(&node.title);
        page.table(&[], tree_rows(&node.branches, ""));
    }
    page.gap();
    if topology.accelerators().next().is_some() && topology.nics().next().is_some() {
        draw_distances(page, topology);
    }
    page.lines(&topology.notes);
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Reply> {
        let root = context.root()?;
        let configured = context.config(&root)?.file.topology;
        let wanted = self.template.map_or(configured, |file| schema::Topology {
            template: Some(file),
            ..Default::default()
        });
        let topology = Topology::of(&root, &wanted)?;
        let document = match self.format {
            Format::Text => None,
            Format::Xml => Some(xml::render(&topology)?),
            Format::Svg => Some(svg::render(&topology)),
        };
        topology
            .notes
            .iter()
            .filter(|_| document.is_some())
            .for_each(|note| context.progress.warn(note));
        let Topology {
            locality,
            numa_nodes,
            devices,
            notes,
        } = &topology;
        let content = json!({
            "locality": locality, "numa_nodes": numa_nodes, "devices": devices, "pairs": topology.rows(), "notes": notes, "document": document,
        });
        context.reply(&content, |page| match &document {
            Some(document) => page.lines(document.lines()),
            None => draw(page, &topology),
        })
    }
}
