//! What PostgreSQL's catalog says of a table. It serves sources and the warehouse alike.

use std::sync::LazyLock;

use itertools::Itertools;
use sqlx::types::Json;
use sqlx::{Column as _, PgConnection, Row};

use crate::model::answers::SourceTable;
use crate::model::shape::{Column, Shape};
use crate::sql::{TableName, built};

const COLUMNS: &str = include_str!("columns.sql");

static TABLE: LazyLock<String> = LazyLock::new(|| include_str!("table.sql").replace("{columns}", COLUMNS));

/// A result column that comes straight from a table has that column's length and scale.
static RESULT_COLUMNS: LazyLock<String> = LazyLock::new(|| {
    format!(
        "WITH fields (place, name, type, modifier, relation, number, stored) AS (
             SELECT place, name, coalesce(atttypid, type::oid), coalesce(atttypmod, -1), attrelid, attnum, false
               FROM unnest($1::text[], $2::bigint[], $3::bigint[], $4::smallint[])
                    WITH ORDINALITY AS result (name, type, relation, number, place)
               LEFT JOIN pg_attribute ON attrelid = relation::oid AND attnum = number)
         {COLUMNS}"
    )
});

/// The table or view that a job's name means: an exact match, else the only match ignoring case.
pub async fn table(conn: &mut PgConnection, name: &TableName) -> sqlx::Result<Option<Shape>> {
    let found: Option<(String, String, Json<Shape>)> =
        sqlx::query_as(TABLE.as_str()).bind(&name.schema).bind(&name.name).fetch_optional(conn).await?;
    Ok(found.map(|(schema, name, Json(shape))| Shape { name: Some(TableName::new(&schema, &name)), ..shape }))
}

/// The columns of a checked SELECT, which is planned but not run.
pub async fn query(conn: &mut PgConnection, select: &str) -> sqlx::Result<Vec<Column>> {
    // A prepared statement would be cached, and so outlive a change to the tables that it reads.
    let nulls = format!("SELECT query.* FROM (SELECT) AS one LEFT JOIN (\n{select}\n) AS query ON false");
    let row = sqlx::raw_sql(built(nulls)).fetch_one(&mut *conn).await?;
    let fields = || row.columns().iter();
    let number = |oid: Option<sqlx::postgres::types::Oid>| oid.map(|oid| i64::from(oid.0));
    let Json(columns) = sqlx::query_scalar(RESULT_COLUMNS.as_str())
        .bind(fields().map(|field| field.name()).collect_vec())
        .bind(fields().map(|field| number(field.type_info().oid())).collect_vec())
        .bind(fields().map(|field| number(field.relation_id())).collect_vec())
        .bind(fields().map(|field| field.relation_attribute_no()).collect_vec())
        .fetch_one(conn)
        .await?;
    Ok(columns)
}

/// The tables and views that the role may read.
pub async fn tables(conn: &mut PgConnection) -> sqlx::Result<Vec<SourceTable>> {
    let rows: Vec<(String, String, String, Option<i64>)> = sqlx::query_as(
        "SELECT nspname::text, relname::text, CASE WHEN relkind IN ('v', 'm') THEN 'view' ELSE 'table' END,
                CASE WHEN reltuples >= 0 AND relkind <> 'v' THEN reltuples::bigint END
           FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace
          WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT relispartition
            AND nspname !~ '^pg_' AND nspname NOT IN ('information_schema', 'siltline', 'siltline_capture')
            AND has_schema_privilege(relnamespace, 'USAGE') AND has_any_column_privilege(pg_class.oid, 'SELECT')
          ORDER BY 1, 2",
    )
    .fetch_all(conn)
    .await?;
    let table = |(schema, name, kind, estimated_rows): (String, String, _, _)| SourceTable {
        name: TableName::new(&schema, &name),
        kind,
        estimated_rows,
    };
    Ok(rows.into_iter().map(table).collect())
}
