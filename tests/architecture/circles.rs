//! Finds modules that import each other in a circle, at any depth.
//!
//! Each folder is judged by itself. Its members are its own `mod.rs`, its files, and its
//! subfolders, each taken as a whole. A name counts as coming from the module that defines it,
//! so a `mod.rs` that only re-exports is part of no circle.

use crate::source::Source;
use std::collections::{BTreeMap, BTreeSet};

/// For each member of a folder, the members that it imports from, with one name as an example.
type Imports = BTreeMap<String, BTreeMap<String, String>>;

pub struct Circle {
    pub folder: String,
    /// One line for each import that is part of a circle in that folder.
    pub imports: Vec<String>,
}

fn imports_by_folder(source: &Source) -> BTreeMap<String, Imports> {
    let mut folders: BTreeMap<String, Imports> = BTreeMap::new();
    for mention in source.mentions() {
        let from = mention.module.as_slice();
        let Some(to) = source.module_of(&mention.target) else {
            continue;
        };
        if from == to {
            continue;
        }
        let shared = from.iter().zip(to).take_while(|(a, b)| a == b).count();
        let member = |module: &[String]| module[..module.len().min(shared + 1)].join("::");
        let folder = folders.entry(from[..shared].join("::")).or_default();
        let example = format!("{} names {}", from.join("::"), mention.target.join("::"));
        let imported = folder.entry(member(from)).or_default();
        imported.entry(member(to)).or_insert(example);
    }
    folders
}

fn leads_to(imports: &Imports, start: &str, goal: &str) -> bool {
    let mut seen = BTreeSet::new();
    let mut waiting = vec![start];
    while let Some(member) = waiting.pop() {
        if let Some(imported) = imports.get(member)
            && seen.insert(member)
        {
            waiting.extend(imported.keys().map(String::as_str));
        }
    }
    seen.contains(goal)
}

pub fn find(source: &Source) -> Vec<Circle> {
    let mut circles = Vec::new();
    for (folder, imports) in imports_by_folder(source) {
        let mut circular = Vec::new();
        for (from, imported) in &imports {
            for (to, example) in imported {
                if leads_to(&imports, to, from) {
                    circular.push(example.clone());
                }
            }
        }
        if !circular.is_empty() {
            circles.push(Circle {
                folder,
                imports: circular,
            });
        }
    }
    circles
}
