//! Many jobs' runs at a glance, without their counts and statements.

use std::ops::Range;

use chrono::{DateTime, TimeDelta, Utc};
use itertools::Itertools;
use sqlx::{FromRow, PgExecutor};

use super::jobs::Record;
use crate::error::{Error, Result};
use crate::model::run::Status;
use crate::sql::built;

const SPANS: &str = "SELECT id, job, status, queued_at, started_at, finished_at, pauses FROM siltline.runs";

/// A job, and what its runs say of it now.
#[derive(FromRow)]
pub struct Pulse {
    #[sqlx(flatten)]
    pub job: Record,
    /// The last run to have come to a verdict, if that was a failure. Dry runs, backfills, reverts and erasures do not count.
    pub failed_run: Option<i64>,
    pub running_run: Option<i64>,
    pub waiting_since: Option<DateTime<Utc>>,
}

/// When a run waited and worked.
#[derive(FromRow)]
pub struct Span {
    pub id: i64,
    pub job: String,
    #[sqlx(try_from = "String")]
    pub status: Status,
    pub queued_at: DateTime<Utc>,
    pub started_at: Option<DateTime<Utc>>,
    pub finished_at: Option<DateTime<Utc>>,
    /// When it went back to the queue, and started again, by turns.
    pub pauses: Vec<DateTime<Utc>>,
}

impl Span {
    pub fn end(&self, now: DateTime<Utc>) -> DateTime<Utc> {
        self.finished_at.unwrap_or(now)
    }

    /// The times of its attempts.
    pub fn work(&self, now: DateTime<Utc>) -> impl Iterator<Item = (DateTime<Utc>, DateTime<Utc>)> {
        self.started_at.into_iter().chain(self.pauses.iter().copied()).chain([self.end(now)]).tuples()
    }

    pub fn worked(&self, now: DateTime<Utc>) -> TimeDelta {
        self.work(now).map(|(from, to)| (to - from).max(TimeDelta::zero())).sum()
    }

    /// For a worker, or for its next attempt.
    pub fn waited(&self, now: DateTime<Utc>) -> TimeDelta {
        (self.end(now) - self.queued_at - self.worked(now)).max(TimeDelta::zero())
    }
}

impl TryFrom<String> for Status {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        super::codec::variant(&name)
    }
}

/// Of the jobs in `names`, or of all, in order of name.
pub async fn pulses(db: impl PgExecutor<'_>, names: Option<&[&str]>) -> Result<Vec<Pulse>> {
    let query = sqlx::query_as(
        r#"SELECT jobs.*, running.id AS running_run, waiting.since AS waiting_since,
                  (SELECT CASE status WHEN 'failed' THEN id END FROM siltline.runs
                    WHERE job = ANY (ARRAY[name])
                      -- The planner would otherwise expect few such runs, and read all of the job's to find the last.
                      AND CASE WHEN status IN ('succeeded', 'failed') AND request -> 'window' IS NULL
                               THEN loads OR request @> '{"mode": "verify"}' AND NOT request @> '{"dry_run": true}' END
                    ORDER BY job DESC, id DESC LIMIT 1) AS failed_run
             FROM siltline.jobs
             LEFT JOIN siltline.runs AS running ON running.job = name AND running.status = 'running'
             LEFT JOIN (SELECT job, min(queued_at) AS since FROM siltline.runs WHERE status = 'queued' GROUP BY job)
                    AS waiting ON waiting.job = name
            WHERE $1::text[] IS NULL OR name = ANY ($1)
            ORDER BY name"#,
    );
    Ok(query.bind(names).fetch_all(db).await?)
}

pub async fn span(db: impl PgExecutor<'_>, id: i64) -> Result<Span> {
    Ok(sqlx::query_as(built(format!("{SPANS} WHERE id = $1"))).bind(id).fetch_one(db).await?)
}

/// Each job's newest `count` runs, oldest first.
pub async fn recent(db: impl PgExecutor<'_>, jobs: &[&str], count: i64) -> Result<Vec<Span>> {
    let query = sqlx::query_as(built(format!(
        "SELECT run.* FROM unnest($1::text[]) AS name, LATERAL (
             {SPANS} WHERE job = ANY (ARRAY[name]) ORDER BY job DESC, id DESC LIMIT $2) AS run
          ORDER BY id"
    )));
    Ok(query.bind(jobs).bind(count).fetch_all(db).await?)
}

/// Of the runs that were waiting or at work in the period, those that took longest from being queued.
pub async fn longest(
    db: impl PgExecutor<'_>,
    period: &Range<DateTime<Utc>>,
    like: &str,
    limit: i64,
) -> Result<Vec<Span>> {
    let query = sqlx::query_as(built(format!(
        "{SPANS}
          WHERE (finished_at > $1 OR status = 'running' OR status = 'queued') AND queued_at <= $4
            AND strpos(lower(job), lower($2)) > 0
          ORDER BY coalesce(finished_at, now()) - queued_at DESC LIMIT $3"
    )));
    Ok(query.bind(period.start).bind(like).bind(limit).bind(period.end).fetch_all(db).await?)
}
