//! Named fabric settings, from `recipes/`.

use crate::types::text;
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
    pub source: String,
    pub settings: Value,
}

pub fn all() -> Vec<Recipe> {
    let read = |file: &include_dir::File| {
        let mut settings: Value = toml::from_slice(file.contents()).ok()?;
        let about = settings.as_object_mut()?.remove("about")?;
        let field = |key| about[key].as_str().map(str::to_owned);
        let name = file.path().file_stem()?.to_str()?.into();
        Some(Recipe {
            name,
            summary: field("summary")?,
            switches: field("switches")?,
            source: field("source")?,
            settings,
        })
    };
    RECIPES.files().filter_map(read).collect()
}

pub fn find(name: &str) -> Result<Recipe, String> {
    all()
        .into_iter()
        .find(|recipe| recipe.name.eq_ignore_ascii_case(name))
        .ok_or_else(|| {
            format!(
                "unknown recipe `{name}`, expected one of {}",
                text::join(
                    all().iter().map(|recipe| format!("`{}`", recipe.name)),
                    ", "
                )
            )
        })
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_recipe_file_is_a_valid_configuration() {
        assert_eq!(super::all().len(), super::RECIPES.files().count());
        for recipe in super::all() {
            crate::config::Config::of_recipe(&recipe.name).unwrap();
        }
    }
}
