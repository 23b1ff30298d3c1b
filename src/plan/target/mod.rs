//! The target table as a run will find it, once its DDL is done.

mod bookkeeping;
pub mod create;
mod evolve;
mod fit;
mod roles;

pub use bookkeeping::Version;
pub use fit::{Fit, Found};

use std::collections::HashMap;

use crate::error::{Error, Result};
use crate::model::layout::Layout;
use crate::model::shape::{Column, Shape};
use crate::spec::{Bookkeeping, Strategy, Target};
use crate::sql::{TableName, find_name};

#[derive(Clone)]
pub struct Table {
    pub name: TableName,
    /// What statements call it: its name, or in a dry run the view that stands in for it.
    pub sql: String,
    pub spec: Target,
    pub shape: Shape,
    /// The columns that come from the source, in its order.
    pub fields: Vec<Field>,
    pub key: Vec<Column>,
    pub effective: Option<Column>,
    /// The highest surrogate key ever issued, where siltline counts them. Its row may have been removed since.
    pub highest_key: i64,
    books: HashMap<Bookkeeping, Column>,
    /// One value of each flag that is kept as text, which shows how it is spelt.
    spellings: HashMap<String, String>,
}

#[derive(Clone)]
pub struct Field {
    /// As the target has it.
    pub column: Column,
    /// As the transform gives it.
    pub given: Column,
    pub role: Role,
    /// The target does not hold its latest values yet, so a difference is filled in and is no change.
    pub fills: bool,
    /// The earlier run that filled it, unless this one does.
    pub filled_by: Option<i64>,
    /// That run had set some keys aside, which are filled as they load.
    pub lags: bool,
    /// `scd3`: where its old value goes.
    pub previous: Option<Column>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Key,
    Tracked,
    Overwritten,
    Fixed,
    Carried,
}

impl Role {
    /// Whether the ordinary comparison would get a row that missed the column's fill wrong.
    pub fn needs_fill(self) -> bool {
        matches!(self, Self::Tracked | Self::Fixed | Self::Carried)
    }
}

impl Field {
    /// `expression`, a value of the given type, in the target's.
    pub fn cast(&self, expression: &str) -> String {
        self.column.ty.cast(expression, &self.given.ty)
    }

    pub fn is_as_given(&self) -> bool {
        self.column.name == self.given.name && self.column.ty == self.given.ty
    }
}

impl Table {
    /// A table that a job has loaded, for reading it: with its key and bookkeeping, but no other fields.
    pub fn loaded(spec: &Target, found: &Found, shape: &Shape) -> Result<Self> {
        let current_name = |name: &String| found.layout.as_ref().and_then(|layout| Layout::successor(layout, name));
        let key_column = |name: &String| {
            shape
                .column(name, "target.key")
                .or_else(|error| shape.column(&current_name(name).ok_or(error)?, "target.key"))
        };
        let key = spec.key.iter().map(|name| key_column(name).cloned()).collect::<Result<_>>()?;
        Ok(Self {
            name: found.name.clone(),
            sql: found.name.sql(),
            spec: spec.clone(),
            shape: shape.clone(),
            fields: Vec::new(),
            key,
            effective: None,
            highest_key: found.highest_key,
            books: books(spec, shape)?,
            spellings: found.spellings.clone(),
        })
    }

    pub fn columns(&self) -> impl Iterator<Item = &Column> + Clone {
        self.fields.iter().map(|field| &field.column)
    }

    /// The columns with this role, but for those being filled.
    pub fn with_role(&self, role: Role) -> Vec<&Column> {
        self.fields.iter().filter(|field| field.role == role && !field.fills).map(|field| &field.column).collect()
    }

    /// The fields whose difference is a change.
    pub fn tracked(&self) -> impl Iterator<Item = &Field> {
        self.fields.iter().filter(|field| field.role == Role::Tracked && !field.fills)
    }

    /// The columns that are being filled, for all keys or for some.
    pub fn filled(&self) -> Vec<&Column> {
        self.fields.iter().filter(|field| field.fills || field.lags).map(|field| &field.column).collect()
    }

    /// The columns whose difference is mended in place.
    pub fn corrected(&self) -> Vec<&Column> {
        [self.with_role(Role::Overwritten), self.filled()].concat()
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
            let lingers =
                matches!(book, Bookkeeping::Deleted | Bookkeeping::Inferred) && spec.calls_for(Bookkeeping::Key);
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
        if !bookkeeping::fits(book, &column) {
            return Err(Error::invalid_job(field, format!("`{}` cannot be of type {}", column.name, column.ty)));
        }
        books.insert(book, column);
    }
    Ok(books)
}
