//! Renumbering versions under a unique index, which PostgreSQL checks row by row.
//!
//! The numbers that are about to change first step aside to negative ones, which no version has.

use crate::model::shape::{Column, Shape};
use crate::plan::Load;
use crate::plan::action::Action;
use crate::plan::undo::Recipe;
use crate::spec::{Bookkeeping, Target};
use crate::sql::{find_name, ident, render};

const NAME: &str = "free_numbers";
const PURPOSE: &str = "Free the version numbers that change, for the sake of a unique index.";

/// The columns of a partial index, or of one on an expression, are not known.
fn may_be_unique(shape: &Shape, number: &Column) -> bool {
    shape.indexes.iter().any(|index| index.unique && (index.columns.is_empty() || index.columns.contains(&number.name)))
}

pub(super) fn before_splice(load: &Load, same_version: String) -> Vec<Action> {
    let number = load.table.book(Bookkeeping::Version).filter(|number| may_be_unique(&load.table.shape, number));
    let clause = number.and_then(|number| {
        let old = number.of("target");
        load.update_when(&format!("{old} <> changes.dw_number"), vec![(number.sql(), format!("-1 - {old}"))])
    });
    load.merge(NAME, PURPOSE, Vec::new(), same_version, vec![clause])
}

/// Without a surrogate key, a revert removes the versions before it puts them back.
pub fn before_revert(recipe: &Recipe, spec: &Target, shape: &Shape) -> Option<Action> {
    let surrogate = recipe.surrogate.as_ref().filter(|_| recipe.memory.is_some())?;
    let number = find_name(&spec.name_of(Bookkeeping::Version)?, &shape.columns, |column| &column.name)?;
    let sql = render!(
        "UPDATE {table}\n   SET {number} = -1 - {number}\n WHERE {surrogate} IN (SELECT {surrogate} FROM dw_before)",
        table = recipe.table.sql(),
        number = number.sql(),
        surrogate = ident(surrogate),
    );
    may_be_unique(shape, number).then(|| Action::new(NAME, PURPOSE, sql))
}
