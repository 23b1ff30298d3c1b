//! Definitions as a person would write them.

use indexmap::IndexMap;
use serde::{Serialize, Serializer};
use serde_json::{Map, Value};
use serde_saphyr::{FlowMap, FlowSeq};

pub fn to_yaml(value: &Value) -> String {
    serde_saphyr::to_string(&Compact(value)).expect("JSON can be written as YAML")
}

/// The map `name`, with each of its `entries` on one line.
pub fn to_lines(name: &str, entries: &Map<String, Value>) -> String {
    let entries: IndexMap<_, _> = entries.iter().map(|(name, entry)| (name, FlowMap(entry))).collect();
    serde_saphyr::to_string(&IndexMap::<_, _>::from([(name, entries)])).expect("JSON can be written as YAML")
}

/// Writes lists of names on one line.
struct Compact<'a>(&'a Value);

impl Serialize for Compact<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Array(items) if !items.iter().any(Value::is_object) => FlowSeq(items).serialize(serializer),
            Value::Array(items) => serializer.collect_seq(items.iter().map(Compact)),
            Value::Object(fields) => serializer.collect_map(fields.iter().map(|(name, value)| (name, Compact(value)))),
            scalar => scalar.serialize(serializer),
        }
    }
}
