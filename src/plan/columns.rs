//! Phrases over lists of columns.

use itertools::Itertools;

use crate::model::shape::Column;
use crate::sql::{Predicate, literal, render, wrapped};

/// Pairs of a column's name and its value, both as SQL.
pub type Values = Vec<(String, String)>;

pub fn names<'a>(columns: impl IntoIterator<Item = &'a Column>) -> String {
    wrapped(columns.into_iter().map(Column::sql))
}

pub fn qualified<'a>(columns: impl IntoIterator<Item = &'a Column>, alias: &str) -> String {
    wrapped(columns.into_iter().map(|column| column.of(alias)))
}

/// `expression AS name`, unless the expression has that name already.
pub fn named(expression: String, name: &str) -> String {
    let plain = expression.split_once('.').is_some_and(|(alias, rest)| rest == name && !alias.contains(['(', ' ']));
    if plain || expression == name { expression } else { format!("{expression} AS {name}") }
}

/// The columns' values in the row `alias`.
pub fn taken<'a>(columns: impl IntoIterator<Item = &'a Column>, alias: &str) -> Values {
    columns.into_iter().map(|column| (column.sql(), column.of(alias))).collect()
}

pub fn equal(columns: &[Column], left: &str, right: &str) -> Predicate {
    Predicate::all(columns.iter().map(|column| format!("{} = {}", column.of(left), column.of(right))))
}

/// As `equal`, but NULL equals NULL. Arrays compare so, and can still be hashed.
pub fn alike(columns: &[Column], left: &str, right: &str) -> Predicate {
    Predicate::all(columns.iter().map(|column| format!("ARRAY[{}] = ARRAY[{}]", column.of(left), column.of(right))))
}

pub fn any_null(columns: &[Column], alias: &str) -> Predicate {
    Predicate::any(columns.iter().map(|column| format!("{} IS NULL", column.of(alias))))
}

pub fn none_null(columns: &[Column], alias: &str) -> Predicate {
    Predicate::all(columns.iter().map(|column| format!("{} IS NOT NULL", column.of(alias))))
}

pub fn differ<'a>(columns: impl IntoIterator<Item = &'a Column>, left: &str, right: &str) -> Predicate {
    Predicate::any(columns.into_iter().map(|column| {
        format!("{} IS DISTINCT FROM {}", column.comparable(&column.of(left)), column.comparable(&column.of(right)))
    }))
}

/// Whether any of the columns differs from the row before in `window`.
pub fn differ_from_before<'a>(columns: impl IntoIterator<Item = &'a Column>, window: &str) -> Predicate {
    Predicate::any(columns.into_iter().map(|column| {
        let value = column.comparable(&column.sql());
        format!("{value} IS DISTINCT FROM lag({value}) OVER {window}")
    }))
}

/// That `rows` has a row, called `alias`, which meets `condition`.
pub fn exists(rows: &str, alias: &str, condition: Predicate) -> Predicate {
    Predicate::exists(&render!("{rows} AS {alias}", rows, alias), condition)
}

/// A key as every store in the catalog holds it, and is searched by.
pub fn key_text(values: impl IntoIterator<Item = String>) -> String {
    format!("ARRAY[{}]::text[]", values.into_iter().map(|value| format!("{value}::text")).join(", "))
}

/// The same, of the row `alias`.
pub fn key_text_of(key: &[Column], alias: &str) -> String {
    key_text(key.iter().map(|column| column.of(alias)))
}

/// An array of the names of the columns that differ.
pub fn differing<'a>(columns: impl IntoIterator<Item = &'a Column>, left: &str, right: &str) -> String {
    let name_if_so = |column| format!("CASE WHEN {} THEN {} END", differ([column], left, right), literal(&column.name));
    render!("array_remove(ARRAY[{names}]::text[], NULL)", names = columns.into_iter().map(name_if_so).join(",\n"))
}

/// A row's values as text for a message, such as `(a, b) = (1,x)`.
pub fn quoted(names: &[&str]) -> String {
    let values = names.iter().map(|name| crate::sql::ident(name)).join(", ");
    format!("{} || left(ROW({values})::text, 200)", literal(&format!("({}) = ", names.join(", "))))
}

/// `values`, a select list, as a JSON object.
pub fn json_row(values: &str) -> String {
    render!("(SELECT to_json(dw_row.*) FROM (SELECT {values}) AS dw_row)", values)
}

/// `ON` and the condition, aligned with its `AND`s.
pub fn on(condition: Predicate) -> String {
    format!(" ON {condition}")
}

/// `UPDATE SET` lines with their `=` signs aligned.
pub fn assignments(pairs: &[(String, String)]) -> String {
    let width = pairs.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
    pairs.iter().map(|(name, value)| render!("{name} = {value}", name = format!("{name:width$}"), value)).join(",\n")
}

/// `CASE` over the arms that can be reached.
pub fn choice(arms: impl IntoIterator<Item = (Predicate, String)>, otherwise: &str) -> String {
    let (mut reached, mut otherwise) = (Vec::new(), otherwise.to_owned());
    for (condition, value) in arms {
        match condition {
            Predicate::Known(false) => {}
            Predicate::Known(true) => {
                otherwise = value;
                break;
            }
            _ => reached.push(render!("WHEN {condition} THEN {value}", condition, value)),
        }
    }
    match &reached[..] {
        [] => otherwise,
        [only] if !only.contains('\n') => render!("CASE {only} ELSE {otherwise} END", only, otherwise),
        arms => render!("CASE {arms}\n     ELSE {otherwise} END", arms = arms.join("\n"), otherwise),
    }
}
