//! The constant columns that tell one job's rows from those of the others which share its table.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::sql::ColumnType;

/// Empty for a job that has its table to itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Slice(pub(super) IndexMap<String, Value>);

pub struct Constant<'a> {
    pub name: &'a str,
    pub text: String,
    /// That of the column, if siltline makes it.
    pub ty: ColumnType,
}

impl Slice {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn constants(&self) -> impl Iterator<Item = Constant<'_>> {
        self.0.iter().map(|(name, value)| {
            let (text, ty) = match value {
                Value::String(text) => (text.clone(), "text"),
                Value::Bool(flag) => (flag.to_string(), "boolean"),
                number => (number.to_string(), "bigint"),
            };
            Constant { name, text, ty: ColumnType::new(ty) }
        })
    }

    pub fn get(&self, name: &str) -> Option<Constant<'_>> {
        self.constants().find(|constant| constant.name.to_lowercase() == name.to_lowercase())
    }

    /// What the catalog knows it by, however it is spelt.
    pub fn identity(&self) -> BTreeMap<String, String> {
        self.constants().map(|constant| (constant.name.to_lowercase(), constant.text)).collect()
    }

    /// Whether a row can be in both.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.constants().all(|own| other.get(own.name).is_none_or(|theirs| theirs.text == own.text))
    }

    pub(super) fn columns(&self) -> BTreeMap<String, String> {
        self.constants().map(|constant| (constant.name.to_lowercase(), constant.ty.to_string())).collect()
    }
}

impl std::fmt::Display for Slice {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{{{}}}", self.constants().map(|constant| format!("{}: {}", constant.name, constant.text)).join(", "))
    }
}
