//! JSON Lines: an object on each line, whose keys are columns. A key that a line lacks is NULL.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::io::{BufRead, Read};

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::header::is_blank;
use super::text::{self, Decoded};
use super::wanted::{Expectation, Found, Wanted, check_names};
use crate::error::Result;
use crate::source::files::cell::{Cell, Sink};
use crate::source::files::limits;
use crate::source::files::opened::{Opened, malformed, unreadable};
use crate::spec::{FileType, folded_name};

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// An object's entries. The values stay as they were written, so a number keeps all its digits.
struct Entries<'a>(Vec<(Text<'a>, &'a RawValue)>);

impl<'de> Visitor<'de> for Entries<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            // One more than fits is enough to refuse it by.
            self.0.extend(Some(entry).filter(|_| self.0.len() <= limits::COLUMNS));
        }
        Ok(self)
    }
}

fn each_line(file: Opened, expected: &Expectation, mut take: impl FnMut(u64, Entries) -> Result<()>) -> Result<()> {
    let (mut text, decoded, mut bytes) =
        (text::open(file, &expected.format)?, Decoded::new(&expected.format), Vec::new());
    for number in 1.. {
        bytes.clear();
        match text.by_ref().take(limits::ROW as u64 + 1).read_until(b'\n', &mut bytes).map_err(unreadable)? {
            0 => break,
            length if length > limits::ROW => return Err(limits::too_long(number)),
            _ => {}
        }
        // Files that were joined end to end each have their byte order mark.
        let line = decoded.text(&bytes, number)?.trim_start_matches('\u{feff}');
        if is_blank(line) {
            continue;
        }
        let mut parser = serde_json::Deserializer::from_str(line);
        let entries = parser.deserialize_map(Entries(Vec::new())).and_then(|entries| parser.end().map(|()| entries));
        let entries = entries.map_err(|cause| {
            let fault = if cause.is_eof() { "ends within its object" } else { "is not one JSON object" };
            malformed(format!("line {number} {fault}"))
                .values(cause.to_string().replace("line 1 column", "character"))
                .hint(
                    "JSON Lines has one whole object on each line, with no commas between them and no brackets around.",
                )
        })?;
        take(number, entries)?;
    }
    Ok(())
}

/// Any line may bring a new key, so all are read.
pub fn columns(file: Opened, expected: &Expectation) -> Result<Vec<Found>> {
    let (mut found, mut spellings) = (IndexMap::<String, Option<FileType>>::new(), HashMap::new());
    each_line(file, expected, |_, Entries(entries)| {
        for (Text(key), value) in entries {
            if !spellings.contains_key(&*key) {
                let entry = found.entry(folded_name(&key));
                spellings.insert(key.to_string(), entry.index());
                entry.or_default();
            }
            let ty = &mut found[spellings[&*key]];
            *ty = match (*ty, type_of(value.get())) {
                (one, None) | (None, one) => one,
                (Some(FileType::Jsonb), _) | (_, Some(FileType::Jsonb)) => Some(FileType::Jsonb),
                (Some(FileType::Bigint), Some(FileType::Numeric(_)))
                | (Some(FileType::Numeric(_)), Some(FileType::Bigint)) => Some(FileType::Numeric(None)),
                (one, other) => {
                    if one == other {
                        one
                    } else {
                        Some(FileType::Text)
                    }
                }
            };
        }
        if found.len() > limits::COLUMNS || spellings.len() > 4 * limits::COLUMNS {
            Err(limits::too_wide())
        } else {
            Ok(())
        }
    })?;
    check_names(&found.keys().cloned().collect::<Vec<_>>())?;
    match found.contains_key("") {
        true => Err(malformed("it has a key with no name")),
        false => Ok(found.into_iter().collect()),
    }
}

fn type_of(json: &str) -> Option<FileType> {
    Some(match json.as_bytes().first()? {
        b'n' => return None,
        b'"' => FileType::Text,
        b't' | b'f' => FileType::Boolean,
        b'{' | b'[' => FileType::Jsonb,
        _ if json.parse::<i64>().is_ok() => FileType::Bigint,
        _ => FileType::Numeric(None),
    })
}

pub fn rows(file: Opened, expected: &Expectation, wanted: Wanted, sink: &mut impl Sink) -> Result<()> {
    let places: HashMap<&str, usize> = wanted.iter().enumerate().map(|(at, (name, _))| (&**name, at)).collect();
    each_line(file, expected, |line, Entries(entries)| {
        let mut values = vec![None; wanted.len()];
        for (Text(key), value) in &entries {
            let Some(at) = places.get(&**key).or_else(|| places.get(&*folded_name(key))) else { continue };
            if values[*at].replace(value.get()).is_some() {
                return Err(malformed(format!("line {line} has the key `{}` twice", wanted[*at].0)));
            }
        }
        sink.row(line, values.into_iter().zip(wanted).map(|(json, (_, ty))| cell(json.unwrap_or("null"), *ty)))
    })
}

fn cell(json: &str, ty: FileType) -> Cell<'_> {
    match json {
        "null" => Cell::Null,
        _ if !json.starts_with('"') || matches!(ty, FileType::Json | FileType::Jsonb) => Cell::Plain(json.into()),
        _ => match serde_json::from_str(json) {
            Ok(Text(text)) => Cell::Quoted(text),
            Err(_) => Cell::Flawed(json.into(), "holds half of a surrogate pair"),
        },
    }
}
