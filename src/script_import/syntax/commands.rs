//! Parses lists, pipelines and compound commands.

use super::cursor::{Parsed, Parser, ends_word};
use super::tree::{Command, Loop, Parameter, Part, RunsAfter, Word, is_name_character};
use super::words::Quoting;
use std::rc::Rc;

const CLOSING_KEYWORDS: [&str; 8] = ["then", "elif", "else", "fi", "do", "done", "esac", "}"];

impl Parser<'_> {
    pub fn whole_text(&mut self) -> Parsed<Command> {
        let list = self.list()?;
        if !self.rest.is_empty() {
            return Err(self.error("this is out of place"));
        }
        Ok(list)
    }

    /// Reads commands up to whatever closes the construct that they are in.
    pub fn list(&mut self) -> Parsed<Command> {
        self.descend()?;
        let mut commands = Vec::new();
        loop {
            self.skip_lines()?;
            let is_closed = CLOSING_KEYWORDS.iter().any(|word| self.is_at_keyword(word));
            if is_closed || matches!(self.peek(), None | Some(')' | ';')) {
                break;
            }
            let mut command = self.chain()?;
            if self.eat("&") {
                command = Command::Subshell(command.into());
            } else if !self.rest.starts_with(";;") && !self.rest.starts_with(";&") {
                self.eat(";");
            }
            commands.push(command);
        }
        self.depth -= 1;
        Ok(Command::Sequence(commands))
    }

    fn list_until(&mut self, keyword: &str) -> Parsed<Command> {
        let list = self.list()?;
        self.expect(keyword)?;
        Ok(list)
    }

    fn chain(&mut self) -> Parsed<Command> {
        let first = self.pipeline()?;
        let mut rest = Vec::new();
        while let Some(operator) = self.eat_one_of(&["&&", "||"]) {
            self.skip_lines()?;
            let runs_after = match operator {
                "&&" => RunsAfter::Success,
                _ => RunsAfter::Failure,
            };
            rest.push((runs_after, self.pipeline()?));
        }
        if rest.is_empty() {
            return Ok(first);
        }
        Ok(Command::Chain(first.into(), rest))
    }

    fn pipeline(&mut self) -> Parsed<Command> {
        let is_negated = self.eat_keyword("!");
        let mut stages = vec![self.redirected()?];
        while !self.rest.starts_with("||") && self.eat_one_of(&["|&", "|"]).is_some() {
            self.skip_lines()?;
            stages.push(self.redirected()?);
        }
        let pipeline = match stages.len() {
            1 => stages.remove(0),
            _ => Command::Pipeline(stages),
        };
        if is_negated {
            return Ok(Command::Not(pipeline.into()));
        }
        Ok(pipeline)
    }

    fn redirected(&mut self) -> Parsed<Command> {
        self.skip_blanks();
        let command = self.command()?;
        let line = self.line();
        let mut redirects = Vec::new();
        self.skip_blanks();
        while let Some(redirect) = self.redirect()? {
            redirects.push(redirect);
            self.skip_blanks();
        }
        if redirects.is_empty() {
            return Ok(command);
        }
        Ok(Command::Redirected(command.into(), redirects, line))
    }

    fn command(&mut self) -> Parsed<Command> {
        if self.eat_arithmetic_start() {
            return self.arithmetic_until("))");
        }
        if self.eat("(") {
            return Ok(Command::Subshell(self.list_until(")")?.into()));
        }
        let keywords = ["{", "[[", "if", "for", "while", "until", "case", "function"];
        match keywords.into_iter().find(|word| self.eat_keyword(word)) {
            Some("{") => self.list_until("}"),
            Some("[[") => self.test(),
            Some("if") => self.branches(),
            Some("for") => self.for_loop(),
            Some(keyword @ ("while" | "until")) => self.while_loop(keyword),
            Some("case") => self.case(),
            Some(_) => self.function(),
            None if self.is_at_function() => self.function(),
            None => self.simple(),
        }
    }

    fn is_at_function(&self) -> bool {
        let is_in_name = |character| is_name_character(character) || "-:.".contains(character);
        let after_name = self.rest.trim_start_matches(is_in_name);
        after_name.trim_start_matches([' ', '\t']).starts_with('(')
    }

    fn function(&mut self) -> Parsed<Command> {
        self.skip_blanks();
        let name = self.take_while(|next| !ends_word(next)).into();
        self.skip_blanks();
        if self.eat("(") {
            self.skip_blanks();
            self.expect(")")?;
        }
        self.skip_lines()?;
        self.descend()?;
        let body = self.redirected()?;
        self.depth -= 1;
        Ok(Command::Function(name, Rc::new(body)))
    }

    fn arithmetic_until(&mut self, end: &str) -> Parsed<Command> {
        let expression = self.expression(end)?;
        self.expect(end)?;
        Ok(Command::Arithmetic(expression))
    }

    fn test(&mut self) -> Parsed<Command> {
        let mut words = Vec::new();
        loop {
            self.skip_lines()?;
            if self.eat_keyword("]]") {
                return Ok(Command::Test(words));
            }
            let word = match self.eat_one_of(&["&&", "||", "(", ")", "<", ">", "|"]) {
                Some(operator) => vec![Part::Bare(operator.into())],
                None => self.parts(Quoting::None, &mut |next| " \t\n;)".contains(next))?,
            };
            if word.is_empty() {
                return Err(self.error("`]]` is missing"));
            }
            words.push(word);
        }
    }

    /// The rest of an `if` or an `elif`.
    fn branches(&mut self) -> Parsed<Command> {
        let condition = self.list_until("then")?;
        let on_success = self.list()?;
        let on_failure = if self.eat_keyword("elif") {
            self.descend()?;
            let rest = self.branches()?;
            self.depth -= 1;
            rest
        } else {
            self.eat_keyword("else");
            self.list_until("fi")?
        };
        Ok(Command::If([condition, on_success, on_failure].into()))
    }

    fn loop_body(&mut self) -> Parsed<Command> {
        self.skip_blanks();
        self.eat(";");
        self.skip_lines()?;
        if self.eat_keyword("{") {
            return self.list_until("}");
        }
        self.expect("do")?;
        self.list_until("done")
    }

    fn while_loop(&mut self, keyword: &str) -> Parsed<Command> {
        let mut condition = self.list()?;
        if keyword == "until" {
            condition = Command::Not(condition.into());
        }
        Ok(Command::While(Box::new(Loop {
            condition,
            body: self.loop_body()?,
            step: Command::nothing(),
        })))
    }

    fn for_loop(&mut self) -> Parsed<Command> {
        self.skip_blanks();
        if self.eat("((") {
            let start = self.arithmetic_until(";")?;
            self.skip_blanks();
            let condition = if self.eat(";") {
                Command::nothing()
            } else {
                self.arithmetic_until(";")?
            };
            let repeated = Loop {
                condition,
                step: self.arithmetic_until("))")?,
                body: self.loop_body()?,
            };
            return Ok(Command::Sequence(vec![
                // A start such as `n = 0` counts as false, and `!` keeps `set -e` from acting on that.
                Command::Not(start.into()),
                Command::While(repeated.into()),
            ]));
        }
        let name = self.take_while(is_name_character).into();
        self.skip_lines()?;
        let items = if self.eat_keyword("in") {
            self.words_of_line()?
        } else {
            let arguments = Parameter {
                name: "@".into(),
                ..Parameter::default()
            };
            vec![vec![Part::Quoted(vec![Part::Parameter(arguments.into())])]]
        };
        Ok(Command::For(name, items, self.loop_body()?.into()))
    }

    fn words_of_line(&mut self) -> Parsed<Vec<Word>> {
        let mut words = Vec::new();
        loop {
            self.skip_blanks();
            let word = self.word()?;
            if word.is_empty() {
                return Ok(words);
            }
            words.push(word);
        }
    }

    fn case(&mut self) -> Parsed<Command> {
        self.skip_blanks();
        let subject = self.word()?;
        self.skip_lines()?;
        self.expect("in")?;
        let mut arms = Vec::new();
        loop {
            self.skip_lines()?;
            if self.eat_keyword("esac") {
                return Ok(Command::Case(subject, arms));
            }
            self.eat("(");
            let mut patterns = self.words_of_line()?;
            while self.eat("|") {
                patterns.extend(self.words_of_line()?);
            }
            self.expect(")")?;
            arms.push((patterns, self.list()?));
            if self.eat_one_of(&[";;&", ";&"]).is_some() {
                return Err(self.error("a case that falls through is not supported"));
            }
            self.eat(";;");
        }
    }
}
