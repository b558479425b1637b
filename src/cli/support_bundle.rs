//! `support-bundle`.

use super::context::{Context, Reply};
use crate::doctor::bundle::Bundle;
use crate::sys::{self, Root};
use crate::types::{Result, text};
use serde_json::json;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// The file to write, or a folder for it [default: rdma-support-HOST-TIME.tar.gz]
    #[arg(
        long,
        short,
        value_name = "FILE",
        default_value = ".",
        hide_default_value = true
    )]
    out: PathBuf,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Reply> {
        context.refuse_sysroot()?;
        if !sys::is_root() {
            context.progress.warn(
                "without root, the kernel's log, the journal and PCI capabilities are left out",
            );
        }
        let host = Root::live()
            .text("/proc/sys/kernel/hostname")
            .unwrap_or_default()
            .replace('/', "-");
        let name = format!(
            "rdma-support-{host}-{}.tar.gz",
            text::now().strftime("%Y%m%dT%H%M%SZ")
        );
        let (out, bundle) = (
            if self.out.is_dir() {
                self.out.join(name)
            } else {
                self.out
            },
            Bundle::gather()?,
        );
        if !context.shared.dry_run {
            bundle.write(&out)?;
        }
        let files: Vec<_> = bundle.files().map(|file| file.to_string_lossy()).collect();
        context.reply(
            &json!({ "changed": !context.shared.dry_run, "path": out.to_string_lossy(), "files": files }),
            |page| {
                page.lines(files.iter().filter(|_| context.shared.dry_run || context.shared.verbose));
                page.line(format!(
                    "{} {} ({}).",
                    if context.shared.dry_run { "Would write" } else { "Wrote" },
                    out.display(),
                    text::count(files.len(), "file")
                ));
                page.line("Passwords, tokens and keys are removed; host names, addresses and serial numbers are not.");
                page.line("Unpack it into an empty folder, and give that to --sysroot.");
            },
        )
    }
}
