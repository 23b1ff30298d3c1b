//! Where each field of a document is written.

use std::fmt;
use std::ops::Range;

use itertools::Itertools;
use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use serde_saphyr::Spanned;

/// A node's children: the step to each, such as `.key` or `[1]`, its line and its own outline. Then where in the text
/// the node itself is written, and its key if YAML takes that for no value.
#[derive(Clone, Default)]
pub struct Outline(Vec<(String, u64, Outline)>, Option<Range<usize>>, Option<Range<usize>>);

fn bytes<T>(node: &Spanned<T>) -> Option<Range<usize>> {
    let span = node.defined.span();
    span.byte_offset().zip(span.byte_len()).map(|(at, length)| at as usize..(at + length) as usize)
}

impl Outline {
    /// `text` with quotes in `format: {null: NULL}`, where both are words. `None` if it needs none.
    pub fn quote_nulls(outlines: &[Self], text: &str) -> Option<String> {
        let (mut words, mut nodes) = (Vec::new(), outlines.iter().collect::<Vec<_>>());
        while let Some(node) = nodes.pop() {
            let field = node.entry("format").and_then(|(_, format)| format.entry("null")).map(|(_, field)| field);
            let values = field.into_iter().flat_map(|field| field.0.iter().map(|(.., item)| item).chain([field]));
            words.extend(values.flat_map(|value| [value.1.clone(), value.2.clone()]).flatten());
            nodes.extend(node.0.iter().map(|(.., inner)| inner));
        }
        words.retain(|word| text.get(word.clone()).is_some_and(|word| word.eq_ignore_ascii_case("null")));
        let mut quoted = (!words.is_empty()).then(|| text.to_owned())?;
        for word in words.into_iter().sorted_by_key(|word| word.start).dedup().collect_vec().into_iter().rev() {
            quoted.replace_range(word.clone(), &format!("'{}'", &text[word]));
        }
        Some(quoted)
    }

    /// The line and outline of a mapping's entry.
    pub fn entry(&self, key: &str) -> Option<(u64, &Self)> {
        self.0.iter().find(|(step, ..)| step.strip_prefix('.') == Some(key)).map(|(_, line, inner)| (*line, inner))
    }

    /// Gives the numbers and flags that are meant for a column back their spelling, which `00501` and `1.10` lose.
    pub fn respell(&self, node: &mut Value, text: &str) {
        let children: Vec<(String, &mut Value)> = match node {
            Value::Object(fields) => fields.iter_mut().map(|(key, value)| (format!(".{key}"), value)).collect(),
            Value::Array(items) => items.iter_mut().enumerate().map(|(at, item)| (format!("[{at}]"), item)).collect(),
            _ => return,
        };
        for (step, child) in children {
            let Some((_, _, outline)) = self.0.iter().find(|(own, ..)| *own == step) else { continue };
            match child {
                Value::Object(values) if [".defaults", ".unknown_member", ".slice"].contains(&step.as_str()) => {
                    outline.respell_each(values, text)
                }
                _ => outline.respell(child, text),
            }
        }
    }

    /// The same for the values of one map.
    pub fn respell_each(&self, values: &mut Map<String, Value>, text: &str) {
        for (name, value) in values.iter_mut().filter(|(_, value)| value.is_number() || value.is_boolean()) {
            let typed = self.entry(name).and_then(|(_, scalar)| text.get(scalar.1.clone()?));
            let parsed = value.to_string();
            if let Some(typed) = typed.filter(|typed| **typed != parsed) {
                *value = typed.into();
            }
        }
    }

    /// For a path such as `.target.track[1]`: how many of its steps are written, and the line of the last.
    pub fn line(&self, path: &str) -> Option<(usize, u64)> {
        self.0.iter().find_map(|(step, line, inner)| {
            let rest = path.strip_prefix(step).filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']))?;
            Some(inner.line(rest).map_or((1, *line), |(depth, line)| (depth + 1, line)))
        })
    }
}

impl<'de> Deserialize<'de> for Outline {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

macro_rules! leaves {
    ($($visit:ident($($value:ty)?)),*) => {$(
        fn $visit<E>(self $(, _: $value)?) -> Result<Self, E> {
            Ok(self)
        }
    )*};
}

impl<'de> Visitor<'de> for Outline {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("YAML")
    }

    leaves!(
        visit_unit(),
        visit_none(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element::<Spanned<Self>>()? {
            let own = bytes(&item);
            self.0.push((format!("[{}]", self.0.len()), item.referenced.line(), Self(item.value.0, own, None)));
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Self, A::Error> {
        while let Some((key, inner)) = entries.next_entry::<Spanned<Option<String>>, Spanned<Self>>()? {
            let (own, bare_key) = (bytes(&inner), bytes(&key).filter(|_| key.value.is_none()));
            let step = format!(".{}", key.value.as_deref().unwrap_or("null"));
            self.0.push((step, key.referenced.line(), Self(inner.value.0, own, bare_key)));
        }
        Ok(self)
    }
}
