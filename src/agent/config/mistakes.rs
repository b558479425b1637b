//! Words an error in a configuration file: its line, its cause, and what was probably meant. It
//! does no I/O.

use super::schema::File;
use super::tree::flattened;
use crate::types::{Error, text};
use toml::de::{DeTable, DeValue};

/// How much of the faulty line a hint repeats.
const QUOTED_CHARACTERS: usize = 80;

/// The text of a configuration, and what errors call it.
pub struct Source<'a> {
    pub text: &'a str,
    pub name: &'a str,
}

impl Source<'_> {
    /// Turns an error of the TOML parser or the schema into ours.
    pub fn explain(&self, error: &toml::de::Error) -> Error {
        // serde speaks of Rust's fields and variants, and the operator wrote keys and values.
        let cause = error
            .message()
            .replace("unknown field", "unknown key")
            .replace("variant", "value");
        self.at_offset(error.span().map_or(0, |span| span.start), &cause)
    }

    /// Blames the line of the deepest part of `path` that the file has.
    pub fn at_key(&self, path: &[&str], cause: &str) -> Error {
        let document = DeTable::parse(self.text)
            .map(toml::Spanned::into_inner)
            .unwrap_or_default();
        let mut table = &document;
        let mut offset = 0;
        for name in path {
            let Some((key, value)) = table.iter().find(|(key, _)| key.get_ref() == name) else {
                break;
            };
            offset = key.span().start;
            let DeValue::Table(inner) = value.get_ref() else {
                break;
            };
            table = inner;
        }
        self.at_offset(offset, cause)
    }

    fn at_offset(&self, offset: usize, cause: &str) -> Error {
        let before = self.text.bytes().take(offset);
        let index = before.filter(|byte| *byte == b'\n').count();
        let line = self.text.lines().nth(index).unwrap_or_default();
        let hint = suggestion(cause).unwrap_or_else(|| general_hint(line));
        Error::usage(format!("{}, line {}: {cause}", self.name, index + 1)).hint(hint)
    }
}

fn general_hint(line: &str) -> String {
    let line: String = line.trim().chars().take(QUOTED_CHARACTERS).collect();
    if line.contains(['=', '[']) {
        format!("correct `{line}`")
    } else {
        format!("`{line}` is neither `key = value` nor a `[section]`; start a remark with #")
    }
}

/// What was probably meant, for a cause like "unknown key `a`, expected one of `b`, `c`".
fn suggestion(cause: &str) -> Option<String> {
    if cause.starts_with("duplicate key") {
        return Some("the file has this key or section twice; merge the two".into());
    }
    if cause.starts_with("missing comma") {
        return Some("look for a missing comma, quote or ] on this line or the one before".into());
    }
    let rest = cause.strip_prefix("unknown ")?;
    let quoted: Vec<_> = rest.split('`').skip(1).step_by(2).collect();
    let (typed, expected) = quoted.split_first()?;

    let differs_only_in_case = expected.iter().any(|key| key.eq_ignore_ascii_case(typed));
    if rest.starts_with("key")
        && !differs_only_in_case
        && let Some(hint) = right_section_for(typed)
    {
        return Some(hint);
    }
    let meant = text::closest(typed, expected.iter().copied())?;
    Some(format!("did you mean `{meant}`?"))
}

/// Says where a key belongs, if some section of the schema has it.
fn right_section_for(typed: &str) -> Option<String> {
    let defaults = serde_json::to_value(File::default()).ok()?;
    for dotted in flattened(&defaults).keys() {
        if let Some((section, key)) = dotted.rsplit_once('.')
            && key.eq_ignore_ascii_case(typed)
        {
            return Some(format!("`{key}` belongs under [{section}]"));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use crate::agent::config::Config;

    #[test]
    fn the_hint_does_not_blame_an_innocent_line() {
        for (text, words) in [
            ("[link]\nmtu = 9000\n[link]\n", "twice"),
            ("[nics]\ninclude = [\"eth1]\nexpect = 8\n", "the one before"),
        ] {
            let error = Config::parse(text, None).unwrap_err();
            assert!(format!("{:?}", error.hint).contains(words), "{error:?}");
        }
    }
}
