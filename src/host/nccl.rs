//! Finds the NCCL variables that jobs on this host would get, and where they are set. It reads
//! the caller's environment and files in /etc, and runs no script.

use super::volatile;
use crate::sys::Root;
use crate::types::paths;

const NCCL_CONF: &str = "/etc/nccl.conf";

pub struct Variable {
    pub value: String,
    pub origin: String,
}

/// Each place that sets `name`, with the one that wins first.
pub fn definitions(root: &Root, name: &str) -> Vec<Variable> {
    let mut definitions = Vec::new();
    if let Some(value) = assigned_values(&volatile::job_environment(root), name).pop() {
        let origin = "the environment".into();
        definitions.push(Variable { value, origin });
    }
    for origin in files_that_set_variables(root) {
        let mut values = assigned_values(&root.text(&origin).unwrap_or_default(), name);
        // NCCL reads its own file without overwriting, where a shell lets the last line win.
        if origin == NCCL_CONF {
            values.truncate(1);
        }
        if let Some(value) = values.pop() {
            definitions.push(Variable { value, origin });
        }
    }
    definitions
}

/// A definition that names another topology file than ours.
pub fn other_topology_file(root: &Root) -> Option<Variable> {
    definitions(root, "NCCL_TOPO_FILE")
        .into_iter()
        .find(|variable| variable.value != paths::TOPOLOGY)
}

fn files_that_set_variables(root: &Root) -> Vec<String> {
    let mut files = Vec::new();
    // A login runs the scripts in the order of their names, so the last one wins.
    for script in root.list("/etc/profile.d").into_iter().rev() {
        if script.ends_with(".sh") {
            files.push(format!("/etc/profile.d/{script}"));
        }
    }
    files.push("/etc/environment".into());
    files.push(NCCL_CONF.into());
    files
}

/// The value in each line like `NAME=value` or `export OTHER=1 NAME="value" # remark`.
pub fn assigned_values(text: &str, name: &str) -> Vec<String> {
    let prefix = format!("{name}=");
    let mut values = Vec::new();
    for line in text.lines() {
        let words =
            shlex::Shlex::new(line).take_while(|word| word == "export" || word.contains('='));
        values
            .extend(words.filter_map(|word| {
                Some(word.strip_prefix(&prefix)?.split(';').next()?.to_owned())
            }));
    }
    values
}

#[test]
fn a_line_may_set_several_variables() {
    let text = "export A=1 B=2\nexport B=0 A='2' # A=9\nA=3; echo A=9\n# A=9\necho A=9\nAB=9";
    assert_eq!(assigned_values(text, "A"), ["1", "2", "3"]);
}
