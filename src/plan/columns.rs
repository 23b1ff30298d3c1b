//! Phrases over lists of columns.

use itertools::Itertools;

use crate::model::shape::Column;
use crate::sql::fragment::indent;
use crate::sql::{all_of, any_of, literal, render, wrapped};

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

pub fn equal(columns: &[Column], left: &str, right: &str) -> String {
    all_of(columns.iter().map(|column| format!("{} = {}", column.of(left), column.of(right))))
}

pub fn any_null(columns: &[Column], alias: &str) -> String {
    any_of(columns.iter().map(|column| format!("{} IS NULL", column.of(alias))))
}

pub fn differ<'a>(columns: impl IntoIterator<Item = &'a Column>, left: &str, right: &str) -> String {
    any_of(columns.into_iter().map(|column| {
        format!("{} IS DISTINCT FROM {}", column.comparable(&column.of(left)), column.comparable(&column.of(right)))
    }))
}

/// Whether any of the columns differs from the row before in `window`.
pub fn differ_from_before<'a>(columns: impl IntoIterator<Item = &'a Column>, window: &str) -> String {
    any_of(columns.into_iter().map(|column| {
        let value = column.comparable(&column.sql());
        format!("{value} IS DISTINCT FROM lag({value}) OVER {window}")
    }))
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

/// `WHERE` and the conditions, or nothing if they always hold.
pub fn filter(conditions: impl IntoIterator<Item = String>) -> String {
    match all_of(conditions).as_str() {
        "true" => String::new(),
        conditions => format!("WHERE {}", indent(conditions, 2)),
    }
}

/// `ON` and the conditions, aligned with their `AND`s.
pub fn on(conditions: impl IntoIterator<Item = String>) -> String {
    format!(" ON {}", all_of(conditions))
}

/// `UPDATE SET` lines with their `=` signs aligned.
pub fn assignments(pairs: &[(String, String)]) -> String {
    let width = pairs.iter().map(|(name, _)| name.chars().count()).max().unwrap_or(0);
    pairs.iter().map(|(name, value)| render!("{name} = {value}", name = format!("{name:width$}"), value)).join(",\n")
}

/// `CASE` over the arms whose condition can hold.
pub fn choice(arms: impl IntoIterator<Item = (String, String)>, otherwise: &str) -> String {
    let possible = arms.into_iter().filter(|(condition, _)| condition != "false");
    let arms = possible.map(|(condition, value)| render!("WHEN {condition} THEN {value}", condition, value));
    match &arms.collect_vec()[..] {
        [] => otherwise.to_owned(),
        [only] if !only.contains('\n') => render!("CASE {only} ELSE {otherwise} END", only, otherwise),
        arms => render!("CASE {arms}\n     ELSE {otherwise} END", arms = arms.join("\n"), otherwise),
    }
}
