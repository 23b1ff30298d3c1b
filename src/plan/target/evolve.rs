//! Following the source's columns as they are added, dropped, renamed and widened.

use itertools::Itertools;

use super::rewrite::Rewrite;
use crate::error::{Code, Error, Result};
use crate::model::layout::{KnownColumn, Layout, SourceId};
use crate::model::mask::Spelling;
use crate::model::shape::{Column, Shape};
use crate::plan::output::Output;
use crate::sql::{ColumnType, find_name, ident};

/// The target's columns as they will be, and how they get there.
pub struct Evolution {
    pub shape: Shape,
    /// For each of the shape's columns, its value in the table as it is now.
    pub values_now: Vec<String>,
    /// What follows `ALTER TABLE name`.
    pub alterations: Vec<String>,
    /// The old and new names of loaded columns, in the order of those alterations.
    pub renames: Vec<(String, String)>,
    pub rewrites: Vec<Rewrite>,
    /// Each change of the source, in words.
    pub notes: Vec<String>,
}

impl Evolution {
    pub fn of(shape: &Shape) -> Self {
        let values_now = shape.columns.iter().map(Column::sql).collect();
        let (alterations, renames, rewrites, notes) = Default::default();
        Self { shape: shape.clone(), values_now, alterations, renames, rewrites, notes }
    }

    pub fn place(&self, name: &str) -> Option<usize> {
        let found = find_name(name, &self.shape.columns, |column| &column.name)?;
        self.shape.columns.iter().position(|column| column.name == found.name)
    }

    /// The column that had this name before the renames.
    pub fn column_once_named(&self, name: &str) -> Option<&Column> {
        let now = self.renames.iter().fold(name, |name, (old, new)| if old == name { new } else { name });
        self.place(now).map(|at| &self.shape.columns[at])
    }

    pub fn add(&mut self, column: Column) {
        let constraint = if column.not_null { " NOT NULL DEFAULT false" } else { "" };
        self.alterations.push(format!("ADD COLUMN {}{constraint}", column.definition()));
        self.values_now.push(if column.not_null { "false".to_owned() } else { format!("NULL::{}", column.ty) });
        self.shape.columns.push(column);
    }

    /// Gives the rows that the table has the constant `value`, which PostgreSQL keeps once for all of them.
    pub fn add_with(&mut self, column: Column, value: &str) {
        let constraint = if column.not_null { " NOT NULL" } else { "" };
        self.alterations.push(format!("ADD COLUMN {}{constraint} DEFAULT {value}", column.definition()));
        self.alterations.push(format!("ALTER COLUMN {} DROP DEFAULT", column.sql()));
        self.values_now.push(format!("{value}::{}", column.ty));
        self.shape.columns.push(column);
    }

    /// Gives each row `value` in the column at `at`.
    pub fn rewrite(&mut self, at: usize, value: &str) {
        let column = &self.shape.columns[at];
        self.alterations.push(format!("ALTER COLUMN {} TYPE {} USING {value}", column.sql(), column.ty));
    }

    /// Has the column at `at`, which the table has as `was`, hold the hashes of its values.
    pub fn mask(&mut self, at: usize, was: &Column, may_hold_hashes: bool) -> Result<()> {
        if Spelling::of(was).is_none() {
            let unfit = format!("{} holds `{}` as {}, which cannot be masked", self.shape.title(), was.name, was.ty);
            return Err(Error::invalid_job("source.mask", unfit).hint("Alter the column to text first."));
        }
        let column = &mut self.shape.columns[at];
        if !column.ty.is("text") {
            self.alterations.push(format!("ALTER COLUMN {} TYPE text", column.sql()));
            column.ty = column.ty.as_text();
        }
        let rewrite = Rewrite { was: was.clone(), now: column.clone(), may_hold_hashes };
        self.values_now[at] = rewrite.masked(&format!("{}::text", self.values_now[at]));
        self.rewrites.push(rewrite);
        Ok(())
    }

    /// Lets rows be added without the column at `at`.
    pub fn allow_null(&mut self, at: usize) {
        let column = &mut self.shape.columns[at];
        if column.not_null && !column.has_default {
            self.alterations.push(format!("ALTER COLUMN {} DROP NOT NULL", column.sql()));
            column.not_null = false;
        }
    }

    /// Gives the rows that have none `value` in the column at `at`.
    pub fn forbid_null(&mut self, at: usize, value: &str) {
        let column = self.shape.columns[at].clone();
        if !column.not_null {
            self.rewrite(at, &format!("coalesce({}, {value}::{})", column.sql(), column.ty));
            self.alterations.push(format!("ALTER COLUMN {} SET NOT NULL", column.sql()));
            self.values_now[at] = format!("coalesce({}, {value}::{})", self.values_now[at], column.ty);
            self.shape.columns[at].not_null = true;
        }
    }

    /// Applies renames, and gives for each output the column that it was at the last run.
    pub fn follow<'a>(
        &mut self,
        layout: &'a Layout,
        outputs: &[Output],
        key: &[usize],
        source: &SourceId,
    ) -> Result<Vec<Option<&'a KnownColumn>>> {
        // A key goes by its name. Following a swap for a twin would leave old versions with the twin's NULLs.
        let is_key = |name: &String| {
            let was_key = layout.key.iter().flatten().any(|was| was.to_lowercase() == name.to_lowercase());
            was_key && key.iter().any(|at| outputs[*at].column.name == *name)
        };
        let by_number = |output: &Output| {
            let number = output.column.number.filter(|_| layout.source == *source && !is_key(&output.column.name))?;
            let is_same = |known: &&KnownColumn| known.number == Some(number) && !is_key(&known.name);
            layout.column(&output.column.name).filter(is_same).or_else(|| layout.columns.iter().find(is_same))
        };
        let mut known = outputs.iter().map(by_number).collect_vec();
        for at in 0..outputs.len() {
            let namesake = layout.column(&outputs[at].column.name).filter(|namesake| !known.contains(&Some(namesake)));
            known[at] = known[at].or(namesake);
        }
        let renames =
            known.iter().zip(outputs).filter_map(|(known, output)| Some((&(*known)?.name, &output.column.name)));
        let renames = renames.filter(|(old, new)| old != new).collect_vec();
        let with_previous = renames.iter().flat_map(|(old, new)| {
            [((*old).clone(), (*new).clone(), true), (format!("previous_{old}"), format!("previous_{new}"), false)]
        });
        let moves =
            with_previous.filter_map(|(old, new, of_field)| Some((self.place(&old)?, new, of_field))).collect_vec();
        // Names may have been swapped, so one that is wanted is first moved out of the way.
        for (at, _, of_field) in &moves {
            if moves.iter().any(|(other, new, _)| other != at && *new == self.shape.columns[*at].name) {
                self.rename(*at, &format!("dw_renamed_{at}"), *of_field);
            }
        }
        for (at, new, of_field) in moves {
            let old = self.values_now[at].trim_matches('"').to_owned();
            if self.shape.columns.iter().enumerate().any(|(other, column)| other != at && column.name == new) {
                let taken = format!("column `{old}` was renamed to `{new}`, which {} has already", self.shape.title());
                return Err(Error::new(Code::SchemaChange, taken).hint(format!("Rename or drop the target's `{new}`.")));
            }
            if self.shape.columns[at].name != new {
                self.notes.extend(of_field.then(|| format!("column `{old}` was renamed to `{new}`")));
                self.rename(at, &new, of_field);
            }
        }
        Ok(known)
    }

    fn rename(&mut self, at: usize, new: &str, of_field: bool) {
        let column = &mut self.shape.columns[at];
        self.alterations.push(format!("RENAME COLUMN {} TO {}", column.sql(), ident(new)));
        self.renames.extend(of_field.then(|| (column.name.clone(), new.to_owned())));
        column.name = new.to_owned();
    }

    /// Follows the column at `at`, whose values were of type `was`, to the type that they have now.
    pub fn retype(&mut self, at: usize, was: &ColumnType, now: &ColumnType) -> Result<()> {
        let Column { name, ty, .. } = self.shape.columns[at].clone();
        let is_widened = was.widens_to(now);
        if was == now
            || was.as_amount() == *now
            || ty == *now
            || !is_widened && (now.widens_to(&ty) || now.widens_to(was))
        {
            return Ok(());
        }
        if !is_widened {
            return Err(Error::new(Code::SchemaChange, format!("column `{name}` changed from {was} to {now}")).hint(
                format!(
                    "Alter the column of {} to {now} yourself, or cast it back in a `derive` step.",
                    self.shape.title()
                ),
            ));
        }
        self.notes.push(format!("column `{name}` was widened from {was} to {now}"));
        for at in [Some(at), self.place(&format!("previous_{name}"))] {
            if let Some(at) = at.filter(|at| self.shape.columns[*at].ty.widens_to(now)) {
                let column = &mut self.shape.columns[at];
                self.alterations.push(format!("ALTER COLUMN {} TYPE {now}", column.sql()));
                self.values_now[at] = format!("{}::{now}", self.values_now[at]);
                column.ty = now.clone();
            }
        }
        Ok(())
    }
}
