//! Parses a simple command: its assignments, words, redirections and here-documents.

use super::cursor::{Awaited, Parsed, Parser, ends_word};
use super::tree::{self, Assigned, Assignment, Command, Part, Redirect, Simple, Word};
use super::words::Quoting;
use std::cell::OnceCell;
use std::rc::Rc;

/// An operator comes before any shorter one that it starts with.
const REDIRECTIONS: [&str; 12] = [
    "&>>", "&>", "<<<", "<<-", "<<", "<&", "<>", "<", ">>", ">&", ">|", ">",
];

/// Whether `text` starts with `[index]=` or `[index]+=`.
fn starts_with_index(text: &str) -> bool {
    let word = text.split(ends_word).next().unwrap_or_default();
    text.starts_with('[') && (word.contains("]=") || word.contains("]+=") || word.ends_with('$'))
}

impl Parser<'_> {
    pub fn simple(&mut self) -> Parsed<Command> {
        let mut simple = Simple {
            line: self.line(),
            ..Simple::default()
        };
        let length_before = self.rest.len();
        loop {
            self.skip_blanks();
            if let Some(redirect) = self.redirect()? {
                simple.redirects.push(redirect);
                continue;
            }
            let name = simple.words.first();
            if name.is_none_or(|name| tree::bare(name).is_some_and(tree::is_declaration))
                && let Some(assignment) = self.assignment()?
            {
                simple.assignments.push(assignment);
                continue;
            }
            let word = self.word()?;
            if word.is_empty() {
                break;
            }
            simple.words.push(word);
        }
        if self.rest.len() == length_before {
            return Err(self.error("a command is missing"));
        }
        simple.words.shrink_to_fit();
        simple.assignments.shrink_to_fit();
        let simple = Rc::new(simple);
        self.simple_commands.push(simple.clone());
        Ok(Command::Simple(simple))
    }

    fn assignment(&mut self) -> Parsed<Option<Assignment>> {
        let after = self.rest.trim_start_matches(tree::is_name_character);
        let has_name = self
            .rest
            .starts_with(|first: char| first.is_ascii_alphabetic() || first == '_');
        let assigns = after.starts_with('=') || after.starts_with("+=") || starts_with_index(after);
        if !has_name || !assigns {
            return Ok(None);
        }
        let name = self.take_while(tree::is_name_character).into();
        let index = self.index()?;
        let appends = self.eat("+");
        self.expect("=")?;
        let value = if self.eat("(") {
            self.array()?
        } else {
            Assigned::Word(self.word()?)
        };
        Ok(Some(Assignment {
            name,
            index,
            appends,
            value,
        }))
    }

    fn index(&mut self) -> Parsed<Option<Word>> {
        if !starts_with_index(self.rest) {
            return Ok(None);
        }
        self.expect("[")?;
        let index = self.expression("]")?;
        self.expect("]")?;
        Ok(Some(index))
    }

    fn array(&mut self) -> Parsed<Assigned> {
        let mut elements = Vec::new();
        loop {
            self.skip_lines()?;
            let index = self.index()?;
            if index.is_some() {
                self.expect("=")?;
            }
            let word = self.word()?;
            if word.is_empty() && index.is_none() {
                self.expect(")")?;
                return Ok(Assigned::Array(elements));
            }
            elements.push((index, word));
        }
    }

    pub fn redirect(&mut self) -> Parsed<Option<Redirect>> {
        let after = self.rest.trim_start_matches(|c: char| c.is_ascii_digit());
        let is_substitution = after.starts_with("<(") || after.starts_with(">(");
        if is_substitution || !(after.starts_with(['<', '>']) || self.rest.starts_with("&>")) {
            return Ok(None);
        }
        let descriptor = self.take_while(|next| next.is_ascii_digit());
        let operator = self.eat_one_of(&REDIRECTIONS).unwrap_or_default();
        self.skip_blanks();
        let before = self.rest;
        let mut target = self.word()?;
        if target.is_empty() {
            return Err(self.error(&format!("a file's name is missing after `{operator}`")));
        }
        let redirect = match operator {
            "<<" | "<<-" => {
                let written = &before[..before.len() - self.rest.len()];
                let text = Rc::new(OnceCell::new());
                self.awaited.push(Awaited {
                    delimiter: written.replace(['\'', '"', '\\'], ""),
                    expands: tree::bare(&target).is_some(),
                    text: text.clone(),
                });
                Redirect::InputText(text)
            }
            "<<<" => {
                target.push(Part::Literal("\n".into()));
                Redirect::InputText(Rc::new(target.into()))
            }
            "<" | "<&" | "<>" => Redirect::Input(target),
            ">&" => Redirect::OutputElsewhere,
            _ => Redirect::Output(target),
        };
        let usual_descriptor = if operator.starts_with('<') { "0" } else { "1" };
        if !descriptor.is_empty() && descriptor != usual_descriptor {
            return Ok(Some(Redirect::Other));
        }
        Ok(Some(redirect))
    }

    /// Skips blanks and line ends, and reads the here-documents that start there.
    pub fn skip_lines(&mut self) -> Parsed<()> {
        self.skip_blanks();
        while self.eat("\n") {
            for awaited in std::mem::take(&mut self.awaited) {
                self.here_document(&awaited)?;
            }
            self.skip_blanks();
        }
        Ok(())
    }

    fn here_document(&mut self, awaited: &Awaited) -> Parsed<()> {
        let lines = self.lines;
        let mut text = String::new();
        loop {
            let line = self.take_while(|next| next != '\n');
            let line = line.trim_start_matches('\t');
            if line == awaited.delimiter {
                self.eat("\n");
                break;
            }
            if !self.eat("\n") {
                return Err(self.error("a here-document does not end"));
            }
            text.push_str(line);
            text.push('\n');
        }
        let word = if awaited.expands {
            self.apart(&text, lines, |inner| {
                inner.parts(Quoting::Double, &mut |_| false)
            })?
        } else {
            vec![Part::Literal(text)]
        };
        awaited.text.get_or_init(|| word);
        Ok(())
    }
}
