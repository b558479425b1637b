//! The `recipes` command, which lists the recipes that are built in. It reads nothing of the host.

use super::context::{Context, Reply};
use super::page::row;
use crate::agent::config::{Config, recipes};
use crate::types::{Error, Result};
use serde_json::json;

#[derive(clap::Args)]
pub struct Args {
    /// Show this recipe's values too
    name: Option<String>,
}

/// The settings that a recipe makes, as `key = value`.
fn values_of(name: &str) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for value in Config::of_recipe(name)?.effective() {
        // A key outside every section, such as `recipe` itself, is no setting.
        if value.origin != "default" && value.key.contains('.') {
            lines.push(format!("{} = {}", value.key, value.value));
        }
    }
    Ok(lines)
}

impl Args {
    pub fn run(self, context: &Context) -> Result<Reply> {
        let recipes = match &self.name {
            Some(name) => vec![recipes::find(name).map_err(Error::usage)?],
            None => recipes::all(),
        };
        let values = match &self.name {
            Some(name) => values_of(name)?,
            None => Vec::new(),
        };
        context.reply(&json!({ "recipes": recipes }), |page| {
            for recipe in &recipes {
                page.heading(format!("{}: {}", recipe.name, recipe.summary));
                let rows = [
                    row!["  Switches", &recipe.switches],
                    row!["  Source", &recipe.source],
                ];
                page.table(&[], rows);
            }
            page.list("Values", &values);
        })
    }
}
