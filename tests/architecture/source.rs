//! Reads a crate's source, and works out where each path that it names is defined.
//! Test code is left out. Types are not inferred, so a method call is known only by its name.

use proc_macro2::{TokenStream, TokenTree};
use std::collections::{BTreeMap, BTreeSet};
use syn::visit::{self, Visit};

/// A path split at its `::`. One that has been resolved starts with `crate` or a crate's name.
pub type Path = Vec<String>;

/// How many imports a path is followed through. It ends a search through circular globs.
const MAX_HOPS: usize = 12;

/// A path that the source names.
pub struct Mention {
    /// The module that names it.
    pub module: Path,
    /// The function, type or constant that names it. A `use` at the top of a file has none.
    pub item: Option<Path>,
    /// Where it is defined, after imports and re-exports. A method call is `.name`.
    pub target: Path,
}

pub struct Source {
    modules: BTreeMap<Path, Module>,
}

#[derive(Default)]
struct Module {
    items: BTreeSet<String>,
    imports: BTreeMap<String, Path>,
    globs: Vec<Path>,
    /// Each path as it is written, with the item that it stands in.
    written: Vec<(Option<Path>, Path)>,
    /// The path of each `use`.
    used: Vec<Path>,
}

fn is_for_tests(attributes: &[syn::Attribute]) -> bool {
    attributes.iter().any(|attribute| match &attribute.meta {
        syn::Meta::Path(path) => path.is_ident("test"),
        syn::Meta::List(list) => list.path.is_ident("cfg") && list.tokens.to_string() == "test",
        syn::Meta::NameValue(_) => false,
    })
}

fn segments(path: &syn::Path) -> Path {
    let segments = path.segments.iter();
    segments.map(|segment| segment.ident.to_string()).collect()
}

fn joined(start: &[String], rest: &[String]) -> Path {
    [start, rest].concat()
}

/// The attributes of an item, and its name if it defines one.
fn heading(item: &syn::Item) -> (&[syn::Attribute], Option<&syn::Ident>) {
    match item {
        syn::Item::Const(item) => (&item.attrs, Some(&item.ident)),
        syn::Item::Enum(item) => (&item.attrs, Some(&item.ident)),
        syn::Item::Fn(item) => (&item.attrs, Some(&item.sig.ident)),
        syn::Item::Macro(item) => (&item.attrs, item.ident.as_ref()),
        syn::Item::Static(item) => (&item.attrs, Some(&item.ident)),
        syn::Item::Struct(item) => (&item.attrs, Some(&item.ident)),
        syn::Item::Trait(item) => (&item.attrs, Some(&item.ident)),
        syn::Item::Type(item) => (&item.attrs, Some(&item.ident)),
        syn::Item::Impl(item) => (&item.attrs, None),
        syn::Item::Mod(item) => (&item.attrs, None),
        syn::Item::Use(item) => (&item.attrs, None),
        _ => (&[], None),
    }
}

/// Collects what one module defines and names.
#[derive(Default)]
struct Collector {
    module: Module,
    item: Option<Path>,
    /// What `Self` stands for.
    own_type: Option<Path>,
}

impl Collector {
    fn note(&mut self, mut path: Path) {
        if let Some(own_type) = &self.own_type
            && path[0] == "Self"
        {
            path = joined(own_type, &path[1..]);
        }
        self.module.written.push((self.item.clone(), path));
    }

    fn import(&mut self, prefix: &[String], name: &syn::Ident, alias: &syn::Ident) {
        let mut path = prefix.to_vec();
        if name != "self" {
            path.push(name.to_string());
        }
        let mut alias = alias.to_string();
        if alias == "self" {
            alias = path.last().unwrap().clone();
        }
        self.module.used.push(path.clone());
        self.module.imports.insert(alias, path);
    }

    fn use_tree(&mut self, prefix: &[String], tree: &syn::UseTree) {
        match tree {
            syn::UseTree::Path(step) => {
                self.use_tree(&joined(prefix, &[step.ident.to_string()]), &step.tree);
            }
            syn::UseTree::Name(leaf) => self.import(prefix, &leaf.ident, &leaf.ident),
            syn::UseTree::Rename(leaf) => self.import(prefix, &leaf.ident, &leaf.rename),
            syn::UseTree::Glob(_) => {
                self.module.used.push(prefix.to_vec());
                self.module.globs.push(prefix.to_vec());
            }
            syn::UseTree::Group(group) => {
                for tree in &group.items {
                    self.use_tree(prefix, tree);
                }
            }
        }
    }

    /// A macro's arguments cannot be parsed, so every `a::b::c` and `.name` in them is noted.
    fn macro_arguments(&mut self, tokens: TokenStream) {
        let mut paths: Vec<Path> = Vec::new();
        let mut punctuation = String::new();
        for token in tokens {
            match token {
                TokenTree::Punct(mark) => {
                    punctuation.push(mark.as_char());
                    continue;
                }
                TokenTree::Ident(name) => match paths.last_mut() {
                    Some(path) if punctuation == "::" => path.push(name.to_string()),
                    _ if punctuation == "." => paths.push(vec![format!(".{name}")]),
                    _ => paths.push(vec![name.to_string()]),
                },
                TokenTree::Group(group) => self.macro_arguments(group.stream()),
                TokenTree::Literal(_) => {}
            }
            punctuation.clear();
        }
        for path in paths {
            self.note(path);
        }
    }
}

impl Visit<'_> for Collector {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.use_tree(&[], &item.tree);
    }

    fn visit_item_impl(&mut self, block: &syn::ItemImpl) {
        if let syn::Type::Path(own_type) = &*block.self_ty {
            self.own_type = Some(segments(&own_type.path));
        }
        visit::visit_item_impl(self, block);
        self.own_type = None;
    }

    fn visit_impl_item_fn(&mut self, function: &syn::ImplItemFn) {
        if is_for_tests(&function.attrs) {
            return;
        }
        let outer = self.item.clone();
        if let Some(own_type) = &self.own_type {
            self.item = Some(joined(own_type, &[function.sig.ident.to_string()]));
        }
        visit::visit_impl_item_fn(self, function);
        self.item = outer;
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.note(segments(path));
        visit::visit_path(self, path);
    }

    fn visit_expr_method_call(&mut self, call: &syn::ExprMethodCall) {
        self.note(vec![format!(".{}", call.method)]);
        visit::visit_expr_method_call(self, call);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.macro_arguments(call.tokens.clone());
    }

    // `pub(super)` and attributes hold paths, but import nothing.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}
    fn visit_attribute(&mut self, _: &syn::Attribute) {}
}

/// Returns the text of a file, given its path below `src`.
pub type Files<'a> = &'a dyn Fn(&str) -> Option<String>;

impl Source {
    pub fn read(files: Files) -> Self {
        let mut source = Self {
            modules: BTreeMap::new(),
        };
        source.add_file(vec!["crate".into()], &files("lib.rs").unwrap(), files);
        source
    }

    fn add_file(&mut self, path: Path, text: &str, files: Files) {
        let file = syn::parse_file(text).unwrap_or_else(|error| panic!("{path:?}: {error}"));
        if !is_for_tests(&file.attrs) {
            self.add_module(path, &file.items, files);
        }
    }

    fn add_module(&mut self, path: Path, items: &[syn::Item], files: Files) {
        let mut collector = Collector::default();
        for item in items {
            let (attributes, name) = heading(item);
            if is_for_tests(attributes) {
                continue;
            }
            if let syn::Item::Mod(child) = item {
                self.add_child(joined(&path, &[child.ident.to_string()]), child, files);
                continue;
            }
            collector.module.items.extend(name.map(ToString::to_string));
            collector.item = name.map(|name| vec![name.to_string()]);
            collector.visit_item(item);
        }
        self.modules.insert(path, collector.module);
    }

    fn add_child(&mut self, path: Path, child: &syn::ItemMod, files: Files) {
        if let Some((_, items)) = &child.content {
            return self.add_module(path, items, files);
        }
        let stem = path[1..].join("/");
        let text = files(&format!("{stem}.rs")).or_else(|| files(&format!("{stem}/mod.rs")));
        self.add_file(path, &text.unwrap(), files);
    }

    /// Where `path`, written in the module `within`, is defined. `None` if it is not from there.
    fn find(&self, within: &[String], path: &[String], hops: usize) -> Option<Path> {
        let Some((first, rest)) = path.split_first() else {
            return Some(within.to_vec());
        };
        let module = self.modules.get(within).filter(|_| hops < MAX_HOPS)?;
        let child = joined(within, &path[..1]);
        match first.as_str() {
            "crate" => return self.find(&path[..1], rest, hops),
            "self" => return self.find(within, rest, hops),
            "super" => return self.find(&within[..within.len() - 1], rest, hops),
            _ => {}
        }
        // A function and a module may share a name. Only the module has members.
        let is_child = self.modules.contains_key(&child);
        if is_child && !rest.is_empty() {
            return self.find(&child, rest, hops);
        }
        if module.items.contains(first) {
            return Some(joined(within, path));
        }
        if let Some(import) = module.imports.get(first) {
            let full = joined(import, rest);
            return Some(self.find(within, &full, hops + 1).unwrap_or(full));
        }
        if is_child {
            return Some(child);
        }
        module.globs.iter().find_map(|glob| {
            let from = self.find(within, glob, MAX_HOPS - 1)?;
            self.find(&from, path, hops + 1)
        })
    }

    fn resolve(&self, within: &[String], path: &[String]) -> Path {
        self.find(within, path, 0).unwrap_or_else(|| path.to_vec())
    }

    pub fn has_module(&self, path: &[String]) -> bool {
        self.modules.contains_key(path)
    }

    /// The module of this crate that a resolved path lies in.
    pub fn module_of<'a>(&self, path: &'a [String]) -> Option<&'a [String]> {
        let mut prefixes = (1..=path.len()).rev().map(|length| &path[..length]);
        prefixes.find(|prefix| self.has_module(prefix))
    }

    pub fn mentions(&self) -> Vec<Mention> {
        let mut mentions = Vec::new();
        for (within, module) in &self.modules {
            for path in &module.used {
                mentions.push(Mention {
                    module: within.clone(),
                    item: None,
                    target: self.resolve(within, path),
                });
            }
            for (item, path) in &module.written {
                let target = self.resolve(within, path);
                // Outside a `use`, a lone name that matches a module is a variable.
                let is_variable = path.len() == 1 && self.has_module(&target);
                if !is_variable {
                    mentions.push(Mention {
                        module: within.clone(),
                        item: item.as_ref().map(|item| self.resolve(within, item)),
                        target,
                    });
                }
            }
        }
        mentions
    }
}
