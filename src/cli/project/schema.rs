//! A JSON Schema of the project file, from the types that read it.

use serde_json::{Value, json};
use utoipa::{PartialSchema, ToSchema};

use crate::spec::{Connection, Job};

pub fn schema() -> Value {
    let mut types = vec![("Job".to_owned(), Job::schema()), ("Connection".to_owned(), Connection::schema())];
    Job::schemas(&mut types);
    Connection::schemas(&mut types);
    let mut definitions: Value = types.into_iter().map(|(name, schema)| (name, json!(schema))).collect();
    // Any of their fields may be left to `defaults`, or unset.
    for part in ["Job", "Source", "Extract", "Target"] {
        let Some(schema) = definitions[part].as_object_mut() else { continue };
        schema.shift_remove("required");
        for field in schema["properties"].as_object_mut().into_iter().flat_map(|fields| fields.values_mut()) {
            *field = json!({"anyOf": [field.take(), {"type": "null"}, {"type": "string", "pattern": r"\$\{"}]});
        }
    }
    let named = |name: &str| json!({"type": ["object", "null"], "additionalProperties": {"$ref": format!("#/components/schemas/{name}")}});
    json!({
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A siltline project file",
        "type": "object",
        "properties": {
            "vars": {"type": "object", "additionalProperties": {"type": ["string", "number", "boolean"]}},
            "defaults": {"$ref": "#/components/schemas/Job"},
            "connections": named("Connection"),
            "jobs": named("Job"),
        },
        "patternProperties": {"^x-": true},
        "additionalProperties": false,
        "components": {"schemas": definitions},
    })
}
