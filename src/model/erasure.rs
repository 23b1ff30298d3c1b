//! What is remembered of erased keys, and what an erasure reports.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::layout::Layout;
use crate::error::{Code, Error, Result};
use crate::sql::ColumnType;

pub const MOST_KEYS: usize = 100_000;

#[derive(Clone, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ErasureRequest {
    /// Each has a value for every column of `target.key`, in order.
    #[serde(default)]
    pub keys: Vec<Vec<Value>>,
    /// For `unerase`, in place of `keys` and `columns`: all that was ever erased.
    #[serde(default)]
    pub all: bool,
    /// Only these of the target's columns. Default: the whole rows.
    pub columns: Option<Vec<String>>,
    /// Say what would go and where, and change nothing.
    #[serde(default)]
    pub dry_run: bool,
}

impl ErasureRequest {
    /// The keys as text. No error quotes one.
    pub fn checked_keys(&self, key: &[String]) -> Result<Vec<Vec<String>>> {
        let refuse = |field: &str, reason: String| Error::new(Code::InvalidRequest, reason).at(field);
        if self.all {
            let is_alone = self.keys.is_empty() && self.columns.is_none();
            return is_alone.then(Vec::new).ok_or_else(|| refuse("all", "takes neither `keys` nor `columns`".into()));
        }
        if key.is_empty() {
            return Err(refuse("keys", "the job has no `target.key` to tell its rows by".into()));
        }
        if !(1..=MOST_KEYS).contains(&self.keys.len()) {
            return Err(refuse("keys", format!("give from 1 to {MOST_KEYS} keys")));
        }
        if self.columns.as_ref().is_some_and(Vec::is_empty) {
            return Err(refuse("columns", "is empty; leave it out to mean the whole rows".into()));
        }
        let text = |value: &Value| match value {
            Value::String(text) if !text.contains('\0') => Some(text.clone()),
            // A fraction, or a longer integer, has been rounded on its way here.
            Value::Number(number) if !number.is_f64() => Some(number.to_string()),
            Value::Bool(flag) => Some(flag.to_string()),
            _ => None,
        };
        let checked = |(at, values): (usize, &Vec<Value>)| {
            let texts = values.iter().map(text).collect::<Option<Vec<_>>>();
            texts.filter(|texts| texts.len() == key.len()).ok_or_else(|| {
                let wanted = format!("give a string, an integer or a boolean for each of: {}", key.join(", "));
                refuse(&format!("keys[{at}]"), wanted)
            })
        };
        self.keys.iter().enumerate().map(checked).collect()
    }
}

/// Keys that were erased alike. Their digests are in `siltline.erased_keys`.
#[derive(Clone, Debug, Deserialize)]
pub struct Erasure {
    pub id: i64,
    pub extent: Extent,
    /// It binds the job at hand. Any other is of another slice of its table.
    pub is_own: bool,
    /// `Slice::identity` of its target in that table. `None` if it has come with the job, and has yet to meet the table.
    pub slice: Option<BTreeMap<String, String>>,
}

/// Stored as JSON: a new field needs a default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Extent {
    /// The target's key at the time, which the digests are of.
    pub key: Vec<Remembered>,
    /// What each of those was then.
    pub forms: Vec<Form>,
    /// `None` for whole rows.
    pub columns: Option<Vec<Remembered>>,
    /// The other columns that were being loaded.
    pub spared: Vec<Remembered>,
}

/// All that the spelling of a key's values depends on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Form {
    pub ty: ColumnType,
    /// No step computed it. `None` if that is not known.
    pub is_copy: Option<bool>,
}

/// A target's column, in a form that outlasts renames.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Remembered {
    pub name: String,
    /// The first name of the source's column that it copies.
    pub origin: Option<String>,
    pub was_loaded: bool,
}

impl Remembered {
    pub fn new(name: &str, layout: Option<&Layout>) -> Self {
        let known = layout.and_then(|layout| layout.column(name));
        let origin = known.and_then(|known| known.source_names.first().cloned());
        Self { name: name.to_owned(), origin, was_loaded: known.is_some() || layout.is_none() }
    }

    /// Its place among the layout's columns.
    pub fn place(&self, layout: &Layout) -> Option<usize> {
        let columns = || layout.columns.iter();
        let by_origin =
            columns().position(|known| self.origin.is_some() && known.source_names.first() == self.origin.as_ref());
        by_origin.or_else(|| columns().position(|known| known.name.to_lowercase() == self.name.to_lowercase()))
    }
}

impl Extent {
    /// As a load with this layout leaves it. A column that has gone stays erased, in case it returns.
    pub fn following(&self, layout: &Layout) -> Self {
        let now = |at: usize| Remembered::new(&layout.columns[at].name, Some(layout));
        let key = self.key.iter().map(|column| column.place(layout).map_or_else(|| column.clone(), now)).collect();
        let Some((erased, places)) = self.columns.as_ref().zip(self.places(layout)) else {
            return Self { key, ..self.clone() };
        };
        let gone = erased.iter().filter(|column| column.place(layout).is_none());
        let gone = gone.map(|column| Remembered { was_loaded: false, ..column.clone() });
        let spared = (0..layout.columns.len()).filter(|at| !places.contains(at)).map(now).collect();
        Self { key, columns: Some(places.into_iter().map(now).chain(gone).collect()), spared, ..self.clone() }
    }

    /// The columns that are erased only because one of the erased has gone.
    pub fn suspects<'a>(&self, layout: &'a Layout) -> Vec<&'a str> {
        let is_named = |at: &usize| self.columns.iter().flatten().any(|column| column.place(layout) == Some(*at));
        self.places(layout)
            .into_iter()
            .flatten()
            .filter(|at| !is_named(at))
            .map(|at| &*layout.columns[at].name)
            .collect()
    }

    /// The places of the erased columns. Once one has gone, any newer column may be it under another name.
    pub fn places(&self, layout: &Layout) -> Option<Vec<usize>> {
        let erased = self.columns.as_ref()?;
        let has_lost_one = erased.iter().any(|column| column.was_loaded && column.place(layout).is_none());
        let is_among = |columns: &[Remembered], at| columns.iter().any(|column| column.place(layout) == Some(at));
        let is_newer = |at| !is_among(&self.spared, at) && !is_among(&self.key, at);
        Some((0..layout.columns.len()).filter(|at| is_among(erased, *at) || has_lost_one && is_newer(*at)).collect())
    }
}

/// An erased key, for as long as it takes to scrub captured changes.
#[derive(sqlx::FromRow)]
pub struct ErasedKey {
    /// As the source has them and PostgreSQL prints them. `None` if a step makes the key.
    pub source_values: Option<Vec<Option<String>>>,
    /// What its digest is of.
    pub spelling: String,
}

/// Where an erasure found values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Erased {
    pub job: String,
    /// `target`, `undo`, `rejects`, `events`, `journal`, `runs`, `inbox`, `change_table` or another of the job's stores.
    pub store: String,
    /// The columns that lose their values. Empty if the rows go.
    pub columns: Vec<String>,
    pub rows: i64,
}
