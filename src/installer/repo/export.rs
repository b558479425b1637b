//! Copies a repository's packages out under their usual names, for apt's and dnf's own tools to
//! index. It verifies the repository as a host does, and writes only to the folder that it is given.

use super::client::Client;
use super::location::Location;
use super::published::PublishedRepository;
use super::trust::Anchor;
use crate::installer::download::http;
use crate::installer::download::retry::Retry;
use crate::installer::package::{self, Identity};
use crate::installer::region::RegionSources;
use crate::sys::files;
use crate::types::{Context, Progress, Result, Span, Version};
use std::path::Path;

pub struct Export<'a> {
    pub dir: &'a Path,
    /// The root to verify from. Without it, that is the repository's own first root.
    pub trust: Option<&'a Path>,
    pub out: &'a Path,
    pub dry_run: bool,
    pub progress: &'a dyn Progress,
}

/// Each list holds names of files in the folder.
#[derive(Default)]
pub struct Exported {
    pub files: Vec<String>,
    /// Those of `files` that were missing, or had other content.
    pub written: Vec<String>,
    /// The packages of withdrawn versions, which an earlier export left.
    pub removed: Vec<String>,
}

impl Export<'_> {
    pub fn run(&self) -> Result<Exported> {
        PublishedRepository::require(self.dir)?;
        let first_root = self.dir.join("metadata/1.root.json");
        let anchor = Anchor::read(self.trust.unwrap_or(&first_root))?;
        let dir = std::path::absolute(self.dir).cannot("find the repository's folder")?;
        let no_retry = Span::seconds(0);
        let mirrors = Location::resolve(
            &[Location::of_dir(&dir)],
            &RegionSources::default(),
            Retry::new(no_retry, self.progress),
        )?;
        let client = Client::new(http::HttpOptions::default(), no_retry, self.progress);
        let catalog = client.catalog(&mirrors, &mut client.start_at(&mirrors, &anchor)?)?;

        let mut exported = Exported {
            removed: withdrawn_in(self.out, &catalog.yanked),
            ..Exported::default()
        };
        let mut due = Vec::new();
        // Every package is verified before the first is written.
        for offer in &catalog.offers {
            if catalog.yanked.contains(&offer.identity.version) {
                continue;
            }
            let (name, wanted) = (offer.identity.file_name(), catalog.wanted(offer));
            let bytes = client.read(&wanted, package::MAX_SIZE)?;
            if files::read(self.out.join(&name), package::MAX_SIZE).ok() != Some(bytes) {
                exported.written.push(name.clone());
                due.push((self.out.join(&name), wanted));
            }
            exported.files.push(name);
        }
        if self.dry_run {
            return Ok(exported);
        }
        files::create_dir(self.out)?;
        for (path, wanted) in due {
            let bytes = client.read(&wanted, package::MAX_SIZE)?;
            files::write(path, files::PUBLIC, bytes)?;
        }
        for name in &exported.removed {
            files::remove(self.out.join(name))?;
        }
        Ok(exported)
    }
}

fn withdrawn_in(folder: &Path, yanked: &[Version]) -> Vec<String> {
    let mut names = Vec::new();
    for path in files::entries(folder) {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if path.is_file()
            && Identity::from_file_name(&name).is_some_and(|found| yanked.contains(&found.version))
        {
            names.push(name.into_owned());
        }
    }
    names
}
