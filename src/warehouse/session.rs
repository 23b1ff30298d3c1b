//! Connections and transactions in the warehouse, and ways to run a statement in them.

use sqlx::postgres::{PgConnection, PgRow};
use sqlx::{Connection, Row};

use crate::error::{Result, state_of};
use crate::sql::{Zone, built, literal};
use crate::wire::activity;
use crate::wire::deadline::within;
use crate::wire::line::PROMPTLY;
use crate::wire::postgres::{Connected, Endpoint};

/// What a role's or a database's defaults could otherwise change: how text reads and prints, and which rows show.
const PINNED: &str = "
    SET LOCAL row_security = off; SET LOCAL standard_conforming_strings = on; SET LOCAL array_nulls = on;
    SET LOCAL DateStyle = 'ISO, MDY'; SET LOCAL IntervalStyle = postgres; SET LOCAL extra_float_digits = 3;
    SET LOCAL bytea_output = hex; SET LOCAL xmloption = content; SET LOCAL idle_in_transaction_session_timeout = 0";

/// Each statement runs once over many rows, and scratch tables need only rough statistics.
/// Only queries on catalogs are prepared, and planning those afresh would be most of an idle run.
/// An index's build needs 32 MB for each of its three processes, and more makes its sort slower.
const TUNED: &str = "
    SET LOCAL jit = off; SET LOCAL default_statistics_target = 10; SET LOCAL plan_cache_mode = force_generic_plan;
    SELECT set_config(name, floor, true)
      FROM (VALUES ('work_mem', '128MB'), ('maintenance_work_mem', '96MB')) AS wanted (name, floor)
     WHERE pg_size_bytes(current_setting(name)) < pg_size_bytes(floor)";

/// A connection of its own: a load that is dropped in mid-statement leaves one unfit for a pool.
pub async fn connect(warehouse: &Endpoint) -> Result<PgConnection> {
    let Connected { mut conn, .. } = warehouse.connect().await?;
    let name = literal(warehouse.application_name());
    let setting_up = async {
        let sql = format!("SET temp_buffers = '64MB'; SET application_name = {name}; SELECT pg_backend_pid()");
        let row = fetch(&mut conn, &sql).await?.pop().ok_or(sqlx::Error::RowNotFound)?;
        activity::note_warehouse_backend(row.try_get(0)?);
        // Not every platform has this.
        execute(&mut conn, "SET client_connection_check_interval = '1s'").await.ok();
        Ok(())
    };
    within(PROMPTLY, setting_up).await?;
    Ok(conn)
}

/// Starts a load's transaction, and returns its virtual id.
pub async fn begin(conn: &mut PgConnection, zone: Zone, application: &str) -> Result<String> {
    begin_at(conn, "READ COMMITTED", zone, application).await
}

/// The same, for questions whose answers must be of one moment.
pub async fn begin_snapshot(conn: &mut PgConnection, zone: Zone, application: &str) -> Result<String> {
    begin_at(conn, "REPEATABLE READ", zone, application).await
}

async fn begin_at(conn: &mut PgConnection, level: &str, zone: Zone, application: &str) -> Result<String> {
    let pinned = format!("{PINNED}; SET LOCAL TimeZone = {}", literal(zone.name()));
    let sql = format!(
        "BEGIN ISOLATION LEVEL {level}; {pinned}; {TUNED}; SET LOCAL application_name = {};
         SELECT virtualtransaction, EXISTS (SELECT FROM pg_extension WHERE extname = 'citus')
           FROM pg_locks WHERE pid = pg_backend_pid() LIMIT 1",
        literal(application),
    );
    let row = fetch(conn, &sql).await?.pop().ok_or(sqlx::Error::RowNotFound)?;
    if row.try_get(1)? {
        // Workers must read and print values alike. Citus passes a whole message on, so each setting has its own.
        for setting in ["SET LOCAL citus.propagate_set_commands = 'local'"].into_iter().chain(pinned.split(';')) {
            execute(conn, setting).await?;
        }
    }
    Ok(row.try_get(0)?)
}

/// Ends a connection whose transaction only looked.
pub async fn end(mut conn: PgConnection) -> Result<()> {
    execute(&mut conn, "ROLLBACK").await?;
    Ok(conn.close().await?)
}

/// Runs any number of statements in one round trip, and returns how many rows they wrote.
pub async fn execute(conn: &mut PgConnection, sql: &str) -> sqlx::Result<i64> {
    Ok(sqlx::raw_sql(built(sql)).execute(conn).await?.rows_affected().cast_signed())
}

pub async fn fetch(conn: &mut PgConnection, sql: &str) -> sqlx::Result<Vec<PgRow>> {
    sqlx::raw_sql(built(sql)).fetch_all(conn).await
}

/// Runs `sql` and takes it back, so that the transaction keeps none of its locks and survives its failure.
pub async fn glance(conn: &mut PgConnection, sql: &str) -> sqlx::Result<Vec<PgRow>> {
    const TAKE_BACK: &str = "ROLLBACK TO dw_glance; RELEASE dw_glance";
    let rows = fetch(conn, &format!("SAVEPOINT dw_glance;\n{sql};\n{TAKE_BACK}")).await;
    if rows.is_err() {
        execute(conn, TAKE_BACK).await.ok();
    }
    rows
}

/// Runs `sql` so that the transaction survives its failure.
pub async fn attempt(conn: &mut PgConnection, sql: &str) -> sqlx::Result<i64> {
    execute(conn, "SAVEPOINT dw_attempt").await?;
    let written = execute(conn, sql).await;
    match written {
        Ok(_) => execute(conn, "RELEASE dw_attempt").await.map(drop)?,
        Err(_) => drop(execute(conn, "ROLLBACK TO dw_attempt; RELEASE dw_attempt").await),
    }
    written
}

/// Citus refuses `ANALYZE` once the transaction has used a shard on the coordinator.
pub async fn analyze(conn: &mut PgConnection, sql: &str) -> sqlx::Result<()> {
    match execute(conn, &format!("SAVEPOINT dw_attempt;\n{sql};\nRELEASE dw_attempt")).await {
        Err(cause) if state_of(&cause) == "XX000" => execute(conn, "ROLLBACK TO dw_attempt; RELEASE dw_attempt").await,
        analyzed => analyzed,
    }
    .map(drop)
}

/// The first field of the first row.
pub fn number(rows: &[PgRow]) -> sqlx::Result<i64> {
    rows.first().ok_or(sqlx::Error::RowNotFound)?.try_get(0)
}
