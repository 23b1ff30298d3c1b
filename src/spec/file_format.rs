//! How a source's files are written.

use chrono::NaiveDate;
use chrono::format::{Parsed, StrftimeItems};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::require::require;
use crate::error::{Error, Result};

/// Each field is needed only where the files leave room for doubt.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct FileFormat {
    /// Default: by each file's extension.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<FileKind>,
    /// One character, or `tab`. Default: the one under which the job's columns appear.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delimiter: Option<String>,
    /// `false` if a `"` is a character like any other.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub quote: Option<bool>,
    /// Such as `windows-1252`. Default UTF-8; a byte order mark overrides it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encoding: Option<String>,
    /// Counted from 1. With 0 there is none, and `source.columns` names the columns.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header_row: Option<u32>,
    /// What stands for NULL, besides an empty field.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Value>)]
    pub null: Option<Words>,
    /// `.` or `,`. Once it is stated, the other may group thousands.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decimal: Option<char>,
    /// How dates are written, such as `%d.%m.%Y`, besides ISO's way.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Value>)]
    pub date: Option<Words>,
    /// A workbook's sheet, by its name or its number. Default: the one in which the job's columns appear.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Value>)]
    pub sheet: Option<Words>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum FileKind {
    Csv,
    Tsv,
    #[serde(alias = "ndjson", alias = "json_lines")]
    Jsonl,
    Parquet,
    Xlsx,
}

/// One piece of text, or a list of them. A number counts as its digits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
pub struct Words(pub Vec<String>);

impl TryFrom<Value> for Words {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let word = |value: &Value| match value {
            Value::String(text) => Ok(text.clone()),
            Value::Number(number) => Ok(number.to_string()),
            _ => Err("must be text, in quotes if YAML would take it for something else"),
        };
        value
            .as_array()
            .map_or(std::slice::from_ref(&value), Vec::as_slice)
            .iter()
            .map(word)
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

impl From<Words> for Value {
    fn from(Words(mut words): Words) -> Self {
        if words.len() == 1 { words.remove(0).into() } else { words.into() }
    }
}

fn words(field: &Option<Words>) -> &[String] {
    field.as_ref().map_or(&[], |Words(words)| words)
}

impl FileFormat {
    pub fn nulls(&self) -> &[String] {
        words(&self.null)
    }

    pub fn dates(&self) -> &[String] {
        words(&self.date)
    }

    pub fn sheet(&self) -> Option<&str> {
        words(&self.sheet).first().map(String::as_str)
    }

    pub fn delimiter(&self) -> Option<u8> {
        match self.delimiter.as_deref()?.as_bytes() {
            b"tab" | br"\t" => Some(b'\t'),
            &[only] if !b"\"\r\n".contains(&only) => Some(only),
            _ => None,
        }
    }

    pub fn encoding(&self) -> Option<&'static encoding_rs::Encoding> {
        let label = self.encoding.as_ref()?.to_lowercase();
        // Python's names, which lack a hyphen or have one too many.
        let labels = [label.clone(), label.replace('_', "-"), label.replace(['-', '_'], ""), label.replace("-sig", "")];
        labels.iter().find_map(|label| encoding_rs::Encoding::for_label_no_replacement(label.as_bytes()))
    }

    pub(super) fn validate(&self) -> Result<()> {
        let one = "must be one ASCII character other than a quote, or `tab`";
        require(self.delimiter.is_some() == self.delimiter().is_some(), "source.format.delimiter", one)?;
        let known = "is not an encoding such as utf-8, windows-1252, utf-16le or shift_jis";
        require(self.encoding.is_some() == self.encoding().is_some(), "source.format.encoding", known)?;
        require(self.decimal.is_none_or(|mark| ".,".contains(mark)), "source.format.decimal", "must be `.` or `,`")?;
        require(words(&self.sheet).len() <= 1, "source.format.sheet", "names one sheet")?;
        match self.dates().iter().find(|format| !gives_date(format)) {
            Some(format) => Err(Error::invalid_job("source.format.date", format!("`{format}` does not spell a date"))
                .hint("Write %d for the day, %m or %b for the month and %Y or %y for the year, as in %d/%m/%Y.")),
            None => Ok(()),
        }
    }
}

/// A date that is written so must read back.
fn gives_date(format: &str) -> bool {
    let (day, mut text, mut parsed) = (NaiveDate::from_ymd_opt(2024, 3, 1), String::new(), Parsed::new());
    let sample = day.unwrap_or_default().and_time(Default::default()).and_utc();
    sample.format(format).write_to(&mut text).is_ok()
        && chrono::format::parse(&mut parsed, &text, StrftimeItems::new(format)).is_ok()
        && (parsed.to_naive_date().ok() == day || parsed.timestamp().is_some())
}
