//! What the warehouse holds of a target, and which of a source's types it has.

use std::collections::HashMap;

use itertools::Itertools;
use sqlx::{PgConnection, Row};

use super::{fetch, glance, number};
use crate::catalog::{self, targets::Memory};
use crate::error::{Error, Result};
use crate::introspect;
use crate::model::shape::{Column, Portability, Shape};
use crate::plan::target::Found;
use crate::spec::{Bookkeeping, Target};
use crate::sql::{ColumnType, TableName, find_name, literal};

/// A target as it is, and as the job `name` left it.
pub async fn target(conn: &mut PgConnection, name: &str, spec: &Target) -> Result<(Found, Memory)> {
    let schema = spec.table.schema.as_deref().unwrap_or("public");
    let shape = introspect::table(conn, &TableName::new(schema, &spec.table.name)).await?;
    let (table, schema_exists) = match shape.as_ref().and_then(|shape| shape.name.clone()) {
        Some(table) => (table, true),
        None => {
            let schemas: Vec<String> =
                sqlx::query_scalar("SELECT nspname::text FROM pg_namespace").fetch_all(&mut *conn).await?;
            let existing = find_name(schema, &schemas, |name| name);
            (TableName::new(existing.map_or(schema, String::as_str), &spec.table.name), existing.is_some())
        }
    };
    let memory = catalog::targets::find(conn, &table, name).await?;
    let mut found = Found {
        name: table,
        schema_exists,
        shape,
        rows: 0,
        layout: memory.layout.clone(),
        unfinished_fills: catalog::unfilled::unfinished(conn, memory.layout.as_ref()).await?,
        highest_key: 0,
        spellings: HashMap::new(),
    };
    if let Some(shape) = found.shape.clone() {
        look_inside(conn, spec, &shape, &mut found).await?;
        found.highest_key = found.highest_key.max(memory.highest_key);
    }
    Ok((found, memory))
}

fn book<'a>(spec: &Target, shape: &'a Shape, book: Bookkeeping) -> Option<&'a Column> {
    find_name(&spec.name_of(book)?, &shape.columns, |column| &column.name)
}

fn surrogate<'a>(spec: &Target, shape: &'a Shape) -> Option<&'a Column> {
    book(spec, shape, Bookkeeping::Key).filter(|key| key.ty.is_number())
}

/// An expression that counts up to `most` rows, leaving out the unknown member.
fn count_members(spec: &Target, shape: &Shape, most: i64) -> String {
    let table = shape.name.as_ref().map(TableName::sql).unwrap_or_default();
    let members =
        surrogate(spec, shape).map(|key| format!("WHERE {} IS DISTINCT FROM -1", key.sql())).unwrap_or_default();
    format!("(SELECT count(*) FROM (SELECT 1 FROM {table} {members} LIMIT {most}) AS members)")
}

pub async fn has_rows(conn: &mut PgConnection, spec: &Target, shape: &Shape) -> Result<bool> {
    Ok(number(&fetch(conn, &format!("SELECT {}", count_members(spec, shape, 1))).await?)? > 0)
}

async fn look_inside(conn: &mut PgConnection, spec: &Target, shape: &Shape, found: &mut Found) -> Result<()> {
    let table = found.name.sql();
    let rows = format!(
        "CASE WHEN (SELECT reltuples FROM pg_class WHERE oid = {oid}) >= {many} THEN {many} * {} ELSE {} END",
        count_members(spec, shape, 1),
        count_members(spec, shape, Found::MANY),
        oid = literal(&shape.storage.id),
        many = Found::MANY,
    );
    let counted = surrogate(spec, shape).filter(|key| spec.key_step.is_some() || !key.has_default);
    let highest = counted.map_or_else(|| "0".to_owned(), |key| format!("(SELECT max({}) FROM {table})", key.sql()));
    let flags = [Bookkeeping::Current, Bookkeeping::Deleted, Bookkeeping::Inferred]
        .into_iter()
        .filter_map(|flag| book(spec, shape, flag));
    let flags = flags.filter(|flag| flag.ty.is_text()).collect_vec();
    let spelling =
        |flag: &&Column| format!(", (SELECT {0}::text FROM {table} WHERE {0} IS NOT NULL LIMIT 1)", flag.sql());
    let sql = format!("SELECT {rows}, greatest({highest}, 0)::bigint{}", flags.iter().map(spelling).join(""));
    for row in glance(conn, &sql).await? {
        (found.rows, found.highest_key) = (row.try_get(0)?, row.try_get(1)?);
        for (at, flag) in flags.iter().enumerate() {
            found.spellings.extend(row.try_get::<Option<String>, _>(at + 2)?.map(|value| (flag.name.clone(), value)));
        }
    }
    Ok(())
}

pub async fn has_logical_wal(conn: &mut PgConnection) -> Result<bool> {
    Ok(sqlx::query_scalar("SELECT current_setting('wal_level') = 'logical'").fetch_one(conn).await?)
}

/// The type that a source's column takes here.
pub async fn landing_type(conn: &mut PgConnection, column: &Column) -> Result<ColumnType> {
    let Portability::Extension(name) = &column.portability else { return Ok(column.wire_type()) };
    let query = sqlx::query_scalar(
        "SELECT format_type(oid, NULL) FROM pg_type WHERE typname = $1::text AND typtype = 'b'
          ORDER BY pg_type_is_visible(oid) DESC, oid LIMIT 1",
    );
    let spelling: Option<String> = query.bind(name).fetch_optional(conn).await?;
    Ok(spelling.map_or_else(|| column.wire_type(), |spelling| column.ty.respelled(&spelling)))
}

/// Refuses `distribute_by` where it cannot hold.
pub async fn check_distribution(conn: &mut PgConnection, spec: &Target, found: &Found) -> Result<()> {
    let Some(wanted) = &spec.distribute_by else { return Ok(()) };
    let field = "target.distribute_by";
    let query = sqlx::query_scalar("SELECT EXISTS (SELECT FROM pg_extension WHERE extname = 'citus')");
    if !query.fetch_one(&mut *conn).await? {
        return Err(Error::invalid_job(field, "needs Citus, which this warehouse does not have")
            .hint("Remove `distribute_by`, or run `CREATE EXTENSION citus` in the warehouse."));
    }
    let Some(shape) = &found.shape else { return Ok(()) };
    let query = sqlx::query_scalar(
        "SELECT coalesce(column_to_column_name(logicalrelid, partkey), 'reference')
           FROM pg_dist_partition WHERE logicalrelid = $1::regclass AND (partkey IS NOT NULL OR repmodel = 't')",
    );
    let actual: Option<String> = query.bind(found.name.sql()).fetch_optional(conn).await?;
    let wanted = find_name(wanted, &shape.columns, |column| &column.name).map_or(wanted, |column| &column.name);
    if actual.as_ref() == Some(wanted) {
        return Ok(());
    }
    let actual = actual.map_or_else(|| "is not distributed".to_owned(), |by| format!("is distributed by `{by}`"));
    Err(Error::invalid_job(field, format!("{} exists, and {actual}", found.name))
        .hint("Distribute the table as the job says, or load into a new one."))
}
