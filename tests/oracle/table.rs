//! A target's rows at one time.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;
use serde_json::{Map, Value};

use crate::support::{Bookkeeping, Db};

pub type Row = Map<String, Value>;

/// Some of a row's values, in a form to compare and to show.
pub fn show(row: &Row, columns: &[impl AsRef<str>]) -> String {
    let cell = |column: &str| row.get(column).map_or(format!("no {column}"), |value| format!("{column}={value}"));
    columns.iter().map(|column| cell(column.as_ref())).join(" ")
}

pub fn by_key<'a>(rows: impl IntoIterator<Item = &'a Row>, key: &[&str]) -> BTreeMap<String, Vec<&'a Row>> {
    rows.into_iter().into_group_map_by(|row| show(row, key)).into_iter().collect()
}

pub fn fetch(db: &Db, query: &str) -> sqlx::Result<Vec<Row>> {
    let rows = db.try_rows(&format!("select to_json(found) from ({query}) as found"))?;
    Ok(rows.iter().map(|row| serde_json::from_str(row).unwrap()).collect())
}

#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    Live,
    /// A key's last row, marked as deleted.
    Marked,
    Closed,
    /// An unknown member, with a negative surrogate key.
    Member,
}

#[derive(Clone, Default)]
pub struct Table(Vec<(Row, Standing)>);

impl Table {
    /// The rows of the target's slice, and the unknown member. Empty if the table does not exist.
    pub fn read(warehouse: &Db, target: &Value) -> Self {
        const UNDEFINED_TABLE: &str = "42P01";
        let mut rows = match fetch(warehouse, &format!("table {}", target["table"].as_str().unwrap())) {
            Err(sqlx::Error::Database(error)) if error.code().as_deref() == Some(UNDEFINED_TABLE) => Vec::new(),
            rows => rows.unwrap(),
        };
        rows.retain(|row| row.get("shard").is_none_or(|shard| shard.is_null() || *shard == target["slice"]["shard"]));
        // The table may have yet to gain the columns of a new strategy.
        let column =
            |role| Bookkeeping(target).column(role).filter(|name| rows.iter().any(|row| row.contains_key(name)));
        let [surrogate, flag, end, version, mark] = ["key", "current", "valid_to", "version", "deleted"].map(column);
        let key: Vec<_> = target["key"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
        let last_versions: HashMap<_, _> = match (&flag, &end, &version) {
            (None, None, Some(version)) => {
                rows.iter().map(|row| (show(row, &key), row[version].as_i64())).into_grouping_map().max()
            }
            _ => HashMap::new(),
        };
        let is_open = |end: &str| target["open_end"].as_str().is_some_and(|open_end| end.starts_with(open_end));
        let is_current = |row: &Row| match (&flag, &end, &version) {
            (Some(flag), ..) => row[flag] == true,
            (_, Some(end), _) => row[end].as_str().is_none_or(is_open),
            (.., Some(version)) => row[version].as_i64() == last_versions[&show(row, &key)],
            _ => true,
        };
        let standing = |row: &Row| match () {
            () if surrogate.as_ref().is_some_and(|key| row[key].as_i64().is_some_and(|key| key < 0)) => {
                Standing::Member
            }
            () if !is_current(row) => Standing::Closed,
            () if mark.as_ref().is_some_and(|mark| row[mark] == true) => Standing::Marked,
            () => Standing::Live,
        };
        let standings: Vec<_> = rows.iter().map(standing).collect();
        Self(rows.into_iter().zip(standings).collect())
    }

    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.0.iter().map(|(row, _)| row)
    }

    pub fn those(&self, wanted: Standing) -> impl Iterator<Item = &Row> {
        self.0.iter().filter(move |(_, standing)| *standing == wanted).map(|(row, _)| row)
    }

    /// All rows but the members.
    pub fn versions(&self) -> impl Iterator<Item = &Row> {
        self.0.iter().filter(|(_, standing)| *standing != Standing::Member).map(|(row, _)| row)
    }

    pub fn without_members(&self) -> Self {
        Self(self.0.iter().filter(|(_, standing)| *standing != Standing::Member).cloned().collect())
    }

    /// Keeps the rows that `change` says stay.
    pub fn retain(&mut self, change: impl Fn(&mut Row) -> bool) {
        self.0.retain_mut(|(row, _)| change(row));
    }

    /// None if it has no rows.
    pub fn columns(&self) -> Vec<&str> {
        self.rows().take(1).flat_map(|row| row.keys().map(String::as_str)).collect()
    }

    /// Its columns, less those that the other is known to lack.
    pub fn columns_shared_with(&self, other: &Self) -> Vec<&str> {
        let (ours, theirs) = (self.columns(), other.columns());
        ours.into_iter().filter(|column| theirs.is_empty() || theirs.contains(column)).collect()
    }
}
