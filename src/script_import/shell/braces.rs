//! Expands `{a,b}` and `{1..8}`. This module is pure.

use super::state::MAX_WORDS;

/// A longer word with braces is not expanded.
const LONGEST_WORD: usize = 1024;

/// There is no result if there would be too many words.
pub fn expand(word: &str) -> Option<Vec<String>> {
    if word.len() > LONGEST_WORD || word.matches('{').count() > 16 {
        return None;
    }
    let mut finished = Vec::new();
    let mut waiting = vec![word.to_owned()];
    while let Some(word) = waiting.pop() {
        match first_group(&word)? {
            None => finished.push(word),
            Some(words) => waiting.extend(words.into_iter().rev()),
        }
        if finished.len() + waiting.len() > MAX_WORDS {
            return None;
        }
    }
    Some(finished)
}

/// The words that the first group of braces makes, if there is a group. The outer `None` is for a
/// range that is too long.
fn first_group(word: &str) -> Option<Option<Vec<String>>> {
    for (start, _) in word.match_indices('{') {
        let Some((mut choices, after)) = choices_of(&word[start + 1..]) else {
            continue;
        };
        if let [only] = &choices[..] {
            let Some(range) = Range::parse(only) else {
                continue;
            };
            choices = range.items()?;
        }
        let with = |choice: &String| format!("{}{choice}{after}", &word[..start]);
        return Some(Some(choices.iter().map(with).collect()));
    }
    Some(None)
}

/// What stands between the commas up to the closing brace, and what follows it.
fn choices_of(text: &str) -> Option<(Vec<String>, &str)> {
    let mut choices = Vec::new();
    let (mut depth, mut start) = (0, 0);
    for (place, character) in text.char_indices() {
        match character {
            ',' | '}' if depth == 0 => {
                choices.push(text[start..place].into());
                start = place + 1;
                if character == '}' {
                    return Some((choices, &text[start..]));
                }
            }
            '{' => depth += 1,
            '}' => depth -= 1,
            _ => {}
        }
    }
    None
}

struct Range {
    first: i64,
    last: i64,
    step: u64,
    /// The width that numbers are padded to, or `None` for letters.
    width: Option<usize>,
}

impl Range {
    fn parse(text: &str) -> Option<Self> {
        let (first, rest) = text.split_once("..")?;
        let (last, step) = rest.split_once("..").unwrap_or((rest, "1"));
        let step = step.parse::<i64>().ok()?.unsigned_abs().max(1);
        if let ([first], [last]) = (first.as_bytes(), last.as_bytes())
            && first.is_ascii_alphabetic()
            && last.is_ascii_alphabetic()
        {
            return Some(Self {
                first: (*first).into(),
                last: (*last).into(),
                step,
                width: None,
            });
        }
        let is_padded = |end: &str| end.len() > 1 && end.starts_with('0');
        let has_padding = is_padded(first) || is_padded(last);
        Some(Self {
            first: first.parse().ok()?,
            last: last.parse().ok()?,
            step,
            width: Some(usize::from(has_padding) * first.len().max(last.len())),
        })
    }

    fn items(&self) -> Option<Vec<String>> {
        let steps = self.first.abs_diff(self.last) / self.step;
        if steps >= MAX_WORDS as u64 {
            return None;
        }
        let item = |index: u64| {
            let number = if self.first <= self.last {
                self.first.saturating_add_unsigned(index * self.step)
            } else {
                self.first.saturating_sub_unsigned(index * self.step)
            };
            match self.width {
                Some(width) => format!("{number:0width$}"),
                None => char::from(number as u8).into(),
            }
        };
        Some((0..=steps).map(item).collect())
    }
}
