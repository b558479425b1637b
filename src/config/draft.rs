//! Builds a configuration file from values that were found on a host or in its scripts.

use super::merged;
use crate::types::{Context, Result};
use serde_json::{Value, json};
use std::collections::BTreeMap;

type Values = BTreeMap<String, Value>;

/// Values by dotted key.
#[derive(Debug, Clone, Default)]
pub struct Draft {
    pub shared: Values,
    pub nics: BTreeMap<String, Values>,
}

impl Draft {
    pub fn values_of(&mut self, nic: Option<&str>) -> &mut Values {
        match nic {
            Some(nic) => self.nics.entry(nic.into()).or_default(),
            None => &mut self.shared,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.shared.is_empty() && self.nics.values().all(Values::is_empty)
    }

    pub fn leave_unmanaged(&mut self, nic: Option<&str>, setting: String) {
        let list = self
            .values_of(nic)
            .entry("unmanaged".into())
            .or_insert(json!([]));
        if let Some(list) = list
            .as_array_mut()
            .filter(|list| !list.contains(&json!(setting)))
        {
            list.push(setting.into());
        }
    }

    /// Says once what all NICs agree on.
    pub fn hoist_common(&mut self) {
        let first = self.nics.values().next().cloned().unwrap_or_default();
        for (key, value) in first {
            let is_for_one_nic = matches!(key.as_str(), "routing.table" | "routing.priority")
                || (key.starts_with("routing.gateway") && value != "none");
            if is_for_one_nic
                || self
                    .nics
                    .values()
                    .any(|values| values.get(&key) != Some(&value))
            {
                continue;
            }
            self.nics
                .values_mut()
                .for_each(|values| drop(values.remove(&key)));
            match (key.as_str(), value) {
                ("unmanaged", Value::Array(names)) => {
                    names
                        .iter()
                        .filter_map(Value::as_str)
                        .for_each(|name| self.leave_unmanaged(None, name.into()));
                }
                (_, value) => drop(self.shared.insert(key, value)),
            }
        }
    }

    pub fn to_toml(&self, heading: &str) -> Result<String> {
        let nested = |values: &Values| {
            let nest = |(key, value): (&String, &Value)| {
                key.rsplit('.')
                    .fold(value.clone(), |inner, name| json!({ name: inner }))
            };
            merged(&values.iter().map(nest).collect::<Vec<_>>())
        };
        let mut tree = nested(&self.shared);
        tree["format"] = 1.into();
        for (nic, values) in self.nics.iter().filter(|(_, values)| !values.is_empty()) {
            tree["nic"][nic] = nested(values);
        }
        Ok(format!(
            "# {heading}\n{}",
            toml::to_string(&tree).cannot("write the configuration")?
        ))
    }
}
