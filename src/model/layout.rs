//! The columns that a job last loaded, by which the next run tells what changed. Stored as JSON.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::shape::{Column, Shape};
use crate::spec::{Job, Target};
use crate::sql::{ColumnType, find_name};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    /// The source table that the columns' numbers belong to.
    pub source_id: String,
    /// The target holds several versions of a key.
    pub versioned: bool,
    pub columns: Vec<KnownColumn>,
    /// Columns that the source once had, which the job may go on naming.
    pub dropped: Vec<String>,
    /// The number of the column that each name in `source.exclude` meant, so that a rename lets none in.
    pub excluded: BTreeMap<String, i16>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KnownColumn {
    pub name: String,
    pub ty: ColumnType,
    /// The number of the source column that it copies.
    pub number: Option<i16>,
    /// Every name that that column has had. The job may go on using any of them.
    pub source_names: Vec<String>,
    /// The job whose surrogate keys it holds.
    pub keys_of: Option<String>,
    /// Whether the target's current rows hold its latest values, so that a difference is a change.
    pub compared: bool,
    /// Added to the target, but not yet filled by a read of everything.
    pub fill_owed: bool,
    /// The run that last filled it.
    #[serde(default)]
    pub filled_by: Option<i64>,
    #[serde(default)]
    pub overwritten: bool,
}

impl Layout {
    pub fn column(&self, name: &str) -> Option<&KnownColumn> {
        self.columns.iter().find(|column| column.name == name)
    }

    fn once_named(&self, name: &str) -> Option<&KnownColumn> {
        self.columns.iter().find(|column| find_name(name, &column.source_names, |name| name).is_some())
    }

    /// What the column that the source once called `name` is called in the target.
    pub fn successor(&self, name: &str) -> Option<String> {
        self.once_named(name).map(|column| column.name.clone())
    }

    pub fn owes_fill(&self) -> bool {
        self.columns.iter().any(|column| column.fill_owed)
    }

    pub fn filled(mut self, run_id: i64) -> Self {
        for column in self.columns.iter_mut().filter(|column| column.fill_owed) {
            (column.fill_owed, column.filled_by) = (false, Some(run_id));
        }
        self
    }

    /// `job` as it would be written for the source of today: renamed columns by their new names, dropped ones unread.
    pub fn follow_source(&self, job: &Job, source: &Shape) -> Job {
        let mut job = job.clone();
        let Job { source: read, extract, .. } = &mut job;
        let names = read.columns.iter_mut().flatten().chain(&mut extract.regroup).chain(&mut extract.column);
        self.rename(names, &source.storage.id, &source.columns);
        let renamed = self.still_excluded(&read.exclude, source);
        read.exclude.extend(
            source
                .columns
                .iter()
                .filter(|column| renamed.values().any(|number| column.number == Some(*number)))
                .map(|column| column.name.clone()),
        );
        let is_there = |name: &str| find_name(name, &source.columns, |column| &column.name).is_some();
        let was_there =
            |name: &str| self.once_named(name).is_some() || find_name(name, &self.dropped, |name| name).is_some();
        read.columns.iter_mut().for_each(|names| names.retain(|name| is_there(name) || !was_there(name)));
        job
    }

    fn still_excluded(&self, names: &[String], source: &Shape) -> BTreeMap<String, i16> {
        let known =
            self.excluded.iter().filter(|(name, _)| names.contains(name) && self.source_id == source.storage.id);
        known.map(|(name, number)| (name.clone(), *number)).collect()
    }

    /// What `excluded` becomes after a read of `source`.
    pub fn exclusions(earlier: Option<&Self>, names: &[String], source: &Shape) -> BTreeMap<String, i16> {
        let number =
            |name: &String| Some((name.clone(), find_name(name, &source.columns, |column| &column.name)?.number?));
        names
            .iter()
            .filter_map(number)
            .chain(earlier.into_iter().flat_map(|layout| layout.still_excluded(names, source)))
            .collect()
    }

    /// As `follow_source`, for the names in `target`, which are those of `outputs`.
    pub fn follow_outputs(&self, target: &mut Target, source_id: &str, outputs: &[Column]) {
        let lists = [&mut target.key, &mut target.overwrite, &mut target.fixed].into_iter().chain(&mut target.track);
        let partition = target.partition.as_mut().map(|partition| &mut partition.column);
        let singles = target.effective.iter_mut().chain(partition).chain(&mut target.distribute_by);
        self.rename(lists.flatten().chain(singles), source_id, outputs);
        if let Some(member) = &mut target.unknown_member {
            let mut names: Vec<String> = member.keys().cloned().collect();
            self.rename(names.iter_mut(), source_id, outputs);
            *member = names.into_iter().zip(std::mem::take(member).into_values()).collect();
        }
    }

    fn rename<'a>(&self, names: impl Iterator<Item = &'a mut String>, source_id: &str, columns: &[Column]) {
        for name in names.filter(|name| find_name(name, columns, |column| &column.name).is_none()) {
            let number = self.once_named(name).and_then(|known| known.number).filter(|_| self.source_id == source_id);
            if let Some(column) = columns.iter().find(|column| number.is_some() && column.number == number) {
                name.clone_from(&column.name);
            }
        }
    }
}
