//! Works out what `awk`, `cut`, `grep` and their like make of their input, for the few forms in
//! which scripts use them to pick NICs. This module is pure.

use crate::script_import::marks::{self, Count, Naming, NicMark, Nics};

/// There is no result where the output is not certain.
pub fn output(program: &str, arguments: &[&str], input: &str) -> Option<String> {
    if marks::has(input, Count::Words) {
        return None;
    }
    let lines = || input.lines();
    // Only the state in ibdev2netdev's lines is known to be one word.
    let is_opaque = marks::has_unknown(&input.replace(&format!("({})", marks::UNKNOWN), ""));
    let lines: Vec<String> = match (program, arguments) {
        ("cat", []) => return Some(input.into()),
        _ if is_opaque => return None,
        ("awk", [code] | ["-F ", code] | ["-F", " ", code]) => {
            lines().map(|line| awk(code, line)).collect::<Option<_>>()?
        }
        ("cut", _) => {
            let (separator, number) = cut_options(&arguments.concat())?;
            lines()
                .map(|line| cut(line, separator, number))
                .collect::<Option<_>>()?
        }
        ("grep", [wanted] | ["-w", wanted]) => return grep(wanted, arguments.len() == 2, input),
        ("sort" | "uniq", [] | ["-u" | "-V"]) if lines().count() == 1 => return Some(input.into()),
        ("head", ["-1" | "-n1"] | ["-n", "1"]) if !marks::has_list(input) => {
            lines().take(1).map(Into::into).collect()
        }
        ("xargs", []) => {
            let words: Vec<_> = input.split_whitespace().collect();
            vec![marks::with_lists_as(&words.join(" "), Count::Words)]
        }
        ("xargs", ["basename"]) if !marks::has_list(input) && lines().count() == 1 => {
            vec![input.trim().rsplit('/').next()?.into()]
        }
        ("tr", [from, to]) => return translate(input, from, to),
        _ => return None,
    };
    Some(lines.iter().map(|line| format!("{line}\n")).collect())
}

/// Only `{print $N}` is read.
fn awk(code: &str, line: &str) -> Option<String> {
    let code = code.replace([' ', ';'], "");
    let field = code.strip_prefix("{print$")?.strip_suffix('}')?;
    let mut fields = line.split_whitespace();
    let found = match field {
        "NF" => fields.next_back(),
        _ => fields.nth(field.parse::<usize>().ok()?.checked_sub(1)?),
    };
    Some(found.unwrap_or_default().into())
}

fn cut_options(options: &str) -> Option<(char, usize)> {
    let (before, after) = options.split_once("-d")?;
    let mut after = after.chars();
    let separator = after.next()?;
    let field = format!("{before}{}", after.as_str());
    Some((separator, field.strip_prefix("-f")?.parse().ok()?))
}

fn cut(line: &str, separator: char, number: usize) -> Option<String> {
    if !marks::is_known(line) && separator != ' ' && separator != '/' {
        return None;
    }
    if !line.contains(separator) {
        return Some(line.into());
    }
    let field = line.split(separator).nth(number.checked_sub(1)?);
    Some(field.unwrap_or_default().into())
}

fn translate(input: &str, from: &str, to: &str) -> Option<String> {
    let separator = |text| match text {
        "\\n" | "\n" => Some("\n"),
        " " | "," => Some(text),
        _ => None,
    };
    let (from, to) = (separator(from)?, separator(to)?);
    if marks::has_list(input) && (from, to) != ("\n", " ") {
        return None;
    }
    Some(marks::with_lists_as(&input.replace(from, to), Count::Words))
}

/// Picks from the list of every NIC: one NIC's line, or those of the mlx5 driver.
fn grep(wanted: &str, is_whole_word: bool, input: &str) -> Option<String> {
    let first = NicMark::read(input.split_whitespace().next()?)?;
    if !first.nics.is_every() || first.naming != Naming::Device || input.lines().count() != 1 {
        return None;
    }
    let (nics, count) = match (wanted.trim_start_matches('^'), NicMark::read(wanted)) {
        (_, Some(mark)) if mark.count == Count::One => (mark.nics, Count::One),
        (start @ ("mlx" | "mlx5" | "mlx5_"), _) if !is_whole_word => {
            let pattern = format!("{start}*");
            let naming = Naming::Device;
            (Nics { naming, pattern }, Count::Lines)
        }
        // Without -w, eth1 would also find eth10.
        (name, _) if is_whole_word && name.ends_with(|last: char| last.is_ascii_digit()) => {
            let is_device = name.starts_with("mlx5_");
            let naming = if is_device {
                Naming::Device
            } else {
                Naming::Interface
            };
            (Nics::named(name, naming)?, Count::One)
        }
        _ => return None,
    };
    if first.count != Count::Lines {
        return None;
    }
    let mut output = input.to_owned();
    for naming in [Naming::Device, Naming::Interface] {
        let every = Nics::every().mark(naming, Count::Lines);
        output = output.replace(&every, &nics.mark(naming, count));
    }
    Some(output)
}
