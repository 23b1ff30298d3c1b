//! The columns that a job last loaded, by which the next run tells what changed. Stored as JSON.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::mask::Spelling;
use super::shape::{Column, Shape};
use crate::spec::{Job, Step, Target};
use crate::sql::{ColumnType, TableName, Zone, find_name};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    pub source: SourceId,
    /// The target holds several versions of a key.
    pub versioned: bool,
    /// The business key that the target's rows and indexes go by, if that is known.
    pub key: Option<Vec<String>>,
    /// After a revert of the run that filled a new key: the key before. It finds the rows that got no new one.
    #[serde(default)]
    pub former_key: Vec<String>,
    /// A key before the last edit of it, under `on_delete: ignore`. Rows that were gone by then have no other.
    #[serde(default)]
    pub unsettled_key: Vec<String>,
    pub columns: Vec<KnownColumn>,
    /// Columns that the source once had, which the job may go on naming.
    pub dropped: Vec<String>,
    pub excluded: Vec<Exclusion>,
    /// The source's columns that are masked, or were while the target got its rows.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub masks: Vec<Exclusion>,
    /// The fingerprint of the key that they were hashed under.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mask_key: Option<String>,
    /// For a job that reads events: how the remembered ones got their keys and dates.
    pub dating: Option<Dating>,
}

/// One table on one server. Column numbers mean nothing outside it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SourceId {
    pub server: String,
    pub table: String,
}

impl SourceId {
    pub fn of(source: &Shape) -> Self {
        Self { server: source.server.clone(), table: source.storage.id.clone() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KnownColumn {
    pub name: String,
    pub ty: ColumnType,
    /// The number of the source column that it copies.
    pub number: Option<i16>,
    /// Every name that that column has had, the latest last. The job may go on using any of them.
    pub source_names: Vec<String>,
    /// The job whose surrogate keys it holds.
    pub keys_of: Option<String>,
    /// Its role in the last read of everything. It has none until such a read has filled it.
    pub role: Option<Role>,
    /// The run that last filled it.
    pub filled_by: Option<i64>,
    /// The target holds the hashes of the source's values, spelt so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mask: Option<Spelling>,
}

impl KnownColumn {
    /// Whether the job's steps leave it as the source has it.
    pub fn is_copy(&self, job: &Job) -> bool {
        let last = self.source_names.last().and_then(|name| job.carried(0, name));
        last.is_some_and(|last| last.to_lowercase() == self.name.to_lowercase())
    }
}

/// What a change in a column means.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Key,
    Tracked,
    Overwritten,
    Fixed,
    Carried,
}

/// The column that a name in `source.exclude` or `source.mask` means, which stays out or masked under any other name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exclusion {
    pub given: String,
    /// As it was called at the last run.
    pub name: String,
    pub number: Option<i16>,
    /// The source lacked it at the last run.
    #[serde(default)]
    pub is_absent: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dating {
    pub effective: String,
    pub timezone: Zone,
    pub transform: Vec<Step>,
    /// The job's `source.table`, or its `source.query`.
    pub table: Option<TableName>,
    pub query: Option<String>,
}

impl Dating {
    pub fn of(job: &Job, effective: String) -> Self {
        let (table, query) = (job.source.table.clone(), job.source.query.clone());
        Self { effective, timezone: job.extract.zone(), transform: job.transform.clone(), table, query }
    }
}

impl Layout {
    pub fn column(&self, name: &str) -> Option<&KnownColumn> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// Whether `now` has the name of `was`, but copies another column of the same table.
    pub fn is_swapped(&self, was: &KnownColumn, now: &Column, source: &SourceId) -> bool {
        self.source == *source && was.number.zip(now.number).is_some_and(|(was, now)| was != now)
    }

    fn once_named(&self, name: &str) -> Option<&KnownColumn> {
        self.columns.iter().find(|column| find_name(name, &column.source_names, |name| name).is_some())
    }

    /// What the column that the source once called `name` is called in the target.
    pub fn successor(&self, name: &str) -> Option<String> {
        self.once_named(name).map(|column| column.name.clone())
    }

    /// `job` as it would be written for the source of today: renamed columns by their new names, dropped ones unread.
    pub fn follow_source(&self, job: &Job, source: &Shape) -> Job {
        let mut job = job.clone();
        let Job { source: read, extract, .. } = &mut job;
        let names = read.columns.iter_mut().flatten().chain(&mut extract.regroup).chain(&mut extract.column);
        self.rename(names, source, &source.columns, |known| known.source_names.last());
        let excluded = Self::exclusions(Some(self), &read.exclude, source);
        read.exclude.extend(excluded.into_iter().map(|exclusion| exclusion.name));
        let is_there = |name: &str| find_name(name, &source.columns, |column| &column.name).is_some();
        let was_there =
            |name: &str| self.once_named(name).is_some() || find_name(name, &self.dropped, |name| name).is_some();
        read.columns.iter_mut().for_each(|names| names.retain(|name| is_there(name) || !was_there(name)));
        job
    }

    /// The columns of `source` that `names` mean now, or have meant before.
    pub fn exclusions(earlier: Option<&Self>, names: &[String], source: &Shape) -> Vec<Exclusion> {
        Self::trace(earlier, |layout| &layout.excluded, names, source)
    }

    /// The same for the names in `source.mask`.
    pub fn masks(earlier: Option<&Self>, names: &[String], source: &Shape) -> Vec<Exclusion> {
        Self::trace(earlier, |layout| &layout.masks, names, source)
    }

    /// The places in the key of its masked columns, each with the fingerprint that it was hashed under.
    pub fn masked_key(&self) -> Vec<(usize, Option<&str>)> {
        let is_masked = |name: &String| self.mask(name).is_some();
        self.key.iter().flatten().positions(is_masked).map(|place| (place, self.mask_key.as_deref())).collect()
    }

    /// How the values of the target's column were spelt to be hashed. `None` if it is not masked.
    pub fn mask(&self, name: &str) -> Option<Spelling> {
        find_name(name, &self.columns, |known| &known.name)?.mask
    }

    fn trace(
        earlier: Option<&Self>,
        past: fn(&Self) -> &[Exclusion],
        names: &[String],
        source: &Shape,
    ) -> Vec<Exclusion> {
        let named = |name: &str| find_name(name, &source.columns, |column| &column.name);
        let mut found = names.iter().filter_map(|given| Some((given, named(given)?))).collect_vec();
        let mut absent = Vec::new();
        if let Some(layout) = earlier {
            for was in past(layout).iter().filter(|was| names.contains(&was.given)) {
                match layout.numbered(was.number, source, &source.columns).or_else(|| named(&was.name)) {
                    Some(column) => found.push((&was.given, column)),
                    // A table that is being rebuilt may lack it for a while.
                    None => absent.push(Exclusion { number: None, is_absent: true, ..was.clone() }),
                }
            }
        }
        let exclusion = |(given, column): (&String, &Column)| Exclusion {
            given: given.clone(),
            name: column.name.clone(),
            number: column.number,
            is_absent: false,
        };
        found.into_iter().unique_by(|(given, column)| (*given, &column.name)).map(exclusion).chain(absent).collect()
    }

    /// An excluded column that has gone since the last run, and one of the `loaded` that has come. Where columns have no
    /// numbers, they may be one.
    pub fn renamed_exclusion<'a>(&self, now: &'a [Exclusion], loaded: &[&'a str]) -> Option<(&'a str, &'a str)> {
        let was_there = |name: &String| self.excluded.iter().any(|was| was.name == *name && !was.is_absent);
        let gone = now.iter().find(|exclusion| exclusion.is_absent && was_there(&exclusion.name))?;
        Some((&gone.name, loaded.iter().find(|name| self.once_named(name).is_none())?))
    }

    /// As `follow_source`, for the names in `target`, which are those of `outputs`.
    pub fn follow_outputs(&self, target: &mut Target, source: &Shape, outputs: &[Column]) {
        let lists = [&mut target.key, &mut target.overwrite, &mut target.fixed].into_iter().chain(&mut target.track);
        let partition = target.partition.as_mut().map(|partition| &mut partition.column);
        let singles = target.effective.iter_mut().chain(partition).chain(&mut target.distribute_by);
        self.rename(lists.flatten().chain(singles), source, outputs, |known| Some(&known.name));
        if let Some(member) = &mut target.unknown_member {
            let mut names: Vec<String> = member.keys().cloned().collect();
            self.rename(names.iter_mut(), source, outputs, |known| Some(&known.name));
            *member = names.into_iter().zip(std::mem::take(member).into_values()).collect();
        }
    }

    /// Where numbers tell nothing, as in a table that was rebuilt or moved, a column goes by its `last_name`.
    fn rename<'a>(
        &self,
        names: impl Iterator<Item = &'a mut String>,
        source: &Shape,
        columns: &[Column],
        last_name: fn(&KnownColumn) -> Option<&String>,
    ) {
        let named = |name: &str| find_name(name, columns, |column| &column.name);
        for name in names.filter(|name| named(name).is_none()) {
            let Some(known) = self.once_named(name) else { continue };
            if let Some(column) = self.numbered(known.number, source, columns).or_else(|| named(last_name(known)?)) {
                name.clone_from(&column.name);
            }
        }
    }

    fn numbered<'c>(&self, number: Option<i16>, source: &Shape, columns: &'c [Column]) -> Option<&'c Column> {
        let number = number.filter(|_| self.source == SourceId::of(source))?;
        columns.iter().find(|column| column.number == Some(number))
    }
}
