//! The keys that a run could not fill a column for. A load's own SQL writes and settles them.

use sqlx::PgConnection;

use crate::error::Result;
use crate::model::layout::Layout;

/// The runs whose fill of one of these columns some key still lacks.
pub async fn unfinished(conn: &mut PgConnection, layout: Option<&Layout>) -> Result<Vec<i64>> {
    let fills: Vec<i64> =
        layout.iter().flat_map(|layout| &layout.columns).filter_map(|column| column.filled_by).collect();
    if fills.is_empty() {
        return Ok(fills);
    }
    let query = sqlx::query_scalar(
        "SELECT DISTINCT run_id FROM siltline.unfilled WHERE run_id = ANY ($1) AND settled_by IS NULL",
    );
    Ok(query.bind(fills).fetch_all(conn).await?)
}
