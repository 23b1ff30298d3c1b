//! A target's columns, and what each is for.

use std::collections::HashMap;

use super::field::{Field, Fill};
use super::found::Found;
use crate::error::{Error, Result};
use crate::model::erasure::Erasure;
use crate::model::journal::Journal;
use crate::model::layout::{Layout, Role};
use crate::model::shape::{Column, Shape};
use crate::plan::journal::Scribe;
use crate::spec::Bookkeeping::{self, Current, Deleted, Inferred, Key, RunId, ValidFrom, ValidTo};
use crate::spec::{Constant, Strategy, Target};
use crate::sql::{Predicate, TableName, find_name, literal};

#[derive(Clone)]
pub struct Table {
    /// See `Found::id`.
    pub id: i64,
    pub name: TableName,
    /// What statements that write call it: its name, or a view that stands in for it as it will be.
    pub whole: String,
    /// What they read, under an alias: the rows of `whole` that are in the slice.
    pub sql: String,
    /// Each constant column, with its value as SQL.
    pub slice: Vec<(Column, String)>,
    pub spec: Target,
    pub shape: Shape,
    /// The columns that come from the source, in its order.
    pub fields: Vec<Field>,
    pub key: Vec<Column>,
    /// The key before its edit, in a run that fills new key columns by it, or deletes rows that have no other.
    pub former_key: Vec<Column>,
    pub effective: Option<Column>,
    pub highest_key: i64,
    pub journal: Journal,
    /// Of any slice.
    pub erasures: Vec<Erasure>,
    /// As of its last load.
    pub layout: Option<Layout>,
    pub(super) has_negative_keys: bool,
    pub(super) spellings: HashMap<String, String>,
    books: HashMap<Bookkeeping, Column>,
}

impl Table {
    /// With its bookkeeping, but no key or fields.
    pub(super) fn bare(spec: &Target, found: &Found, shape: &Shape) -> Result<Self> {
        let constant = |Constant { name, text, ty }| match find_name(name, &shape.columns, |column| &column.name) {
            Some(column) => Ok((column.clone(), literal(&text))),
            None => Err(Error::invalid_job("target.slice", format!("{} has no column `{name}`", shape.title()))
                .hint(format!("Add `{name} {ty}` to it, and give each row the value of its slice."))),
        };
        let table = Self {
            id: found.id,
            name: found.name.clone(),
            whole: String::new(),
            sql: String::new(),
            slice: spec.slice.constants().map(constant).collect::<Result<_>>()?,
            spec: spec.clone(),
            shape: shape.clone(),
            fields: Vec::new(),
            key: Vec::new(),
            former_key: Vec::new(),
            effective: None,
            highest_key: found.highest_key,
            journal: found.journal.clone(),
            erasures: found.occupancy.erasures.clone().unwrap_or_default(),
            layout: found.layout.clone(),
            has_negative_keys: found.has_negative_keys,
            spellings: found.spellings.clone(),
            books: books(spec, shape)?,
        };
        Ok(table.seen_through(&found.name.sql()))
    }

    /// A table that a job has loaded, for reading it: with its key and bookkeeping, but no other fields.
    pub fn loaded(spec: &Target, found: &Found, shape: &Shape) -> Result<Self> {
        let current_name = |name: &String| found.layout.as_ref().and_then(|layout| layout.successor(name));
        let key_column = |name: &String| {
            shape
                .column(name, "target.key")
                .or_else(|error| shape.column(&current_name(name).ok_or(error)?, "target.key"))
        };
        let key = spec.key.iter().map(|name| key_column(name).cloned()).collect::<Result<_>>()?;
        Ok(Self { key, ..Self::bare(spec, found, shape)? })
    }

    /// The same table, read through a view.
    pub fn seen_through(&self, view: &str) -> Self {
        let sql = match &self.slice[..] {
            [] => view.to_owned(),
            _ => format!("(SELECT * FROM {view} AS slice WHERE {})", self.slice_terms("slice").join(" AND ")),
        };
        Self { whole: view.to_owned(), sql, ..self.clone() }
    }

    /// The rows that have the values `fixed` in some of the slice's columns. Its other columns join the key.
    pub fn across_slices(&self, fixed: Vec<(Column, String)>) -> Self {
        let free = self.slice_columns().filter(|column| fixed.iter().all(|(other, _)| other != *column));
        let key = free.chain(&self.key).cloned().collect();
        Self { key, slice: fixed, ..self.clone() }.seen_through(&self.whole)
    }

    pub fn slice_columns(&self) -> impl Iterator<Item = &Column> + Clone {
        self.slice.iter().map(|(column, _)| column)
    }

    fn slice_terms(&self, alias: &str) -> Vec<String> {
        self.slice.iter().map(|(column, value)| format!("{} = {value}", column.of(alias))).collect()
    }

    /// That the row `alias` of `whole` is in the slice.
    pub fn is_in_slice(&self, alias: &str) -> Predicate {
        Predicate::all(self.slice_terms(alias))
    }

    /// A copy of it, which has no defaults and no followers.
    pub fn copied_to(&self, copy: &str) -> Self {
        let mut table = Self { journal: Journal::default(), ..self.seen_through(copy) };
        table.books.values_mut().for_each(|column| column.has_default &= !column.ty.is_number());
        table
    }

    /// The columns that no load writes, and that the table gives values itself.
    pub fn self_filled(&self) -> impl Iterator<Item = &Column> {
        let is_written = |name: &String| {
            self.columns().chain(self.books.values()).chain(self.slice_columns()).any(|column| column.name == *name)
        };
        self.shape
            .columns
            .iter()
            .filter(move |column| (column.has_default || column.generated) && !is_written(&column.name))
    }

    pub fn scribe(&self) -> Scribe<'_> {
        Scribe { journal: &self.journal, shape: &self.shape, key: &self.key }
    }

    pub fn book(&self, book: Bookkeeping) -> Option<&Column> {
        self.books.get(&book)
    }

    pub fn columns(&self) -> impl Iterator<Item = &Column> + Clone {
        self.fields.iter().map(|field| &field.column)
    }

    pub fn columns_where(&self, holds: impl Fn(&Field) -> bool) -> Vec<&Column> {
        self.fields.iter().filter(|field| holds(field)).map(|field| &field.column).collect()
    }

    pub fn with_role(&self, role: Role) -> Vec<&Column> {
        self.columns_where(|field| field.role == role)
    }

    /// The loaded columns but for the key.
    pub fn attributes(&self) -> Vec<&Column> {
        self.columns_where(|field| field.role != Role::Key)
    }

    /// The fields whose difference is a change.
    pub fn tracked(&self) -> impl Iterator<Item = &Field> {
        self.fields.iter().filter(|field| field.role == Role::Tracked && field.fill != Fill::Due)
    }

    pub fn field(&self, column: &Column) -> &Field {
        self.fields.iter().find(|field| field.column.name == column.name).expect("a column that is loaded")
    }

    pub fn key_names(&self) -> Vec<&str> {
        self.key.iter().map(|column| column.name.as_str()).collect()
    }

    pub fn is_versioned(&self) -> bool {
        self.spec.strategy == Strategy::Scd2
    }
}

fn books(spec: &Target, shape: &Shape) -> Result<HashMap<Bookkeeping, Column>> {
    let mut books = HashMap::new();
    for book in Bookkeeping::ALL {
        let column = |name: &str| find_name(name, &shape.columns, |column| &column.name).cloned();
        let Some(name) = spec.name_of(book) else {
            // Rows that were marked under an earlier setting stay marked until they return.
            let lingers = matches!(book, Deleted | Inferred) && spec.calls_for(Key);
            books.extend(column(&format!("dw_{book}")).filter(|_| lingers).map(|column| (book, column)));
            continue;
        };
        let field = format!("target.names.{book}");
        let column = column(&name).ok_or_else(|| {
            Error::invalid_job(&field, format!("{} has no column `{name}`", shape.title())).hint(
                "Add the column, name an existing one in `target.names`, or do without it: \
                 `history` picks among the dates, flag and version, and `key` and `run_id` may be null.",
            )
        })?;
        if !fits(book, &column) {
            return Err(Error::invalid_job(field, format!("`{}` cannot be of type {}", column.name, column.ty)));
        }
        books.insert(book, column);
    }
    Ok(books)
}

fn fits(book: Bookkeeping, column: &Column) -> bool {
    let ty = &column.ty;
    match book {
        Key => ty.is_number() || column.has_default,
        Bookkeeping::Version | RunId => ty.is_number(),
        ValidFrom | ValidTo => ty.is_time(),
        Current | Deleted | Inferred => ty.is("boolean") || ty.is_number() || ty.is_text(),
    }
}
