//! The `package` command, which builds a deb, an rpm or an image around this binary. It writes
//! only to the folder of `--out`.

use super::context::{Context, Reply};
use crate::host::distro::Format;
use crate::installer::package::{self, Manuals};
use crate::types::{Context as _, Result, Sha256, Version};
use serde::Serialize;
use serde_json::json;
use std::path::{Path, PathBuf};

const GZIP_LEVEL: u32 = 9;

#[derive(Clone, Copy, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Deb,
    Rpm,
    Oci,
}

#[derive(clap::Args)]
pub struct Args {
    /// oci is a container image; repeatable [default: deb,rpm]
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    format: Vec<Kind>,
    /// The folder to write to
    #[arg(long, value_name = "DIR", default_value = ".")]
    out: PathBuf,
    /// Give the package this version instead of the binary's own
    #[arg(long, value_name = "VERSION")]
    set_version: Option<semver::Version>,
}

#[derive(Serialize)]
struct Built {
    path: String,
    format: Kind,
    sha256: Sha256,
    /// The name that an image has once it is loaded.
    #[serde(skip_serializing_if = "Option::is_none")]
    image: Option<String>,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Reply> {
        context.refuse_sysroot()?;
        let version = match &self.set_version {
            Some(number) => Version::of_release(number),
            None => package::own_version(),
        };
        let manuals = (context.manuals)()?;
        let dry_run = context.shared.dry_run;
        let packages = if dry_run {
            // The hashes are known only once the packages are built.
            let scratch = tempfile::tempdir().cannot("make a temporary folder")?;
            self.build(&version, &manuals, scratch.path())?
        } else {
            self.build(&version, &manuals, &self.out)?
        };

        let content = json!({
            "version": version,
            "static": true,
            "packages": packages,
            "changed": !dry_run,
        });
        context.reply(&content, |page| {
            if dry_run {
                page.line("Would write:");
            }
            for package in &packages {
                page.line(format!("{}  {}", package.sha256, package.path));
            }
        })
    }

    /// Builds the packages in `dir`, and names each by its place under `--out`.
    fn build(&self, version: &Version, manuals: &Manuals, dir: &Path) -> Result<Vec<Built>> {
        let kinds = match self.format.as_slice() {
            [] => &[Kind::Deb, Kind::Rpm],
            named => named,
        };
        let native = |format| -> Result<_> {
            let package = package::build_ours(format, version.clone(), manuals, GZIP_LEVEL, dir)?;
            Ok((package.identity.file_name(), package.sha256, None))
        };
        let mut built = Vec::new();
        for &kind in kinds {
            let (file_name, sha256, image) = match kind {
                Kind::Deb => native(Format::Deb)?,
                Kind::Rpm => native(Format::Rpm)?,
                Kind::Oci => {
                    let image = package::build_image(version, dir)?;
                    (image.file_name, image.sha256, Some(image.name))
                }
            };
            built.push(Built {
                path: self.out.join(file_name).display().to_string(),
                format: kind,
                sha256,
                image,
            });
        }
        Ok(built)
    }
}
