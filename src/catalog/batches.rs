//! Batches. Once one is stored, the catalog's own triggers move it on.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sqlx::types::Json;
use sqlx::{FromRow, PgConnection, PgExecutor};
use utoipa::ToSchema;

use super::codec::json;
use crate::error::Result;
use crate::model::task::RunRequest;
use crate::sql::built;

/// The `BatchRun` of a `member` of `siltline.batch_jobs`.
const RUN: &str = "json_build_object(
    'job', member.job, 'run_id', run_id,
    'because_of', (SELECT job FROM siltline.batch_jobs WHERE (batch_id, place) = (member.batch_id, member.because_of)),
    'status', coalesce(outcome, (SELECT status FROM siltline.runs WHERE id = run_id), 'waiting'))";

const STATUS: &str = "CASE
    WHEN batch.finished_at IS NULL THEN 'running'
    WHEN (SELECT true FROM siltline.batch_jobs WHERE batch_id = batch.id AND outcome <> 'succeeded' LIMIT 1) IS NULL
    THEN 'succeeded'
    WHEN is_cancelled THEN 'cancelled' ELSE 'failed' END";

#[derive(Clone, Debug, FromRow, Serialize, Deserialize, ToSchema)]
pub struct Batch {
    pub id: i64,
    /// `running`, `succeeded`, `failed` or `cancelled`.
    pub status: String,
    #[sqlx(rename = "selectors")]
    pub select: Vec<String>,
    /// What each of its runs asks for.
    #[sqlx(json)]
    pub request: RunRequest,
    /// The batch whose unsuccessful jobs this one runs.
    pub retries: Option<i64>,
    /// The name of the token that asked for it.
    pub requested_by: Option<String>,
    pub queued_at: DateTime<Utc>,
    pub finished_at: Option<DateTime<Utc>>,
    /// Each job after those that it needs.
    #[sqlx(json)]
    pub runs: Vec<BatchRun>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct BatchRun {
    pub job: String,
    /// `waiting` for a job that it needs, `skipped`, or its run's.
    pub status: String,
    pub run_id: Option<i64>,
    /// The job whose run did not succeed, or was skipped too.
    pub because_of: Option<String>,
}

pub struct Submission<'a> {
    pub selectors: &'a [String],
    pub request: &'a RunRequest,
    pub retries: Option<i64>,
    pub requested_by: Option<&'a str>,
    pub idempotency_key: Option<&'a str>,
}

#[derive(Serialize)]
pub struct Member<'a> {
    pub job: &'a str,
    pub place: usize,
    pub dependants: Vec<usize>,
    pub awaited: usize,
}

/// The new batch's id. `None` if the idempotency key is taken.
pub async fn submit(tx: &mut PgConnection, submission: &Submission<'_>, members: &[Member<'_>]) -> Result<Option<i64>> {
    let query = sqlx::query_scalar(
        "WITH batch AS (
             INSERT INTO siltline.batches (selectors, request, retries, requested_by, idempotency_key, open_jobs, finished_at)
             SELECT $1, $2, $3, $4, $5, jobs, CASE jobs WHEN 0 THEN clock_timestamp() END
               FROM json_array_length($6::json) AS jobs
             ON CONFLICT DO NOTHING
             RETURNING id
         ), members AS (
             INSERT INTO siltline.batch_jobs (batch_id, job, place, dependants, awaited)
             SELECT id, member.*
               FROM batch, json_to_recordset($6::json) AS member (job text, place integer, dependants integer[], awaited integer))
         TABLE batch",
    )
    .bind(submission.selectors)
    .bind(Json(submission.request))
    .bind(submission.retries)
    .bind(submission.requested_by)
    .bind(submission.idempotency_key)
    .bind(json(&members));
    let Some(id) = query.fetch_optional(&mut *tx).await? else { return Ok(None) };
    let first: Vec<_> = members.iter().filter(|member| member.awaited == 0).map(|member| member.place as i32).collect();
    let query = sqlx::query("SELECT count(*) FROM unnest($2) AS place, siltline.start_batch_job($1, place, 0)");
    query.bind(id).bind(first).execute(tx).await?;
    Ok(Some(id))
}

pub async fn by_key(db: impl PgExecutor<'_>, idempotency_key: Option<&str>) -> Result<Option<i64>> {
    let query = sqlx::query_scalar("SELECT id FROM siltline.batches WHERE idempotency_key = $1");
    Ok(query.bind(idempotency_key).fetch_optional(db).await?)
}

/// `None` if there is no such batch.
pub async fn has_ended(db: impl PgExecutor<'_>, id: i64) -> Result<Option<bool>> {
    let query = sqlx::query_scalar("SELECT finished_at IS NOT NULL FROM siltline.batches WHERE id = $1");
    Ok(query.bind(id).fetch_optional(db).await?)
}

/// The newest of those up to the id `last`.
pub async fn list(db: impl PgExecutor<'_>, last: i64, limit: i64) -> Result<Vec<Batch>> {
    let query = sqlx::query_as(built(format!(
        "SELECT batch.*, {STATUS} AS status,
                (SELECT coalesce(json_agg({RUN} ORDER BY place), '[]')
                   FROM siltline.batch_jobs AS member WHERE batch_id = batch.id) AS runs
           FROM siltline.batches AS batch
          WHERE batch.id <= $1
          ORDER BY batch.id DESC LIMIT $2",
    )));
    Ok(query.bind(last).bind(limit).fetch_all(db).await?)
}

/// The same without their `runs`, at a cost that does not grow with those.
pub async fn summaries(db: impl PgExecutor<'_>, last: i64, limit: i64) -> Result<Vec<Batch>> {
    let query = sqlx::query_as(built(format!(
        "SELECT *, json '[]' AS runs, {STATUS} AS status FROM siltline.batches AS batch WHERE id <= $1 ORDER BY id DESC LIMIT $2"
    )));
    Ok(query.bind(last).bind(limit).fetch_all(db).await?)
}

/// Up to `limit` of a batch's jobs, past the `first` so many.
pub async fn runs(db: impl PgExecutor<'_>, id: i64, first: i64, limit: i64) -> Result<Vec<BatchRun>> {
    let query = sqlx::query_scalar(built(format!(
        "SELECT {RUN} FROM siltline.batch_jobs AS member WHERE batch_id = $1 AND place >= $2 ORDER BY place LIMIT $3"
    )));
    Ok(query.bind(id).bind(first).bind(limit).fetch_all(db).await?.into_iter().map(|Json(run)| run).collect())
}

/// Ends the jobs that are waiting, and gives the runs that have yet to be cancelled. Those are left to the caller,
/// since a run that ends holds its own row while it waits for the batch's.
pub async fn cancel(tx: &mut PgConnection, id: i64) -> Result<Vec<i64>> {
    let query = sqlx::query("UPDATE siltline.batches SET is_cancelled = true WHERE id = $1 AND finished_at IS NULL");
    query.bind(id).execute(&mut *tx).await?;
    let query = sqlx::query_scalar(
        "WITH ended AS (UPDATE siltline.batch_jobs SET outcome = 'cancelled'
                         WHERE batch_id = $1 AND run_id IS NULL AND outcome IS NULL RETURNING 1),
              counted AS (UPDATE siltline.batches SET open_jobs = open_jobs - (SELECT count(*) FROM ended) WHERE id = $1)
         SELECT run_id FROM siltline.batch_jobs WHERE batch_id = $1 AND run_id IS NOT NULL AND outcome IS NULL
          ORDER BY run_id DESC",
    );
    Ok(query.bind(id).fetch_all(tx).await?)
}

pub async fn expire(db: impl PgExecutor<'_>, keep: std::time::Duration) -> Result<()> {
    sqlx::query("DELETE FROM siltline.batches WHERE finished_at < now() - $1").bind(keep).execute(db).await?;
    Ok(())
}
