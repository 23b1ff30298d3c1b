//! What compiling a job's steps needs to know of the warehouse.

use std::collections::HashMap;

use crate::model::shape::{Column, Shape};
use crate::plan::target::Table;
use crate::spec::{Bookkeeping, Lookup, Missing, Slice};
use crate::sql::{Axis, ColumnType, Predicate, Zone, literal};

/// Maps are by the step's place.
#[derive(Clone, Default)]
pub struct Context {
    /// The source's columns, each with the type that it lands in.
    pub read: Vec<(Column, ColumnType)>,
    pub joined: HashMap<usize, Shape>,
    pub dimensions: HashMap<usize, Dimension>,
    /// The tables that the SQL of steps selects from.
    pub consulted: Vec<(usize, Shape)>,
    /// The columns of each `sql` step, with the place of the input column that each passes on unchanged.
    pub answers: HashMap<usize, Vec<(String, Option<usize>)>>,
}

#[derive(Clone)]
pub struct Dimension {
    pub table: Table,
    /// The zone of its dates, if they have none of their own.
    pub zone: Zone,
}

impl Dimension {
    /// A lookup matches the columns of its dimension's slice too, by their own names unless `match` gives others. Those
    /// that meet a constant of `own`, the slice of the job, leave `match` and narrow the dimension instead.
    pub fn new(table: &Table, zone: Zone, lookup: &mut Lookup, own: &Slice) -> Self {
        let mut fixed = Vec::new();
        for column in table.slice_columns() {
            let given = lookup.on.iter().find(|(_, theirs)| theirs.to_lowercase() == column.name.to_lowercase());
            let ours = given.map_or(&column.name, |(ours, _)| ours).clone();
            match own.get(&ours) {
                Some(constant) => {
                    lookup.on.shift_remove(&ours);
                    fixed.push((column.clone(), literal(&constant.text)));
                }
                None => drop(lookup.on.entry(ours).or_insert_with(|| column.name.clone())),
            }
        }
        Self { table: table.across_slices(fixed), zone }
    }

    pub fn surrogate(&self) -> &Column {
        self.table.book(Bookkeeping::Key).expect("a lookup's dimension has a surrogate key")
    }

    /// What `lookup` makes of a row that gets no member, not even a placeholder.
    pub fn missing(&self, lookup: &Lookup) -> Missing {
        let usual = if self.table.spec.unknown_member.is_some() { Missing::Unknown } else { Missing::Fail };
        lookup.missing.filter(|missing| *missing != Missing::Infer).unwrap_or(usual)
    }

    /// That a lookup may give the version `alias`.
    pub fn counts(&self, alias: &str) -> Predicate {
        !self.table.flagged(Bookkeeping::Deleted, alias)
    }

    /// The instant at which the version `alias` begins.
    pub fn start(&self, alias: &str) -> String {
        let from = self.table.book_of(Bookkeeping::ValidFrom, alias);
        let start = match self.table.date_type().axis() {
            Some(Axis::Instant) => from,
            _ => format!("{from}::timestamp AT TIME ZONE {}", self.zone.sql()),
        };
        let is_certain = self.table.book(Bookkeeping::ValidFrom).is_some_and(|from| from.not_null);
        if is_certain { start } else { format!("coalesce({start}, '-infinity')") }
    }
}
