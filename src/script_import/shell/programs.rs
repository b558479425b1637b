//! Works out what the programs print that scripts use to build lists and names. This module is
//! pure.

use super::state::MAX_WORDS;
use super::{arithmetic, filters, sysfs};
use crate::script_import::marks::{self, Count, Naming, Nics, UNKNOWN};
use crate::script_import::tools;

/// There is no result where the output is not certain. A program that has one succeeds.
pub fn output(program: &str, arguments: &[&str], input: &str) -> Option<String> {
    let line = match (program, arguments) {
        ("echo", _) => return echo(arguments),
        ("printf", [format, values @ ..]) => return printf(format, values),
        ("seq", _) => return seq(arguments),
        ("id", ["-u"]) => "0".into(),
        ("whoami", []) => "root".into(),
        ("command", ["-v", tool]) | ("which", [tool]) | ("type" | "hash", [.., tool])
            if tools::READ.contains(tool) || ["ibdev2netdev", "ethtool"].contains(tool) =>
        {
            format!("/usr/bin/{tool}")
        }
        ("ibdev2netdev", []) => {
            let name = |naming| Nics::every().mark(naming, Count::Lines);
            let (device, interface) = (name(Naming::Device), name(Naming::Interface));
            format!("{device} port 1 ==> {interface} ({UNKNOWN})")
        }
        ("ibstat", ["-l"]) => Nics::every().mark(Naming::Device, Count::Lines),
        ("ls", [folder] | ["-1", folder]) => sysfs::listing(folder)?,
        ("readlink" | "realpath", [path] | ["-f", path]) => sysfs::link_target(path)?,
        ("basename" | "dirname", [path]) if !marks::has_unknown(path) && !marks::has_list(path) => {
            let path = path.trim_end_matches('/');
            let (folder, name) = path.rsplit_once('/').unwrap_or((".", path));
            if program == "basename" { name } else { folder }.into()
        }
        ("expr", [left, operator @ ("+" | "-" | "*" | "/"), right]) => {
            arithmetic::apply(operator, left.parse().ok()?, right.parse().ok()?)?.to_string()
        }
        _ => return filters::output(program, arguments, input),
    };
    Some(line + "\n")
}

fn echo(arguments: &[&str]) -> Option<String> {
    let is_option = |word: &&&str| ["-n", "-e", "-ne", "-en", "-E"].contains(word);
    let (options, words) = arguments.split_at(arguments.iter().take_while(is_option).count());
    let mut text = words.join(" ");
    if options.concat().contains('e') {
        text = unescaped(&text);
    }
    if !options.concat().contains('n') {
        text.push('\n');
    }
    Some(text)
}

fn unescaped(text: &str) -> String {
    let text = text.replace("\\n", "\n").replace("\\t", "\t");
    text.replace('\\', UNKNOWN)
}

/// Only `%s` and `%d` are read.
fn printf(format: &str, values: &[&str]) -> Option<String> {
    const LONGEST_FORMAT: usize = 256;
    let hides_words = values.iter().any(|value| marks::hides_words(value));
    if format.len() > LONGEST_FORMAT || format.starts_with('-') || hides_words {
        return None;
    }
    let format = unescaped(format);
    let mut values = values.iter().copied().peekable();
    let mut text = String::new();
    loop {
        let mut parts = format.split('%');
        text.push_str(parts.next()?);
        for part in parts {
            let value = values.next().unwrap_or_default();
            match part.split_at_checked(1)? {
                ("s", rest) => text.extend([value, rest]),
                ("d", rest) => text.extend([&arithmetic::number(value)?.to_string(), rest]),
                _ => return None,
            }
        }
        if values.peek().is_none() || !format.contains('%') {
            return Some(text);
        }
    }
}

fn seq(arguments: &[&str]) -> Option<String> {
    let numbers = arguments.iter().map(|text| text.parse::<u32>().ok());
    let (first, step, last) = match numbers.collect::<Option<Vec<_>>>()?[..] {
        [last] => (1, 1, last),
        [first, last] => (first, 1, last),
        [first, step, last] if step > 0 => (first, step as usize, last),
        _ => return None,
    };
    if last.saturating_sub(first) as usize / step >= MAX_WORDS {
        return None;
    }
    Some(
        (first..=last)
            .step_by(step)
            .map(|number| format!("{number}\n"))
            .collect(),
    )
}
