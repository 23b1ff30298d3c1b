//! The turns of each target, their journal, and how far the targets that depend on it have followed.

use std::collections::BTreeMap;

use itertools::Itertools;
use sqlx::{FromRow, PgConnection, PgExecutor};

use super::codec::json;
use crate::error::Result;
use crate::model::journal::Turns;
use crate::model::layout::Layout;
use crate::model::shape::Column;
use crate::spec::{Job, Tie};
use crate::sql::TableName;

/// A table that jobs load, as it stands, with one of those jobs. Its `id` is its journal's.
#[derive(FromRow)]
pub struct Head {
    pub id: i64,
    pub job: String,
    #[sqlx(json)]
    pub definition: Job,
    schema_name: String,
    table_name: String,
    #[sqlx(json(nullable))]
    pub layout: Option<Layout>,
    pub turn: i64,
}

impl Head {
    pub fn is(&self, table: &TableName) -> bool {
        table.schema.as_ref() == Some(&self.schema_name) && table.name == self.table_name
    }
}

/// Those of `tables` that a job loads, and the targets of `jobs`.
pub async fn heads(conn: &mut PgConnection, tables: &[&TableName], jobs: &[&str]) -> Result<Vec<Head>> {
    if tables.is_empty() && jobs.is_empty() {
        return Ok(Vec::new());
    }
    let query = sqlx::query_as(
        "SELECT DISTINCT ON (first.id) first.id, own.job, definition, own.schema_name, own.table_name, own.layout, first.turn
           FROM siltline.targets AS own
           JOIN siltline.jobs ON name = own.job
           JOIN siltline.targets AS first ON first.id = siltline.first_target(own.schema_name, own.table_name)
          WHERE own.job = ANY ($1) OR ties && $2
          ORDER BY first.id, own.id",
    );
    let ties = tables.iter().map(|table| Tie::loads(table).to_string()).collect_vec();
    Ok(query.bind(jobs).bind(ties).fetch_all(conn).await?)
}

/// Takes the target's next turn. `entry` has the columns and the number of the rows that were journaled under it, if
/// those tell of all that it changed.
pub async fn take_turn(conn: &mut PgConnection, target_id: i64, entry: Option<(Vec<&Column>, i64)>) -> Result<()> {
    let query = sqlx::query(
        "WITH taken AS (UPDATE siltline.targets SET turn = turn + 1 WHERE id = $1 RETURNING turn),
              in_vain AS (DELETE FROM siltline.journal_rows
                           WHERE $2::text[] IS NULL AND target_id = $1 AND turn = (TABLE taken))
         INSERT INTO siltline.journal (target_id, turn, columns, row_count)
         SELECT $1, turn, $2, $3 FROM taken WHERE $2 IS NOT NULL",
    );
    let (columns, rows) = entry.filter(|(columns, _)| !columns.is_empty()).unzip();
    let names = columns.map(|columns| columns.into_iter().map(|column| &column.name).collect_vec());
    query.bind(target_id).bind(names).bind(rows).execute(conn).await?;
    Ok(())
}

/// Whether the journal tells what each of `turns` did to `columns`. If so, it does until the transaction ends.
pub async fn hold(conn: &mut PgConnection, turns: Turns, columns: &[Column]) -> Result<bool> {
    let query = sqlx::query(
        "SELECT FROM siltline.journal WHERE target_id = $1 AND turn > $2 AND turn <= $3 AND columns @> $4 FOR KEY SHARE",
    );
    let names = columns.iter().map(|column| &column.name).collect_vec();
    let held = query.bind(turns.target_id).bind(turns.seen).bind(turns.last).bind(names).execute(conn).await?;
    Ok(held.rows_affected().cast_signed() == turns.last - turns.seen)
}

/// Notes the `turns` that a target has followed others to, and the columns that it has `watched` in their journals.
pub async fn follow(
    conn: &mut PgConnection,
    follower_id: i64,
    turns: &BTreeMap<i64, i64>,
    watched: &BTreeMap<i64, Vec<String>>,
) -> Result<()> {
    let query = sqlx::query(
        "WITH unfollowed AS (DELETE FROM siltline.followers WHERE follower_id = $1 AND NOT $2::jsonb ? target_id::text)
         INSERT INTO siltline.followers
         SELECT $1, key::bigint, value::bigint, (SELECT array_agg(name) FROM jsonb_array_elements_text($3::jsonb -> key) AS name)
           FROM jsonb_each_text($2::jsonb)
         ON CONFLICT (follower_id, target_id) DO UPDATE SET turn = excluded.turn, columns = excluded.columns",
    );
    query.bind(follower_id).bind(json(turns)).bind(json(watched)).execute(conn).await?;
    Ok(())
}

/// Takes a target back to earlier `turns`.
pub async fn rewind(conn: &mut PgConnection, follower_id: i64, turns: &BTreeMap<i64, i64>) -> Result<()> {
    let query = sqlx::query(
        "UPDATE siltline.followers SET turn = coalesce(($2::jsonb ->> target_id::text)::bigint, 0) WHERE follower_id = $1",
    );
    query.bind(follower_id).bind(json(turns)).execute(conn).await?;
    Ok(())
}

#[derive(Default, FromRow)]
pub struct Needs {
    pub job: String,
    pub needs: Vec<String>,
    /// One of them has changed rows since the job's last load.
    pub stale: bool,
}

/// For those of `jobs` that need any other, or join their own table.
pub async fn needs(db: impl PgExecutor<'_>, jobs: &[(&str, &Job)]) -> Result<Vec<Needs>> {
    let ties = jobs.iter().flat_map(|(name, job)| job.needed_ties().map(move |tie| (*name, tie.to_string())));
    let (names, ties): (Vec<_>, Vec<_>) = ties.unzip();
    if ties.is_empty() {
        return Ok(Vec::new());
    }
    // A lookup needs every slice of its dimension.
    let query = sqlx::query_as(
        "WITH named AS (
             SELECT wanted.job, needed.name, needed.ties
               FROM unnest($1::text[], $2::text[]) AS wanted (job, tie)
               JOIN (SELECT name, ties, unnest(ties) AS tie FROM siltline.jobs WHERE ties && $2) AS needed USING (tie)
         ), needed AS (
             SELECT job, name FROM named
              UNION
             SELECT job, slice.name
               FROM named
               JOIN siltline.jobs AS own ON own.name = job AND 'looks up ' || named.name = ANY (own.ties)
               JOIN siltline.jobs AS slice
                 ON slice.ties @> ARRAY(SELECT tie FROM unnest(named.ties) AS tie WHERE tie LIKE 'loads %'))
         SELECT needed.job, array_remove(array_agg(needed.name ORDER BY needed.name), needed.job) AS needs,
                bool_or(coalesce(followers.turn, CASE WHEN needed.name <> needed.job THEN 0 END) < first.turn) IS TRUE AS stale
           FROM needed
           LEFT JOIN siltline.targets AS theirs ON theirs.job = needed.name
           LEFT JOIN siltline.targets AS first ON first.id = siltline.first_target(theirs.schema_name, theirs.table_name)
           LEFT JOIN siltline.targets AS own ON own.job = needed.job
           LEFT JOIN siltline.followers ON (follower_id, target_id) = (own.id, first.id)
          GROUP BY needed.job",
    );
    Ok(query.bind(names).bind(ties).fetch_all(db).await?)
}
