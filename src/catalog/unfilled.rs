//! The keys that a run could not fill a column for. A load's own SQL writes and settles them.

use sqlx::PgConnection;

use crate::error::Result;
use crate::model::layout::Layout;

fn fills(layout: Option<&Layout>) -> Vec<i64> {
    layout.iter().flat_map(|layout| &layout.columns).filter_map(|column| column.filled_by).collect()
}

/// The runs whose fill of one of these columns some key still lacks.
pub async fn unfinished(conn: &mut PgConnection, layout: Option<&Layout>) -> Result<Vec<i64>> {
    let fills = fills(layout);
    if fills.is_empty() {
        return Ok(fills);
    }
    let query = sqlx::query_scalar(
        "SELECT DISTINCT run_id FROM siltline.unfilled WHERE run_id = ANY ($1) AND settled_by IS NULL",
    );
    Ok(query.bind(fills).fetch_all(conn).await?)
}

/// Takes back what was noted from `run_id` on. `layout` is from before that run.
pub async fn revert(conn: &mut PgConnection, layout: Option<&Layout>, run_id: i64) -> Result<()> {
    let query = sqlx::query(
        "WITH unnoted AS (DELETE FROM siltline.unfilled WHERE run_id = $2)
         UPDATE siltline.unfilled SET settled_by = NULL WHERE run_id = ANY ($1) AND settled_by >= $2",
    );
    query.bind(fills(layout)).bind(run_id).execute(conn).await?;
    Ok(())
}

/// Deletes the settled keys that no revert can go back to.
pub async fn forget(conn: &mut PgConnection) -> Result<()> {
    let query = sqlx::query("DELETE FROM siltline.unfilled WHERE settled_by < (SELECT min(run_id) FROM siltline.undo)");
    query.execute(conn).await?;
    Ok(())
}
