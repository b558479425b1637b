//! `recipes`.

use super::context::{Context, Reply};
use super::page::row;
use crate::config::{Config, recipes};
use crate::types::{Error, Result};
use serde_json::json;

#[derive(clap::Args)]
pub struct Args {
    /// Show this recipe's values too
    name: Option<String>,
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Reply> {
        let chosen = self
            .name
            .as_deref()
            .map(|name| recipes::find(name).map_err(Error::usage))
            .transpose()?;
        let values = self
            .name
            .as_deref()
            .map(Config::of_recipe)
            .transpose()?
            .map(|config| config.effective())
            .unwrap_or_default();
        let recipes = chosen.map_or_else(recipes::all, |recipe| vec![recipe]);
        context.reply(&json!({ "recipes": recipes }), |page| {
            for recipe in &recipes {
                page.heading(format!("{}: {}", recipe.name, recipe.summary));
                page.table(
                    &[],
                    [
                        row!["  Switches", &recipe.switches],
                        row!["  Source", &recipe.source],
                    ],
                );
            }
            let set = values
                .iter()
                .filter(|value| value.origin != "default" && value.key.contains('.'));
            page.list(
                "Values",
                set.map(|value| format!("{} = {}", value.key, value.value)),
            );
        })
    }
}
