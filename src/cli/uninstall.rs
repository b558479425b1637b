//! Parses `uninstall`, and hands it to the lifecycle.

use super::context::{Context, Reply};
use super::{install::HostArgs, outcome};
use crate::diagnose::port;
use crate::installer::lifecycle::{self, Data, Removal, Settings};
use crate::types::{Result, Span};

#[derive(clap::Args)]
pub struct Args {
    /// Also delete the configuration, state and logs
    #[arg(long)]
    purge: bool,
    /// Also put back the NIC settings that were found before the agent's first write
    #[arg(long)]
    restore: bool,
    #[command(flatten)]
    host: HostArgs,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Reply> {
        let removal = Removal {
            data: if self.purge { Data::Purge } else { Data::Keep },
            settings: if self.restore {
                Settings::Restore
            } else {
                Settings::Leave
            },
        };
        outcome::reply(
            context,
            &lifecycle::uninstall(
                removal,
                |progress| port::resume(&[], progress).map(drop),
                self.host.options(context, Span::seconds(0))?,
            )?,
            None,
        )
    }
}
