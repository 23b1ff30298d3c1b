//! Noticing a `TRUNCATE`, which fires no trigger, where the login cannot see InnoDB's id of the table.
//!
//! After one, each row of the table came by a captured insert. So a table that has more rows than there were inserts
//! was not truncated, and any other is small enough to count.

use super::triggers::{BEFORE_UPDATE, DELETED, WRITTEN};
use crate::error::Result;
use crate::source::mysql::describe::is_about;
use crate::source::mysql::link::Link;
use crate::source::scan::Scan;
use crate::source::session::{field, only};
use crate::sql::TableName;

const MANY_ROWS: i64 = 1000;

async fn count(link: &mut Link, scan: &Scan<'_>, limit: i64) -> Result<i64> {
    let sql = format!("SELECT count(*) FROM (SELECT 1 FROM {} LIMIT {limit}) AS some_rows", scan.from);
    field(&only(link.run(&sql).await?)?, 0)
}

/// What a checkpoint keeps for `doubt`: the number of rows, up to `MANY_ROWS`. `None` where InnoDB's ids tell.
pub async fn tally(link: &mut Link, scan: &Scan<'_>) -> Result<Option<i64>> {
    if !scan.request.shape.storage.files.is_empty() {
        return Ok(None);
    }
    count(link, scan, MANY_ROWS).await.map(Some)
}

/// Why rows may have gone uncaptured since the tally `earlier`. `changes` selects what was captured since.
pub async fn doubt(
    link: &mut Link,
    (scan, name): (&Scan<'_>, &TableName),
    changes: &str,
    earlier: Option<i64>,
) -> Result<Option<&'static str>> {
    let partitions =
        format!("SELECT 1 FROM information_schema.partitions WHERE {} AND partition_name IS NOT NULL", is_about(name));
    // An exchanged partition may even have the same keys.
    if !link.run(&partitions).await?.is_empty() {
        return Ok(Some("without the PROCESS privilege, nothing shows that a partition was truncated or exchanged"));
    }
    let sql = format!(
        "SELECT coalesce(sum(dw_sign = {WRITTEN}) - sum(dw_sign = {BEFORE_UPDATE}), 0), coalesce(sum(dw_sign = {DELETED}), 0)
           FROM {changes}"
    );
    let row = only(link.run(&sql).await?)?;
    let (inserted, deleted): (i64, i64) = (field(&row, 0)?, field(&row, 1)?);
    let rows = count(link, scan, inserted.max(0) + 1).await?;
    let adds_up = earlier.is_some_and(|earlier| earlier < MANY_ROWS && earlier + inserted - deleted == rows);
    Ok((rows <= inserted && !adds_up).then_some("the table may have been truncated"))
}
