//! How documents and enums travel to and from the catalog's columns.

use serde::Serialize;
use serde::de::{DeserializeOwned, IntoDeserializer};

use crate::error::{Code, Error, Result};

/// Bound as text and cast with `::json`, because sqlx's own wrapper travels as jsonb, which sorts keys.
pub fn json(document: &impl Serialize) -> String {
    serde_json::to_string(document).expect("catalog documents are plain data")
}

/// The variant of an enum that a text column names.
pub fn variant<T: DeserializeOwned>(name: &str) -> Result<T> {
    T::deserialize(name.into_deserializer())
        .map_err(|cause: serde::de::value::Error| Error::new(Code::Internal, format!("the catalog holds an {cause}")))
}
