//! Follows a script as bash would run it, and notes what it would set. Nothing is run.
//!
//! What only a host could tell is carried along as a mark (see `marks`). Where that decides a
//! branch, both ways are followed, and neither is certain. The script is taken to run as root, with
//! no variables of its own in the environment, and the tools that we read are taken to succeed.

mod arithmetic;
mod assign;
mod braces;
mod builtins;
mod call;
mod conditions;
mod expand;
mod filters;
mod flow;
mod loops;
mod parameters;
mod programs;
mod run;
mod state;
mod sysfs;
mod truth;
mod variables;

use super::effect::{Effect, Reason, ScriptCommand};
use super::marks;
use super::syntax::tree::{Part, Redirect, Simple};
use super::syntax::{self, Lines, SyntaxError};
use super::tools;
use state::Shell;

/// The steps in the order in which they happen, or why the script cannot be followed.
pub fn follow(text: &str) -> Result<Vec<ScriptCommand>, SyntaxError> {
    let text = text.replace(marks::is_mark, marks::UNKNOWN);
    let script = syntax::parse(&text, Lines::From(1))?;
    let mut shell = Shell::new();
    shell.run(&script.body);
    if let Some(error) = shell.gave_up {
        return Err(error);
    }
    // A trap or another script may call a function that this one never calls.
    for simple in &script.simple_commands {
        if !simple.was_reached.get() && may_set_something(simple) {
            shell.steps.push(ScriptCommand {
                lines: vec![simple.line],
                is_certain: false,
                effect: Effect::left_out(Reason::Unreached),
            });
        }
    }
    Ok(shell.steps)
}

fn may_set_something(simple: &Simple) -> bool {
    let words: Vec<_> = simple.words.iter().map(|word| as_written(word)).collect();
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    let writes_setting = simple.redirects.iter().any(|redirect| {
        matches!(redirect, Redirect::Output(path) if tools::is_relevant(&as_written(path)))
    });
    let [program, arguments @ ..] = call::without_wrappers(&words) else {
        return writes_setting;
    };
    let effect = tools::effect_of(call::base_name(program), arguments);
    // An argument with blanks in it is a message, unless a shell gets it.
    let runs_code = ["sh", "bash", "eval"].contains(program);
    let is_relevant = |word: &&str| tools::is_relevant(word) && (runs_code || !word.contains(' '));
    let is_tool = tools::READ.contains(&call::base_name(program));
    writes_setting || (!effect.is_nothing() && (is_tool || words.iter().any(is_relevant)))
}

/// A word's text, with every expansion unknown.
fn as_written(word: &[Part]) -> String {
    let text_of = |part: &Part| match part {
        Part::Bare(text) | Part::Literal(text) => text.clone(),
        Part::Quoted(inner) => as_written(inner),
        _ => marks::UNKNOWN.into(),
    };
    word.iter().map(text_of).collect()
}
