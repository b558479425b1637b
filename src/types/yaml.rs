//! Turns YAML, and so also JSON, into a tree of texts. It does no I/O.

use saphyr_parser::{Event, Parser};
use std::collections::HashSet;
use std::rc::Rc;

/// The parser holds about 300 bytes for each value of a list in brackets, until the list ends.
const MAX_VALUES: usize = 500_000;
const MAX_DEPTH: usize = 64;

#[derive(Default)]
pub struct Node {
    /// A scalar's text, which is empty for a list or a mapping.
    pub text: String,
    /// In the order written. A list's items have no key, and a key may be there twice.
    pub children: Vec<(String, Rc<Node>)>,
    /// How many values stand below it, counting those of an alias each time.
    size: usize,
    is_mapping: bool,
}

impl Node {
    pub fn get(&self, key: &str) -> Option<&Node> {
        let (_, child) = self.children.iter().find(|(own, _)| own == key)?;
        Some(child)
    }

    /// The values in the list or mapping under this key.
    pub fn items_of(&self, key: &str) -> impl Iterator<Item = &Node> {
        let children = self.get(key).map_or(&[][..], |node| &node.children);
        children.iter().map(|(_, child)| &**child)
    }
}

/// A list or a mapping whose end has not been read yet.
#[derive(Default)]
struct Open {
    node: Node,
    anchor: usize,
    /// The key that waits for its value.
    key: Option<String>,
    /// The mappings that `<<` has named.
    merged: Vec<Rc<Node>>,
}

impl Open {
    fn add(&mut self, child: Rc<Node>) {
        if self.node.is_mapping && self.key.is_none() {
            self.key = Some(child.text.clone());
            return;
        }
        self.node.size += child.size + 1;
        match self.key.take().unwrap_or_default() {
            key if key != "<<" => self.node.children.push((key, child)),
            _ if child.is_mapping => self.merged.push(child),
            _ => {
                let mappings = child.children.iter().map(|(_, mapping)| Rc::clone(mapping));
                self.merged.extend(mappings);
            }
        }
    }

    /// A mapping's own keys win over merged ones, and so do those of an earlier merge.
    fn close(mut self) -> Node {
        if self.merged.is_empty() {
            return self.node;
        }
        let own = self.node.children.iter().map(|(key, _)| key.clone());
        let mut keys: HashSet<_> = own.collect();
        for (key, child) in self.merged.iter().flat_map(|mapping| &mapping.children) {
            if keys.insert(key.clone()) {
                self.node.children.push((key.clone(), Rc::clone(child)));
            }
        }
        self.node
    }
}

/// A bound on the number of values that is known before the parser has taken any memory.
fn most_values(text: &str) -> usize {
    let is_mark = |byte: &u8| b",:[]{}?&!*".contains(byte);
    text.bytes().filter(is_mark).count()
}

/// The children of the result are the documents. The error is a cause, without the file's name.
pub fn parse(text: &str) -> Result<Node, String> {
    let too_large = || format!("it has more than {MAX_VALUES} values");
    if most_values(text) > MAX_VALUES {
        return Err(too_large());
    }
    let mut current = Open::default();
    let mut outer = Vec::new();
    let mut anchored: Vec<Rc<Node>> = Vec::new();
    for event in Parser::new_from_str(text) {
        let (event, _) = event.map_err(|error| {
            let line = error.marker().line();
            format!("line {line} is not YAML: {}", error.info())
        })?;
        let is_mapping = matches!(event, Event::MappingStart(..));
        let (node, anchor) = match event {
            Event::MappingStart(anchor, _) | Event::SequenceStart(anchor, _) => {
                if outer.len() == MAX_DEPTH {
                    return Err(format!("it is nested more than {MAX_DEPTH} deep"));
                }
                outer.push(std::mem::take(&mut current));
                (current.anchor, current.node.is_mapping) = (anchor, is_mapping);
                continue;
            }
            Event::MappingEnd | Event::SequenceEnd => {
                let closed = std::mem::replace(&mut current, outer.pop().unwrap_or_default());
                let anchor = closed.anchor;
                (Rc::new(closed.close()), anchor)
            }
            Event::Scalar(text, _, anchor, _) => {
                let node = Node {
                    text: String::from(&*text),
                    ..Node::default()
                };
                (Rc::new(node), anchor)
            }
            Event::Alias(anchor) => (anchored.get(anchor).cloned().unwrap_or_default(), 0),
            _ => continue,
        };
        // Anchors count from 1.
        if anchor > 0 {
            anchored.resize(anchored.len().max(anchor + 1), Rc::default());
            anchored[anchor] = Rc::clone(&node);
        }
        current.add(node);
        if current.node.size > MAX_VALUES {
            return Err(too_large());
        }
    }
    Ok(current.node)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aliases_and_merges_are_followed() {
        let tree = parse("a: &x {k: 1}\nb:\n  <<: *x\n  l: [2, '3']\n").unwrap();
        let merged = tree.children[0].1.get("b").unwrap();
        assert_eq!(merged.get("k").unwrap().text, "1");
        let items = Vec::from_iter(merged.items_of("l").map(|item| &item.text));
        assert_eq!(items, ["2", "3"]);
    }

    #[test]
    fn a_mappings_own_key_wins_and_then_that_of_the_earlier_merge() {
        let text = "a: &a {k: 1, l: 1}\nb: &b {l: 2, m: 2}\nc: {<<: [*a, *b], k: 3}\n";
        let tree = parse(text).unwrap();
        let merged = tree.children[0].1.get("c").unwrap();
        let values = ["k", "l", "m"].map(|key| &*merged.get(key).unwrap().text);
        assert_eq!((values, merged.children.len()), (["3", "1", "2"], 3));
    }

    #[test]
    fn what_would_take_all_memory_is_refused() {
        let mut doubling = "a0: &a0 [x, x]\n".to_owned();
        for level in 1..40 {
            doubling += &format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1);
        }
        for (text, cause) in [
            (doubling, "more than 500000 values"),
            (format!("[{}]", "a,".repeat(MAX_VALUES)), "500000 values"),
            ("- ".repeat(100), "nested"),
            ("a:\n\tb: [".into(), "line 2"),
        ] {
            assert!(parse(&text).err().unwrap().contains(cause), "{cause}");
        }
    }
}
