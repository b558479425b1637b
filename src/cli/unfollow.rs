//! The `unfollow` command.

use super::context::{Context, Reply};
use super::install::HostArgs;
use crate::installer::lifecycle;
use crate::types::{Result, Span};
use serde_json::json;

#[derive(clap::Args)]
pub struct Args {
    /// Also forget the channel, so that a plain `upgrade` takes the latest version
    #[arg(long)]
    forget: bool,
    #[command(flatten)]
    host: HostArgs,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Reply> {
        let before =
            lifecycle::unfollow(self.forget, self.host.options(context, Span::seconds(0))?)?;
        let left = before
            .filter(|before| before.follows || self.forget)
            .map(|before| before.name);
        let content = json!({ "changed": left.is_some() && context.may_write(), "left": left });
        context.reply_despite(context.lack_of_root(), &content, |page| {
            page.line(match (&left, context.may_write()) {
                (None, _) => "Nothing to do: this host follows no channel.".into(),
                (Some(name), false) => format!("Would stop following {name}."),
                (Some(name), true) => format!("The host no longer follows {name}."),
            });
        })
    }
}
