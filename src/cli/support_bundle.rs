//! The `support-bundle` command. It reads the host, and writes only the bundle.

use super::context::{Context, Reply};
use crate::diagnose::doctor::bundle::Bundle;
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

fn default_name() -> String {
    let host = Root::live().text("/proc/sys/kernel/hostname");
    let host = host.unwrap_or_default().replace('/', "-");
    let time = text::now().strftime("%Y%m%dT%H%M%SZ");
    format!("rdma-support-{host}-{time}.tar.gz")
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Reply> {
        context.refuse_sysroot()?;
        if !sys::is_root() {
            context.progress.warn(
                "without root, the kernel's log, the journal and PCI capabilities are left out",
            );
        }
        let mut out = self.out;
        if out.is_dir() {
            out.push(default_name());
        }
        let is_dry_run = context.shared.dry_run;
        let bundle = Bundle::gather()?;
        if !is_dry_run {
            bundle.write(&out)?;
        }

        let files: Vec<_> = bundle.files().map(|file| file.to_string_lossy()).collect();
        let path = out.to_string_lossy();
        let content = json!({ "changed": !is_dry_run, "path": path, "files": files });
        context.reply(&content, |page| {
            if is_dry_run || context.shared.verbose {
                page.lines(&files);
            }
            let verb = if is_dry_run { "Would write" } else { "Wrote" };
            let count = text::count(files.len(), "file");
            page.line(format!("{verb} {path} ({count})."));
            page.line(
                "Passwords, tokens and keys are removed; \
                 host names, addresses and serial numbers are not.",
            );
            page.line("Unpack it into an empty folder, and give that to --sysroot.");
        })
    }
}
