//! What every event and facet says of its producer and its schema.

use serde_json::Value;

pub const PRODUCER: &str = concat!("pkg:cargo/siltline@", env!("CARGO_PKG_VERSION"));
pub const SPEC: &str = "https://openlineage.io/spec/2-0-2/OpenLineage.json";

/// `fields` as the standard facet `name`, whose schema has this `version`.
pub fn facet(name: &str, version: &str, fields: Value) -> Value {
    signed(format!("https://openlineage.io/spec/facets/{version}/{name}.json#/$defs/{name}"), fields)
}

pub fn own_run_facet(fields: Value) -> Value {
    signed(format!("{SPEC}#/$defs/RunFacet"), fields)
}

fn signed(schema: String, mut fields: Value) -> Value {
    (fields["_producer"], fields["_schemaURL"]) = (PRODUCER.into(), schema.into());
    fields
}
