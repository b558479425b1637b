//! The shell-style patterns that pick NICs, such as `eth[1-8]` or `mlx5_*`. It does no I/O.

use glob::{MatchOptions, Pattern};

/// Whether the pattern matches any of the names of one NIC, in upper or lower case.
pub fn matches(pattern: &str, names: &[String]) -> bool {
    // lspci leaves out a PCI address's domain, so people copy it without.
    let mut spellings = names
        .iter()
        .flat_map(|name| [name, name.strip_prefix("0000:").unwrap_or(name)]);
    if is_exact(pattern) {
        return spellings.any(|name| name.eq_ignore_ascii_case(pattern));
    }
    let Ok(pattern) = Pattern::new(pattern) else {
        return false;
    };
    let options = MatchOptions {
        case_sensitive: false,
        ..MatchOptions::new()
    };
    spellings.any(|name| pattern.matches_with(name, options))
}

pub fn is_exact(pattern: &str) -> bool {
    !pattern.contains(['*', '?', '['])
}

pub fn any_matches(patterns: &[String], names: &[String]) -> bool {
    patterns.iter().any(|pattern| matches(pattern, names))
}

/// What is wrong with a pattern that could never pick what its writer meant.
pub fn fault(pattern: &str) -> Option<String> {
    if let Err(error) = Pattern::new(pattern) {
        return Some(format!("`{pattern}` is not a valid pattern: {}", error.msg));
    }
    if has_range_of_numbers(pattern) {
        return Some(format!(
            "in `{pattern}`, brackets stand for one character; write eth1 to eth12 as \
             \"eth[1-9]\", \"eth1[0-2]\""
        ));
    }
    if pattern.contains([',', ' ']) {
        return Some(format!(
            "`{pattern}` holds several names; give each its own quotes"
        ));
    }
    None
}

/// Whether brackets hold something like `1-12`, which is a range in Slurm but not in a glob.
fn has_range_of_numbers(pattern: &str) -> bool {
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    for after_bracket in pattern.split('[').skip(1) {
        if let Some((class, _)) = after_bracket.split_once(']')
            && let Some((from, to)) = class.split_once('-')
            && is_digits(from)
            && is_digits(to)
            && from.len() + to.len() > 2
        {
            return true;
        }
    }
    false
}
