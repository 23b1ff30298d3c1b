//! Foreign keys that change a table's rows. InnoDB does that out of the log's sight, so the parent's changes are watched.

use super::place::Settings;
use super::words::Words;
use crate::error::Result;
use crate::source::mysql::describe::schema_of;
use crate::source::mysql::fault::{DENIED, MISSING, is_among, refused};
use crate::source::mysql::link::Link;
use crate::source::mysql::syntax::MySqlSyntax;
use crate::source::session::{field, only};
use crate::source::syntax::Syntax;
use crate::sql::TableName;

pub const SETTING: &str = "innodb_native_foreign_keys";

/// Since MySQL 9.6 the server itself cascades, and logs the rows.
pub fn are_logged(settings: &Settings) -> bool {
    settings.is(SETTING, "OFF")
}

pub struct Key {
    columns: Vec<String>,
    parent: TableName,
    referenced: Vec<String>,
    /// What a parent's delete does: it deletes the row, or else sets its columns.
    deletes: bool,
    clears: bool,
    follows_updates: bool,
}

/// The changes of a table that may reach a descendant.
#[derive(Clone, PartialEq)]
pub struct Watch {
    pub table: TableName,
    pub deletes: bool,
    /// Updates of these, in small letters.
    pub columns: Vec<String>,
}

/// The table's keys that cascade. `None` if the login may not see them.
pub async fn keys(link: &mut Link, table: &TableName) -> Result<Option<Vec<Key>>> {
    // MariaDB's `information_schema` hides them from a login that only reads.
    let definition: String = match link.try_run(&format!("SHOW CREATE TABLE {}", MySqlSyntax.table(table))).await {
        Err(cause) if is_among(&cause, &DENIED) || is_among(&cause, &MISSING) => return Ok(None),
        rows => field(&only(rows.map_err(refused)?)?, 1)?,
    };
    Ok(Some(definition.lines().filter_map(|line| key(line, schema_of(table))).collect()))
}

fn key(line: &str, database: &str) -> Option<Key> {
    let mut words = Words(line.strip_prefix("  CONSTRAINT ")?);
    words.name().filter(|_| words.eat("FOREIGN") && words.eat("KEY"))?;
    let lower = |names: Vec<String>| names.iter().map(|name| name.to_lowercase()).collect();
    let columns = lower(words.names());
    words.eat("REFERENCES");
    let (parent, referenced) = (words.table(database)?, lower(words.names()));
    let says = |action: &str| words.0.contains(action);
    let (deletes, clears) = (says("ON DELETE CASCADE"), says("ON DELETE SET"));
    let follows_updates = says("ON UPDATE CASCADE") || says("ON UPDATE SET");
    (deletes || clears || follows_updates).then_some(Key {
        columns,
        parent,
        referenced,
        deletes,
        clears,
        follows_updates,
    })
}

/// All that may change `table` by a cascade, through any number of tables.
pub async fn watches(link: &mut Link, table: &TableName) -> Result<Vec<Watch>> {
    let (mut found, mut next) = (Vec::<Watch>::new(), 0);
    let mut child = None::<Watch>;
    loop {
        for key in keys(link, child.as_ref().map_or(table, |child| &child.table)).await?.unwrap_or_default() {
            let minds_deletes = child.as_ref().is_none_or(|child| child.deletes);
            let minds_columns =
                child.as_ref().is_none_or(|child| key.columns.iter().any(|column| child.columns.contains(column)));
            let deletes = (key.deletes && minds_deletes) || (key.clears && minds_columns);
            let columns = if key.follows_updates && minds_columns { key.referenced } else { Vec::new() };
            let watch = Watch { table: key.parent, deletes, columns };
            if (deletes || !watch.columns.is_empty()) && !found.contains(&watch) {
                found.push(watch);
            }
        }
        let Some(watch) = found.get(next) else { return Ok(found) };
        (child, next) = (Some(watch.clone()), next + 1);
    }
}
