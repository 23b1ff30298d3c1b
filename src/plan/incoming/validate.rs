//! What no row that is to be loaded may hold.

use itertools::Itertools;

use crate::error::{Code, Error};
use crate::plan::action::{Action, SHOWN_KEYS};
use crate::plan::columns::{any_null, names, quoted};
use crate::plan::target::{Field, Table};
use crate::sql::{Predicate, any, render};

/// `rows` must have the target's key.
pub fn keys(table: &Table, rows: &str, unique: bool) -> Vec<Action> {
    if table.key.is_empty() {
        return Vec::new();
    }
    let (key, shown) = (names(&table.key), quoted(&table.key_names()));
    let nulls = render!(
        "SELECT DISTINCT {shown}\n  FROM {rows} AS incoming\n {filter}\n LIMIT {SHOWN_KEYS}",
        shown,
        rows,
        filter = any_null(&table.key, "incoming").clause(),
        SHOWN_KEYS,
    );
    let twice = render!(
        "SELECT {shown}\n  FROM {rows}\n GROUP BY {key}\nHAVING count(*) > 1\n LIMIT {SHOWN_KEYS}",
        shown,
        rows,
        key,
        SHOWN_KEYS
    );
    let listed = table.key_names().join(", ");
    let null_key = Error::new(Code::NullKey, format!("the key ({listed}) holds a NULL"))
        .hint("Set such rows aside with a check, or fill the key with a `defaults` step.");
    let duplicate_key = Error::new(Code::DuplicateKey, format!("several rows share a key ({listed})"))
        .hint("Add columns to `target.key`, or keep one row of each key with a `latest` step.");
    let nulls = Action::refuse("check_null_keys", "Stop if a key holds a NULL.", nulls, null_key);
    let twice = Action::refuse("check_duplicate_keys", "Stop if two rows share a key.", twice, duplicate_key);
    if unique { vec![nulls, twice] } else { vec![nulls] }
}

/// Whether `date` cannot start a version. It is never NULL.
pub fn is_undatable(table: &Table, date: &str) -> Predicate {
    any![format!("isfinite({date}) IS NOT TRUE"), table.open_end().map(|end| format!("{date} >= {end}"))]
}

pub fn effective(table: &Table, rows: &str) -> Option<Action> {
    let effective = table.effective.as_ref()?;
    let sql = render!(
        "SELECT {shown}\n  FROM {rows}\n {filter}\n LIMIT {SHOWN_KEYS}",
        shown = quoted(&table.key_names().into_iter().chain([effective.name.as_str()]).unique().collect_vec()),
        rows,
        filter = is_undatable(table, &effective.sql()).clause(),
        SHOWN_KEYS,
    );
    let error = Error::new(
        Code::BadValue,
        format!("`{}` is NULL, infinite, or not before `open_end`, so cannot date a change", effective.name),
    )
    .hint("Give such rows a date with a `defaults` or `derive` step, or set them aside with a check.");
    Some(Action::refuse("check_effective", "Stop if a row cannot be dated.", sql, error))
}

/// Fails if the field's value cannot be cast to the target's type, and holds if it is too long for that.
pub fn misfit(field: &Field) -> Predicate {
    let (value, ty) = (field.cast(&field.given.sql()), &field.column.ty);
    Predicate::from(match ty.modifiers()[..] {
        [length] if ty.is_text() => format!("length(rtrim({value})) > {length}"),
        _ => format!("length(({value})::text) < 0"),
    })
}

/// For `Plan::suspects`.
pub fn suspect(field: &Field, rows: &str, is_accepted: &Predicate) -> (String, String) {
    let sql = format!("SELECT FROM {rows} WHERE CASE WHEN {is_accepted} THEN {} END LIMIT 1", misfit(field));
    (format!("column `{}`, which the target holds as {}", field.column.name, field.column.ty), sql)
}
