//! What a table's new partitions hold, asked with no privilege on them.

use itertools::Itertools;

use super::link::Link;
use crate::error::Result;
use crate::source::session::{RowsOf, field};
use crate::sql::{Predicate, literal};

pub async fn may_hold_rows(link: &mut Link, parts: &[&str], among: RowsOf<'_>) -> Result<bool> {
    let filled = format!(
        "SELECT oid, coalesce(pg_get_partition_constraintdef(oid), 'true')
           FROM pg_class
          WHERE oid IN ({}) AND (relkind = 'f' OR pg_relation_size(oid) > 0)",
        parts.iter().map(|part| literal(part)).join(", ")
    );
    for part in link.run(&filled).await? {
        let RowsOf { from, condition } = among;
        if *condition == Predicate::TRUE {
            return Ok(true);
        }
        // Only the bounds spare a scan of the other partitions.
        let (oid, bounds): (u32, String) = (field(&part, 0)?, field(&part, 1)?);
        let sql = format!("SELECT 1 FROM {from} WHERE tableoid = '{oid}' AND {bounds} AND {condition} LIMIT 1");
        if !link.run(&sql).await?.is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}
