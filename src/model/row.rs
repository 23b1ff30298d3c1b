//! A table's row as JSON, for people to look at.

use std::fmt;

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

/// As many digits as any float holds exactly.
const FLOAT_DIGITS: usize = 15;

/// Of a longer value, only this many characters leave the warehouse.
const SHOWN_CHARACTERS: usize = 50_000;

/// `text`, an expression, cut to what is shown. The digest tells two long values apart.
pub fn clipped(text: &str) -> String {
    format!(
        "CASE WHEN length({text}) > {SHOWN_CHARACTERS} \
         THEN left({text}, {SHOWN_CHARACTERS}) || '... (' || length({text}) || ' characters, digest ' || hashtext({text}) || ')' \
         ELSE {text} END"
    )
}

/// The same for each value of `row`, a JSON object.
pub fn clipped_row(row: &str) -> String {
    format!(
        "(SELECT json_object_agg(key, CASE WHEN length(text) > {SHOWN_CHARACTERS} THEN to_json({}) ELSE value END)
   FROM json_each({row}), LATERAL (SELECT value #>> '{{}}' OFFSET 0) AS plain (text))",
        clipped("text")
    )
}

/// Each value as it was written, so that a decimal keeps its scale. One that would not survive being parsed, such as
/// a long decimal, is given as a string.
#[derive(Clone, Debug, Serialize)]
pub struct ShownRow(IndexMap<String, Box<RawValue>>);

impl ShownRow {
    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn json(&self, column: &str) -> &str {
        self.0.get(column).map_or("null", |value| value.get())
    }

    /// The value as text, with `None` inside for NULL.
    pub fn text(&self, column: &str) -> Option<Option<String>> {
        let json = self.0.get(column)?.get();
        Some(serde_json::from_str(json).unwrap_or_else(|_| Some(json.to_owned())))
    }
}

impl fmt::Display for ShownRow {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}

impl<'de> Deserialize<'de> for ShownRow {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let fields = IndexMap::<String, Box<RawValue>>::deserialize(deserializer)?;
        Ok(Self(fields.into_iter().map(|(name, raw)| (name, exact(raw))).collect()))
    }
}

fn exact(raw: Box<RawValue>) -> Box<RawValue> {
    let json = raw.get();
    let is_rounded = |value: &Value| value.is_f64() && json.bytes().filter(u8::is_ascii_digit).count() > FLOAT_DIGITS;
    match serde_json::from_str(json) {
        Ok(value) if !is_rounded(&value) => raw,
        _ => to_raw_value(json).expect("any string is JSON"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_digit_is_lost() {
        let row = r#"{"id": 9007199254740993, "fee": 24.50, "total": 12345678901234567.89, "mass": 1e999}"#;
        assert_eq!(
            serde_json::from_str::<super::ShownRow>(row).unwrap().to_string(),
            r#"{"id":9007199254740993,"fee":24.50,"total":"12345678901234567.89","mass":"1e999"}"#
        );
    }
}
