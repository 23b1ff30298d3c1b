//! The changes that a method is documented not to see, and that only a run in `mode: full` mends.

use std::collections::HashMap;

use super::recipe::{Method, Recipe};
use super::source::UNSETTLED_DAYS;
use crate::support::Db;

/// The source's rows at one time, by primary key.
#[derive(Default)]
pub struct Census(HashMap<String, Entry>);

#[derive(PartialEq)]
struct Entry {
    /// The transaction that wrote it.
    writer: String,
    /// The values that may decide its target key and its group.
    place: String,
    is_settled: bool,
}

impl Census {
    pub fn take(source: &Db, name: &str, recipe: &Recipe) -> Self {
        if recipe.method == Method::Full || recipe.replays() {
            return Self::default();
        }
        let key = recipe.primary_key().join(", ");
        let rows = source.rows(&format!(
            "select row({key}), xmin, row(site, code, team, day), day < current_date - {UNSETTLED_DAYS} from {name}.t"
        ));
        let entry = |row: &String| {
            let [key, writer, place, settled] = row.split('|').collect::<Vec<_>>().try_into().unwrap();
            (key.to_owned(), Entry { writer: writer.to_owned(), place: place.to_owned(), is_settled: settled == "t" })
        };
        Self(rows.iter().map(entry).collect())
    }

    pub fn differs_unseen_from(&self, earlier: &Self, recipe: &Recipe) -> bool {
        let sees_deletes = match recipe.method {
            Method::Window => recipe.replaces() && recipe.regroup().is_none(),
            Method::LogTable(_) => !recipe.source.lacks_primary_key || recipe.regroup().is_none(),
            _ => false,
        };
        let is_unseen = |key| match (earlier.0.get(key), self.0.get(key)) {
            (old, new) if old == new => false,
            (old, new) if recipe.method == Method::Window && old.iter().chain(&new).any(|row| row.is_settled) => true,
            (Some(_), None) => !sees_deletes,
            // Without a unique key, a row that moves is one that is deleted and another that is inserted.
            (Some(old), Some(new)) => recipe.source.lacks_primary_key && old.place != new.place && !sees_deletes,
            (None, _) => false,
        };
        earlier.0.keys().chain(self.0.keys()).any(is_unseen)
    }
}
