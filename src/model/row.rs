//! A table's row as JSON, for people to look at.

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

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

/// A value that would not survive being parsed, such as a long decimal, is given as a string.
pub struct ShownRow(pub Value);

impl<'de> Deserialize<'de> for ShownRow {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let fields = IndexMap::<String, Box<RawValue>>::deserialize(deserializer)?;
        Ok(Self(fields.into_iter().map(|(name, raw)| (name, exact(raw.get()))).collect()))
    }
}

fn exact(json: &str) -> Value {
    let is_rounded = |value: &Value| value.is_f64() && json.bytes().filter(u8::is_ascii_digit).count() > FLOAT_DIGITS;
    serde_json::from_str(json).ok().filter(|value| !is_rounded(value)).unwrap_or_else(|| json.into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    #[test]
    fn no_digit_is_lost() {
        let row = r#"{"id": 9007199254740993, "fee": 24.5, "total": 12345678901234567.89, "mass": 1e999}"#;
        let super::ShownRow(shown) = serde_json::from_str(row).unwrap();
        assert_eq!(
            shown,
            json!({"id": 9_007_199_254_740_993_i64, "fee": 24.5, "total": "12345678901234567.89", "mass": "1e999"})
        );
    }
}
