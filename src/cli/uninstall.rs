//! `uninstall`.

use super::context::{Context, Reply};
use super::{install::HostArgs, outcome};
use crate::lifecycle::{self, Removal};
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
            purge: self.purge,
            restore: self.restore,
        };
        outcome::reply(
            context,
            &lifecycle::uninstall(removal, self.host.options(context, Span::seconds(0))?)?,
            None,
        )
    }
}
