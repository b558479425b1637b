//! The NCCL variables that jobs on this host would get, and from where.

use super::volatile;
use crate::sys::Root;

pub struct Variable {
    pub value: String,
    pub origin: String,
}

/// Each place that sets `name`, the strongest first.
pub fn definitions(root: &Root, name: &str) -> Vec<Variable> {
    let scripts = root
        .list("/etc/profile.d")
        .into_iter()
        .filter(|file| file.ends_with(".sh"))
        .map(|file| format!("/etc/profile.d/{file}"));
    let files = scripts
        .chain(["/etc/environment".into(), "/etc/nccl.conf".into()])
        .filter_map(|file| Some((root.text(&file)?, file)));
    let value_in = |text: &str| {
        let assignments = text
            .lines()
            .map(|line| line.trim().trim_start_matches("export").trim_start());
        let value = assignments
            .filter_map(|line| line.strip_prefix(name)?.strip_prefix('='))
            .next()?;
        Some(
            value
                .split(" #")
                .next()?
                .trim()
                .trim_matches(['"', '\''])
                .to_owned(),
        )
    };
    let places = [(
        volatile::job_environment(root),
        "the environment".to_owned(),
    )]
    .into_iter()
    .chain(files);
    places
        .filter_map(|(text, origin)| {
            Some(Variable {
                value: value_in(&text)?,
                origin,
            })
        })
        .collect()
}
