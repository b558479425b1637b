//! The `topo` command, which reads the PCI tree and prints it as text, XML or SVG.

use super::context::{Context, Reply};
use super::page::{Cell, Page, row};
use crate::agent::config::schema;
use crate::agent::topology::{Branch, Distance, Topology, svg, xml};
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
    /// Read which NIC belongs to which GPU from a vendor's topology file [default: the template in the
    /// configuration]
    #[arg(long, value_name = "FILE")]
    template: Option<PathBuf>,
}

fn tree_rows(branches: &[Branch], indent: &str) -> Vec<Vec<Cell>> {
    let mut rows = Vec::new();
    for (position, branch) in branches.iter().enumerate() {
        let is_last = position + 1 == branches.len();
        let (twig, trunk) = if is_last {
            ("└─ ", "   ")
        } else {
            ("├─ ", "│  ")
        };
        match branch {
            Branch::Device(device) => rows.push(row![
                Cell::from(format!("{indent}{twig}{}", device.label)),
                device.function.address,
                Cell::from(device.function.link()).dim(),
                device.description()
            ]),
            Branch::Switch(switch, below) => {
                let texts = [
                    format!("{indent}{twig}switch"),
                    switch.address.to_string(),
                    switch.link(),
                ];
                rows.push(texts.map(|text| Cell::from(text).dim()).into());
                rows.extend(tree_rows(below, &format!("{indent}{trunk}")));
            }
        }
    }
    rows
}

fn draw_distances(page: &mut Page, topology: &Topology) {
    // A NIC with no name goes by its address, without the domain that all share.
    let mut header = vec![""];
    header.extend(
        topology
            .nics()
            .map(|nic| nic.label.trim_start_matches("0000:")),
    );
    let mut rows = Vec::new();
    for row in topology.rows() {
        let mut cells = vec![Cell::from(row.accelerator).bold()];
        for nic in topology.nics() {
            let distance = Distance::between(row.device, nic);
            let name = text::name_of(distance);
            if row.best_nics.contains(&nic.label.as_str()) {
                cells.push(Cell::from(format!("{name}*")).toned(Status::Pass).bold());
            } else if distance == Distance::Sys {
                cells.push(Cell::from(name).dim());
            } else {
                cells.push(Cell::from(name));
            }
        }
        rows.push(cells);
    }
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
        let mut wanted = context.config(&root)?.file.topology;
        if self.template.is_some() {
            wanted = schema::Topology {
                template: self.template,
                ..Default::default()
            };
        }
        let topology = Topology::of(&root, &wanted)?;
        let document = match self.format {
            Format::Text => None,
            Format::Svg => Some(svg::render(&topology)),
            Format::Xml => Some(xml::render(&topology)?),
        };
        if document.is_some() {
            for note in &topology.notes {
                context.progress.warn(note);
            }
        }
        let content = json!({
            "locality": topology.locality,
            "numa_nodes": topology.numa_nodes,
            "devices": topology.devices,
            "pairs": topology.rows(),
            "notes": topology.notes,
            "document": document,
        });
        context.reply(&content, |page| match &document {
            Some(document) => page.lines(document.lines()),
            None => draw(page, &topology),
        })
    }
}
