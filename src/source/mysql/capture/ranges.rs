//! Changing exactly those rows of a change table that one connection sees, through another.
//!
//! A write by condition would wait for the application's open transactions, and then take their rows too. But their
//! ids lie in the gaps between those that are seen, so each unbroken range of ids is safe.

use futures_util::TryStreamExt;
use itertools::Itertools;

use crate::error::{Error, Result};
use crate::source::mysql::fault::refused;
use crate::source::mysql::link::{Link, texts};
use crate::source::session::field;

const RANGES_PER_ROUND_TRIP: usize = 200;

/// Makes the `assignment` in each row that meets `condition`, or without one deletes it. Says whether there was any.
pub async fn change_ranges(
    changes: &str,
    condition: &str,
    assignment: Option<&str>,
    reader: &mut Link,
    writer: &mut Link,
) -> Result<bool> {
    let action = match assignment {
        Some(assignment) => format!("UPDATE {changes} FORCE INDEX (PRIMARY) SET {assignment}"),
        None => format!("DELETE {changes} FROM {changes} FORCE INDEX (PRIMARY)"),
    };
    // A scan also locks the row that ends it, which must not be the one beyond the range.
    let statements = |range: &_| {
        let range = texts(range).map_err(refused)?;
        let (first, last): (u64, u64) = (field(&range, 0)?, field(&range, 1)?);
        let others = (first < last).then(|| format!("{action} WHERE dw_id >= {first} AND dw_id < {last}; "));
        Ok::<_, Error>(format!("{}{action} WHERE dw_id = {last}", others.unwrap_or_default()))
    };
    let select = format!(
        "SELECT min(dw_id), max(dw_id)
           FROM (SELECT dw_id, dw_id - row_number() OVER (ORDER BY dw_id) AS missing FROM {changes} WHERE {condition}) AS seen
          GROUP BY missing"
    );
    let (mut ranges, mut any) = (reader.stream(&select).try_chunks(RANGES_PER_ROUND_TRIP), false);
    while let Some(chunk) = ranges.try_next().await.map_err(|failure| refused(failure.1))? {
        let statements = chunk.iter().map(statements).process_results(|mut statements| statements.join("; "))?;
        writer.run(&statements).await?;
        any = true;
    }
    Ok(any)
}
