//! Parses the text of a bash script into a tree. It does no I/O.

mod commands;
mod cursor;
mod simple;
pub mod tree;
mod words;

use cursor::Parser;
pub use cursor::{Lines, SyntaxError};
use tree::Script;

pub fn parse(text: &str, lines: Lines) -> Result<Script, SyntaxError> {
    let mut parser = Parser::new(text, lines);
    let body = parser.whole_text()?;
    Ok(Script {
        body,
        simple_commands: parser.simple_commands,
    })
}
