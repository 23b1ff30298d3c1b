//! What a table looks like.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::sql::{ColumnType, TableName, find_name, ident};

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Column {
    pub name: String,
    /// With domains resolved to their base type. For another kind of database, the nearest PostgreSQL type.
    pub ty: ColumnType,
    /// The type as its own database spells it.
    pub declared: String,
    pub portability: Portability,
    /// Survives a rename, where the database has such a number.
    pub number: Option<i16>,
    pub not_null: bool,
    pub has_default: bool,
    /// Computed by the table, so never written.
    pub generated: bool,
    /// Its collation takes some different strings for equal.
    pub loose: bool,
    /// Fed by a sequence whose sessions draw numbers ahead, and so out of order.
    pub cached_sequence: bool,
    /// For an enum, a digest of each label with its identity. Renaming one changes rows without writing them.
    pub labels: Vec<i32>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Portability {
    /// Every PostgreSQL server has the type.
    BuiltIn,
    /// A server may have an extension's type of this name.
    Extension(String),
    /// An enum, a composite or the like, which means nothing elsewhere.
    Local,
}

impl Column {
    pub fn new(name: impl Into<String>, ty: ColumnType) -> Self {
        Self {
            name: name.into(),
            declared: ty.to_string(),
            ty,
            portability: Portability::BuiltIn,
            number: None,
            not_null: false,
            has_default: false,
            generated: false,
            loose: false,
            cached_sequence: false,
            labels: Vec::new(),
        }
    }

    pub fn sql(&self) -> String {
        ident(&self.name)
    }

    pub fn of(&self, alias: &str) -> String {
        format!("{alias}.{}", self.sql())
    }

    pub fn definition(&self) -> String {
        format!("{} {}", self.sql(), self.ty)
    }

    /// The type in which values travel between servers. `money` is an integer whose scale only its own server knows.
    pub fn wire_type(&self) -> ColumnType {
        if self.portability == Portability::BuiltIn { self.ty.as_amount() } else { self.ty.as_text() }
    }

    /// `expression`, a value of this column, in a form whose `=` misses no change.
    pub fn comparable(&self, expression: &str) -> String {
        match (self.ty.compares_exactly(), self.loose) {
            (_, true) => format!("{expression}::text COLLATE \"C\""),
            (false, _) => format!("{expression}::text"),
            _ => expression.to_owned(),
        }
    }
}

/// The column that a job's `field` names. `owner` says whose columns these are.
pub fn find_column<'a>(columns: &'a [Column], name: &str, field: &str, owner: &str) -> Result<&'a Column> {
    find_name(name, columns, |column| &column.name).ok_or_else(|| {
        let names = || columns.iter().map(|column| column.name.as_str());
        Error::invalid_job(field, format!("{owner} has no column `{name}`"))
            .hint(format!("Its columns are {}.", names().take(50).join(", ")))
            .suggest(name, names())
    })
}

/// A table, view or query.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Shape {
    /// As the database spells it, with its schema. A query has none.
    #[serde(skip)]
    pub name: Option<TableName>,
    /// Which server and database a source lies in. A failover keeps it where the database can tell. Empty for a target.
    #[serde(skip)]
    pub server: String,
    pub kind: Kind,
    pub columns: Vec<Column>,
    /// The primary key comes first.
    pub indexes: Vec<IndexShape>,
    pub storage: Storage,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Table,
    Partitioned,
    /// A table that others inherit from, whose rows its own indexes and triggers do not cover.
    Inherited,
    View,
    File,
    Other,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct IndexShape {
    pub name: String,
    /// Empty for an index that is partial, invalid or on an expression.
    pub columns: Vec<String>,
    /// Its key columns, even if it is partial or invalid. Empty for an index on an expression.
    pub over: Vec<String>,
    /// False also where the login may not read one of the columns.
    pub unique: bool,
    /// It is `NULLS NOT DISTINCT`.
    pub equates_nulls: bool,
    /// It belongs to a primary key, or to a unique or exclusion constraint.
    pub is_constraint: bool,
}

/// Where a table's rows lie. It changes when the table is recreated, truncated or rewritten.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Storage {
    pub id: String,
    /// The file of the table itself, or of each partition.
    pub files: BTreeMap<String, String>,
}

impl Storage {
    pub fn parts_added_since(&self, earlier: &Self) -> Vec<&str> {
        self.files.keys().filter(|part| !earlier.files.contains_key(*part)).map(String::as_str).collect()
    }

    /// Partitions may have come and gone; nothing that stayed was emptied.
    pub fn continues(&self, earlier: &Self) -> bool {
        self.id == earlier.id
            && self.files.iter().all(|(part, file)| earlier.files.get(part).is_none_or(|was| was == file))
    }
}

impl Shape {
    pub fn of_query(columns: Vec<Column>) -> Self {
        let (server, storage) = Default::default();
        Self { name: None, server, kind: Kind::View, columns, indexes: Vec::new(), storage }
    }

    pub fn title(&self) -> String {
        let nameless = if self.kind == Kind::File { "the file" } else { "the source query" };
        self.name.as_ref().map_or_else(|| nameless.to_owned(), TableName::to_string)
    }

    pub fn column(&self, name: &str, field: &str) -> Result<&Column> {
        find_column(&self.columns, name, field, &self.title())
    }

    /// The sets of columns that are certain to tell rows apart: unique, and never NULL.
    pub fn keys(&self) -> impl Iterator<Item = &[String]> {
        let never_null = |name: &String| self.columns.iter().any(|column| column.name == *name && column.not_null);
        let unique = self.indexes.iter().filter(|index| index.unique && self.kind != Kind::Inherited);
        unique.map(|index| &index.columns[..]).filter(move |key| !key.is_empty() && key.iter().all(never_null))
    }

    /// Whether no two rows can share these columns' values.
    pub fn is_unique_by(&self, columns: &[String]) -> bool {
        self.keys().any(|key| key.iter().all(|name| columns.contains(name)))
    }

    pub fn is_indexed_by(&self, column: &str) -> bool {
        self.indexes.iter().any(|index| index.columns.first().is_some_and(|first| first == column))
    }
}
