//! What the warehouse holds of a target, and which of a source's types it has.

use std::collections::HashMap;

use itertools::Itertools;
use sqlx::{PgConnection, Row};

use super::session::glance;
use super::slices;
use crate::catalog::{self, targets::TargetState};
use crate::error::{Error, Result};
use crate::introspect;
use crate::model::shape::{Column, Portability, Shape};
use crate::model::short_cuts::ShortCuts;
use crate::plan::target::{Found, Sequence};
use crate::spec::{Bookkeeping, Target};
use crate::sql::uptime::{RECOVERED, STARTED};
use crate::sql::{ColumnType, Predicate, TableName, all, built, find_name, literal};

fn schema(spec: &Target) -> &str {
    spec.table.schema.as_deref().unwrap_or("public")
}

pub async fn shape(conn: &mut PgConnection, spec: &Target) -> Result<Option<Shape>> {
    Ok(introspect::table(conn, &TableName::new(schema(spec), &spec.table.name)).await?)
}

/// A target as it is, and as the job `name` left it.
pub async fn target(conn: &mut PgConnection, name: &str, spec: &Target) -> Result<(Found, TargetState)> {
    let (schema, shape) = (schema(spec), shape(conn, spec).await?);
    let (table, schema_exists) = match shape.as_ref().and_then(|shape| shape.name.clone()) {
        Some(table) => (table, true),
        None => {
            let schemas: Vec<String> =
                sqlx::query_scalar("SELECT nspname::text FROM pg_namespace").fetch_all(&mut *conn).await?;
            let existing = find_name(schema, &schemas, |name| name);
            (TableName::new(existing.map_or(schema, String::as_str), &spec.table.name), existing.is_some())
        }
    };
    let mut state = catalog::targets::find(conn, &table, &spec.slice, name).await?;
    let former_name = match shape.as_ref().filter(|_| state.journal.id == 0) {
        Some(shape) => catalog::targets::former_name(conn, &shape.storage.id, name).await?,
        None => None,
    };
    if let Some(former_name) = &former_name {
        state = catalog::targets::find(conn, former_name, &spec.slice, name).await?;
    }
    let contents = match &shape {
        Some(shape) => {
            let own = slices::rows_of(&spec.slice, shape, state.occupancy.heir.as_ref());
            contents(conn, spec, shape, &own, ShortCuts::MANY_ROWS).await?
        }
        None => Contents::default(),
    };
    let found = Found {
        id: state.id,
        name: table,
        has_moved: former_name.is_some(),
        occupancy: state.occupancy.clone(),
        schema_exists,
        shape,
        rows: contents.rows,
        layout: state.layout.clone(),
        unfinished_fills: catalog::unfilled::unfinished(conn, state.layout.as_ref()).await?,
        highest_key: contents.highest_key.max(state.highest_key),
        journal: state.journal.clone(),
        sequence: contents.sequence,
        has_negative_keys: contents.has_negative_keys,
        spellings: contents.spellings,
    };
    Ok((found, state))
}

/// What a look inside a table shows. The fields are those of `Found`.
#[derive(Default)]
pub struct Contents {
    pub rows: i64,
    pub highest_key: i64,
    sequence: Option<Sequence>,
    has_negative_keys: bool,
    spellings: HashMap<String, String>,
}

/// A table counts as large once it takes as long to scan as that many rows of this size, whatever its statistics say.
const ROW_BYTES: i64 = 200;

/// The rows `target` that meet `own` are counted, as far as `most`.
pub async fn contents(
    conn: &mut PgConnection,
    spec: &Target,
    shape: &Shape,
    own: &Predicate,
    most: i64,
) -> Result<Contents> {
    let table = shape.name.as_ref().map(TableName::sql).unwrap_or_default();
    let book = |book| find_name(&spec.name_of(book)?, &shape.columns, |column| &column.name);
    let surrogate = book(Bookkeeping::Key).filter(|key| key.ty.is_number());
    let members = all![surrogate.map(|key| format!("({} < 0) IS NOT TRUE", key.sql())), own].clause();
    let count =
        |most| format!("(SELECT count(*) FROM (SELECT 1 FROM {table} AS target {members} LIMIT {most}) AS members)");
    let oid = literal(&shape.storage.id);
    let rows = match own {
        Predicate::Known(true) => format!(
            "CASE WHEN (SELECT greatest(reltuples, pg_relation_size(oid) / {ROW_BYTES}) FROM pg_class WHERE oid = {oid}) >= {most}
                  THEN {most} * {} ELSE {} END",
            count(1),
            count(most)
        ),
        _ => count(most),
    };

    // A column with no index is scanned only where siltline has to count on from its highest value.
    let is_counted = |key: &&Column| spec.key_step.is_some() || !key.has_default;
    let scanned = surrogate.filter(|key| is_counted(key) || shape.is_indexed_by(&key.name));
    let range = scanned.map_or_else(
        || "-1, 0".to_owned(),
        |key| format!("(SELECT min({0}) FROM {table}), (SELECT max({0}) FROM {table})", key.sql()),
    );
    let fed = surrogate.filter(|key| !is_counted(key));
    let sequence = fed.map_or_else(
        || "NULL".to_owned(),
        |key| format!("pg_get_serial_sequence({}, {})", literal(&table), literal(&key.name)),
    );
    let flags = [Bookkeeping::Current, Bookkeeping::Deleted, Bookkeeping::Inferred].into_iter().filter_map(book);
    let flags = flags.filter(|flag| flag.ty.is_text()).collect_vec();
    let spelling =
        |flag: &&Column| format!(", (SELECT {0}::text FROM {table} WHERE {0} IS NOT NULL LIMIT 1)", flag.sql());
    // Two statements, since Citus would send one that names a distributed table to workers that lack the sequence.
    let sql = format!(
        "SELECT {rows}, (lowest < 0) IS TRUE, greatest(highest, 0)::bigint{spellings} FROM (SELECT {range}) AS keys (lowest, highest);
         SELECT name, coalesce(pg_sequence_last_value(name), 0) FROM CAST({sequence} AS text) AS name
          WHERE has_sequence_privilege(name, 'SELECT') AND has_sequence_privilege(name, 'UPDATE')",
        spellings = flags.iter().map(spelling).join(""),
    );
    let answers = glance(conn, &sql).await?;
    let row = answers.first().ok_or(sqlx::Error::RowNotFound)?;
    let sequence =
        answers.get(1).map(|row| Ok::<_, sqlx::Error>(Sequence { name: row.try_get(0)?, last_value: row.try_get(1)? }));
    let sequence: Option<Sequence> = sequence.transpose()?;
    let mut spellings = HashMap::new();
    for (at, flag) in flags.iter().enumerate() {
        spellings.extend(row.try_get::<Option<String>, _>(at + 3)?.map(|value| (flag.name.clone(), value)));
    }
    let highest_key = sequence.iter().map(|sequence| sequence.last_value).fold(row.try_get(2)?, i64::max);
    Ok(Contents { rows: row.try_get(0)?, has_negative_keys: row.try_get(1)?, highest_key, sequence, spellings })
}

/// What the planner takes the table to hold.
pub async fn estimated_rows(conn: &mut PgConnection, table: &TableName) -> Result<i64> {
    let query = sqlx::query_scalar("SELECT reltuples::bigint FROM pg_class WHERE oid = $1::text::regclass");
    Ok(query.bind(table.sql()).fetch_one(conn).await?)
}

/// Changes whenever the server may have been restored from a backup, or replaced by a standby that was behind.
pub async fn uptime(conn: &mut PgConnection) -> Result<String> {
    Ok(sqlx::query_scalar(built(format!("SELECT concat_ws('/', {STARTED}, {RECOVERED})"))).fetch_one(conn).await?)
}

pub async fn may_replicate(conn: &mut PgConnection) -> Result<bool> {
    let sql = "SELECT current_setting('wal_level') = 'logical' OR EXISTS (SELECT FROM pg_publication)";
    Ok(sqlx::query_scalar(sql).fetch_one(conn).await?)
}

/// The target, or those of its partitions, in which a publication forbids updates for want of a replica identity.
pub async fn unidentified(conn: &mut PgConnection, found: &Found) -> Result<Vec<String>> {
    let Some(shape) = &found.shape else { return Ok(Vec::new()) };
    let query = sqlx::query_scalar(include_str!("unidentified.sql"));
    Ok(query.bind(shape.storage.files.keys().collect_vec()).fetch_all(conn).await?)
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

/// Refuses `distribute_by`, or the lack of it, where that cannot hold.
pub async fn check_distribution(conn: &mut PgConnection, spec: &Target, found: &Found) -> Result<()> {
    let (field, wanted) = ("target.distribute_by", spec.distribute_by.as_ref());
    match (super::citus::is_installed(conn).await?, wanted) {
        (true, _) => {}
        (false, None) => return Ok(()),
        (false, Some(_)) => {
            return Err(Error::invalid_job(field, "needs Citus, which this warehouse does not have")
                .hint("Remove `distribute_by`, or run `CREATE EXTENSION citus` in the warehouse."));
        }
    }
    let Some(shape) = &found.shape else { return Ok(()) };
    let query = sqlx::query_scalar(
        "SELECT coalesce(column_to_column_name(logicalrelid, partkey), 'reference')
           FROM pg_dist_partition WHERE logicalrelid = $1::regclass AND (partkey IS NOT NULL OR repmodel = 't')",
    );
    let actual: Option<String> = query.bind(found.name.sql()).fetch_optional(conn).await?;
    let spelt = wanted.and_then(|name| find_name(name, &shape.columns, |column| &column.name));
    if actual.as_ref() == spelt.map(|column| &column.name).or(wanted) {
        return Ok(());
    }
    let actual = actual.map_or_else(|| "is not distributed".to_owned(), |by| format!("is distributed by `{by}`"));
    Err(Error::invalid_job(field, format!("{} exists, and {actual}", found.name))
        .hint("Have the job say how the table is distributed, or load into a new one."))
}
