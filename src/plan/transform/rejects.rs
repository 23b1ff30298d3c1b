//! Keeping the rows that were rejected, with their keys and what it takes to read them again.

use itertools::Itertools;

use crate::model::batch::{BAD_VALUE, NOT_DUE, VERDICT};
use crate::model::shape::Column;
use crate::model::unit::{ReadUnit, UnitKind};
use crate::plan::action::{Action, Effect};
use crate::plan::columns::{choice, json_row, key_text};
use crate::plan::erasure::filter::{Filter, Row};
use crate::plan::output::Lineage;
use crate::sql::{Axis, Predicate, all, literal, render, wrapped};

/// The unit of a row that only a read of everything is sure to find.
const UNTRACEABLE: &str = "jsonb '{}'";

/// How a rejected row is found again.
pub struct Trace<'a> {
    pub target_id: i64,
    pub key: Vec<Lineage>,
    pub unit: &'a ReadUnit,
    /// The source's watermark or window column, which finds a row that its unit's columns cannot name.
    pub position: Option<&'a Column>,
    pub most: u32,
    pub filters: Vec<Filter<'a>>,
}

impl Trace<'_> {
    /// Records those of `rows` that have a verdict. Only a row that `is_now` is read again.
    /// A row that `is_early` has yet to lose its erased values, so nothing is kept of one that may have any.
    pub fn record(&self, run_id: i64, rows: &str, row: Row, is_now: Predicate, is_early: bool) -> Action {
        let later = self.filters.iter().filter(|filter| is_early && !filter.is_early());
        let may_be_erased = Predicate::any(later.map(|filter| filter.holds(row).unwrap_or(Predicate::TRUE)));
        let unless_erased = |value: String, blank: &str| choice([(may_be_erased.clone(), blank.to_owned())], &value);
        let key: Option<Vec<_>> = self.key.iter().map(|lineage| value(row, lineage)).collect();
        let rows = render!(
            "
            SELECT {VERDICT},
                   {content},
                   {key}::text[],
                   {unit}::jsonb
              FROM {rows} AS input
             WHERE {VERDICT} <> '{NOT_DUE}'
             LIMIT {limit}",
            VERDICT,
            NOT_DUE,
            content = unless_erased(json_row(&wrapped(row.iter().map(|(value, _)| value.clone()))), "json '{}'"),
            key = unless_erased(key.filter(|key| !key.is_empty()).map_or_else(|| "NULL".to_owned(), key_text), "NULL"),
            unit = choice([(is_now, unless_erased(self.unit(row), UNTRACEABLE))], "NULL"),
            rows,
            limit = u64::from(self.most) + 1,
        );
        let sql = keep_rejects(run_id, self.target_id, &rows);
        Action::new("record_rejects", "Keep each rejected row, and what it takes to read it again.", sql)
            .with(Effect::Reject)
    }

    /// As `siltline.pending` holds it.
    fn unit(&self, row: Row) -> String {
        let as_read = |name: &String| value(row, &Lineage::Source(name.clone()));
        let values: Vec<String> = self.unit.by.iter().map(as_read).collect::<Option<_>>().unwrap_or_default();
        let has_null = Predicate::any(values.iter().map(|value| format!("{value} IS NULL")));
        let is_unnamed = match self.unit.kind {
            _ if values.is_empty() => Predicate::TRUE,
            // A NULL group is a group, unless it stands for a bad value.
            UnitKind::Group => all![format!("{VERDICT} = '{BAD_VALUE}'"), has_null],
            // Mending a NULL key gives the row another, which a log or a trigger reports by itself.
            _ => all![self.position.is_some(), has_null],
        };
        let pairs = self.unit.by.iter().zip(&values).map(|(name, value)| format!("{}, {value}::text", literal(name)));
        let unit = format!("jsonb_build_object({})", { pairs }.join(", "));
        let position = self.position.and_then(|column| Some(position(&as_read(&column.name)?, column)));
        let by_position = position.map(|(is_placed, text)| (all![&is_unnamed, is_placed], format!("to_jsonb({text})")));
        choice(by_position.into_iter().chain([(is_unnamed, UNTRACEABLE.to_owned())]), &unit)
    }
}

/// Stores those of `rows` (check, content, key and unit) that the last run did not reject too, and notes them all.
fn keep_rejects(run_id: i64, target_id: i64, rows: &str) -> String {
    render!(
        "
        WITH found (check_name, content, key, unit) AS (
            {rows}
        ), last AS (
            -- The lock keeps these from expiring.
            SELECT ids FROM siltline.rejections
             WHERE target_id = {target_id}
               AND run_id = (SELECT max(run_id) FROM siltline.rejections WHERE target_id = {target_id} AND run_id <> {run_id})
               FOR KEY SHARE
        ), known AS (
            SELECT id, {whole} AS whole
              FROM last, unnest(ids) AS span,
                   LATERAL (SELECT * FROM siltline.rejects WHERE id >= lower(span) AND id < upper(span) OFFSET 0) AS reject
        ), paired AS (
            -- Equal rows are paired one to one.
            SELECT place, max(id) OVER (PARTITION BY whole, copy) AS id, check_name, content, key, unit
              FROM (SELECT *, row_number() OVER (PARTITION BY whole, id IS NULL) AS copy
                      FROM (SELECT NULL::bigint AS id, {whole} AS whole, row_number() OVER () AS place, * FROM found
                             UNION ALL
                            SELECT id, whole, NULL, NULL, NULL, NULL, NULL FROM known) AS either) AS either
        ), added AS (
            INSERT INTO siltline.rejects (target_id, check_name, content, key, unit)
            SELECT {target_id}, check_name, content, key, unit FROM paired WHERE id IS NULL ORDER BY place
            RETURNING id
        )
        INSERT INTO siltline.rejections
        SELECT {run_id}, {target_id}, range_agg(int8range(id, id, '[]'))
          FROM (SELECT id FROM paired WHERE id IS NOT NULL AND place IS NOT NULL UNION ALL TABLE added) AS rejected
        HAVING count(*) > 0",
        rows,
        run_id,
        target_id,
        whole = "sha256(convert_to(ROW(check_name, content, key, unit)::text, 'UTF8'))",
    )
}

fn value(row: Row, lineage: &Lineage) -> Option<String> {
    row.iter().find(|(_, own)| own == lineage).map(|(value, _)| value.clone())
}

/// Whether `value` is one that a checkpoint can hold, and its text there.
fn position(value: &str, column: &Column) -> (String, String) {
    let is_plain_date = format!("{value} BETWEEN '0002-01-01' AND '9999-01-01'");
    match column.ty.axis() {
        Some(Axis::Instant) => (is_plain_date, format!("({value} AT TIME ZONE 'UTC') || '+00'")),
        Some(Axis::Date | Axis::LocalTime) => (is_plain_date, format!("{value}::text")),
        _ => (format!("{value}::text ~ '^-?[0-9]{{1,38}}$'"), format!("{value}::text")),
    }
}
