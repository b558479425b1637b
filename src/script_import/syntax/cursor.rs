//! Keeps the parser's place in the text, and bounds how deeply a script may nest.

use super::tree::{Simple, Word};
use std::cell::OnceCell;
use std::rc::Rc;

/// Deeper nesting could overflow the stack.
const MAX_DEPTH: usize = 100;

#[derive(Debug)]
pub struct SyntaxError {
    pub line: usize,
    pub cause: String,
}

pub type Parsed<T> = Result<T, SyntaxError>;

/// Which line of the script a place in the text counts as.
#[derive(Clone, Copy)]
pub enum Lines {
    From(usize),
    /// The text is an argument of a command on this line, such as `eval`.
    AllOn(usize),
}

/// A here-document whose text starts on the next line.
pub struct Awaited {
    pub delimiter: String,
    pub expands: bool,
    pub text: Rc<OnceCell<Word>>,
}

pub struct Parser<'a> {
    pub rest: &'a str,
    pub lines: Lines,
    pub depth: usize,
    pub awaited: Vec<Awaited>,
    pub simple_commands: Vec<Rc<Simple>>,
}

pub fn ends_word(character: char) -> bool {
    " \t\n;&|()<>".contains(character)
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str, lines: Lines) -> Self {
        Self {
            rest: text,
            lines,
            depth: 0,
            awaited: Vec::new(),
            simple_commands: Vec::new(),
        }
    }

    pub fn line(&self) -> usize {
        let (Lines::From(line) | Lines::AllOn(line)) = self.lines;
        line
    }

    pub fn peek(&self) -> Option<char> {
        self.rest.chars().next()
    }

    pub fn advance(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at_checked(bytes).unwrap_or((self.rest, ""));
        if let Lines::From(line) = &mut self.lines {
            *line += taken.bytes().filter(|byte| *byte == b'\n').count();
        }
        self.rest = rest;
        taken
    }

    pub fn take_character(&mut self) -> &'a str {
        self.advance(self.peek().map_or(0, char::len_utf8))
    }

    pub fn take_while(&mut self, wanted: fn(char) -> bool) -> &'a str {
        let length = self.rest.find(|character| !wanted(character));
        self.advance(length.unwrap_or(self.rest.len()))
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let is_next = self.rest.starts_with(text);
        if is_next {
            self.advance(text.len());
        }
        is_next
    }

    /// Takes the first of these that comes next.
    pub fn eat_one_of(&mut self, texts: &[&'static str]) -> Option<&'static str> {
        texts.iter().copied().find(|text| self.eat(text))
    }

    pub fn is_at_keyword(&self, keyword: &str) -> bool {
        let after = self.rest.strip_prefix(keyword);
        after.is_some_and(|after| after.chars().next().is_none_or(ends_word))
    }

    pub fn eat_keyword(&mut self, keyword: &str) -> bool {
        self.is_at_keyword(keyword) && self.eat(keyword)
    }

    pub fn expect(&mut self, text: &str) -> Parsed<()> {
        if self.eat(text) {
            return Ok(());
        }
        Err(self.error(&format!("`{text}` is missing")))
    }

    pub fn error(&self, cause: &str) -> SyntaxError {
        SyntaxError {
            line: self.line(),
            cause: cause.into(),
        }
    }

    /// Skips blanks, continued lines and a comment, up to the end of the line.
    pub fn skip_blanks(&mut self) {
        while self.eat_one_of(&[" ", "\t", "\\\n"]).is_some() {}
        if self.peek() == Some('#') {
            self.take_while(|character| character != '\n');
        }
    }

    /// Goes one level deeper. The caller lowers `depth` again.
    pub fn descend(&mut self) -> Parsed<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(self.error(&format!("it nests more than {MAX_DEPTH} deep")));
        }
        Ok(())
    }

    /// Parses a piece of text by itself, such as what stands between backquotes.
    pub fn apart<T>(
        &mut self,
        text: &str,
        lines: Lines,
        parse: fn(&mut Parser) -> Parsed<T>,
    ) -> Parsed<T> {
        let mut inner = Parser::new(text, lines);
        inner.depth = self.depth;
        let parsed = parse(&mut inner);
        self.simple_commands.append(&mut inner.simple_commands);
        parsed
    }
}
