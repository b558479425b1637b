//! The parts of a parsed script. This module is plain data.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

pub struct Script {
    pub body: Command,
    /// Every simple command, however deeply it is nested.
    pub simple_commands: Vec<Rc<Simple>>,
}

pub enum Command {
    Simple(Rc<Simple>),
    Sequence(Vec<Command>),
    /// Commands that are joined by `&&` and `||`.
    Chain(Box<Command>, Vec<(RunsAfter, Command)>),
    Pipeline(Vec<Command>),
    Not(Box<Command>),
    Subshell(Box<Command>),
    Redirected(Box<Command>, Vec<Redirect>, usize),
    /// The condition, and the commands for its success and for its failure.
    If(Box<[Command; 3]>),
    For(String, Vec<Word>, Box<Command>),
    While(Box<Loop>),
    Case(Word, Vec<(Vec<Word>, Command)>),
    Function(String, Rc<Command>),
    Arithmetic(Word),
    /// What stands between `[[` and `]]`.
    Test(Vec<Word>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum RunsAfter {
    Success,
    Failure,
}

pub struct Loop {
    pub condition: Command,
    pub body: Command,
    /// The third part of `for ((...))`.
    pub step: Command,
}

#[derive(Default)]
pub struct Simple {
    pub line: usize,
    /// Those before the command's name, or the arguments of `local` and its like.
    pub assignments: Vec<Assignment>,
    pub words: Vec<Word>,
    pub redirects: Vec<Redirect>,
    pub was_reached: Cell<bool>,
}

pub struct Assignment {
    pub name: String,
    pub index: Option<Word>,
    pub appends: bool,
    pub value: Assigned,
}

pub enum Assigned {
    Word(Word),
    /// Each element, with its index if it has one.
    Array(Vec<(Option<Word>, Word)>),
}

pub enum Redirect {
    Output(Word),
    /// Standard output goes to another descriptor.
    OutputElsewhere,
    Input(Word),
    /// A here-document, whose text is filled in once its line has ended, or a here-string.
    InputText(Rc<OnceCell<Word>>),
    /// It concerns neither standard input nor standard output.
    Other,
}

pub type Word = Vec<Part>;

pub enum Part {
    Bare(String),
    Literal(String),
    Quoted(Word),
    Parameter(Box<Parameter>),
    Output(Box<Command>),
    /// `<(...)`
    OutputAsFile(Box<Command>),
    Arithmetic(Word),
    /// Valid syntax whose value is not worked out.
    Unknown,
}

#[derive(Default)]
pub struct Parameter {
    /// The `#` or `!` before the name.
    pub prefix: Option<char>,
    pub name: String,
    pub index: Option<Word>,
    /// Such as `:-` or `##`, or nothing.
    pub operator: &'static str,
    pub operand: Word,
    /// What follows the second `/` or `:`.
    pub second_operand: Option<Word>,
}

impl Command {
    pub fn nothing() -> Self {
        Self::Sequence(Vec::new())
    }
}

/// The text of a word that has no quotes and no expansions.
pub fn bare(word: &[Part]) -> Option<&str> {
    match word {
        [Part::Bare(text)] => Some(text),
        _ => None,
    }
}

pub fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

pub fn is_declaration(command: &str) -> bool {
    ["local", "declare", "typeset", "export", "readonly"].contains(&command)
}
