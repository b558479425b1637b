//! What NCCL accepts as a topology file. Its hand-written parser takes less than XML, and it
//! demands attributes that it fills in only for some elements. This module only judges text.

use roxmltree::{Document, Node};

pub const MAX_VALUE: usize = 253;
const MAX_ATTRIBUTES: usize = 16;
/// Up to NCCL 2.20.
const MAX_CHILDREN: usize = 32;
/// From NCCL 2.21, shared with the elements that NCCL adds itself.
const MAX_ELEMENTS: usize = 256;
/// A `gpu` element and an `nvlink` for each NVSwitch.
const ADDED_FOR_EACH_GPU: usize = 7;
const MAX_TAGS: usize = 2048;
const MAX_ATTRIBUTES_IN_ALL: usize = 16_384;

/// Parses any XML whose root is NCCL's.
pub fn parse(xml: &str) -> Result<Document<'_>, String> {
    // The parser recurses, so the depth needs a bound before it runs.
    if xml.matches('<').count() > MAX_TAGS {
        return Err(format!("it has more than {MAX_TAGS} tags"));
    }
    // It also compares each attribute of a tag with all the others.
    if xml.matches('=').count() > MAX_ATTRIBUTES_IN_ALL {
        return Err(format!(
            "it has more than {MAX_ATTRIBUTES_IN_ALL} attributes"
        ));
    }
    let document = Document::parse(xml).map_err(|error| format!("it is not XML: {error}"))?;
    let root = document.root_element();
    match (root.tag_name().name(), root.attribute("version")) {
        ("system", Some("1")) => Ok(document),
        ("system", Some("2")) => {
            Err("it has version 2, which is for AMD's RCCL; NCCL reads only version 1".into())
        }
        _ => Err("it does not begin with <system version=\"1\">".into()),
    }
}

/// Why some NCCL release from 2.10 on would refuse this file, if one would.
pub fn fault(xml: &str) -> Option<String> {
    if let Some(fault) = syntax_fault(xml) {
        return Some(fault.into());
    }
    match parse(xml) {
        Ok(document) => exceeded_limit(&document).or_else(|| missing_attribute(&document)),
        Err(fault) => Some(fault),
    }
}

/// The file without its comments and without what stands between double quotes.
fn bare_markup(xml: &str) -> String {
    let mut pieces = xml.split("<!--");
    let mut uncommented = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        if let Some((_, rest)) = piece.split_once("-->") {
            uncommented.push_str(rest);
        }
    }
    let outside_quotes: Vec<_> = uncommented.split('"').step_by(2).collect();
    outside_quotes.join("\"")
}

fn syntax_fault(xml: &str) -> Option<&'static str> {
    let markup = bare_markup(xml);
    if xml.starts_with('\u{feff}') {
        return Some("it begins with a byte-order mark");
    }
    if markup.contains("<?") || markup.contains("<!") {
        return Some("it has an <?xml ...?> or similar declaration");
    }
    if markup.contains('\t') {
        return Some("it has a tab");
    }
    if markup.contains('\'') {
        return Some("it has single quotes");
    }
    for piece in markup.split('<').skip(1) {
        let (tag, text) = piece.split_once('>').unwrap_or((piece, ""));
        if tag.contains(['\n', '\r']) {
            return Some("a tag spans lines");
        }
        if tag.contains(" =") || tag.contains("= ") || (tag.starts_with('/') && tag.contains(' ')) {
            return Some("a tag has a stray space");
        }
        if !text.trim().is_empty() {
            return Some("it has text between tags");
        }
    }
    for comment in xml.split("<!--").skip(1) {
        let first_word = comment.split([' ', '\n']).next().unwrap_or_default();
        if first_word.contains('=') {
            return Some("a comment begins with =");
        }
    }
    None
}

fn exceeded_limit(document: &Document) -> Option<String> {
    let (mut elements, mut children, mut attributes, mut characters) = (0, 0, 0, 0);
    for element in document.descendants().filter(Node::is_element) {
        elements += 1;
        let is_gpu = element
            .attribute("class")
            .is_some_and(|class| class.starts_with("0x03"));
        if is_gpu && !element.has_children() {
            elements += ADDED_FOR_EACH_GPU;
        }
        children = children.max(element.children().filter(Node::is_element).count());
        attributes = attributes.max(element.attributes().len());
        for attribute in element.attributes() {
            characters = characters.max(attribute.value().len());
        }
    }
    let limits = [
        (
            elements,
            MAX_ELEMENTS,
            "elements, counting those that NCCL adds",
        ),
        (children, MAX_CHILDREN, "children of one element"),
        (attributes, MAX_ATTRIBUTES, "attributes on one element"),
        (characters, MAX_VALUE, "characters in one value"),
    ];
    let (found, limit, what) = limits.into_iter().find(|(found, limit, _)| found > limit)?;
    Some(format!("it has {found} {what}, and NCCL takes {limit}"))
}

/// NCCL completes an element only while it walks up from a device, and it does not walk up from
/// a `net` that the file lists.
fn required_attributes(element: Node) -> Vec<&'static str> {
    let is_above_a_net = element.descendants().any(|node| node.has_tag_name("net"));
    match element.tag_name().name() {
        "pci" if is_above_a_net => vec!["busid", "class", "link_speed", "link_width"],
        "pci" => vec!["busid"],
        "cpu" if is_above_a_net => {
            let mut names = vec!["numaid", "arch"];
            if element.attribute("arch") == Some("x86_64") {
                names.push("vendor");
            }
            if let Some("GenuineIntel" | "CentaurHauls" | "  Shanghai  ") =
                element.attribute("vendor")
            {
                names.extend(["familyid", "modelid"]);
            }
            names
        }
        "cpu" => vec!["numaid"],
        _ => Vec::new(),
    }
}

fn missing_attribute(document: &Document) -> Option<String> {
    for element in document.descendants().filter(Node::is_element) {
        for name in required_attributes(element) {
            if !element.has_attribute(name) {
                let tag = element.tag_name().name();
                return Some(format!(
                    "a {tag} element has no {name}, so jobs stop with \
                     \"Attribute {name} of node {tag} not found\""
                ));
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_quirk_is_named() {
        let good = "<!-- a\tb's -->\r\n<system version=\"1\">\n  <cpu numaid=\"0\" vendor=\"a = b\"/>\n</system>\n";
        assert_eq!(super::fault(good), None);
        let breaks = [
            ("  <cpu", "\t<cpu", "tab"),
            ("\"0\"", "'0'", "single"),
            (" vendor", "\nvendor", "spans"),
            ("</system>", "</system >", "space"),
        ];
        let more = [
            ("<!-- a", "<?xml version=\"1.0\"?><!-- a", "declaration"),
            ("\"1\"", "\"2\"", "RCCL"),
            ("/>", "/>x", "text"),
            ("<!-- a", "<!--a=", "comment"),
        ];
        for (from, to, word) in breaks.into_iter().chain(more) {
            assert!(
                super::fault(&good.replace(from, to)).is_some_and(|fault| fault.contains(word)),
                "{word}"
            );
        }
    }

    #[test]
    fn all_that_is_above_a_listed_net_must_be_complete() {
        let complete = r#"<system version="1">
            <cpu numaid="0" arch="x86_64" vendor="GenuineIntel" familyid="6" modelid="143">
            <pci busid="0000:01:00.0" class="0x020000" link_speed="" link_width="0">
            <nic><net name="mlx5_0"/></nic></pci></cpu></system>"#;
        assert_eq!(super::fault(complete), None);
        for name in [
            "arch",
            "vendor",
            "familyid",
            "modelid",
            "class",
            "link_speed",
            "link_width",
        ] {
            let lacking = complete.replace(&format!(" {name}="), " other=");
            assert!(super::fault(&lacking).unwrap().contains(name), "{name}");
            let without_net = lacking.replace(r#"<nic><net name="mlx5_0"/></nic>"#, "");
            assert_eq!(super::fault(&without_net), None);
        }
    }
}
