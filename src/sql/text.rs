//! Values and comments as SQL text.

/// A string constant that reads the same whatever `standard_conforming_strings` says.
pub fn literal(text: &str) -> String {
    let quoted = text.replace('\'', "''");
    if !quoted.contains(['\\', '\n', '\r']) {
        return format!("'{quoted}'");
    }
    format!("E'{}'", quoted.replace('\\', r"\\").replace('\n', r"\n").replace('\r', r"\r"))
}

/// A value from a job file, left untyped so that PostgreSQL reads it as the column's type.
pub fn value(value: &serde_json::Value) -> String {
    match value {
        serde_json::Value::Null => "NULL".to_owned(),
        serde_json::Value::String(text) => literal(text),
        other => literal(&other.to_string()),
    }
}

/// Text that is safe after `--`.
pub fn comment(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// Vouches for SQL text whose names and values all came through this module.
pub fn built(text: impl Into<String>) -> sqlx::AssertSqlSafe<String> {
    sqlx::AssertSqlSafe(text.into())
}
