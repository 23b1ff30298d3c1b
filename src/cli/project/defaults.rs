//! A file's `defaults`: laying them under a job, and drawing them out of many.

use itertools::Itertools;
use serde_json::{Map, Value};

/// In these maps a null is a value of its own.
const TAKE_NULL: [&str; 2] = ["names", "unknown_member"];

/// Maps merge, anything else replaces its default, and a null unsets it.
pub fn merged(defaults: &Value, own: Value) -> Value {
    merge(defaults, own, false)
}

fn merge(defaults: &Value, own: Value, takes_null: bool) -> Value {
    let (defaults, own) = match (defaults, own) {
        (Value::Object(defaults), Value::Object(own)) => (defaults, own),
        (_, own) => return own,
    };
    let mut fields = defaults.clone();
    for (name, value) in own {
        match defaults.get(&name) {
            Some(_) if value.is_null() && !takes_null => drop(fields.shift_remove(&name)),
            Some(default) => fields[&name] = merge(default, value, TAKE_NULL.contains(&&*name)),
            None => drop(fields.insert(name, value)),
        }
    }
    Value::Object(fields)
}

/// Takes what most of `jobs` say alike out of them, so that `merged` gives each back.
pub fn draw_out(jobs: &mut Map<String, Value>) -> Value {
    let mut defaults = Value::Object(Map::new());
    let fields = [("source", "connection"), ("target", "strategy"), ("target", "key"), ("target", "on_delete")];
    for (part, field) in fields.map(|(part, field)| (Some(part), field)).into_iter().chain([(None, "extract")]) {
        let pointer = part.map(|part| format!("/{part}")).unwrap_or_default();
        let values = jobs.values().filter_map(|job| job.pointer(&pointer)?.get(field)).counts();
        let Some(usual) = values.into_iter().find(|(_, count)| count * 2 > jobs.len()).map(|(value, _)| value.clone())
        else {
            continue;
        };
        for own in jobs.values_mut().filter_map(|job| job.pointer_mut(&pointer)?.as_object_mut()) {
            match own.get(field) {
                Some(value) if *value == usual => drop(own.shift_remove(field)),
                Some(_) => {}
                None => drop(own.insert(field.to_owned(), Value::Null)),
            }
        }
        match part {
            Some(part) => defaults[part][field] = usual,
            None => defaults[field] = usual,
        }
    }
    defaults
}
