//! Recipes: named sets of settings that match a kind of fabric. The files of `recipes/` are built
//! into the binary, so this module does no I/O.

use super::values::unknown_name;
use include_dir::{Dir, include_dir};
use serde::Serialize;
use serde_json::Value;

static RECIPES: Dir = include_dir!("$CARGO_MANIFEST_DIR/recipes");

#[derive(Debug, Serialize)]
pub struct Recipe {
    pub name: String,
    pub summary: String,
    /// What the switches must match.
    pub switches: String,
    /// Where the values come from.
    pub source: String,
    /// The configuration keys that the recipe sets.
    pub settings: Value,
}

pub fn all() -> Vec<Recipe> {
    RECIPES.files().filter_map(read).collect()
}

/// A recipe's file is a configuration with one more section, `[about]`.
fn read(file: &include_dir::File) -> Option<Recipe> {
    let mut settings: Value = toml::from_slice(file.contents()).ok()?;
    let about = settings.as_object_mut()?.remove("about")?;
    Some(Recipe {
        name: file.path().file_stem()?.to_str()?.into(),
        summary: about["summary"].as_str()?.into(),
        switches: about["switches"].as_str()?.into(),
        source: about["source"].as_str()?.into(),
        settings,
    })
}

/// What the recipe stood for up to release 2.1.0. A host that is upgraded keeps those values.
pub fn values_of_2_1(name: &str) -> Option<Value> {
    let all: Value = serde_json::from_str(include_str!("recipes-2.1.0.json")).ok()?;
    all.get(name.to_ascii_lowercase()).cloned()
}

pub fn find(name: &str) -> Result<Recipe, String> {
    let mut known = Vec::new();
    for recipe in all() {
        if recipe.name.eq_ignore_ascii_case(name) {
            return Ok(recipe);
        }
        known.push(recipe.name);
    }
    Err(unknown_name(
        "recipe",
        name,
        known.iter().map(String::as_str),
    ))
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_recipe_file_is_a_valid_configuration() {
        assert_eq!(super::all().len(), super::RECIPES.files().count());
        for recipe in super::all() {
            crate::agent::config::Config::of_recipe(&recipe.name).unwrap();
        }
    }
}
