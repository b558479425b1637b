//! Builds the text of a configuration from values that were found on a host or in its scripts. It
//! does no I/O.

use super::tree::nested;
use crate::types::{Context, Result};
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// Values by dotted key, such as `qos.dscp`.
type Values = BTreeMap<String, Value>;

#[derive(Debug, Clone, Default)]
pub struct Draft {
    /// The values for all NICs.
    pub shared: Values,
    /// The values of each `[nic.NAME]` section.
    pub nics: BTreeMap<String, Values>,
}

impl Draft {
    /// The values of one NIC, or the shared ones for `None`.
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
        let setting = Value::from(setting);
        let entry = self.values_of(nic).entry("unmanaged".into());
        if let Value::Array(list) = entry.or_insert(json!([]))
            && !list.contains(&setting)
        {
            list.push(setting);
        }
    }

    /// Moves each value that all NICs agree on to the shared values, so that it is said once.
    pub fn hoist_common(&mut self) {
        let first_nic = self.nics.values().next().cloned().unwrap_or_default();
        for (key, value) in first_nic {
            let all_agree = self.nics.values().all(|nic| nic.get(&key) == Some(&value));
            if !all_agree || belongs_to_one_nic(&key, &value) {
                continue;
            }
            for nic in self.nics.values_mut() {
                nic.remove(&key);
            }
            self.share(key, value);
        }
    }

    fn share(&mut self, key: String, value: Value) {
        // This list adds to the shared one, where any other value replaces.
        if key == "unmanaged"
            && let Value::Array(names) = &value
        {
            for name in names.iter().filter_map(Value::as_str) {
                self.leave_unmanaged(None, name.into());
            }
        } else {
            self.shared.insert(key, value);
        }
    }

    /// The file's text, with `heading` as a comment on its first line.
    pub fn to_toml(&self, heading: &str) -> Result<String> {
        let mut tree = nested(&self.shared);
        tree["format"] = 1.into();
        for (nic, values) in &self.nics {
            if !values.is_empty() {
                tree["nic"][nic] = nested(values);
            }
        }
        let body = toml::to_string(&tree).cannot("write the configuration")?;
        Ok(format!("# {heading}\n{body}"))
    }
}

/// A table, a rule's priority or a gateway stays with its NIC, even on a host with just one.
fn belongs_to_one_nic(key: &str, value: &Value) -> bool {
    match key {
        "routing.table" | "routing.priority" => true,
        "routing.gateway" | "routing.gateway6" => value != "none",
        _ => false,
    }
}
