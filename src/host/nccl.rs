//! Finds the NCCL variables that jobs on this host would get, and where they are set. It reads
//! the caller's environment and files in /etc, and runs no script.

use super::volatile;
use crate::sys::Root;

pub struct Variable {
    pub value: String,
    pub origin: String,
}

/// Each place that sets `name`, with the one that wins first.
pub fn definitions(root: &Root, name: &str) -> Vec<Variable> {
    let mut definitions = Vec::new();
    if let Some(value) = assigned_value(&volatile::job_environment(root), name) {
        let origin = "the environment".into();
        definitions.push(Variable { value, origin });
    }
    for origin in files_that_set_variables(root) {
        let text = root.text(&origin).unwrap_or_default();
        if let Some(value) = assigned_value(&text, name) {
            definitions.push(Variable { value, origin });
        }
    }
    definitions
}

fn files_that_set_variables(root: &Root) -> Vec<String> {
    let mut files = Vec::new();
    for script in root.list("/etc/profile.d") {
        if script.ends_with(".sh") {
            files.push(format!("/etc/profile.d/{script}"));
        }
    }
    files.push("/etc/environment".into());
    files.push("/etc/nccl.conf".into());
    files
}

/// The value in the first line like `NAME=value` or `export NAME="value" # remark`.
fn assigned_value(text: &str, name: &str) -> Option<String> {
    let prefix = format!("{name}=");
    for line in text.lines() {
        let assignment = line.trim().trim_start_matches("export").trim_start();
        if let Some(rest) = assignment.strip_prefix(&prefix) {
            let value = rest.split(" #").next().unwrap_or_default();
            return Some(value.trim().trim_matches(['"', '\'']).to_owned());
        }
    }
    None
}
