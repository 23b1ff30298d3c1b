//! Counting and sampling the table `changes`.

use crate::plan::change_set::Census;
use crate::plan::columns::{differing, exists, json_row, names, on, qualified};
use crate::plan::load::Load;
use crate::spec::Bookkeeping::{Current, ValidTo};
use crate::sql::{Predicate, all, render};

/// Of each kind of change.
pub const SAMPLES: usize = 10;

/// That the row `target` has a key which changes.
pub fn is_changing(load: &Load) -> Predicate {
    exists(&load.changes(), "changes", all![load.table.has_change(), "changes.dw_change <> 'missing'"])
}

/// `keys` has a row for each changed key, with the booleans `arrives`, `leaves`, `is_missing`, `was_live` and `is_read`.
/// `read` counts the keys read. `same_row` says which of its key's rows a row of `changes` is compared with.
pub fn of_keys(load: &Load, keys: &str, read: &str, same_row: Predicate) -> Census {
    let table = load.table;
    let counts = render!(
        "
        SELECT inserted, updated, deleted, keys - changed AS unchanged, missing, lost
          FROM (SELECT count(*) FILTER (WHERE arrives) AS inserted,
                       count(*) FILTER (WHERE NOT (arrives OR leaves OR is_missing)) AS updated,
                       count(*) FILTER (WHERE leaves) AS deleted,
                       count(*) FILTER (WHERE is_read) AS changed,
                       count(*) FILTER (WHERE is_missing) AS missing,
                       count(*) FILTER (WHERE was_live AND leaves AND NOT is_read) AS lost
                  FROM ({keys}) AS keys) AS counted,
               ({read}) AS read (keys)",
        read,
        keys,
    );
    let live = table.is_live("target").clause();
    let live = render!("SELECT count(*)\n  FROM {table} AS target\n {live}", table = table.sql, live);
    // By numbers alone it takes a subquery to tell the current version, which Citus refuses in this join's condition.
    let (rows, same_row) = match table.book(ValidTo).or(table.book(Current)).is_none() && table.is_versioned() {
        true => (format!("(SELECT * FROM {} AS target {})", table.sql, same_row.clause()), Predicate::TRUE),
        false => (table.sql.clone(), same_row),
    };
    let samples = render!(
        "
        SELECT CASE WHEN changes.dw_change IN ('aligned', 'realigned', 'repointed') THEN 'corrected' ELSE changes.dw_change END,
               {row},
               CASE WHEN {key} IS NOT NULL THEN {differing} END
          FROM (SELECT *, row_number() OVER (PARTITION BY dw_change ORDER BY {keys}) AS dw_place
                  FROM {changes}
                 WHERE dw_change NOT IN ('missing', 'vacated')) AS changes
          LEFT JOIN {rows} AS target
           {on}
         WHERE changes.dw_place <= {SAMPLES}
         ORDER BY changes.dw_change, changes.dw_place",
        row = json_row(&qualified(table.columns(), "changes")),
        key = table.key[0].of("target"),
        differing = differing(table.columns(), "changes", "target"),
        keys = names(&table.key),
        changes = load.changes(),
        rows,
        on = on(all![table.has_key_of("changes"), same_row]),
        SAMPLES,
    );
    Census { counts, live, samples }
}
