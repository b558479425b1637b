//! Decides `test`, `[` and `[[`.

use super::state::Shell;
use super::sysfs;
use super::truth::Truth;
use crate::script_import::marks;
use crate::script_import::syntax::tree::{self, Word};

impl Shell {
    pub fn double_brackets(&mut self, words: &[Word]) -> Truth {
        let mut any = Truth::No;
        for alternative in words.split(|word| tree::bare(word) == Some("||")) {
            let mut all = Truth::Yes;
            for term in alternative.split(|word| tree::bare(word) == Some("&&")) {
                if term.iter().any(|word| tree::bare(word) == Some("(")) {
                    return Truth::Unknown;
                }
                all = all.and(&self.term(term));
            }
            any = any.or(&all);
        }
        any
    }

    fn term(&mut self, words: &[Word]) -> Truth {
        let is_negated = words.first().and_then(|word| tree::bare(word)) == Some("!");
        let words = &words[usize::from(is_negated)..];
        let truth = match (words, words.get(1).and_then(|word| tree::bare(word))) {
            ([text, _, pattern], Some(operator @ ("=" | "==" | "!="))) => {
                let text = self.text(text);
                let matches = self.matches(&text, pattern);
                if operator == "!=" {
                    matches.negated()
                } else {
                    matches
                }
            }
            _ => {
                let texts: Vec<_> = words.iter().map(|word| self.text(word)).collect();
                simple_test(&texts.iter().map(String::as_str).collect::<Vec<_>>())
            }
        };
        if is_negated { truth.negated() } else { truth }
    }
}

pub fn test(arguments: &[&str]) -> Truth {
    if arguments
        .iter()
        .any(|word| word.contains(marks::UNKNOWN_WORDS) || *word == "(")
    {
        return Truth::Unknown;
    }
    if arguments.len() <= 3 {
        return simple_test(arguments);
    }
    let mut any = Truth::No;
    for alternative in arguments.split(|word| *word == "-o") {
        let terms = alternative.split(|word| *word == "-a");
        any = any.or(&terms.fold(Truth::Yes, |all, term| all.and(&simple_test(term))));
    }
    any
}

fn simple_test(arguments: &[&str]) -> Truth {
    match *arguments {
        [] => Truth::No,
        [text] | ["-n", text] => has_text(text),
        ["-z", text] => has_text(text).negated(),
        ["!", ref rest @ ..] if rest.len() <= 3 => simple_test(rest).negated(),
        ["-e" | "-d" | "-f" | "-w" | "-r" | "-x" | "-L", path] => sysfs::exists(path),
        [left, operator, right] => Truth::of(compare(left, operator, right)),
        _ => Truth::Unknown,
    }
}

/// A NIC's mark counts as text, since a host without that NIC gets no settings for it anyway.
fn has_text(text: &str) -> Truth {
    let is_only_unknown = marks::has_unknown(text) && text.chars().all(marks::is_mark);
    Truth::of((!is_only_unknown).then_some(!text.is_empty()))
}

fn compare(left: &str, operator: &str, right: &str) -> Option<bool> {
    if !marks::is_known(left) || !marks::is_known(right) {
        return None;
    }
    let number = |text: &str| text.parse::<i64>().ok();
    Some(match operator {
        "=" | "==" => left == right,
        "!=" => left != right,
        "-eq" => number(left)? == number(right)?,
        "-ne" => number(left)? != number(right)?,
        "-lt" => number(left)? < number(right)?,
        "-le" => number(left)? <= number(right)?,
        "-gt" => number(left)? > number(right)?,
        "-ge" => number(left)? >= number(right)?,
        _ => return None,
    })
}
