//! Carrying all that the catalog holds under a job's name over to its new one.

use itertools::Itertools;
use sqlx::{FromRow, PgConnection};

use super::codec::json;
use crate::error::Result;
use crate::model::checkpoint::Checkpoint;
use crate::model::layout::Layout;
use crate::spec::Renames;
use crate::sql::built;

const ROWS_AT_ONCE: i64 = 500;

/// The caller has locked the jobs and all that need them, none of which is running, and then saves their definitions.
pub async fn carry_out(conn: &mut PgConnection, renames: &Renames) -> Result<()> {
    if renames.0.is_empty() {
        return Ok(());
    }
    let (olds, news): (Vec<_>, Vec<_>) = renames.0.iter().unzip();
    // No batch may start a job between reading its name and finding it gone.
    sqlx::query("SELECT FROM siltline.batches WHERE finished_at IS NULL ORDER BY id FOR NO KEY UPDATE")
        .execute(&mut *conn)
        .await?;
    // Unique indexes are checked row by row, so a name that is still in use is reached by way of one that no job can have.
    let detour = |new: &String| renames.0.contains_key(new).then(|| format!("/{new}"));
    for (old, new) in &renames.0 {
        rename(conn, old, detour(new).as_ref().unwrap_or(new)).await?;
    }
    for (detour, new) in news.iter().filter_map(|new| Some((detour(new)?, new))).collect_vec() {
        rename(conn, &detour, new).await?;
    }
    let query = sqlx::query(
        "UPDATE siltline.batch_jobs SET job = new FROM unnest($1::text[], $2::text[]) AS names (old, new) WHERE job = old",
    );
    query.bind(&olds).bind(&news).execute(&mut *conn).await?;
    rewrite(conn, ("siltline.targets", "id"), renames).await?;
    rewrite(conn, ("siltline.undo", "run_id"), renames).await
}

/// Foreign keys see to the job's revisions, target, undo and `after`.
async fn rename(conn: &mut PgConnection, old: &str, new: &str) -> Result<()> {
    for sql in [
        "UPDATE siltline.jobs SET name = $2 WHERE name = $1",
        "UPDATE siltline.releases SET job = $2 WHERE job = $1 AND reader = (SELECT reader FROM siltline.jobs WHERE name = $2)",
        // Those of a deleted job that had the new name give way.
        "UPDATE siltline.runs SET idempotency_key = NULL WHERE job = $2 AND job <> $1 AND idempotency_key IS NOT NULL",
        "UPDATE siltline.runs SET job = $2 WHERE job = $1",
    ] {
        sqlx::query(sql).bind(old).bind(new).execute(&mut *conn).await?;
    }
    Ok(())
}

/// What a load remembers, now or from before a run.
#[derive(FromRow)]
struct Memory {
    id: i64,
    #[sqlx(json(nullable))]
    layout: Option<Layout>,
    #[sqlx(json(nullable))]
    checkpoint: Option<Checkpoint>,
}

impl Memory {
    fn follow(&mut self, renames: &Renames) {
        if let Some(Layout { columns, dating, .. }) = &mut self.layout {
            columns.iter_mut().flat_map(|column| &mut column.keys_of).for_each(|name| renames.follow(name));
            dating.iter_mut().for_each(|dating| renames.follow_in_steps(&mut dating.transform));
        }
        self.checkpoint.iter_mut().flat_map(|last| &mut last.definition).for_each(|last| last.follow(renames));
    }
}

/// Follows the renames in the layouts and checkpoints of `table`.
async fn rewrite(conn: &mut PgConnection, (table, id): (&str, &str), renames: &Renames) -> Result<()> {
    let mention = format!(r#""(job|keys_of)" *: *"({})""#, renames.0.keys().join("|").replace('.', r"\."));
    let mut last = 0;
    loop {
        let query = sqlx::query_as(built(format!(
            "SELECT {id} AS id, layout, checkpoint FROM {table}
              WHERE {id} > $1 AND concat(layout, checkpoint) ~ $2 ORDER BY {id} LIMIT {ROWS_AT_ONCE}"
        )));
        let mut page: Vec<Memory> = query.bind(last).bind(&mention).fetch_all(&mut *conn).await?;
        let Some(end) = page.last() else { return Ok(()) };
        last = end.id;
        page.iter_mut().for_each(|memory| memory.follow(renames));
        let texts =
            |memory: &Memory| (memory.id, memory.layout.as_ref().map(json), memory.checkpoint.as_ref().map(json));
        let (ids, layouts, checkpoints): (Vec<_>, Vec<_>, Vec<_>) = page.iter().map(texts).multiunzip();
        let query = sqlx::query(built(format!(
            "UPDATE {table} AS stored SET layout = new.layout::json, checkpoint = new.checkpoint::json
               FROM unnest($1::bigint[], $2::text[], $3::text[]) AS new (id, layout, checkpoint)
              WHERE stored.{id} = new.id"
        )));
        query.bind(ids).bind(layouts).bind(checkpoints).execute(&mut *conn).await?;
    }
}
