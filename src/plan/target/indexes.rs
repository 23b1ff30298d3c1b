//! A target's indexes: those that loads rely on, and those that the job lists.

use itertools::Itertools;
use sha2::{Digest, Sha256};

use super::table::Table;
use crate::error::Result;
use crate::model::shape::{Column, IndexShape, Kind, Shape};
use crate::plan::action::Action;
use crate::plan::columns::{Values, names, none_null};
use crate::spec::Bookkeeping::{Current, Key, ValidTo, Version};
use crate::spec::Index;
use crate::sql::{Axis, Predicate, TableName, all, derived_name, fragment, ident, render};

/// Whether a table that siltline creates gets one.
pub fn has_primary_key(table: &Table) -> bool {
    table.book(Key).is_some() && table.spec.distribution_column().is_none() && table.shape.kind != Kind::Partitioned
}

/// For a table that siltline has created.
pub fn own(table: &Table) -> Vec<Action> {
    on_surrogate(table, false).into_iter().chain(on_key(table)).collect()
}

/// `is_keyed` says that the table may have a primary key already.
pub(super) fn on_surrogate(table: &Table, is_keyed: bool) -> Option<Action> {
    table.book(Key).map(|key| {
        let sql = match has_primary_key(table) && !is_keyed {
            true => format!("ALTER TABLE {} ADD PRIMARY KEY ({})", table.whole, key.sql()),
            false => format!("CREATE INDEX ON {} ({})", table.whole, key.sql()),
        };
        Action::index("index_surrogate_key", "Index the surrogate key.", sql)
    })
}

/// What tells a key's rows apart in its index.
fn discriminator(table: &Table) -> Option<&Column> {
    table.book(ValidTo).or(table.book(Version).filter(|_| table.book(Current).is_none()))
}

pub fn on_key(table: &Table) -> Vec<Action> {
    if table.key.is_empty() {
        return Vec::new();
    }
    let columns = names(table.slice_columns().chain(&table.key).chain(discriminator(table)));
    let plain = format!("CREATE INDEX ON {} ({columns})", table.whole);
    let purpose = "Index the business key, allowing each one current row.";
    // A unique index would have to hold the partition column. The target's lock keeps keys unique there.
    if table.shape.kind == Kind::Partitioned {
        return vec![Action::index("index_key", purpose, plain)];
    }
    let flag = table.book(Current).filter(|_| table.book(ValidTo).is_none());
    // Rows that the source had deleted before the key was edited have none of the new key.
    let has_keyless_rows = table.former_key.iter().any(|former| !table.key.contains(former));
    let is_keyed = if has_keyless_rows { none_null(&table.key, &ident(&table.name.name)) } else { Predicate::TRUE };
    let unique = render!(
        "CREATE UNIQUE INDEX ON {table} ({columns}){nulls}\n {filter}",
        table = table.whole,
        columns,
        nulls = if table.book(ValidTo).is_some() { " NULLS NOT DISTINCT" } else { "" },
        filter = all![flag.map(Column::sql), is_keyed].clause(),
    );
    let versions = flag.map(|_| Action::index("index_versions", "Index each key's versions.", plain));
    versions.into_iter().chain([Action::index("index_key", purpose, unique)]).collect()
}

/// Whether an index such as `on_key` makes leaves no room for a key's second open version.
pub fn allows_one_open_version(table: &Table) -> bool {
    let Some(end) = table.book(ValidTo).filter(|_| table.shape.kind == Kind::Table) else { return false };
    let is_shared = |name: &String| table.slice_columns().chain(&table.key).chain([end]).any(|own| own.name == *name);
    table.shape.indexes.iter().any(|index| {
        let covers_open_ends = index.equates_nulls || table.open_end().is_some();
        index.unique && covers_open_ends && !index.columns.is_empty() && index.columns.iter().all(is_shared)
    })
}

/// What `on_key` made when the table's key was `key`.
pub fn made_on_key<'a>(table: &'a Table, key: &[Column]) -> Vec<&'a IndexShape> {
    let columns = table.slice_columns().chain(key).chain(discriminator(table));
    if key.is_empty() { Vec::new() } else { made_on(table, columns) }
}

/// What it made before the table had all of its slice's columns or, if `is_newly_versioned`, its bookkeeping.
pub(super) fn outgrown(table: &Table, is_newly_versioned: bool) -> Vec<&IndexShape> {
    let last = discriminator(table).filter(|_| !is_newly_versioned);
    let slices = table
        .shape
        .indexes
        .iter()
        .map(|index| table.slice_columns().filter(|column| index.over.contains(&column.name)).collect_vec());
    let earlier = slices.filter(|slice| is_newly_versioned || slice.len() < table.slice.len());
    let indexes = earlier.flat_map(|slice| made_on(table, slice.into_iter().chain(&table.key).chain(last)));
    indexes.unique_by(|index| &index.name).collect()
}

/// siltline's own are known by their columns and their default names.
fn made_on<'a, 'c>(table: &'a Table, columns: impl Iterator<Item = &'c Column>) -> Vec<&'a IndexShape> {
    let columns = columns.map(|column| &column.name).sorted().collect_vec();
    let is_own = |index: &&IndexShape| {
        let stem = index.name.trim_end_matches(|c: char| c.is_ascii_digit()).strip_suffix("_idx");
        let is_listed = table.spec.indexes.iter().any(|listed| listed_name(table, listed) == index.name);
        stem.is_some() && !is_listed && !index.is_constraint && index.over.iter().sorted().eq(columns.iter().copied())
    };
    table.shape.indexes.iter().filter(|_| !columns.is_empty()).filter(is_own).collect()
}

pub fn drop(table: &Table, index: &IndexShape) -> Action {
    let name = TableName { name: index.name.clone(), ..table.name.clone() }.sql();
    let purpose = "Drop the old key's index. Readers wait from here until the commit.";
    Action::define("drop_key_index", purpose, format!("DROP INDEX {name}"))
}

/// A unique index is checked row by row, so a version cannot take a number or an end that another has yet to give up.
/// These first give the row `target` values that no version has: for its number, and for its end if `dates` move.
pub fn step_aside(shape: &Shape, number: Option<&Column>, dates: Option<(&Column, &Column)>) -> Values {
    // The columns of an index on an expression are not known.
    let may_be_unique = |column: &&Column| {
        shape.indexes.iter().any(|index| index.unique && (index.over.is_empty() || index.over.contains(&column.name)))
    };
    let number = number.filter(may_be_unique).map(|number| (number.sql(), format!("-1 - {}", number.of("target"))));
    let end = dates.filter(|(_, end)| may_be_unique(end)).map(|(start, end)| {
        // Citus takes only what does not depend on the session's time zone.
        let utc = if start.ty.axis() == Some(Axis::Instant) { " AT TIME ZONE 'UTC'" } else { "" };
        (end.sql(), format!("({}{utc} + interval '20000 years'){utc}", start.of("target")))
    });
    number.into_iter().chain(end).collect()
}

/// Each of `target.indexes` is known by a digest of its definition in its name.
fn listed_name(table: &Table, index: &Index) -> String {
    let digest = hex::encode(&Sha256::digest(serde_json::json!(index).to_string())[..4]);
    derived_name(&table.name.name, &format!("{digest}_idx"))
}

/// Those of `target.indexes` that the table lacks.
pub fn listed(table: &Table) -> Result<Vec<Action>> {
    let mut actions = Vec::new();
    for (at, index) in table.spec.indexes.iter().enumerate() {
        let field = format!("target.indexes[{at}]");
        let name = listed_name(table, index);
        if table.shape.indexes.iter().all(|existing| existing.name != name) {
            let sql = render!(
                "CREATE {kind} IF NOT EXISTS {name} ON {table} {using}({keys})\n {filter}",
                kind = if index.unique { "UNIQUE INDEX" } else { "INDEX" },
                name = ident(&name),
                table = table.whole,
                using = index
                    .using
                    .as_ref()
                    .map(|method| format!("USING {} ", ident(&method.to_lowercase())))
                    .unwrap_or_default(),
                keys = index_keys(table, index, &field)?,
                filter = index
                    .filter
                    .as_ref()
                    .map(|filter| format!("WHERE {}", fragment::expression(filter)))
                    .unwrap_or_default(),
            );
            actions.push(Action::index("create_index", &format!("Create {field}."), sql).blaming(field));
        }
    }
    Ok(actions)
}

fn index_keys(table: &Table, index: &Index, field: &str) -> Result<String> {
    let Some(text) = &index.expression else {
        let columns = index.columns.iter().map(|name| table.shape.column(name, field));
        return Ok(names(columns.collect::<Result<Vec<_>>>()?));
    };
    let body = fragment::body(text, fragment::Dialect::Postgres);
    let is_class = |word: &str| {
        word.to_lowercase().ends_with("_ops") && word.chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c))
    };
    Ok(match body.rsplit_once(char::is_whitespace).filter(|(_, last)| is_class(last)) {
        Some((expression, class)) => format!("{} {class}", fragment::expression(expression)),
        None => fragment::expression(&body),
    })
}
