//! The configuration, whose values come from the defaults, then a recipe, then the file, and then
//! each NIC's overrides. This module reads the file and writes nothing.

mod contradictions;
pub mod draft;
pub mod glob;
pub mod limits;
mod mistakes;
mod nic_warnings;
pub mod recipes;
pub mod schema;
pub mod setting;
pub mod tree;
pub mod values;
pub mod warnings;

use crate::sys::{Root, files};
use crate::types::{Context, Error, Exit, Result, Sha256, paths};
use schema::{File, NicSettings};
use serde::Serialize;
use serde_json::{Map, Value};
use setting::SettingName;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use tree::{flattened, merged};

pub const MAX_FILE: u64 = 1 << 20;
const KEEP_LARGER: &str = "keep_larger_mtu";
const NIC_SECTIONS: [&str; 6] = ["link", "qos", "routing", "arp", "congestion", "roce_accl"];

#[derive(Debug, Clone)]
pub struct Config {
    pub file: File,
    /// The settings of a NIC that has no overrides.
    pub base: NicSettings,
    /// Where it was read; `None` with no file at all.
    pub origin: Option<String>,
    pub text: String,
    /// It was put in force by a release before 2.2.0, which gave a rail's VLAN no MTU.
    pub leaves_vlan_mtu: bool,
    recipe: Value,
    written: Value,
}

/// One effective value, for `config show`.
#[derive(Debug, Serialize)]
pub struct Effective {
    pub key: String,
    pub value: Value,
    pub origin: String,
}

/// A dangling link counts as a file, so that it is reported and not taken for the defaults.
fn own_file(root: &Root) -> io::Result<PathBuf> {
    let path = root.locate(paths::CONFIG)?;
    path.symlink_metadata()?;
    Ok(path)
}

impl Config {
    /// The named file, else the host's own, which may be absent.
    pub fn load(root: &Root, named: Option<&Path>) -> Result<Self> {
        let path = match named {
            Some(path) => path.into(),
            None => match own_file(root) {
                Err(error) if error.kind() == ErrorKind::NotFound => return Self::parse("", None),
                found => found.cannot(format_args!("read {}", paths::CONFIG))?,
            },
        };
        let text =
            files::read_text(&path, MAX_FILE).map_err(|error| error.with_exit(Exit::Usage))?;
        Self::parse(&text, Some(&path.display().to_string()))
    }

    pub fn of_recipe(name: &str) -> Result<Self> {
        let name = recipes::find(name)
            .map_err(Error::usage)
            .map_err(|error| error.hint("`rdma-agent recipes` lists them"))?
            .name;
        Self::parse(
            &format!("format = 1\nrecipe = \"{name}\"\n"),
            Some(&format!("recipe {name}")),
        )
    }

    pub fn parse(text: &str, origin: Option<&str>) -> Result<Self> {
        Self::parse_with(text, origin, None)
    }

    /// A file that a release before 2.2.0 put in force, which stored no values for the recipe.
    pub fn parse_as_of_2_1(text: &str, origin: Option<&str>) -> Result<Self> {
        let stored = Self::parse(text, origin)?
            .file
            .recipe
            .and_then(|name| recipes::values_of_2_1(&name));
        Ok(Self {
            leaves_vlan_mtu: true,
            ..Self::parse_with(text, origin, stored.as_ref())?
        })
    }

    /// `stored` stands for the recipe, which a later release may have corrected.
    pub fn parse_with(text: &str, origin: Option<&str>, stored: Option<&Value>) -> Result<Self> {
        let source = mistakes::Source {
            text,
            name: origin.unwrap_or("the configuration"),
        };
        let mut written: Value = toml::from_str(text).map_err(|error| source.explain(&error))?;
        if let Some(format) = written["format"].as_u64().filter(|format| *format != 1) {
            return Err(source
                .at_key(
                    &["format"],
                    &format!("format {format} is not one that this release reads"),
                )
                .hint("set format = 1 in the file, or upgrade rdma-agent"));
        }
        limits::check(&written, &source)?;
        let alone: File = toml::from_str(text).map_err(|error| source.explain(&error))?;
        let mut typed = serde_json::to_value(&alone).unwrap_or_default();
        if let Some(key) = tree::list_for_table(&written, &typed) {
            let cause = format!(
                "this is a section, and no list; write [{}] above its keys",
                key.join(".")
            );
            return Err(source.at_key(&key, &cause));
        }
        let mut recipe = Map::new().into();
        if let Some(name) = &alone.recipe {
            let found = recipes::find(name).map_err(|cause| source.at_key(&["recipe"], &cause))?;
            typed["recipe"] = found.name.into();
            recipe = stored.cloned().unwrap_or(found.settings);
        }
        tree::respell(&mut written, &typed);
        let file = serde_json::from_value(merged([&recipe, &written]))
            .cannot("combine the recipe and the file")?;
        let mut config = Self {
            file,
            base: NicSettings::default(),
            origin: origin.map(Into::into),
            text: text.into(),
            leaves_vlan_mtu: false,
            recipe,
            written,
        };
        config.base = config.overridden(&[])?;
        contradictions::check_file(&config.file, &config.base, &source)?;
        for pattern in config.file.nic.keys() {
            let written = &config.written["nic"][pattern];
            let check = |settings: &NicSettings| {
                contradictions::check_nic_section(pattern, written, settings, &source)
            };
            // One NIC's section may build on a glob's. If it clashes with one, that is a warning.
            if check(&config.overridden(&[pattern])?).is_err() {
                check(&config.settings_of_section(pattern))?;
            }
        }
        Ok(config)
    }

    /// The settings of the NIC that goes by `names`.
    pub fn for_nic(&self, names: &[String]) -> NicSettings {
        let mut patterns: Vec<_> = self
            .file
            .nic
            .keys()
            .map(String::as_str)
            .filter(|pattern| glob::matches(pattern, names))
            .collect();
        // An exact name comes last, and so outranks a glob.
        patterns.sort_by_key(|pattern| glob::is_exact(pattern));
        if patterns.is_empty() {
            self.base.clone()
        } else {
            self.overridden(&patterns)
                .unwrap_or_else(|_| self.base.clone())
        }
    }

    /// The same from the file alone.
    pub fn for_nic_without_recipe(&self, names: &[String]) -> NicSettings {
        let mut bare = Self {
            recipe: Map::new().into(),
            ..self.clone()
        };
        bare.base = bare.overridden(&[]).unwrap_or_default();
        bare.for_nic(names)
    }

    /// Whether the file or its recipe gives a key such as `arp.ignore` a value.
    pub fn sets(&self, key: &str) -> bool {
        let pointer = format!("/{}", key.replace('.', "/"));
        self.written
            .pointer(&pointer)
            .or(self.recipe.pointer(&pointer))
            .is_some()
    }

    /// What `[nic.PATTERN]` leads to. For an exact name, that takes in the globs that match it.
    fn settings_of_section(&self, pattern: &str) -> NicSettings {
        if glob::is_exact(pattern) {
            return self.for_nic(&[pattern.into()]);
        }
        let settings = self.overridden(&[pattern]);
        settings.unwrap_or_else(|_| self.base.clone())
    }

    fn overridden(&self, patterns: &[&str]) -> Result<NicSettings> {
        let overrides = patterns.iter().map(|pattern| &self.written["nic"][pattern]);
        let layers: Vec<_> = [&self.recipe, &self.written]
            .into_iter()
            .chain(overrides)
            .collect();
        let mut settings = Value::from(Map::new());
        for name in NIC_SECTIONS {
            settings[name] = merged(layers.iter().filter_map(|layer| layer.get(name)));
        }
        // An MTU that overrides a floor is exact.
        if let Some(link) = layers
            .iter()
            .map(|layer| &layer["link"])
            .rfind(|link| link.get("mtu").or(link.get(KEEP_LARGER)).is_some())
        {
            settings["link"][KEEP_LARGER] = link[KEEP_LARGER].as_bool().unwrap_or(false).into();
        }
        settings["unmanaged"] = layers
            .iter()
            .filter_map(|layer| layer["unmanaged"].as_array())
            .flatten()
            .cloned()
            .collect();
        serde_json::from_value(settings).cannot("combine a NIC's settings")
    }

    /// Equal for configurations that mean the same, whatever their comments.
    pub fn digest(&self) -> Sha256 {
        Sha256::of(merged([&self.recipe, &self.written]).to_string())
    }

    /// Whether the two files have the same keys and values, whatever their recipe stands for.
    pub fn says_the_same(&self, other: &Self) -> bool {
        self.written == other.written
    }

    pub fn recipe_values(&self) -> Option<Value> {
        Some(self.recipe.clone()).filter(|_| !self.leaves_vlan_mtu)
    }

    /// Picks the same NICs, and has the defaults for all settings but the `unmanaged` ones.
    pub fn with_same_nics(&self, unmanaged: &[SettingName]) -> Result<Self> {
        let mut kept = Map::new();
        for section in ["nics", "service"] {
            kept.extend(
                self.written
                    .get(section)
                    .map(|values| (section.into(), values.clone())),
            );
        }
        kept.insert("unmanaged".into(), serde_json::json!(unmanaged));
        Self::parse(
            &toml::to_string(&kept).cannot("write a configuration")?,
            None,
        )
    }

    pub fn effective(&self) -> Vec<Effective> {
        let mut all = serde_json::to_value(&self.file).unwrap_or_default();
        all["nic"] = self.written["nic"].clone();
        let (written, from_recipe) = (flattened(&self.written), flattened(&self.recipe));
        let describe = |(key, value): (String, Value)| {
            let origin = match (&self.origin, &self.file.recipe) {
                (Some(origin), _) if written.contains_key(&key) => origin.clone(),
                (_, Some(recipe)) if from_recipe.contains_key(&key) => format!("recipe {recipe}"),
                _ => "default".into(),
            };
            Effective { key, value, origin }
        };
        flattened(&all)
            .into_iter()
            .filter(|(key, _)| key != "nic")
            .map(describe)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_in_place_of_a_section_is_refused() {
        for line in [
            "link = [9000]",
            "link = []",
            "nic.eth1.link = []",
            "nic.eth1 = []",
            "service = []",
        ] {
            let error = Config::parse(&format!("recipe = 'lossless'\n{line}"), None).unwrap_err();
            assert!(error.message.contains("no list"), "{line}: {error}");
        }
    }

    #[test]
    fn a_nic_overrides_the_file_which_overrides_the_recipe() {
        let text = "recipe = 'lossless'\n[qos]\npriority = 4\n\
                    [nic.'eth*'.link]\nmtu = 5000\n[nic.eth3.link]\nmtu = 9000\n";
        let config = Config::parse(text, Some("f")).unwrap();
        let mtu = |name: &str| config.for_nic(&[name.into()]).link.mtu.unwrap().get();
        assert_eq!([mtu("eth3"), mtu("eth1"), mtu("ens1")], [9000, 5000, 4200]);
        let qos = config.for_nic(&["eth3".into()]).qos;
        assert_eq!((qos.tos(), qos.roce_priority()), (Some(106), Some(4)));
    }

    #[test]
    fn with_no_file_nothing_that_must_match_the_switches_is_managed() {
        let base = Config::parse("", None).unwrap().base;
        assert!(
            base.link.mtu.is_none()
                && base.qos.effective_dcbx().is_none()
                && base.qos.tos().is_none()
        );
        assert_eq!(base.congestion.algorithm, values::Algorithm::Unmanaged);
    }

    #[test]
    fn letter_case_makes_no_other_digest() {
        let digest = |text| Config::parse(text, None).unwrap().digest();
        assert_eq!(digest("recipe = 'LOSSLESS'"), digest("recipe = 'lossless'"));
        assert_ne!(
            digest("nics.include = ['A']"),
            digest("nics.include = ['a']")
        );
    }

    #[test]
    fn stored_values_outrank_the_recipe_of_this_release() {
        let (text, stored) = (
            "recipe = 'lossless'",
            serde_json::json!({"link": {"mtu": 2200}}),
        );
        let old = Config::parse_with(text, None, Some(&stored)).unwrap();
        assert_eq!(old.base.link.mtu.unwrap().get(), 2200);
        assert!(old.says_the_same(&Config::parse(text, None).unwrap()));
    }

    proptest::proptest! {
        #[test]
        fn any_text_is_read_or_blamed_on_a_line(text in r#"((\[(qos|nic\.a|nics|routing|x)\]|(dscp|pfc|nic|format|recipe|tables|é) ?= ?(\[?[0-9]{1,3}\]?|"a"|\{\}|1979-05-27))\n){0,5}"#) {
            if let Err(error) = Config::parse(&text, Some("f")) {
                proptest::prop_assert!(error.exit == Exit::Usage && error.message.starts_with("f, line "), "{}", error);
            }
        }
    }
}
