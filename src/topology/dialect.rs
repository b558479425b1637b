//! What NCCL's hand-written parser accepts, which is less than XML.

use roxmltree::Node;

pub const MAX_VALUE: usize = 253;
const MAX_ATTRIBUTES: usize = 16;
/// Up to NCCL 2.20.
const MAX_CHILDREN: usize = 32;
/// From NCCL 2.21, shared with the elements that NCCL adds itself.
const MAX_ELEMENTS: usize = 256;
/// A `gpu` element and an `nvlink` for each NVSwitch.
const ADDED_FOR_EACH_GPU: usize = 7;

fn syntax_fault(xml: &str) -> Option<&'static str> {
    let mut pieces = xml.split("<!--");
    let uncommented: String = pieces
        .next()
        .into_iter()
        .chain(pieces.map(|piece| piece.split_once("-->").map_or("", |(_, rest)| rest)))
        .collect();
    let markup: String = uncommented
        .split('"')
        .step_by(2)
        .collect::<Vec<_>>()
        .join("\"");
    let tags = || {
        markup
            .split('<')
            .skip(1)
            .map(|piece| piece.split_once('>').unwrap_or((piece, "")))
    };
    let faults = [
        (
            xml.starts_with('\u{feff}'),
            "it begins with a byte-order mark",
        ),
        (
            markup.contains("<?") || markup.contains("<!"),
            "it has an <?xml ...?> or similar declaration",
        ),
        (markup.contains('\t'), "it has a tab"),
        (markup.contains('\''), "it has single quotes"),
        (
            tags().any(|(tag, _)| tag.contains(['\n', '\r'])),
            "a tag spans lines",
        ),
        (
            tags().any(|(tag, _)| {
                tag.contains(" =")
                    || tag.contains("= ")
                    || (tag.starts_with('/') && tag.contains(' '))
            }),
            "a tag has a stray space",
        ),
        (
            tags().any(|(_, text)| !text.trim().is_empty()),
            "it has text between tags",
        ),
        (
            xml.split("<!--").skip(1).any(|comment| {
                comment
                    .split([' ', '\n'])
                    .next()
                    .is_some_and(|word| word.contains('='))
            }),
            "a comment begins with =",
        ),
    ];
    faults
        .into_iter()
        .find_map(|(applies, fault)| applies.then_some(fault))
}

/// Why some NCCL release from 2.10 on would refuse this file, if one would.
pub fn fault(xml: &str) -> Option<String> {
    if let Some(fault) = syntax_fault(xml) {
        return Some(fault.into());
    }
    let document = match super::template::parse(xml) {
        Ok(document) => document,
        Err(fault) => return Some(fault),
    };
    let elements: Vec<_> = document.descendants().filter(Node::is_element).collect();
    let is_bare_gpu = |node: &&Node| {
        node.attribute("class")
            .is_some_and(|class| class.starts_with("0x03"))
            && !node.has_children()
    };
    let total = elements.len() + elements.iter().filter(is_bare_gpu).count() * ADDED_FOR_EACH_GPU;
    let largest =
        |measure: fn(&Node) -> usize| elements.iter().map(measure).max().unwrap_or_default();
    let limits = [
        (
            total,
            MAX_ELEMENTS,
            "elements, counting those that NCCL adds",
        ),
        (
            largest(|node| node.children().filter(Node::is_element).count()),
            MAX_CHILDREN,
            "children of one element",
        ),
        (
            largest(|node| node.attributes().len()),
            MAX_ATTRIBUTES,
            "attributes on one element",
        ),
        (
            largest(|node| {
                node.attributes()
                    .map(|attribute| attribute.value().len())
                    .max()
                    .unwrap_or_default()
            }),
            MAX_VALUE,
            "characters in one value",
        ),
    ];
    limits
        .into_iter()
        .find(|(found, limit, _)| found > limit)
        .map(|(found, limit, what)| format!("it has {found} {what}, and NCCL takes {limit}"))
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
}
