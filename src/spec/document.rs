//! Reading a document that a user wrote.

use itertools::Itertools;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::error::{Code, Error, Result};

const MAX_NAME_LENGTH: usize = 100;

/// Reads a document, naming the field of any mistake and the near name of a misspelt one.
pub fn parse<T: DeserializeOwned>(document: &Value, code: Code) -> Result<T> {
    if holds_nul(document) {
        return Err(Error::new(code, "the document holds a NUL character, which PostgreSQL cannot store"));
    }
    serde_path_to_error::deserialize(document).map_err(|mistake| {
        let message = mistake.inner().to_string();
        let mut error = Error::new(code, &message);
        // serde says "unknown field `a`, expected one of `b`, `c`".
        if let [wrong, known @ ..] = &message.split('`').skip(1).step_by(2).collect_vec()[..] {
            error = error.suggest(wrong, known.iter().copied());
        }
        if mistake.path().iter().next().is_some() { error.at(mistake.path().to_string()) } else { error }
    })
}

fn holds_nul(document: &Value) -> bool {
    match document {
        Value::String(text) => text.contains('\0'),
        Value::Array(items) => items.iter().any(holds_nul),
        Value::Object(fields) => fields.iter().any(|(name, value)| name.contains('\0') || holds_nul(value)),
        _ => false,
    }
}

/// The name of a job, connection or token: safe in a URL path, a log line and a metric label.
pub fn check_name(name: &str, code: Code) -> Result<()> {
    let legal = name.starts_with(|c: char| c.is_alphanumeric() || c == '_')
        && name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c))
        && name.chars().count() <= MAX_NAME_LENGTH;
    if legal {
        return Ok(());
    }
    let shown: String = name.chars().take(MAX_NAME_LENGTH).collect();
    Err(Error::new(code, format!("{shown:?} cannot be a name"))
        .hint(format!("Use up to {MAX_NAME_LENGTH} letters, digits, `_`, `-` and `.`, and begin with no `-` or `.`.")))
}
