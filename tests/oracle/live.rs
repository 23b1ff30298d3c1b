//! Judges a load's live rows.

use std::collections::BTreeSet;

use super::columns::{Column, Columns};
use super::expected::Expected;
use super::fault::{Verdict, require, same};
use super::recipe::{Existing, Projection, Recipe, Strategy};
use super::table::{Row, Standing, Table, by_key, show};

/// A successful load, as seen from outside.
pub struct Load<'a> {
    pub recipe: &'a Recipe,
    pub columns: &'a Columns,
    pub before: &'a Table,
    pub after: &'a Table,
    /// It may have loaded states that the source no longer has.
    pub replays: bool,
    /// It follows an edit or a schema change, and may have filled columns.
    pub reshapes: bool,
    /// It follows an edit of the key.
    pub rekeys: bool,
}

impl Load<'_> {
    pub fn has_live_rows_of(&self, expected: &Expected) -> Verdict {
        let determined = self.columns.determined(self.recipe);
        let key = self.recipe.key_columns();
        if key.is_empty() {
            let shown = |row| show(row, &determined);
            return same("wrong rows", self.after.rows().map(shown), expected.accepted.iter().map(shown));
        }
        let [before, after] = [self.before, self.after].map(|table| by_key(table.those(Standing::Live), &key));
        let [accepted, rejected] = [&expected.accepted, &expected.rejected].map(|rows| by_key(rows, &key));
        let appends = self.recipe.strategy == Strategy::Append;
        for key in BTreeSet::from_iter(before.keys().chain(after.keys()).chain(accepted.keys())) {
            let [old, new, wanted] = [&before, &after, &accepted].map(|rows| rows.get(key).map(|rows| rows[0]));
            require(after.get(key).is_none_or(|rows| rows.len() == 1), "a key is live twice", || key.clone())?;
            match wanted {
                Some(_) if new.is_none() => compare("a key is missing", new, wanted, &determined)?,
                Some(_) if appends && (old.is_some() || self.replays || self.rekeys) => {
                    self.keeps(old, new, &determined)?
                }
                Some(row) => {
                    // An event that has left the source lacks the columns that came later.
                    let known: Vec<_> = determined.iter().copied().filter(|column| row.contains_key(*column)).collect();
                    compare("wrong values", new, wanted, &known)?;
                }
                None if self.recipe.keeps_deleted_keys() || rejected.contains_key(key) => {
                    self.keeps(old, new, &determined)?
                }
                None => compare("a key is left over", new, None, &determined)?,
            }
        }
        Ok(())
    }

    /// For a key whose row the source's present state does not decide.
    fn keeps(&self, old: Option<&Row>, new: Option<&Row>, columns: &[Column]) -> Verdict {
        match () {
            () if self.replays || self.rekeys => Ok(()),
            () if self.reshapes => compare("a row was not kept", new, old, &self.recipe.key_columns()),
            () => compare("a row was not kept", new, old, columns),
        }
    }

    /// For a twin that has seen the same states: then carried, fixed and previous values agree too.
    pub fn agrees_with(&self, twin: &Table) -> Verdict {
        let mut columns = self.after.columns_shared_with(twin);
        columns.retain(|column| !column.starts_with("dw_") && !column.starts_with("own_") && *column != "team_key");
        // A column that the source has dropped lasts only until its row is replaced, and the twin replaces them all.
        let written = self.columns.written(self.recipe);
        columns.retain(|column| !self.recipe.replaces() || written.contains(column));
        let shown = |row| show(row, &columns);
        let [ours, theirs] = [self.after, twin].map(|table| table.those(Standing::Live).map(shown));
        same("live rows differ from the twin's", ours, theirs)?;
        // Midnight may fall between the two loads.
        if self.recipe.target.existing == Existing::WithDates {
            return Ok(());
        }
        same("past rows differ from the twin's", self.after.rows().map(shown), twin.rows().map(shown))
    }

    pub fn spares_members(&self) -> Verdict {
        let columns = self.before.columns_shared_with(self.after);
        let [old, new] = [self.before, self.after].map(|table| Vec::from_iter(table.those(Standing::Member)));
        if old.is_empty() {
            let wanted = usize::from(self.recipe.target.unknown_member);
            return require(new.len() == wanted, "wrong number of unknown members", || format!("{new:?}"));
        }
        let shown = |row| show(row, &columns);
        same("an unknown member changed", new.into_iter().map(shown), old.into_iter().map(shown))
    }

    pub fn leaks_nothing(&self) -> Verdict {
        let secret = self.columns.secret;
        let leaks = self.recipe.source.projection != Projection::All && self.after.columns().contains(&secret);
        require(!leaks, "an excluded column was loaded", || secret.to_owned())
    }
}

fn compare(kind: &str, found: Option<&Row>, wanted: Option<&Row>, columns: &[Column]) -> Verdict {
    let is_equal =
        |(found, wanted): (&Row, &Row)| columns.iter().all(|column| found.get(*column) == wanted.get(*column));
    if found.zip(wanted).is_some_and(is_equal) {
        return Ok(());
    }
    same(kind, found.map(|row| show(row, columns)), wanted.map(|row| show(row, columns)))
}
