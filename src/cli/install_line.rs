//! Writes the shell line that installs the agent on a new host. This module is pure.

use crate::installer::repo::publish::{Binary, Signing};
use crate::types::text;

pub const EXAMPLE_URL: &str = "https://mirror.example/rdma-agent";
const INSTALLER: &str = "/root/rdma-agent";

/// The query stays at the end, since it may be a bucket's token.
fn url_of(repository: &str, path: &str) -> String {
    let (base, query) = repository.split_at(repository.find('?').unwrap_or(repository.len()));
    format!("{}/{path}{query}", base.trim_end_matches('/'))
}

/// What the operator must change in the line before a host can run it.
pub fn needed_edit(url: &str) -> Option<&'static str> {
    if url == EXAMPLE_URL {
        return Some("Put your repository's address in place of mirror.example, or give --url.");
    }
    if url.contains("{region}") {
        return Some(
            "curl cannot fill in {region}. Put a region in the first of the two addresses, or use `repo first-boot`.",
        );
    }
    None
}

/// A shell line that downloads the installer, checks its hash, and installs from the repository.
///
/// It names a version, so that a host that boots later does not get a release before its fleet.
pub fn line(url: &str, binary: &Binary, signing: &Signing) -> String {
    let url = if url.contains('?') {
        url
    } else {
        url.trim_end_matches('/')
    };
    let install = match &binary.installs {
        Some(version) => format!("install {version}"),
        None => "install".into(),
    };
    format!(
        "curl -fsSL --retry 10 --retry-connrefused --speed-limit 1024 --speed-time 30 \
         -o {INSTALLER} {binary_url} && \
         echo '{binary_sha256}  {INSTALLER}' | sha256sum -c - && \
         chmod +x {INSTALLER} && \
         {INSTALLER} {install} --repo {repository} --trust-sha256 {root_sha256}",
        binary_url = text::shell_word(&url_of(url, &binary.path)),
        binary_sha256 = binary.sha256,
        repository = text::shell_word(url),
        root_sha256 = signing.root_sha256,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_path_goes_before_a_query() {
        assert_eq!(url_of("https://b/r/", "a/b"), "https://b/r/a/b");
        assert_eq!(url_of("https://b/r/?sig=x/", "a"), "https://b/r/a?sig=x/");
    }

    #[test]
    fn a_line_that_cannot_run_as_it_is_says_so() {
        assert!(needed_edit(EXAMPLE_URL).unwrap().contains("--url"));
        assert!(needed_edit("https://b-{region}/").unwrap().contains("curl"));
        assert_eq!(needed_edit("http://admin:8000"), None);
    }
}
