//! Rules for the shape of the source: planners do no I/O, and imports point down and form no circle.
//! Each rule is also run on small bad examples, to show that it can fail.
#![cfg(test)]

mod circles;
mod purity;
mod source;

use source::Source;

fn this_crate() -> Source {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    Source::read(&|name| std::fs::read_to_string(folder.join(name)).ok())
}

/// A crate of one file, with its modules written inline.
fn example(text: &str) -> Source {
    Source::read(&|_| Some(text.into()))
}

#[test]
fn planners_do_no_io() {
    let source = this_crate();
    for planner in purity::PLANNERS {
        let path: Vec<String> = planner.split("::").map(String::from).collect();
        let is_there = source.has_module(&path);
        assert!(is_there, "{planner} is gone, so nothing checks it");
    }
    let found = Vec::from_iter(purity::find(&source));
    assert!(found.is_empty(), "\n{}", found.join("\n"));
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let mut report = String::new();
    for circle in circles::find(&this_crate()) {
        report += &format!("\nin {}:\n  {}", circle.folder, circle.imports.join("\n  "));
    }
    assert!(report.is_empty(), "{report}");
}

/// The folders of src/ as the manual's first table lists them. Each imports only from those after it.
fn layers() -> Vec<&'static str> {
    let lines = include_str!("../../docs/architecture.md").lines();
    let table = lines.take_while(|line| !line.starts_with("## "));
    table
        .filter_map(|line| line.strip_prefix("| `")?.split('`').next())
        .collect()
}

fn upward_imports(source: &Source) -> Vec<String> {
    let layers = layers();
    let layer = |path: &[String]| {
        layers
            .iter()
            .position(|name| path.get(1).is_some_and(|top| top == name))
    };
    let mut found = Vec::new();
    for mention in source.mentions() {
        if mention.target[0] == "crate"
            && let (Some(from), Some(to)) = (layer(&mention.module), layer(&mention.target))
            && to < from
        {
            found.push(format!(
                "{} names {}",
                mention.module.join("::"),
                mention.target.join("::")
            ));
        }
    }
    found
}

#[test]
fn no_import_points_upward() {
    assert_eq!(upward_imports(&this_crate()), [""; 0]);
    let upward = example("mod cli { pub struct Page; } mod sys { use crate::cli::Page; }");
    assert_eq!(
        upward_imports(&upward),
        ["crate::sys names crate::cli::Page"]
    );
}

#[test]
fn every_folder_is_a_layer() {
    let entries = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src")).unwrap();
    for entry in entries
        .map(Result::unwrap)
        .filter(|entry| entry.path().is_dir())
    {
        assert!(
            layers().contains(&entry.file_name().to_str().unwrap()),
            "{entry:?}"
        );
    }
}

fn io_in_planner(planner: &str) -> Vec<String> {
    let source = example(&format!(
        "mod sys {{
            mod root {{ pub struct Root; }}
            pub use root::Root;
            pub mod netlink {{
                pub struct Route {{ table: u32 }}
                pub struct Channel(netlink_sys::Socket);
                impl Route {{
                    pub fn new() -> Self {{ Self {{ table: 0 }} }}
                    pub fn all() -> Vec<Self> {{ dump() }}
                }}
                fn dump() {{ Channel::open(); let _: Channel; }}
            }}
        }}
        mod agent {{ mod engine {{
            use crate::sys::Root;
            mod access {{ pub fn mtu() {{}} }}
            mod plan {{ mod mtu {{ {planner} }} }}
        }} }}"
    ));
    Vec::from_iter(purity::find(&source))
}

#[test]
fn io_in_a_planner_is_found_however_it_is_named() {
    for (planner, io) in [
        ("use crate::sys::Root;", "sys::root::Root"),
        ("use super::super::*; fn f(_: Root) {}", "sys::root::Root"),
        ("use std::{fmt, fs::{self as disk}};", "std::fs"),
        ("use super::super::{access::mtu};", "engine::access::mtu"),
        ("fn f() { std::process::exit(1) }", "std::process::exit"),
        ("fn f(path: &Path) -> bool { path.exists() }", ".exists"),
        ("fn f() { println!() }", "println"),
        (
            "use jiff::Timestamp; fn f() { format!(\"{}\", Timestamp::now()); }",
            "jiff::Timestamp::now",
        ),
        (
            "use crate::sys::netlink::Route; fn f() { Route::all(); }",
            "netlink_sys::Socket",
        ),
    ] {
        let found = io_in_planner(planner);
        let is_found = found.iter().any(|line| line.ends_with(io));
        assert!(is_found, "{planner}: {found:?}");
    }
}

#[test]
fn a_planner_may_use_plain_data_and_its_tests_may_do_io() {
    let planner = "
        use crate::sys::netlink::Route;
        fn f(_: std::time::Duration, _: jiff::Timestamp) -> Route { Route::new() }
        #[cfg(test)] mod tests { use std::fs; }
        #[test] fn reads() { std::fs::read(\"x\"); }";
    assert_eq!(io_in_planner(planner), [""; 0]);
}

fn folders_with_circles(text: &str) -> Vec<String> {
    let circles = circles::find(&example(text));
    circles.into_iter().map(|circle| circle.folder).collect()
}

#[test]
fn circles_are_found_at_any_depth() {
    let of_three = "
        mod a { use crate::b::B; pub struct A; }
        mod b { use super::{c::{self, C}}; pub struct B; }
        mod c { pub struct C(crate::a::A); }";
    assert_eq!(folders_with_circles(of_three), ["crate"]);

    let with_the_parent = "mod a { mod b {
        pub struct Shared;
        fn f() { child::g() }
        mod child { use super::Shared; pub fn g() {} }
    } }";
    assert_eq!(folders_with_circles(with_the_parent), ["crate::a::b"]);

    let between_folders = "mod top {
        mod a { pub struct A; mod inner { fn f() { vec![crate::top::b::B]; } } }
        mod b { pub struct B; mod inner { use super::super::a::A; } }
    }";
    assert_eq!(folders_with_circles(between_folders), ["crate::top"]);
}

#[test]
fn re_exports_and_tests_make_no_circle() {
    let text = "mod a {
        pub use {shared::Shared, user::run};
        mod shared { pub(super) struct Shared; #[cfg(test)] use super::user::run; }
        mod user { use super::Shared; pub fn run() {} }
    }";
    assert_eq!(folders_with_circles(text), [""; 0]);
}
