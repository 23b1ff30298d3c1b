//! Forgetting what each `Store` holds: at once, on a revert, or with age.

use std::time::Duration;

use sqlx::PgConnection;

use crate::error::Result;
use crate::model::journal::MOST_JOURNALED;
use crate::model::store::Store;
use crate::sql::built;

/// Empties these stores of one target.
pub async fn clear(conn: &mut PgConnection, target_id: i64, stores: impl IntoIterator<Item = Store>) -> Result<()> {
    for store in stores.into_iter().filter(|store| store.is_of_target()).collect::<Vec<_>>() {
        let table = store.table(target_id).sql();
        let sql = match store {
            // Its rows follow at the next `expire`.
            Store::Undo => format!("DELETE FROM siltline.undo WHERE target_id = {target_id}"),
            Store::Journal => forget_turns(&format!("target_id = {target_id}")),
            _ if store.is_shared() => format!("DELETE FROM {table} WHERE target_id = {target_id}"),
            _ => format!("DROP TABLE IF EXISTS {table}"),
        };
        sqlx::raw_sql(built(sql)).execute(&mut *conn).await?;
    }
    Ok(())
}

/// A turn that a run is reading stays.
fn forget_turns(condition: &str) -> String {
    format!(
        "WITH forgotten AS (
             DELETE FROM siltline.journal
              WHERE ctid = ANY (ARRAY(SELECT ctid FROM siltline.journal WHERE {condition} FOR UPDATE SKIP LOCKED))
             RETURNING target_id, turn)
         DELETE FROM siltline.journal_rows WHERE (target_id, turn) IN (TABLE forgotten)"
    )
}

/// Takes back what the runs from `run_id` on have noted or settled. The revert's own statements see to events.
pub async fn revert(conn: &mut PgConnection, target_id: i64, run_id: i64) -> Result<()> {
    let query = sqlx::query(
        "WITH reopened AS (UPDATE siltline.pending SET settled_by = NULL WHERE target_id = $1 AND settled_by >= $2),
              unnoted AS (DELETE FROM siltline.unfilled WHERE target_id = $1 AND run_id >= $2),
              untaken AS (DELETE FROM siltline.ledger WHERE target_id = $1 AND run_id >= $2),
              retaken AS (UPDATE siltline.ledger SET settled_by = NULL WHERE target_id = $1 AND run_id < $2 AND settled_by >= $2)
         UPDATE siltline.unfilled SET settled_by = NULL WHERE target_id = $1 AND run_id < $2 AND settled_by >= $2",
    );
    query.bind(target_id).bind(run_id).execute(conn).await?;
    Ok(())
}

/// Deletes what is older than `keep` or was kept only for a revert that can no longer be, and all that belongs to a
/// target which has had no job for that long.
pub async fn expire(conn: &mut PgConnection, keep: Duration) -> Result<()> {
    sqlx::query("DELETE FROM siltline.undo WHERE saved_at < now() - $1").bind(keep).execute(&mut *conn).await?;
    let mut tx = sqlx::Connection::begin(&mut *conn).await?;
    // A job that names the table takes it only as its first load commits, and that load may be using the stores.
    let abandoned = sqlx::query_scalar(
        "UPDATE siltline.targets SET abandoned_at = 'infinity'
          WHERE abandoned_at < now() - $1
            AND NOT EXISTS (SELECT FROM siltline.jobs
                             WHERE ties @> ARRAY['loads ' || lower(schema_name || '.' || table_name)])
         RETURNING id",
    );
    for target_id in abandoned.bind(keep).fetch_all(&mut *tx).await? {
        // Without its ledger, a later job of the table would load every file a second time.
        clear(&mut tx, target_id, Store::ALL.into_iter().filter(|store| *store != Store::Ledger).collect::<Vec<_>>())
            .await?;
    }
    let noticed = "UPDATE siltline.targets SET abandoned_at = now() WHERE job IS NULL AND abandoned_at IS NULL";
    sqlx::query(noticed).execute(&mut *tx).await?;
    tx.commit().await?;
    for store in Store::ALL {
        expire_store(conn, store, keep).await?;
    }
    Ok(())
}

/// That no revert goes back as far as the run `run_id` of the target `target_id`.
fn is_final(run_id: &str, target_id: &str) -> String {
    format!("{run_id} < coalesce((SELECT min(run_id) FROM siltline.undo WHERE target_id = {target_id}), {})", i64::MAX)
}

async fn expire_store(conn: &mut PgConnection, store: Store, keep: Duration) -> Result<()> {
    let statements = match store {
        // Hopping from run to run in the index spares a scan of the rows that stay.
        Store::Undo => vec![
            "WITH RECURSIVE kept (run_id) AS (
                 SELECT min(run_id) FROM siltline.undo_rows
                  UNION ALL
                 SELECT (SELECT min(run_id) FROM siltline.undo_rows WHERE run_id > kept.run_id)
                   FROM kept WHERE run_id IS NOT NULL)
             DELETE FROM siltline.undo_rows
              WHERE run_id = ANY (ARRAY(SELECT run_id FROM kept EXCEPT SELECT run_id FROM siltline.undo))"
                .to_owned(),
        ],
        Store::Rejects => vec![
            format!(
                "DELETE FROM siltline.rejections WHERE ctid = ANY (ARRAY(
                     SELECT ctid FROM siltline.rejections
                      WHERE NOT EXISTS (SELECT FROM siltline.runs WHERE id = run_id AND finished_at >= now() - interval '{} s')
                        FOR UPDATE SKIP LOCKED))",
                keep.as_secs()
            ),
            "DELETE FROM siltline.rejects WHERE (id <@ (SELECT range_agg(ids) FROM siltline.rejections)) IS NOT TRUE".to_owned(),
        ],
        Store::Pending | Store::Unfilled | Store::Ledger => {
            vec![format!("DELETE FROM {} AS stored WHERE {}", store.table(0).sql(), is_final("settled_by", "stored.target_id"))]
        }
        Store::Events => {
            let query = sqlx::query_as(
                "SELECT id, (SELECT min(run_id) FROM siltline.undo WHERE target_id = id)
                   FROM siltline.targets WHERE to_regclass('siltline.events_' || id) IS NOT NULL",
            );
            let targets: Vec<(i64, Option<i64>)> = query.fetch_all(&mut *conn).await?;
            let delete = |(id, oldest): (i64, Option<i64>)| {
                format!("DELETE FROM {} WHERE dw_replaced_in < {}", store.table(id).sql(), oldest.unwrap_or(i64::MAX))
            };
            targets.into_iter().map(delete).collect()
        }
        Store::Journal => {
            let is_spent = format!(
                "written_at < now() - interval '{} s'
                 OR NOT EXISTS (SELECT FROM siltline.followers JOIN siltline.targets ON id = follower_id
                                 WHERE target_id = journal.target_id AND followers.turn < journal.turn
                                   AND followers.columns IS NOT NULL AND job IS NOT NULL)
                 OR (target_id, turn) IN (
                     SELECT target_id, turn
                       FROM (SELECT *, sum(row_count) OVER (PARTITION BY target_id ORDER BY turn DESC) AS since
                               FROM siltline.journal) AS counted
                      WHERE since > {MOST_JOURNALED})",
                keep.as_secs()
            );
            vec![forget_turns(&is_spent)]
        }
        // It holds nothing but the present.
        Store::RowIndex => Vec::new(),
        Store::Runs | Store::Inbox | Store::ChangeTable => Vec::new(),
    };
    for sql in statements {
        sqlx::raw_sql(built(sql)).execute(&mut *conn).await?;
    }
    Ok(())
}
