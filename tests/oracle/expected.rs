//! What the plain statement says that a target should hold.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::people::Erasure;
use super::recipe::Recipe;
use super::table::{Row, show};

#[derive(Default)]
pub struct Expected {
    pub accepted: Vec<Row>,
    pub rejected: Vec<Row>,
}

impl Expected {
    pub fn from_plain(rows: Vec<Row>) -> Self {
        let (rejected, accepted) = rows.into_iter().partition(|row| row["rejected"] == true);
        Self { accepted, rejected }
    }

    pub fn erase(&mut self, erasure: &Erasure) {
        [&mut self.accepted, &mut self.rejected].into_iter().for_each(|rows| rows.retain_mut(|row| erasure.apply(row)));
    }

    /// The codes with which a run that reads these rows may fail. If there are none, it must succeed.
    pub fn failures(&self, recipe: &Recipe) -> Vec<&'static str> {
        let key = recipe.key_columns();
        let has_null = self.accepted.iter().any(|row| key.iter().any(|column| row[*column].is_null()));
        let is_unique =
            recipe.is_events() || key.is_empty() || self.accepted.iter().map(|row| show(row, &key)).all_unique();
        [has_null.then_some("null_key"), (!is_unique).then_some("duplicate_key")].into_iter().flatten().collect()
    }
}

/// Every event that a job has read, as it last read it, by key and time.
#[derive(Default)]
pub struct Events(BTreeMap<(String, String), Row>);

impl Events {
    /// Takes in the source's events, and gives the keys' last states.
    pub fn remember(&mut self, read: Expected, recipe: &Recipe) -> Expected {
        let key = recipe.key_columns();
        self.0.extend(read.accepted.into_iter().map(|event| ((show(&event, &key), show(&event, &["at"])), event)));
        let last: BTreeMap<_, _> = self.0.iter().map(|((key, _), event)| (key, event)).collect();
        Expected {
            accepted: last.into_values().filter(|event| event["ends"] != true).cloned().collect(),
            rejected: vec![],
        }
    }

    pub fn erase(&mut self, erasure: &Erasure) {
        self.0.retain(|_, event| erasure.apply(event));
    }

    pub fn all(&self) -> impl Iterator<Item = &Row> {
        self.0.values()
    }
}
