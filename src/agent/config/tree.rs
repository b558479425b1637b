//! Works on a configuration as an untyped tree of values, before or beside its schema. It does no
//! I/O.

use serde_json::{Map, Value};
use std::collections::BTreeMap;

/// Lays the trees over each other. Later layers win, key by key.
pub fn merged<'a>(layers: impl IntoIterator<Item = &'a Value>) -> Value {
    let mut result = Map::new().into();
    for layer in layers {
        merge(&mut result, layer);
    }
    result
}

fn merge(base: &mut Value, layer: &Value) {
    match (base, layer) {
        (Value::Object(base), Value::Object(layer)) => {
            for (key, value) in layer {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, layer) => *base = layer.clone(),
    }
}

/// The tree's values by dotted key, such as `qos.dscp`.
pub fn flattened(tree: &Value) -> BTreeMap<String, Value> {
    let mut values = BTreeMap::new();
    let Some(table) = tree.as_object() else {
        return values;
    };
    for (name, value) in table {
        if value.is_object() {
            for (key, inner) in flattened(value) {
                values.insert(format!("{name}.{key}"), inner);
            }
        } else {
            values.insert(name.clone(), value.clone());
        }
    }
    values
}

/// The tree that has these values at these dotted keys.
pub fn nested(values: &BTreeMap<String, Value>) -> Value {
    let mut tree = Map::new().into();
    for (key, value) in values {
        let mut branch = value.clone();
        for name in key.rsplit('.') {
            branch = serde_json::json!({ name: branch });
        }
        merge(&mut tree, &branch);
    }
    tree
}

/// The key of a list in `written` that stands for a table of `typed`, as serde allows.
pub fn list_for_table<'a>(written: &'a Value, typed: &Value) -> Option<Vec<&'a str>> {
    if written.is_array() && typed.is_object() {
        return Some(Vec::new());
    }
    written.as_object()?.iter().find_map(|(key, value)| {
        list_for_table(value, &typed[key]).map(|rest| [vec![key.as_str()], rest].concat())
    })
}

/// Gives each word in `written` the letter case that it has in `typed`.
pub fn respell(written: &mut Value, typed: &Value) {
    match (written, typed) {
        (Value::String(word), Value::String(usual)) if word.eq_ignore_ascii_case(usual) => {
            word.clone_from(usual)
        }
        (Value::Array(list), Value::Array(usual)) => list
            .iter_mut()
            .zip(usual)
            .for_each(|(element, usual)| respell(element, usual)),
        (Value::Object(table), _) => table
            .iter_mut()
            .for_each(|(key, value)| respell(value, &typed[key])),
        _ => {}
    }
}
