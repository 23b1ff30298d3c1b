//! An image's cells as the values of the table's columns.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::charsets::Charsets;
use super::field::{Cell, Field};
use super::form::{Form, Known};
use crate::model::inbox::LoggedColumn;
use crate::model::shape::Column;
use crate::source::log::Value;
use crate::source::mysql::log::cursor::{inflated, is_set};
use crate::source::mysql::types::Declared;

/// Room for more than this is not kept from one image to the next.
const MOST_KEPT: usize = 1 << 20;

pub struct Decoder {
    pub columns: Arc<[LoggedColumn]>,
    /// For each of those, its place among the fields, and whether it is compressed.
    forms: Vec<(usize, bool, Form)>,
}

/// The text of one image.
#[derive(Default)]
pub struct Scratch {
    text: String,
    spans: Vec<Option<Range<usize>>>,
}

/// Values are written for the warehouse's type. The sign is named too: were the log's misread, no value would show it.
pub fn logged(column: &Column) -> LoggedColumn {
    let declared = Declared::of(column);
    let sign = if declared.unsigned && declared.family.ends_with("int") { " unsigned" } else { "" };
    LoggedColumn { name: column.name.clone(), ty: format!("{}{sign}", column.ty) }
}

impl Decoder {
    /// The log also has columns that the catalog hides: those behind indexes, and those that the login may not read.
    /// Nothing is `known` of a table that has since gone.
    pub fn new(fields: &[Field], known: &[Known], charsets: &Charsets) -> Option<Self> {
        let (mut columns, mut forms) = (Vec::new(), Vec::new());
        for (place, field) in fields.iter().enumerate() {
            let name = field.name.as_deref()?;
            let own = known.iter().find(|known| known.column.name == name);
            // The table was system-versioned then, so some images are of its history.
            if own.is_none() && name == "row_end" {
                return None;
            }
            if own.is_some() || known.is_empty() {
                let (form, column) = Form::of(field, own, charsets)?;
                columns.push(logged(&column));
                forms.push((place, field.is_compressed, form));
            }
        }
        Some(Self { columns: columns.into(), forms })
    }

    pub fn is_covered_by(&self, present: &[u8]) -> bool {
        self.forms.iter().all(|(place, ..)| is_set(present, *place))
    }

    pub fn decode<'a>(&self, cells: &[Cell<'a>], scratch: &'a mut Scratch) -> Option<Vec<Value<'a>>> {
        let Scratch { text, spans } = scratch;
        text.clear();
        text.shrink_to(MOST_KEPT);
        spans.clear();
        for (place, is_compressed, form) in &self.forms {
            let (start, bytes) = match cells[*place] {
                Cell::Bytes([0, plain @ ..]) if *is_compressed => (text.len(), Some(Cow::from(plain))),
                Cell::Bytes(bytes @ [_, ..]) if *is_compressed => (text.len(), Some(inflated(bytes)?.into())),
                Cell::Bytes(bytes) => (text.len(), Some(bytes.into())),
                Cell::Null | Cell::Absent => (0, None),
            };
            spans.push(bytes.and_then(|bytes| form.write(&bytes, text)).map(|()| start..text.len()));
        }
        let text = text.as_bytes();
        let value = |((place, ..), span): (&(usize, bool, Form), &Option<Range<usize>>)| match (cells[*place], span) {
            (_, Some(span)) => Value::Text(&text[span.clone()]),
            (Cell::Bytes(bytes), None) => Value::Flawed(bytes),
            _ => Value::Null,
        };
        Some(self.forms.iter().zip(spans.iter()).map(value).collect())
    }
}
