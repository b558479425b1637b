//! The patterns that pick NICs.

use glob::{MatchOptions, Pattern};

pub fn matches(pattern: &str, names: &[String]) -> bool {
    let options = MatchOptions {
        case_sensitive: false,
        ..MatchOptions::new()
    };
    // lspci leaves out the domain.
    let forms = names
        .iter()
        .flat_map(|name| [Some(name.as_str()), name.strip_prefix("0000:")])
        .flatten();
    Pattern::new(pattern).is_ok_and(|pattern| {
        forms
            .into_iter()
            .any(|name| pattern.matches_with(name, options))
    })
}

pub fn any_matches(patterns: &[String], names: &[String]) -> bool {
    patterns.iter().any(|pattern| matches(pattern, names))
}

/// What is wrong with a pattern that could never pick what its writer meant.
pub fn fault(pattern: &str) -> Option<String> {
    let in_brackets = pattern
        .split('[')
        .skip(1)
        .filter_map(|rest| Some(rest.split_once(']')?.0));
    let has_long_range = |class: &str| {
        class.split('-').count() == 2
            && class.len() > 3
            && class
                .bytes()
                .all(|byte| byte.is_ascii_digit() || byte == b'-')
    };
    if let Err(error) = Pattern::new(pattern) {
        Some(format!("`{pattern}` is not a valid pattern: {}", error.msg))
    } else if in_brackets.into_iter().any(has_long_range) {
        Some(format!(
            "in `{pattern}`, brackets stand for one character; write eth1 to eth12 as \"eth[1-9]\", \"eth1[0-2]\""
        ))
    } else {
        pattern
            .contains([',', ' '])
            .then(|| format!("`{pattern}` holds several names; give each its own quotes"))
    }
}
