//! Finding each output's column in the target, and what that column's rows still lack.

use super::evolve::Evolution;
use super::field::{Field, Fill};
use super::found::Found;
use super::origin::Origin;
use super::roles;
use crate::error::{Error, Result};
use crate::model::layout::{KnownColumn, Layout, Role};
use crate::model::shape::{Column, Shape};
use crate::plan::output::Output;
use crate::spec::{Bookkeeping, Job, Rows, Strategy};

pub struct Placer<'a> {
    pub job: &'a Job,
    pub found: &'a Found,
    /// `None` unless an earlier run loaded this very table.
    pub layout: Option<&'a Layout>,
    /// The job has changed since its last run.
    pub edited: bool,
    pub origin: &'a Origin,
}

impl Placer<'_> {
    pub fn field(
        &self,
        output: &Output,
        outputs: &[Output],
        role: Role,
        known: Option<&KnownColumn>,
        evolution: &mut Evolution,
    ) -> Result<Field> {
        let given = &output.column;
        // A name that differs from another output's only by case is a column of its own.
        let is_own = |name: &String| *name == given.name || outputs.iter().all(|other| other.column.name != *name);
        let place = evolution.place(&given.name).filter(|at| is_own(&evolution.shape.columns[*at].name));
        let at = match place {
            Some(at) => at,
            None => {
                evolution.notes.push(format!("column `{}` was added", given.name));
                self.add(Column::new(&given.name, given.ty.clone()), evolution)?
            }
        };
        let held = evolution.shape.columns[at].ty.clone();
        let is_rewritten = self.mask((output, outputs), known, at, evolution)?;
        match known {
            _ if is_rewritten => {}
            Some(known) => evolution.retype(at, &known.ty, &given.ty)?,
            None if self.found.occupancy.is_shared && held.widens_to(&given.ty) => {
                evolution.retype(at, &held, &given.ty)?
            }
            None => {}
        }
        let column = evolution.shape.columns[at].clone();
        if column.generated {
            let computed = format!("`{}` is a generated column, so cannot be loaded", column.name);
            return Err(Error::invalid_job("target.table", computed).hint("Leave it out with `source.exclude`."));
        }
        let mut previous = None;
        if self.job.target.strategy == Strategy::Scd3 && role == Role::Tracked {
            let wanted = Column::new(roles::previous_name(&given.name, outputs)?, column.ty.clone());
            let exact = evolution.shape.columns.iter().position(|column| column.name == wanted.name);
            let at = exact.or_else(|| place.and(evolution.place(&wanted.name)));
            let at = at.map_or_else(|| self.add(wanted, evolution), Ok)?;
            previous = Some(evolution.shape.columns[at].clone());
        }
        let stored_as = match self.layout.filter(|_| self.found.rows > 0) {
            None => Some(role),
            // A file that lacks a column has not ended its history, which a fill would overwrite.
            Some(layout)
                if self.job.source.files.is_some()
                    && !self.edited
                    && place.is_some()
                    && layout.dropped.contains(&given.name) =>
            {
                Some(role)
            }
            Some(layout) => {
                // Only a carried column is filled from its twin. In any other, that would overwrite recorded history.
                let is_replaced = |known: &KnownColumn| {
                    layout.is_swapped(known, given, &self.origin.source)
                        && (role == Role::Carried || known.role != Some(role))
                };
                let stored_as =
                    known.filter(|known| place.is_some() && !is_replaced(known)).and_then(|known| known.role);
                // What was appended is each key's first state, and a difference from it the first change.
                let last = self.found.occupancy.last_spec.as_ref();
                let had_no_roles = last.is_some_and(|last| !last.calls_for(Bookkeeping::Key));
                stored_as.map(|was| if had_no_roles && role == Role::Tracked { role } else { was })
            }
        };
        let filled_by = known.and_then(|known| known.filled_by).filter(|_| self.found.rows > 0);
        let fill = self.fill(role, stored_as, filled_by);
        let filled_by = filled_by.filter(|_| fill != Fill::Due);
        Ok(Field { column, given: given.clone(), role, stored_as, fill, filled_by, previous })
    }

    /// Says whether the column at `at` has clear values that are to be masked.
    fn mask(
        &self,
        (output, outputs): (&Output, &[Output]),
        known: Option<&KnownColumn>,
        at: usize,
        evolution: &mut Evolution,
    ) -> Result<bool> {
        let (name, was_masked) = (&output.column.name, known.is_some_and(|known| known.mask.is_some()));
        let Some(copied) = output.source() else { return Ok(false) };
        if was_masked && !self.origin.masks.covers(copied) && self.found.rows > 0 {
            let mixed = format!("{} holds hashes in `{name}`, which `{copied}` would join unmasked", self.found.name);
            return Err(Error::invalid_job("source.mask", mixed).hint("Mask it too, or load it under another name."));
        }
        let stored = |at: usize| self.found.shape.as_ref()?.columns.get(at);
        if was_masked || !self.origin.masks.covers(copied) || stored(at).is_none() {
            return Ok(false);
        }
        let has_nothing_stored = self.layout.is_none() && self.found.rows == 0;
        if has_nothing_stored && evolution.shape.columns[at].ty.is("text") {
            return Ok(false);
        }
        let is_new = self.origin.newly_masked.iter().any(|new| new == copied);
        let was_clear = is_new && known.is_some_and(|known| !known.source_names.is_empty());
        let previous = roles::previous_name(name, outputs).ok().and_then(|previous| evolution.place(&previous));
        for (at, was) in [Some(at), previous].into_iter().filter_map(|at| at.zip(stored(at?))) {
            evolution.mask(at, was, !was_clear)?;
        }
        Ok(true)
    }

    fn fill(&self, role: Role, stored_as: Option<Role>, filled_by: Option<i64>) -> Fill {
        let reads_events = self.job.source.rows == Rows::Events;
        let is_unfinished = filled_by.is_some_and(|run_id| self.found.unfinished_fills.contains(&run_id));
        match (role, stored_as) {
            (Role::Key, _) => Fill::Done,
            (_, None) | (Role::Tracked, Some(Role::Carried | Role::Fixed)) => Fill::Due,
            // Remembered events still differ in a column that was overwritten.
            (Role::Tracked, Some(Role::Overwritten)) if reads_events => Fill::Due,
            (Role::Overwritten, _) => Fill::Done,
            _ if is_unfinished && !reads_events => Fill::Partial,
            _ => Fill::Done,
        }
    }

    /// A table that is taken over is used as it is.
    fn add(&self, column: Column, evolution: &mut Evolution) -> Result<usize> {
        if !self.found.occupancy.is_loaded {
            return Err(lacks(&evolution.shape, &column));
        }
        evolution.add(column);
        Ok(evolution.shape.columns.len() - 1)
    }
}

fn lacks(shape: &Shape, column: &Column) -> Error {
    Error::invalid_job("target.table", format!("{} has no column `{}`", shape.title(), column.name))
        .hint(format!("Add `{}` to it, or leave the column out with `source.exclude`.", column.definition()))
}
