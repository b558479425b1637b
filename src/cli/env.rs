//! The `env` command, which prints the variables for a job. It only reads.

use super::context::{Context, Reply};
use crate::diagnose::job_variables::{self, JobOptions};
use crate::types::{Result, text};
use serde_json::json;
use std::collections::BTreeMap;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// `export` lines, for eval
    Shell,
    /// NCCL's variables only, for /etc/nccl.conf
    #[value(name = "nccl.conf", alias = "nccl-conf")]
    NcclConf,
    /// For `docker run --env-file` and systemd's EnvironmentFile=
    EnvFile,
}

#[derive(clap::Args)]
pub struct Args {
    /// How to write the variables
    #[arg(long, default_value = "shell", ignore_case = true)]
    format: Format,
    /// Also pin the GID index, for NCCL before 2.21
    #[arg(long)]
    gid_index: bool,
    /// NCCL_IB_TIMEOUT: each try lasts 4.096 microseconds times 2 to this power
    #[arg(long, default_value_t = 23, value_parser = clap::value_parser!(u8).range(..=31))]
    timeout: u8,
    /// NCCL_IB_RETRY_CNT: how many times to retry after a timeout
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u8).range(..=7))]
    retries: u8,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Reply> {
        let root = context.root()?;
        let options = JobOptions {
            timeout: self.timeout,
            retries: self.retries,
            gid_index: self.gid_index,
        };
        let environment = job_variables::environment(&root, &context.config(&root)?, &options)?;
        for note in &environment.notes {
            context.progress.step(note);
        }
        let variables: BTreeMap<_, _> = environment.variables.into_iter().collect();
        context.reply(
            &json!({ "variables": variables, "notes": environment.notes }),
            |page| {
                page.lines(
                    variables
                        .iter()
                        .filter_map(|(name, value)| match self.format {
                            Format::Shell => {
                                Some(format!("export {name}={}", text::shell_word(value)))
                            }
                            Format::NcclConf if !name.starts_with("NCCL_") => None,
                            // Neither reader removes quotes.
                            Format::NcclConf | Format::EnvFile => Some(format!("{name}={value}")),
                        }),
                );
            },
        )
    }
}
