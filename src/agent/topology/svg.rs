//! Renders the tree and the distance table as one picture, for a ticket. It touches nothing.

use super::distance::Distance;
use super::model::{Device, Topology};
use super::tree::{Branch, Node};
use crate::types::text;

const MARGIN: usize = 24;
const PAD: usize = 8;
const TITLE: usize = 24;
const CHIP: (usize, usize) = (210, 42);
const CELL: (usize, usize) = (52, 26);
const COLUMNS: usize = 4;
const LETTER: usize = 7;
const STYLE: &str = "text{font:12px 'DejaVu Sans',Helvetica,Arial,sans-serif;fill:#1f2933}\
    .b{font-weight:700}.h{font-size:14px;font-weight:700}.s{font-size:10.5px;fill:#52606d}\
    .m{text-anchor:middle}.e{text-anchor:end}rect{rx:5px}.page{fill:#fff;rx:0}\
    .numa{fill:#f5f7fa;stroke:#9aa5b1}.switch{fill:#fff;stroke:#cbd2d9}\
    .gpu{fill:#e3f5e1;stroke:#3f9142}.nic{fill:#dfeefb;stroke:#2680c2}\
    .PIX{fill:#8fd694}.PXB{fill:#d0edbb}.PHB{fill:#fdebb5}.SYS{fill:#e9ecf0}\
    .best{stroke:#14532d;stroke-width:2}";

/// Shapes drawn from the origin, and the room that they take.
#[derive(Default)]
struct Figure {
    shapes: String,
    width: usize,
    height: usize,
}

impl Figure {
    fn rect(&mut self, class: &str, (x, y): (usize, usize), (width, height): (usize, usize)) {
        self.shapes += &format!(
            "<rect class=\"{class}\" x=\"{x}\" y=\"{y}\" width=\"{width}\" height=\"{height}\"/>\n"
        );
        self.grow_to(x + width, y + height);
    }

    fn grow_to(&mut self, width: usize, height: usize) {
        self.width = self.width.max(width);
        self.height = self.height.max(height);
    }

    fn text(&mut self, class: &str, (x, y): (usize, usize), words: &str) {
        self.shapes += &format!(
            "<text class=\"{class}\" x=\"{x}\" y=\"{y}\">{}</text>\n",
            text::markup_safe(words)
        );
    }

    fn line(class: &str, words: &str) -> Self {
        let mut figure = Self {
            width: words.chars().count() * LETTER,
            height: 16,
            ..Self::default()
        };
        figure.text(class, (0, 12), words);
        figure
    }

    fn add(&mut self, (x, y): (usize, usize), part: &Self) {
        self.shapes += &format!(
            "<g transform=\"translate({x} {y})\">\n{}</g>\n",
            part.shapes
        );
        self.grow_to(x + part.width, y + part.height);
    }

    fn grid(parts: &[Self], columns: usize, gap: usize) -> Self {
        let (mut figure, mut y) = (Self::default(), 0);
        for row in parts.chunks(columns) {
            let mut x = 0;
            for part in row {
                figure.add((x, y), part);
                x += part.width + gap;
            }
            y = figure.height + gap;
        }
        figure
    }

    fn framed(class: &str, (title_class, title): (&str, &str), inner: &Self) -> Self {
        let mut figure = Self::default();
        figure.rect(
            class,
            (0, 0),
            (
                inner.width.max(title.len() * LETTER) + 2 * PAD,
                inner.height + TITLE + PAD,
            ),
        );
        figure.text(title_class, (PAD, 16), title);
        figure.add((PAD, TITLE), inner);
        figure
    }
}

fn short(words: &str, letters: usize) -> String {
    words.chars().take(letters).collect()
}

fn chip(device: &Device) -> Figure {
    let mut figure = Figure::default();
    let class = match device.accelerator {
        Some(_) => "gpu",
        None => "nic",
    };
    figure.rect(class, (0, 0), CHIP);
    figure.text("b", (PAD, 17), &short(&device.label, 14));
    if device.label != device.function.address.to_string() {
        figure.text(
            "s e",
            (CHIP.0 - PAD, 17),
            &device.function.address.to_string(),
        );
    }
    figure.text("s", (PAD, 34), &short(&device.description(), 22));
    figure.text("s e", (CHIP.0 - PAD, 34), &device.function.link());
    figure
}

fn branch(of: &Branch) -> Figure {
    match of {
        Branch::Device(device) => chip(device),
        Branch::Switch(switch, below) => {
            let inner = Figure::grid(&below.iter().map(branch).collect::<Vec<_>>(), 1, 6);
            Figure::framed(
                "switch",
                (
                    "s",
                    &format!("switch {}  {}", switch.address, switch.link()),
                ),
                &inner,
            )
        }
    }
}

fn node(of: &Node) -> Figure {
    Figure::framed(
        "numa",
        ("b", &of.title),
        &Figure::grid(
            &of.branches.iter().map(branch).collect::<Vec<_>>(),
            COLUMNS,
            PAD,
        ),
    )
}

fn table(topology: &Topology) -> Figure {
    let mut figure = Figure::default();
    let left = 56;
    let step = topology
        .nics()
        .map(|nic| nic.label.len() * LETTER + PAD)
        .max()
        .unwrap_or_default()
        .max(CELL.0);
    for (column, nic) in topology.nics().enumerate() {
        figure.text("s m", (left + column * step + step / 2, 12), &nic.label);
    }
    for (line, row) in topology.rows().iter().enumerate() {
        let y = 20 + line * CELL.1;
        figure.text("b", (0, y + 16), row.accelerator);
        for (column, nic) in topology.nics().enumerate() {
            let x = left + column * step;
            let name = text::name_of(Distance::between(row.device, nic));
            let is_best = row.best_nics.contains(&nic.label.as_str());
            figure.rect(
                &format!("{name}{}", if is_best { " best" } else { "" }),
                (x + 2, y),
                (step - 4, CELL.1 - 4),
            );
            figure.text(
                if is_best { "b m" } else { "m" },
                (x + step / 2, y + 15),
                &name,
            );
        }
    }
    figure
}

pub fn render(topology: &Topology) -> String {
    let mut parts = vec![Figure::line("h", "PCI topology")];
    parts.extend(topology.tree(|_| true).iter().map(node));
    if topology.accelerators().next().is_some() && topology.nics().next().is_some() {
        let legend = text::join(
            Distance::LEGEND
                .map(|(distance, meaning)| format!("{}: {meaning}", text::name_of(distance))),
            ".  ",
        );
        parts.extend([
            Figure::line("h", "Distances"),
            table(topology),
            Figure::line("s", &format!("{legend}.  Outlined: the best NIC.")),
        ]);
    }
    parts.extend(topology.notes.iter().map(|note| Figure::line("", note)));
    let content = Figure::grid(&parts, 1, 14);
    let size = (content.width + 2 * MARGIN, content.height + 2 * MARGIN);
    let mut page = Figure::default();
    page.rect("page", (0, 0), size);
    page.add((MARGIN, MARGIN), &content);
    let frame = format!(
        "width=\"{0}\" height=\"{1}\" viewBox=\"0 0 {0} {1}\"",
        size.0, size.1
    );
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" {frame} role=\"img\">\n\
         <title>PCI topology</title>\n<style>{STYLE}</style>\n{}</svg>\n",
        page.shapes
    )
}
