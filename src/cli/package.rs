//! `package`.

use super::context::{Context, Reply};
use crate::host::distro::Format;
use crate::package;
use crate::types::{Context as _, Result, Version};
use serde_json::json;
use std::path::PathBuf;

const GZIP_LEVEL: u32 = 9;

#[derive(clap::Args)]
pub struct Args {
    /// Repeat it for both [default: both]
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    format: Vec<Format>,
    /// The folder to write to
    #[arg(long, value_name = "DIR", default_value = ".")]
    out: PathBuf,
    /// Give the package this version instead of the binary's own
    #[arg(long, value_name = "VERSION")]
    set_version: Option<semver::Version>,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Reply> {
        context.refuse_sysroot()?;
        if !package::IS_STATIC {
            context.progress.warn(package::DYNAMIC_WARNING);
        }
        let version = self
            .set_version
            .as_ref()
            .map_or_else(package::own_version, Version::of_release);
        let formats = if self.format.is_empty() {
            vec![Format::Deb, Format::Rpm]
        } else {
            self.format
        };
        let scratch = context
            .shared
            .dry_run
            .then(tempfile::tempdir)
            .transpose()
            .cannot("make a temporary folder")?;
        let (dir, manuals) = (
            scratch
                .as_ref()
                .map_or(self.out.as_path(), |dir| dir.path()),
            (context.manuals)()?,
        );
        let build =
            |format| package::build_ours(format, version.clone(), &manuals, GZIP_LEVEL, dir);
        let built = formats.into_iter().map(build).collect::<Result<Vec<_>>>()?;
        let files: Vec<_> = built
            .iter()
            .map(|package| {
                (
                    self.out
                        .join(package.identity.file_name())
                        .display()
                        .to_string(),
                    package,
                )
            })
            .collect();
        let listed: Vec<_> = files
            .iter()
            .map(|(path, package)| json!({ "path": path, "format": package.identity.format, "sha256": package.sha256 }))
            .collect();
        let content = json!({ "version": version, "static": package::IS_STATIC, "packages": listed, "changed": scratch.is_none() });
        context.reply(&content, |page| {
            page.lines(scratch.as_ref().map(|_| "Would write:"));
            page.lines(
                files
                    .iter()
                    .map(|(path, package)| format!("{}  {path}", package.sha256)),
            );
        })
    }
}
