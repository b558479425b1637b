//! Compares what the kernel gets from a line of a modprobe file with what the line was meant to
//! say, and names the cause and the effect of any difference.

use super::modprobe::{self, DRIVER, MAX_VALUE, Parameter};
use super::parameters::{accepts, is_known};
use crate::diagnose::storage::advice::Misreading;
use crate::types::Status;

/// The last value of each parameter that exists.
fn settings(parameters: &[Parameter]) -> Vec<&Parameter> {
    let mut last: Vec<&Parameter> = Vec::new();
    for own in parameters.iter().filter(|own| is_known(own)) {
        last.retain(|other| (other.module, &other.name) != (own.module, &own.name));
        last.push(own);
    }
    last
}

/// Why the module does not load with this parameter, if it does not.
fn refusal(parameter: &Parameter) -> Option<String> {
    let Parameter {
        module,
        name,
        value,
    } = parameter;
    let fault = match value {
        _ if !is_known(parameter) => return None,
        None => "without a value".into(),
        Some(value) if value.len() > MAX_VALUE => format!("with more than {MAX_VALUE} bytes"),
        Some(value) if *module == DRIVER && !accepts(name, value) => {
            format!("with `{value:.40}`, which is not a number")
        }
        Some(_) => return None,
    };
    Some(format!(
        "the kernel gets {name} {fault}, and {module} does not load"
    ))
}

fn cause(text: &str, got: &[Parameter], meant: &[Parameter]) -> &'static str {
    let is_broken = |line: &str| !line.ends_with('\\') && line.trim_end().ends_with('\\');
    if text.starts_with('\u{feff}') {
        "modprobe skips a line that begins with a byte-order mark"
    } else if text.trim_start().starts_with('#') {
        "a backslash continues the comment on the next line"
    } else if text.split('\n').any(is_broken) {
        "a backslash continues a line only if no space or Windows line end follows it"
    } else if text.trim_end().contains('\r') {
        "a carriage return alone ends no line"
    } else if got.is_empty() {
        "modprobe uses only a line that begins with `options lnet` or `options ko2iblnd`"
    } else if text.contains('#') {
        "`#` starts a comment only at the start of a line"
    } else if text.contains(" =") || text.contains("= ") {
        "there must be no space around `=`"
    } else if text.contains(['\'', '“', '”', '‘', '’']) {
        "only straight double quotes are taken off a value"
    } else if got.iter().any(|own| own.name.contains(char::is_uppercase)) {
        "a parameter's name must be in small letters"
    } else if !text.is_ascii() {
        "the line has a character that is not ASCII"
    } else if got.len() == meant.len() {
        "a name or value is not written as the kernel needs it"
    } else {
        "each word must be NAME=VALUE, and a value with a space needs double quotes"
    }
}

fn effect(got: &[Parameter], meant: &[Parameter]) -> Option<String> {
    if let Some(refusal) = got.iter().find_map(refusal) {
        return Some(refusal);
    }
    let (got, meant) = (settings(got), settings(meant));
    if let Some(other) = got.iter().find(|own| !meant.contains(own)) {
        let value = other.value.as_deref().unwrap_or_default();
        return Some(format!("{} gets {}={value:.60}", other.module, other.name));
    }
    let lost = meant.iter().find(|own| !got.contains(own))?;
    Some(format!("{} does not get {}", lost.module, lost.name))
}

/// Returns `None` if the kernel gets just what was meant, and takes it.
pub fn find(place: &str, text: &str, meant: &[Parameter]) -> Option<Misreading> {
    let got = modprobe::parameters(text);
    let stray = got.iter().find(|own| own.value.is_none());
    let before_comment = text.split('#').next().unwrap_or_default();
    let has_open_quote = !got.is_empty() && text.matches('"').count() % 2 == 1;
    let (status, what) = match effect(&got, meant) {
        Some(effect) if got == meant => (Status::Fail, effect),
        Some(effect) => (
            Status::Fail,
            format!("{}, so {effect}", cause(text, &got, meant)),
        ),
        None if has_open_quote => {
            let what = "a quote is not closed, so the module's later lines become part of it";
            (Status::Fail, what.into())
        }
        None if got == meant && stray.is_none() => {
            let unknown = got.iter().find(|own| !is_known(own))?;
            return Some(Misreading {
                status: Status::Warn,
                evidence: format!(
                    "{place}: {} has no parameter {:.60} that we know, and the kernel ignores one that it lacks",
                    unknown.module, unknown.name
                ),
                remedy: format!("`modinfo -p {}` lists its parameters.", unknown.module),
            });
        }
        None if modprobe::parameters(before_comment) == meant && text.contains('#') => {
            let what = "`#` starts a comment only at the start of a line, \
                        so the kernel logs the words after it as unknown parameters";
            (Status::Warn, what.into())
        }
        None => match stray {
            Some(word) => {
                let what = format!("`{:.60}` is not NAME=VALUE, so it has no effect", word.name);
                (Status::Fail, what)
            }
            None => (Status::Warn, cause(text, &got, meant).into()),
        },
    };
    Some(Misreading {
        status,
        evidence: format!("{place}: {what}"),
        remedy: "Use the corrected line, and put any comment on a line of its own.".into(),
    })
}
