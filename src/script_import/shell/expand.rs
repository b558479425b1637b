//! Expands words: braces, substitutions, splitting and globs.

use super::state::{MAX_WORDS, Shell};
use super::truth::Truth;
use super::{braces, sysfs};
use crate::script_import::marks::{self, Count, UNKNOWN, UNKNOWN_WORDS};
use crate::script_import::syntax::tree::{Part, Word};

/// While braces are expanded, the character this far on stands for the part with that index.
const FIRST_PLACEHOLDER: u32 = 0x10_0000;

#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    /// It is written without quotes, so it can be a glob.
    Bare,
    Quoted,
    /// It is the result of an expansion without quotes, so it is also split.
    Expanded,
    /// It ends one element of an array.
    Boundary,
}

pub type Pieces = Vec<(Origin, String)>;

/// A word in the making.
#[derive(Default)]
struct Field {
    text: String,
    exists: bool,
    is_glob: bool,
}

impl Field {
    fn finish(&mut self, words: &mut Vec<String>) {
        let field = std::mem::take(self);
        if field.is_glob && !["[", "[["].contains(&&*field.text) {
            words.push(sysfs::expand_glob(&field.text));
        } else if field.exists {
            words.push(field.text);
        }
    }

    fn push(&mut self, origin: Origin, text: &str) {
        self.text.push_str(text);
        self.exists |= origin == Origin::Quoted || !text.is_empty();
        self.is_glob |= origin != Origin::Quoted && text.contains(['*', '?', '[']);
    }
}

impl Shell {
    /// The arguments that these words give a command.
    pub fn words(&mut self, written: &[Word]) -> Vec<String> {
        let mut words = Vec::new();
        for word in written {
            for pieces in self.with_braces_expanded(word) {
                self.split(&pieces, &mut words);
            }
        }
        words
    }

    /// The text of a word that is not split, as in an assignment.
    pub fn text(&mut self, word: &[Part]) -> String {
        let pieces = self.pieces(word, Origin::Bare);
        pieces.into_iter().map(|piece| piece.1).collect()
    }

    /// The word as a glob, in which quoted characters stand for themselves.
    pub fn pattern(&mut self, word: &[Part]) -> String {
        let as_pattern = |(origin, text): (Origin, String)| match origin {
            Origin::Quoted => glob::Pattern::escape(&text),
            _ => text,
        };
        let pieces = self.pieces(word, Origin::Bare);
        pieces.into_iter().map(as_pattern).collect()
    }

    pub fn matches(&mut self, text: &str, pattern: &[Part]) -> Truth {
        let pattern = self.pattern(pattern);
        if pattern == "*" {
            return Truth::Yes;
        }
        let is_affordable = self.spend(text.len() * pattern.len());
        let compiled = compile(&pattern).filter(|_| is_affordable && marks::is_known(text));
        Truth::of(compiled.map(|pattern| pattern.matches(text)))
    }

    fn with_braces_expanded(&mut self, word: &[Part]) -> Vec<Pieces> {
        let has_brace = |part: &Part| matches!(part, Part::Bare(text) if text.contains('{'));
        if !word.iter().any(has_brace) {
            return vec![self.pieces(word, Origin::Bare)];
        }
        let mut template = String::new();
        for (code, part) in (FIRST_PLACEHOLDER..).zip(word) {
            match part {
                Part::Bare(text) => template.push_str(text),
                _ => template.extend(char::from_u32(code)),
            }
        }
        let Some(choices) = braces::expand(&template) else {
            self.spend(MAX_WORDS * template.len());
            return vec![vec![(Origin::Expanded, UNKNOWN.into())]];
        };
        let mut all = Vec::new();
        for choice in choices {
            if !self.spend(8 * choice.len()) {
                break;
            }
            let mut pieces = Pieces::new();
            for character in choice.chars() {
                let index = u32::from(character).checked_sub(FIRST_PLACEHOLDER);
                match index.and_then(|index| word.get(index as usize..=index as usize)) {
                    Some(part) => pieces.extend(self.pieces(part, Origin::Bare)),
                    None => pieces.push((Origin::Bare, character.into())),
                }
            }
            all.push(pieces);
        }
        all
    }

    /// `bare` is what text without quotes of its own counts as here.
    pub fn pieces(&mut self, word: &[Part], bare: Origin) -> Pieces {
        let mut pieces = Pieces::new();
        if !self.descend() {
            return pieces;
        }
        let expanded = match bare {
            Origin::Quoted => Origin::Quoted,
            _ => Origin::Expanded,
        };
        for part in word {
            let start = pieces.len();
            match part {
                Part::Bare(text) => pieces.push((bare, text.clone())),
                Part::Literal(text) => pieces.push((Origin::Quoted, text.clone())),
                Part::Quoted(inner) if inner.is_empty() => pieces.push((Origin::Quoted, "".into())),
                Part::Quoted(inner) => pieces.extend(self.pieces(inner, Origin::Quoted)),
                Part::Parameter(parameter) => pieces.extend(self.parameter(parameter, expanded)),
                Part::Output(command) => {
                    let output = self.substitute(command);
                    pieces.push((expanded, output.trim_end_matches('\n').into()));
                }
                Part::OutputAsFile(command) => {
                    self.substitute(command);
                    pieces.push((Origin::Quoted, UNKNOWN.into()));
                }
                Part::Arithmetic(expression) => {
                    let expression = self.text(expression);
                    let value = self.calculate(&expression);
                    let text = value.map_or(UNKNOWN.into(), |number| number.to_string());
                    pieces.push((Origin::Quoted, text));
                }
                Part::Unknown => pieces.push((expanded, UNKNOWN.into())),
            }
            if !self.spend(pieces[start..].iter().map(|piece| piece.1.len() + 8).sum()) {
                break;
            }
        }
        self.ascend();
        pieces
    }

    fn split(&mut self, pieces: &Pieces, words: &mut Vec<String>) {
        let mut field = Field::default();
        for (origin, text) in pieces {
            match origin {
                Origin::Boundary => field.finish(words),
                Origin::Expanded => {
                    let text = marks::with_lists_as(text, Count::Words);
                    self.split_text(&text.replace(UNKNOWN, UNKNOWN_WORDS), &mut field, words);
                }
                _ => field.push(*origin, text),
            }
        }
        field.finish(words);
        if words.len() > 2 * MAX_WORDS {
            self.give_up("a command has too many words");
            words.clear();
        }
    }

    fn split_text(&mut self, text: &str, field: &mut Field, words: &mut Vec<String>) {
        let separators = self.separators();
        if !marks::is_known(&separators) || (marks::has_list(text) && !separators.contains('\n')) {
            return field.push(Origin::Expanded, UNKNOWN_WORDS);
        }
        let mut follows_blank = false;
        for character in text.chars() {
            if words.len() > 2 * MAX_WORDS {
                return;
            }
            if !separators.contains(character) {
                field.push(Origin::Expanded, character.encode_utf8(&mut [0; 4]));
                follows_blank = false;
            } else if character.is_whitespace() {
                follows_blank |= field.exists;
                field.finish(words);
            } else {
                // Two commas enclose an empty word, while a blank and a comma are one separator.
                field.exists |= !follows_blank;
                field.finish(words);
                follows_blank = false;
            }
        }
    }

    pub fn separators(&mut self) -> String {
        const MOST_SEPARATORS: usize = 16;
        let variable = self.get("IFS");
        match variable.as_ref().and_then(|set| set.element("0")) {
            Some(text) if text.len() > MOST_SEPARATORS => UNKNOWN.into(),
            text => text.unwrap_or(" \t\n").into(),
        }
    }
}

/// There is no result for a pattern that is unknown, or that bash reads in a way of its own.
pub fn compile(pattern: &str) -> Option<glob::Pattern> {
    let is_special = ["[:", "[^", "\\", "("]
        .iter()
        .any(|part| pattern.contains(part));
    if is_special || !marks::is_known(pattern) || pattern.len() > 256 {
        return None;
    }
    glob::Pattern::new(pattern).ok()
}
