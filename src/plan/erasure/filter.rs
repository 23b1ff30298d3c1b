//! Keeping erased values out of a load.
//!
//! An erased row leaves as soon as its key is known: before the steps, unless one of them makes the key. Erased columns
//! become NULL after the checks, which so judge the row as the source has it.

use itertools::Itertools;

use super::digests::{is_erased, spelt_as};
use crate::error::{Code, Error, Result};
use crate::model::erasure::{Erasure, Extent};
use crate::model::shape::Column;
use crate::plan::action::{Action, Effect};
use crate::plan::columns::{assignments, names};
use crate::plan::output::{Lineage, Output};
use crate::plan::target::{Field, Fit, Table};
use crate::spec::Bookkeeping;
use crate::sql::{Predicate, all, render};

pub const ERASE_AGAIN: &str = "The erased values would come back. Undo that change, or pause the job, `unerase --all`, and \
                               erase the keys again in their new form.";

pub const FIND_CAPTURED: &str = "Find the erased keys whose values have been captured again.";

/// An erasure, in the terms of the job as it is now.
pub struct Filter<'a> {
    pub id: i64,
    pub extent: &'a Extent,
    pub key: Vec<(&'a Lineage, &'a Field)>,
    /// `None` for whole rows.
    pub columns: Option<Vec<&'a Field>>,
}

/// The values of a row, each with where it came from.
pub type Row<'a> = &'a [(String, Lineage)];

pub fn filters<'a>(fit: &'a Fit, outputs: &'a [Output]) -> Result<Vec<Filter<'a>>> {
    let filter = |erasure: &'a Erasure| {
        let (extent, fields) = (&erasure.extent, &fit.table.fields);
        let key: Option<Vec<_>> = extent.key.iter().map(|column| column.place(&fit.layout)).collect();
        let key = key.ok_or_else(|| {
            let listed = extent.key.iter().map(|column| &column.name).join(", ");
            Error::invalid_job("target.key", format!("keys were erased by ({listed}), which the job no longer loads"))
                .hint(ERASE_AGAIN)
        })?;
        Result::<_>::Ok(Filter {
            id: erasure.id,
            extent,
            key: key.into_iter().map(|at| (&outputs[at].lineage, &fields[at])).collect(),
            columns: extent.places(&fit.layout).map(|places| places.into_iter().map(|at| &fields[at]).collect()),
        })
    };
    let filters: Vec<_> = fit.table.own_erasures().map(filter).try_collect()?;
    Ok(filters.into_iter().filter(|filter| filter.columns.as_ref().is_none_or(|all| !all.is_empty())).collect())
}

impl Filter<'_> {
    /// The values of its key as the steps give them. `None` if a step has yet to make one.
    pub fn values(&self, row: Row) -> Option<Vec<String>> {
        let value = |lineage| row.iter().find(|(_, own)| own == lineage).map(|(value, _)| value.clone());
        self.key.iter().map(|(lineage, _)| value(*lineage)).collect()
    }

    pub fn spelling(&self, row: Row) -> Option<String> {
        let held = self.values(row)?.into_iter().zip(&self.key);
        Some(spelt_as(self.extent, held.map(|(value, (_, field))| (field.try_cast(&value), &field.column))))
    }

    /// That `row` has one of its keys.
    pub fn holds(&self, row: Row) -> Option<Predicate> {
        Some(is_erased(self.id, &self.spelling(row)?))
    }

    pub fn has_plain_key(&self) -> bool {
        self.key.iter().all(|(lineage, _)| matches!(lineage, Lineage::Source(_)))
    }

    /// Whether its rows are taken from the stage, rather than from what the steps give.
    pub fn is_early(&self) -> bool {
        self.columns.is_none() && self.has_plain_key()
    }

    /// Fails if the target has what was erased, as after a restore. It names no key.
    pub fn audit(&self, table: &Table, outputs: &[Output]) -> Action {
        let key = self.key.iter().map(|(_, field)| &field.column).collect_vec();
        // A column that a step computes may have had its values before it was made from an erased one.
        let is_copy = |column: &&Column| {
            outputs.iter().all(|output| output.source().is_some() || output.column.name != column.name)
        };
        let is_kept = self.extent.columns.as_ref().map(|columns| {
            let held = columns.iter().filter_map(|column| table.recall(column)).filter(is_copy);
            let held = held.flat_map(|column| table.with_previous(column, None));
            Predicate::any(held.map(|(column, _)| format!("{} IS NOT NULL", column.of("target"))))
        });
        let spelling = spelt_as(self.extent, key.iter().map(|column| (column.of("target"), *column)));
        // The offset has Citus bring the keys to the digests.
        let sql = render!(
            "
            SELECT NULL::text
              FROM (SELECT {key}
                      FROM {table} AS target
                     {kept}
                    OFFSET 0) AS target
             {erased}
             LIMIT 1",
            key = names(key),
            table = table.sql,
            kept = all![table.is_ordinary("target"), !table.flagged(Bookkeeping::Inferred, "target"), is_kept].clause(),
            erased = is_erased(self.id, &spelling).clause(),
        );
        let error = Error::new(Code::Drift, format!("{} holds values that were erased", table.name))
            .hint("Erase those keys again.");
        Action::refuse("check_erased", "Look for what was erased, and has been put back.", sql, error)
    }

    /// Tells the load, if `is_so`, that one of its computed keys is among the captured changes.
    pub fn note_captured(&self, is_so: Predicate) -> Action {
        let sql = render!("SELECT NULL::text[] AS source_values, '' AS spelling\n {filter}", filter = is_so.clause());
        Action::new("find_erased", FIND_CAPTURED, sql).with(Effect::Recaptured(self.id))
    }

    /// Applies it to the table `rows`, which `row` calls `input`.
    pub fn apply(&self, rows: &str, row: Row) -> Action {
        let filter = self.holds(row).expect("the key has been made").clause();
        let Some(columns) = &self.columns else {
            let sql = render!("DELETE FROM {rows} AS input\n {filter}", rows, filter);
            return Action::new("skip_erased_rows", "Leave out the keys that were erased.", sql);
        };
        let set = assignments(&columns.iter().map(|field| (field.given.sql(), "NULL".to_owned())).collect_vec());
        let sql = render!("UPDATE {rows} AS input\n   SET {set}\n {filter}", rows, set, filter);
        Action::new("skip_erased_values", "Leave out the values that were erased.", sql)
    }
}
