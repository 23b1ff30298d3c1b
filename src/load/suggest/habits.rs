//! Conventions that no schema declares: which column dates a change, and how a history table uses its own.

use itertools::Itertools;
use sqlx::PgConnection;

use crate::error::Result;
use crate::model::shape::{Column, Shape};
use crate::spec::{Bookkeeping, Strategy, Target};
use crate::sql::{Axis, built, find_name};

/// Parts of the names that applications give to the time of a row's last change.
const CHANGE_WORDS: [&str; 4] = ["update", "modif", "changed", "edited"];
/// Informatica's. With the thousands for a business key, the rest counts its versions.
const KEY_STEP: u32 = 1000;

pub async fn adopt(conn: &mut PgConnection, target: &mut Target, source: &Shape, existing: &Shape) -> Result<()> {
    if target.strategy != Strategy::Scd2 {
        return Ok(());
    }
    let table = target.table.sql();
    let column = |name: &str| find_name(name, &existing.columns, |column| &column.name);
    let [key, valid_from, valid_to] =
        [Bookkeeping::Key, Bookkeeping::ValidFrom, Bookkeeping::ValidTo].map(|role| column(&target.name_of(role)?));

    if let Some(valid_to) = valid_to {
        target.open_end = open_end(conn, &table, valid_to).await?;
    }
    let business_key: Option<Vec<_>> = target.key.iter().map(|name| column(name).map(Column::sql)).collect();
    if let Some((key, business_key)) = key.map(Column::sql).zip(business_key) {
        let in_steps = format!(
            "SELECT bool_and(first % {KEY_STEP} = 0 AND last - first < {KEY_STEP})
               FROM (SELECT min({key})::bigint AS first, max({key})::bigint AS last
                       FROM {table} WHERE {key} > 0 GROUP BY {}) AS keys",
            business_key.iter().join(", ")
        );
        target.key_step = holds(conn, in_steps).await?.then_some(KEY_STEP);
    }
    // A NULL could not date a version.
    let stamp = change_times(source).find(|stamp| stamp.not_null);
    if let Some((from, stamp)) = valid_from.map(Column::sql).zip(stamp.and_then(|stamp| column(&stamp.name))) {
        // SQLMesh starts the versions of its first load in 1970.
        let dates_versions =
            format!("SELECT bool_and({from} = {}) FROM {table} WHERE {from} >= '1970-01-02'", stamp.sql());
        target.effective = holds(conn, dates_versions).await?.then(|| stamp.name.clone());
    }
    Ok(())
}

/// The far date that stands for "not yet", if the table uses one rather than NULL.
async fn open_end(conn: &mut PgConnection, table: &str, valid_to: &Column) -> Result<Option<String>> {
    let end = valid_to.sql();
    let latest =
        format!("SELECT to_json(max({end})) #>> '{{}}' FROM {table} WHERE {end} > now() + interval '20 years'");
    let latest: Option<String> = sqlx::query_scalar(built(latest)).fetch_one(conn).await?;
    Ok(latest.map(|text| text.trim_end_matches("T00:00:00").to_owned()))
}

async fn holds(conn: &mut PgConnection, question: String) -> Result<bool> {
    Ok(sqlx::query_scalar::<_, Option<bool>>(built(question)).fetch_one(conn).await? == Some(true))
}

pub(super) fn change_times(source: &Shape) -> impl Iterator<Item = &Column> {
    source.columns.iter().filter(|column| {
        matches!(column.ty.axis(), Some(Axis::Instant | Axis::LocalTime))
            && CHANGE_WORDS.iter().any(|word| column.name.to_lowercase().contains(word))
    })
}
