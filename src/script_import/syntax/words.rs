//! Parses words: their quotes, parameters and substitutions.

use super::cursor::{Parsed, Parser, SyntaxError, ends_word};
use super::tree::{Parameter, Part, Word, is_name_character};

/// An operator comes before any shorter one that it starts with.
const OPERATORS: [&str; 19] = [
    ":-", ":=", ":+", ":?", "-", "=", "+", "?", "##", "#", "%%", "%", "//", "/", "^^", "^", ",,",
    ",", ":",
];
const SPECIAL_PARAMETERS: &str = "@*#?$!-";

#[derive(Clone, Copy, PartialEq)]
pub enum Quoting {
    None,
    Double,
}

fn push_bare(word: &mut Word, text: &str) {
    match word.last_mut() {
        Some(Part::Bare(last)) => last.push_str(text),
        _ => word.push(Part::Bare(text.into())),
    }
}

impl Parser<'_> {
    /// The next word, which is empty at an operator or the end of the line.
    pub fn word(&mut self) -> Parsed<Word> {
        if self.eat_one_of(&["<(", ">("]).is_some() {
            let command = self.list()?;
            self.expect(")")?;
            return Ok(vec![Part::OutputAsFile(command.into())]);
        }
        self.parts(Quoting::None, &mut ends_word)
    }

    /// Reads up to the first character outside quotes that `ends` accepts.
    pub fn parts(&mut self, quoting: Quoting, ends: &mut dyn FnMut(char) -> bool) -> Parsed<Word> {
        self.descend()?;
        let mut word = Word::new();
        while self.peek().is_some_and(|next| !ends(next)) {
            let line = self.line();
            let unclosed = |_| SyntaxError {
                line,
                cause: "a quote is not closed".into(),
            };
            match self.take_character() {
                "\\" => match self.take_character() {
                    "\n" => {}
                    next if quoting == Quoting::None || "$`\"\\".contains(next) => {
                        word.push(Part::Literal(next.into()));
                    }
                    next => word.push(Part::Literal(format!("\\{next}"))),
                },
                "'" if quoting == Quoting::None => {
                    word.push(Part::Literal(self.take_while(|next| next != '\'').into()));
                    self.expect("'").map_err(unclosed)?;
                }
                "\"" if quoting == Quoting::None => {
                    let inner = self.parts(Quoting::Double, &mut |next| next == '"')?;
                    self.expect("\"").map_err(unclosed)?;
                    word.push(Part::Quoted(inner));
                }
                "`" => word.push(self.backquoted()?),
                "$" => word.push(self.after_dollar(quoting)?),
                other => push_bare(&mut word, other),
            }
        }
        self.depth -= 1;
        word.shrink_to_fit();
        Ok(word)
    }

    /// Reads an arithmetic expression or an index, up to a character of `ends` outside brackets.
    pub fn expression(&mut self, ends: &str) -> Parsed<Word> {
        let mut open = 0;
        self.parts(Quoting::None, &mut |next| {
            let is_end = open == 0 && ends.contains(next);
            match next {
                '(' | '[' => open += 1,
                ')' | ']' => open -= 1,
                _ => {}
            }
            is_end
        })
    }

    /// Takes `((` if it opens arithmetic, and not two subshells as in `((a) | b)`.
    pub fn eat_arithmetic_start(&mut self) -> bool {
        const LONGEST_EXPRESSION: usize = 256;
        let Some(after) = self.rest.strip_prefix("((") else {
            return false;
        };
        let mut open = 0;
        for pair in after.as_bytes().windows(2).take(LONGEST_EXPRESSION) {
            match pair {
                [b'(', _] => open += 1,
                [b')', _] if open > 0 => open -= 1,
                [b')', b')'] => break,
                [b')', _] => return false,
                _ => {}
            }
        }
        self.eat("((")
    }

    fn backquoted(&mut self) -> Parsed<Part> {
        let lines = self.lines;
        let mut text = String::new();
        while !self.rest.is_empty() && self.peek() != Some('`') {
            let escaped = self.eat_one_of(&["\\`", "\\$", "\\\\"]);
            text.push_str(escaped.map_or_else(|| self.take_character(), |pair| &pair[1..]));
        }
        self.expect("`")?;
        let command = self.apart(&text, lines, |inner| inner.whole_text())?;
        Ok(Part::Output(command.into()))
    }

    fn after_dollar(&mut self, quoting: Quoting) -> Parsed<Part> {
        if self.eat_arithmetic_start() {
            let expression = self.expression(")")?;
            self.expect("))")?;
            return Ok(Part::Arithmetic(expression));
        }
        if self.eat("[") {
            let expression = self.expression("]")?;
            self.expect("]")?;
            return Ok(Part::Arithmetic(expression));
        }
        if self.eat("(") {
            let command = self.list()?;
            self.expect(")")?;
            return Ok(Part::Output(command.into()));
        }
        if self.eat("{") {
            return self.braced_parameter();
        }
        if quoting == Quoting::None && self.eat("'") {
            return self.with_escapes();
        }
        let name = match self.peek() {
            Some('"') if quoting == Quoting::None => return Ok(Part::Bare(String::new())),
            Some(next) if next.is_ascii_digit() || SPECIAL_PARAMETERS.contains(next) => {
                self.take_character()
            }
            _ => self.take_while(is_name_character),
        };
        if name.is_empty() {
            return Ok(Part::Literal("$".into()));
        }
        Ok(Part::Parameter(Box::new(Parameter {
            name: name.into(),
            ..Parameter::default()
        })))
    }

    /// The rest of `$'...'`.
    fn with_escapes(&mut self) -> Parsed<Part> {
        let mut text = String::new();
        let mut is_known = true;
        while !self.rest.is_empty() && self.peek() != Some('\'') {
            let is_escaped = self.eat("\\");
            match self.take_character() {
                "n" if is_escaped => text.push('\n'),
                "t" if is_escaped => text.push('\t'),
                _ if is_escaped => is_known = false,
                other => text.push_str(other),
            }
        }
        self.expect("'")?;
        if !is_known {
            return Ok(Part::Unknown);
        }
        Ok(Part::Literal(text))
    }

    fn braced_parameter(&mut self) -> Parsed<Part> {
        let mut parameter = Parameter::default();
        if !self.rest.starts_with("#}") {
            let prefix = self.eat_one_of(&["#", "!"]);
            parameter.prefix = prefix.and_then(|prefix| prefix.chars().next());
        }
        parameter.name = match self.peek() {
            Some(next) if SPECIAL_PARAMETERS.contains(next) => self.take_character().into(),
            _ => self.take_while(is_name_character).into(),
        };
        if self.eat("[") {
            parameter.index = Some(self.expression("]")?);
            self.expect("]")?;
        }
        parameter.operator = self.eat_one_of(&OPERATORS).unwrap_or_default();
        let separator = match parameter.operator {
            "/" | "//" => '/',
            ":" => ':',
            _ => '}',
        };
        parameter.operand =
            self.parts(Quoting::None, &mut |next| next == '}' || next == separator)?;
        if separator != '}' && self.eat_one_of(&["/", ":"]).is_some() {
            parameter.second_operand = Some(self.parts(Quoting::None, &mut |next| next == '}')?);
        }
        self.expect("}")?;
        if parameter.operator.is_empty() && !parameter.operand.is_empty() {
            return Ok(Part::Unknown);
        }
        Ok(Part::Parameter(parameter.into()))
    }
}
