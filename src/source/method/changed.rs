//! From a condition that finds changed rows to a read of their units, for `watermark` and `window`.

use itertools::Itertools;

use super::context::ReadContext;
use super::extraction::Selection;
use crate::model::batch::NOT_DUE;
use crate::model::shape::Column;
use crate::model::unit::{Pending, UnitKind};
use crate::source::select::{Branch, Select};
use crate::source::wanted::Wanted;
use crate::sql::{Predicate, all, any, render, wrapped};

pub struct Changed<'a> {
    /// Names the rows, in a statement's comment.
    pub purpose: String,
    /// The watermark's or the window's.
    pub column: &'a Column,
    pub condition: Predicate,
    /// Which rows may be loaded yet.
    pub due: Predicate,
}

impl Changed<'_> {
    /// The units of the changed rows, and the pending ones.
    pub fn read(self, context: &ReadContext) -> Selection {
        let (scan, kind, purpose) = (context.scan, context.scan.request.unit.kind, &self.purpose);
        let changed = any![&self.condition, self.is_pending(context)];
        let wanted = Wanted::new(scan, &scan.by).within(self.due.clone());
        let mut select;
        match kind {
            UnitKind::Group => {
                select = Select::new(format!("the groups of {purpose}"));
                let wanted = wanted.among(self.due).rows_where(&changed).in_any_spelling();
                wanted.and_given().add_to(&mut select, &Predicate::TRUE);
            }
            UnitKind::Key => {
                select = Select::new(format!("the keys of {purpose}"));
                wanted.rows_where(&changed).and_given().add_to(&mut select, &Predicate::TRUE);
                hold_back(context, &mut select.branches, &self.due);
            }
            UnitKind::Row | UnitKind::ComputedKey | UnitKind::Window => {
                select = Select::of(purpose, Branch::marked_rows(scan, changed.clone()));
                // A value of the window's column names no key that could be gone.
                let wanted = if kind == UnitKind::Window { wanted.reporting_missing(false) } else { wanted };
                wanted.and_given().add_to(&mut select, &changed.is_not_true());
                hold_back(context, &mut select.branches[1..], &self.due);
            }
        }
        let changes = scan.takes_further_units().then(|| {
            let branch = Branch { gone: scan.has_lapsed(), ..Branch::new(scan, scan.from.clone(), changed) };
            Select::of(format!("which unit each of {purpose} is in"), branch)
        });
        Selection { changes, ..Selection::units(scan, select) }
    }

    /// That a row is at a pending position. An outline leaves those out, since its plan would quote them.
    fn is_pending(&self, context: &ReadContext) -> Option<String> {
        let (scan, request) = (context.scan, context.scan.request);
        let constant = |pending: &Pending| match pending {
            Pending::Position(value) => Some(scan.syntax.constant(Some(value), self.column)),
            Pending::Unit(_) => None,
        };
        let values = request.pending.iter().filter_map(constant).collect_vec();
        (context.runs && request.unit.kind != UnitKind::Window && !values.is_empty())
            .then(|| render!("{column} IN ({values})", column = scan.of(self.column), values = wrapped(values)))
    }
}

/// Marks the rows that are not `due`, so that they are not loaded and their keys are not deleted either.
pub fn hold_back(context: &ReadContext, branches: &mut [Branch], due: &Predicate) {
    if *due == Predicate::TRUE {
        return;
    }
    for branch in branches {
        // A row that is gone holds no key, whichever window it is in. An event that ends its key must wait.
        let passes = any![due, all![!context.scan.has_events(), &branch.gone]];
        branch.verdict = Some(render!("CASE WHEN {passes}\n     THEN NULL ELSE '{NOT_DUE}' END", passes, NOT_DUE));
    }
}
