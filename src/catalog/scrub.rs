//! Taking erased values out of the inbox.

use std::ops::Range;

use itertools::Itertools;
use sqlx::PgConnection;
use sqlx::types::Json;

use super::inbox;
use crate::error::Result;
use crate::model::inbox::Layout;
use crate::sql::{ColumnType, built};

/// A source's column, by every name that it has had, the latest last.
pub type Names = [String];

pub struct Scrub<'a> {
    pub capture_id: i32,
    pub range: Range<i64>,
    pub key: &'a [(&'a Names, &'a ColumnType)],
    /// As PostgreSQL prints them.
    pub values: &'a [Vec<Option<String>>],
    /// `None` if the images go.
    pub columns: Option<&'a [&'a Names]>,
}

/// The capture that the job reads, and how far it has loaded it.
pub async fn capture(conn: &mut PgConnection, job: &str) -> Result<Option<(i32, Option<i64>)>> {
    let query = sqlx::query_as(
        "SELECT capture_id, (SELECT siltline.inbox_position(checkpoint, capture_id) FROM siltline.targets WHERE job = name)
           FROM siltline.capture_readers JOIN siltline.jobs USING (reader) WHERE name = $1",
    );
    Ok(query.bind(job).fetch_optional(conn).await?)
}

fn slots(layout: &Layout, names: &Names) -> Vec<usize> {
    let slots = |name: &String| {
        layout
            .kept
            .iter()
            .chain(&layout.masked)
            .positions(|place| layout.columns[*place].name == *name)
            .map(|at| at + 1)
            .collect_vec()
    };
    let latest = names.iter().rev().map(slots).find(|all| !all.is_empty());
    latest.unwrap_or_default()
}

/// Returns how many images had such a key, and some value to lose.
pub async fn scrub(conn: &mut PgConnection, scrub: &Scrub<'_>) -> Result<i64> {
    // Only these types have one spelling of each value.
    let typed = |text: String, ty: &ColumnType| {
        let is_plain =
            ["text", "character varying", "smallint", "integer", "bigint", "uuid"].iter().any(|plain| ty.is(plain));
        if is_plain { text } else { format!("siltline.try_cast({text}, NULL::{ty})") }
    };
    let given = scrub.key.iter().enumerate().map(|(at, (_, ty))| typed(format!("key ->> {at}"), ty)).join(", ");
    let mut images = 0;
    for (layout_id, layout) in inbox::layouts(&mut *conn, scrub.capture_id).await? {
        let spellings = scrub.key.iter().map(|(names, ty)| {
            slots(&layout, names).into_iter().map(|slot| typed(format!("image[{slot}]"), ty)).collect_vec()
        });
        let blanked =
            scrub.columns.map(|columns| columns.iter().flat_map(|names| slots(&layout, names)).unique().collect_vec());
        let cells = |form: &str| blanked.iter().flatten().map(|slot| format!("image[{slot}]{form}")).join(", ");
        for key in spellings.multi_cartesian_product() {
            let rows = format!(
                "{} AND layout_id = {layout_id} AND ({}) IN (SELECT {given} FROM jsonb_array_elements($1) AS key)",
                inbox::within(scrub.capture_id, &scrub.range),
                key.join(", ")
            );
            let sql = match &blanked {
                None => format!("DELETE FROM siltline.inbox WHERE {rows}"),
                Some(slots) if slots.is_empty() => continue,
                Some(_) => {
                    format!(
                        "UPDATE siltline.inbox SET {} WHERE {rows} AND num_nonnulls({}) > 0",
                        cells(" = NULL"),
                        cells("")
                    )
                }
            };
            let query = sqlx::query(built(sql)).persistent(false).bind(Json(scrub.values));
            images += query.execute(&mut *conn).await?.rows_affected().cast_signed();
        }
    }
    Ok(images)
}

/// Deletes the images that no job reads any more, as of a table that was dropped, without waiting for them to be pruned.
pub async fn discard_unread(conn: &mut PgConnection) -> Result<()> {
    let query = sqlx::query_as(
        "SELECT id, (SELECT max(position) + 1 FROM siltline.inbox WHERE capture_id = id)
           FROM siltline.captures WHERE id NOT IN (SELECT capture_id FROM siltline.capture_readers)",
    );
    let unread: Vec<(i32, Option<i64>)> = query.fetch_all(&mut *conn).await?;
    for (capture_id, end) in unread {
        discard(conn, capture_id, end.unwrap_or(0)).await?;
    }
    Ok(())
}

/// Deletes the images before `position`. A revert that goes back further finds the gap.
pub async fn discard(conn: &mut PgConnection, capture_id: i32, position: i64) -> Result<i64> {
    let query = sqlx::query(
        "WITH noted AS (
             UPDATE siltline.captures SET complete_from = $2, gap = 'changes were not kept, for the sake of an erasure'
              WHERE id = $1 AND complete_from < $2)
         DELETE FROM siltline.inbox WHERE capture_id = $1 AND position < $2",
    );
    Ok(query.bind(capture_id).bind(position).execute(conn).await?.rows_affected().cast_signed())
}
