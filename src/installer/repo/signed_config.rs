//! Fetches the configuration that `repo:NAME` stands for, from the signed repository.
//!
//! It has the same trust, mirrors, expiry and retries as a package. It uses the network, and
//! trust.json is the only file of the host that it writes. Applying the result is up to the caller.

use super::ConfigName;
use super::source::Flags;
use crate::agent::config::{self, Config};
use crate::installer::download::retry::Retry;
use crate::sys::Root;
use crate::sys::decode;
use crate::types::{Error, Progress, Result, text};
use std::path::Path;

const PREFIX: &str = "repo:";
const MACHINE: &str = "{machine}";

/// How many names an error lists.
const NAMES_IN_HINT: usize = 20;

/// What the host keeps of the visit to the repository. To keep anything, the caller must be root
/// and hold the lifecycle lock.
#[derive(Clone, Copy, PartialEq)]
pub enum Remember {
    /// For a dry run.
    Nothing,
    /// How new the metadata was, so that an older configuration is refused later. A repository that
    /// the host did not know stays unknown.
    NewestSeen,
    /// That, and also the repository itself, for later commands.
    Repository,
}

/// The NAME in an argument of the form `repo:NAME`. Any other argument names a file.
pub fn name_in(argument: &Path) -> Option<&str> {
    argument.to_str()?.strip_prefix(PREFIX)
}

/// Fetches, verifies and parses a configuration. `{machine}` in `name` is this host's machine type.
/// The result's origin is `repo:NAME`, with that filled in.
pub fn fetch(
    flags: &Flags,
    name: &str,
    remember: Remember,
    progress: &dyn Progress,
) -> Result<Config> {
    let repository = flags.open(remember != Remember::Nothing, progress)?;
    if remember != Remember::Nothing {
        repository.remember_floor()?;
    }
    let catalog = &repository.catalog;
    let published: Vec<_> = catalog.configs.keys().collect();
    let mut machine = None;
    if name.contains(MACHINE) {
        let mut retry = Retry::new(flags.retry_for, progress);
        machine = loop {
            match repository.region.machine_type(&Root::live()) {
                Ok(machine) => break machine,
                Err(failure) => retry.after(vec![failure])?,
            }
        };
    }
    let name = choose(name, machine.as_deref(), &published)?;

    let origin = format!("{PREFIX}{name}");
    progress.step(&format!("fetching {origin}"));
    let wanted = catalog.locate(&catalog.configs[name]);
    let bytes = repository.client.read(&wanted, config::MAX_FILE)?;
    let config = Config::parse(&decode::text(&bytes), Some(&origin))?;
    if remember == Remember::Repository {
        repository.remember()?;
    }
    Ok(config)
}

/// Finds the published name that `asked` means on a host of this machine type.
fn choose<'a>(
    asked: &str,
    machine: Option<&str>,
    published: &[&'a ConfigName],
) -> Result<&'a ConfigName> {
    let name = match machine {
        Some(machine) => asked.replace(MACHINE, machine),
        None if asked.contains(MACHINE) => {
            let message = format!(
                "{PREFIX}{asked} needs this host's machine type, and neither cloud-init nor the \
                 firmware gives one"
            );
            let hint = format!("name the configuration in full; {}", listing(published));
            return Err(Error::failed(message).hint(hint));
        }
        None => asked.into(),
    };
    match published.iter().find(|known| known.as_str() == name) {
        Some(found) => Ok(found),
        None => {
            let message = format!("the repository has no configuration named `{name}`");
            Err(Error::failed(message).hint(listing(published)))
        }
    }
}

/// Catches a slip in user data before a host boots with it.
pub(super) fn require_published(asked: &str, published: &[&ConfigName]) -> Result<()> {
    if asked.contains(MACHINE) && !published.is_empty() {
        return Ok(());
    }
    choose(asked, Some(MACHINE), published).map(drop)
}

fn listing(published: &[&ConfigName]) -> String {
    if published.is_empty() {
        return "none is published; its publisher adds one with `rdma-agent repo add`".into();
    }
    let first = published.iter().take(NAMES_IN_HINT);
    let mut names = text::join(first.map(|name| format!("`{name}`")), ", ");
    if published.len() > NAMES_IN_HINT {
        names += " and more, which `rdma-agent versions` lists";
    }
    format!("the published names are {names}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(asked: &str, machine: Option<&str>) -> Result<String> {
        let names = ["default", "prod-DL380 Gen10/Plus"].map(|name| name.parse().unwrap());
        let published: Vec<&ConfigName> = names.iter().collect();
        choose(asked, machine, &published).map(ToString::to_string)
    }

    #[test]
    fn the_machine_type_is_filled_in_as_text() {
        let name = chosen("prod-{machine}", Some("DL380 Gen10/Plus"));
        assert_eq!(name.unwrap(), "prod-DL380 Gen10/Plus");
        assert!(chosen("{machine}", Some("x/../default")).is_err());
        assert!(chosen("{machine}", Some("def*")).is_err());
    }

    #[test]
    fn a_plain_name_needs_no_machine_type() {
        assert_eq!(chosen("default", None).unwrap(), "default");
    }

    #[test]
    fn an_unknown_type_or_a_missing_name_lists_what_is_published() {
        for (machine, words) in [(None, "machine type"), (Some("XE9680"), "`prod-XE9680`")] {
            let error = chosen("prod-{machine}", machine).unwrap_err();
            assert!(error.message.contains(words), "{error}");
            let hint = error.hint.unwrap();
            assert!(hint.ends_with("`default`, `prod-DL380 Gen10/Plus`"));
        }
    }

    #[test]
    fn a_file_can_still_be_named_like_a_reference() {
        assert_eq!(name_in(Path::new("repo:a/b")), Some("a/b"));
        assert_eq!(name_in(Path::new("./repo:a")), None);
    }
}
