//! What is remembered of each target table: its columns, its keys, and how far its job has read.

use chrono::{DateTime, Utc};
use sqlx::types::Json;
use sqlx::{FromRow, PgConnection, PgExecutor};

use super::codec::json;
use crate::error::Result;
use crate::model::checkpoint::Checkpoint;
use crate::model::journal::Journal;
use crate::model::layout::Layout;
use crate::model::occupancy::Occupancy;
use crate::spec::{Slice, Tie};
use crate::sql::TableName;

#[derive(Clone, Default, FromRow)]
pub struct TargetState {
    /// 0 if no run has written the table.
    pub id: i64,
    #[sqlx(json(nullable))]
    pub layout: Option<Layout>,
    #[sqlx(json(nullable))]
    pub checkpoint: Option<Checkpoint>,
    pub highest_key: i64,
    #[sqlx(flatten)]
    pub journal: Journal,
    #[sqlx(flatten)]
    pub occupancy: Occupancy,
}

/// The target that is this slice of the table, or else the one that the job last loaded there. Another job's checkpoint
/// is left out.
pub async fn find(conn: &mut PgConnection, table: &TableName, slice: &Slice, job: &str) -> Result<TargetState> {
    let query = sqlx::query_as(include_str!("target.sql")).bind(&table.schema).bind(&table.name);
    Ok(query.bind(job).bind(json(&slice.identity())).bind(json(slice)).fetch_one(conn).await?)
}

/// The name under which the catalog has the job's last target, if that had the oid `oid` and nothing has the name any more.
pub async fn former_name(conn: &mut PgConnection, oid: &str, job: &str) -> Result<Option<TableName>> {
    let query = sqlx::query_as(
        "SELECT schema_name, table_name
           FROM siltline.targets
          WHERE job = $2 AND checkpoint -> 'target' ->> 'id' = $1
            AND NOT EXISTS (SELECT FROM pg_tables WHERE (schemaname, tablename) = (schema_name, table_name))",
    );
    let found: Option<(String, String)> = query.bind(oid).bind(job).fetch_optional(conn).await?;
    Ok(found.map(|(schema, name)| TableName::new(&schema, &name)))
}

/// Moves all slices of the table of the target `id`.
pub async fn rename(conn: &mut PgConnection, id: i64, table: &TableName) -> Result<()> {
    let query = sqlx::query(
        "UPDATE siltline.targets SET schema_name = $2, table_name = $3
          WHERE (schema_name, table_name) = (SELECT schema_name, table_name FROM siltline.targets WHERE id = $1)",
    );
    query.bind(id).bind(&table.schema).bind(&table.name).execute(conn).await?;
    Ok(())
}

/// Makes the target that was the slice `from` the slice `to`, unless there is one.
pub async fn reslice(conn: &mut PgConnection, table: &TableName, from: &Slice, to: &Slice) -> Result<()> {
    let query = sqlx::query(
        "UPDATE siltline.targets SET slice = $4::jsonb
          WHERE (schema_name, table_name, slice) = ($1, $2, $3::jsonb)
            AND NOT EXISTS (SELECT FROM siltline.targets WHERE (schema_name, table_name, slice) = ($1, $2, $4::jsonb))",
    );
    let query = query.bind(&table.schema).bind(&table.name);
    query.bind(json(&from.identity())).bind(json(&to.identity())).execute(conn).await?;
    Ok(())
}

/// Gives a slice of a table its id.
pub async fn register(conn: &mut PgConnection, table: &TableName, slice: &Slice) -> Result<i64> {
    let query = sqlx::query_scalar(
        "INSERT INTO siltline.targets (schema_name, table_name, slice, highest_key, run_id, saved_at)
         VALUES ($1, $2, $3::jsonb, 0, 0, clock_timestamp()) RETURNING id",
    );
    Ok(query.bind(&table.schema).bind(&table.name).bind(json(&slice.identity())).fetch_one(conn).await?)
}

pub async fn save(conn: &mut PgConnection, job: &str, run_id: i64, state: &TargetState) -> Result<()> {
    // Reading `left_behind` makes the job leave its former target before it takes this one.
    sqlx::query(
        "WITH left_behind AS (UPDATE siltline.targets SET job = NULL WHERE job = $2 AND id <> $1 RETURNING 1)
         UPDATE siltline.targets
            SET job = $2, highest_key = greatest(highest_key, $5),
                -- A long value that stays is not logged again.
                layout = CASE WHEN layout::text = $3 THEN layout ELSE $3::json END,
                checkpoint = CASE WHEN checkpoint::text = $4 THEN checkpoint ELSE $4::json END,
                run_id = $6, saved_at = clock_timestamp(), abandoned_at = NULL
           FROM (SELECT count(*) FROM left_behind) AS done
          WHERE id = $1",
    )
    .bind(state.id)
    .bind(job)
    .bind(state.layout.as_ref().map(json))
    .bind(state.checkpoint.as_ref().map(json))
    .bind(state.highest_key)
    .bind(run_id)
    .execute(conn)
    .await?;
    Ok(())
}

/// The target `id` has created its table anew, as `layout` says. The other slices forget how the old one was kept.
pub async fn restart_other_slices(conn: &mut PgConnection, id: i64, layout: &Layout) -> Result<()> {
    let query = sqlx::query(
        "UPDATE siltline.targets SET checkpoint = NULL, layout = (layout::jsonb || $2::jsonb)::json
          WHERE id <> $1 AND (schema_name, table_name) = (SELECT schema_name, table_name FROM siltline.targets WHERE id = $1)",
    );
    let Layout { versioned, key, .. } = layout;
    let design = serde_json::json!({"versioned": versioned, "key": key, "former_key": [], "unsettled_key": []});
    query.bind(id).bind(json(&design)).execute(conn).await?;
    Ok(())
}

/// The target's rows are gone, and with `is_new_table` those of its other slices, so their last loads no longer stand.
pub async fn forget_last_loads(conn: &mut PgConnection, id: i64, is_new_table: bool) -> Result<()> {
    let query = sqlx::query(
        "DELETE FROM siltline.last_loads
          WHERE target_id IN (SELECT other.id FROM siltline.targets AS own JOIN siltline.targets AS other USING (schema_name, table_name)
                               WHERE own.id = $1 AND (other.id = $1 OR $2))",
    );
    query.bind(id).bind(is_new_table).execute(conn).await?;
    Ok(())
}

/// Any of a table's targets will do, since the highest of theirs counts.
pub async fn raise_highest_key(conn: &mut PgConnection, id: i64, key: i64) -> Result<()> {
    let query = sqlx::query("UPDATE siltline.targets SET highest_key = $2 WHERE id = $1 AND highest_key < $2");
    query.bind(id).bind(key).execute(conn).await?;
    Ok(())
}

/// Another job, and its target, if that is a partition of `table` or has it for one.
pub async fn overlapping(conn: &mut PgConnection, table: &TableName, job: &str) -> Result<Option<(String, String)>> {
    let query = sqlx::query_as(
        "WITH RECURSIVE kin (member, is_above) AS (
             SELECT $1::text::regclass::oid, unnest('{true, false}'::boolean[])
              UNION
             SELECT CASE WHEN is_above THEN inhparent ELSE inhrelid END, is_above
               FROM kin JOIN pg_inherits ON member = CASE WHEN is_above THEN inhrelid ELSE inhparent END)
         SELECT job, format('%s.%s', schema_name, table_name)
           FROM kin
           JOIN pg_class ON pg_class.oid = member
           JOIN pg_namespace ON pg_namespace.oid = relnamespace
           JOIN siltline.targets ON (schema_name, table_name) = (nspname::text, relname::text)
           JOIN siltline.jobs ON name = job
          WHERE member <> $1::text::regclass AND job <> $2 AND 'loads ' || lower(schema_name || '.' || table_name) = ANY (ties)
          LIMIT 1",
    );
    Ok(query.bind(table.sql()).bind(job).fetch_optional(conn).await?)
}

/// A job's checkpoint, with the run that saved it and the time.
pub async fn checkpoint(db: impl PgExecutor<'_>, job: &str) -> Result<Option<(Checkpoint, i64, DateTime<Utc>)>> {
    let query = sqlx::query_as(
        "SELECT checkpoint, run_id, saved_at FROM siltline.targets WHERE job = $1 AND checkpoint IS NOT NULL",
    );
    let found = query.bind(job).fetch_optional(db).await?;
    Ok(found.map(|(Json(checkpoint), run_id, saved_at)| (checkpoint, run_id, saved_at)))
}

/// Changes a checkpoint without a load.
pub async fn amend(conn: &mut PgConnection, job: &str, checkpoint: &Checkpoint) -> Result<()> {
    let query = sqlx::query("UPDATE siltline.targets SET checkpoint = $2::json WHERE job = $1");
    query.bind(job).bind(json(checkpoint)).execute(conn).await?;
    Ok(())
}

/// A column that holds a dimension's surrogate keys.
#[derive(FromRow)]
pub struct KeyHolder {
    pub job: String,
    pub schema_name: String,
    pub table_name: String,
    pub column_name: String,
    pub run_id: i64,
}

/// Of the dimension `table`, through any of the jobs that load it.
pub async fn key_holders(conn: &mut PgConnection, table: &TableName) -> Result<Vec<KeyHolder>> {
    let query = sqlx::query_as(
        "SELECT job, schema_name, table_name, known ->> 'name' AS column_name, run_id
           FROM siltline.targets, json_array_elements(layout -> 'columns') AS known
          WHERE known ->> 'keys_of' IN (SELECT name FROM siltline.jobs WHERE ties @> ARRAY[$1]) AND job IS NOT NULL",
    );
    Ok(query.bind(Tie::loads(table).to_string()).fetch_all(conn).await?)
}
