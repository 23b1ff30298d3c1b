//! Citus commits on the workers after the coordinator. One that fails in between hides those rows until it is recovered.

use std::time::Duration;

use sqlx::PgConnection;

use super::session::glance;
use crate::error::{Code, Error, Result};

const PREPARED: &str = "SELECT string_agg(gid, ',') FROM pg_prepared_xacts WHERE database = current_database()";
/// A commit that is merely under way has ended by the last of these.
const PAUSES_MS: [u64; 6] = [5, 15, 50, 150, 400, 1000];

/// Returns once the workers show all that the coordinator had committed by now. If they need recovering, what this
/// transaction has read may lack rows, so it has to start over.
pub async fn await_commits(conn: &mut PgConnection) -> Result<()> {
    if !is_installed(conn).await? {
        return Ok(());
    }
    let mut hidden = half_committed(conn).await?;
    for pause in PAUSES_MS {
        if hidden.is_empty() {
            break;
        }
        tokio::time::sleep(Duration::from_millis(pause)).await;
        let still = half_committed(conn).await?;
        hidden.retain(|gid| still.contains(gid));
    }
    if hidden.is_empty() {
        return Ok(());
    }
    // It takes a superuser. Citus itself gets to it within `citus.recover_2pc_interval`.
    glance(conn, "SELECT recover_prepared_transactions()").await.ok();
    Err(Error::new(Code::WarehouseUnavailable, "a worker has yet to finish a commit, and hides some rows")
        .hint("Run the job again in a minute, or after `SELECT recover_prepared_transactions()`."))
}

pub async fn is_installed(conn: &mut PgConnection) -> Result<bool> {
    Ok(sqlx::query_scalar("SELECT EXISTS (SELECT FROM pg_extension WHERE extname = 'citus')").fetch_one(conn).await?)
}

async fn half_committed(conn: &mut PgConnection) -> Result<Vec<String>> {
    let query = sqlx::query_as(
        "SELECT nodename || ':' || nodeport, success,
                ARRAY(SELECT gid FROM pg_dist_transaction WHERE gid = ANY (string_to_array(result, ',')))
           FROM run_command_on_workers($1)",
    );
    let workers: Vec<(String, bool, Vec<String>)> = query.bind(PREPARED).fetch_all(conn).await?;
    if let Some((worker, ..)) = workers.iter().find(|(_, has_answered, _)| !has_answered) {
        return Err(Error::new(Code::WarehouseUnavailable, format!("the worker {worker} is out of reach")));
    }
    Ok(workers.into_iter().flat_map(|(.., gids)| gids).collect())
}
