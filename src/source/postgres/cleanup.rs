//! Cleaning up exactly the log entries that a read saw, with no transaction open while the warehouse loads them.
//!
//! An entry is known by a digest of its id and key. Entries that share one are cleaned up only if they are as many as
//! the read saw, so one that has committed since stays, with its twins, for the next run.

use itertools::Itertools;

use super::link::Link;
use crate::error::Result;
use crate::source::session::{LogCleanup, field};
use crate::source::syntax::Row;
use crate::sql::{all, ident, literal};

/// The next run reads any others again, and cleans them up.
const MOST_ENTRIES: usize = 1_000_000;

fn digest(cleanup: &LogCleanup) -> String {
    format!("hashtextextended(ROW({})::text COLLATE \"C\", 0)", cleanup.entry.iter().map(|name| ident(name)).join(", "))
}

fn entries(cleanup: &LogCleanup) -> String {
    format!("SELECT {}, count(*) FROM {} {} GROUP BY 1", digest(cleanup), cleanup.from, cleanup.condition.clause())
}

/// One row of two arrays, or none if there is nothing to clean up.
pub async fn list(link: &mut Link, cleanup: &LogCleanup) -> Result<Vec<Row>> {
    let seen = format!("({} LIMIT {MOST_ENTRIES}) AS seen (digest, copies)", entries(cleanup));
    link.run(&format!("SELECT array_agg(digest), array_agg(copies) FROM {seen} HAVING count(*) > 0")).await
}

pub async fn apply(link: &mut Link, cleanup: &LogCleanup, seen: &Row) -> Result<()> {
    let [digests, copies] = [literal(&field::<String>(seen, 0)?), literal(&field::<String>(seen, 1)?)];
    let is_seen = format!(
        "{} IN (SELECT digest FROM ({} INTERSECT SELECT * FROM unnest({digests}::bigint[], {copies}::bigint[])) AS seen (digest))",
        digest(cleanup),
        entries(cleanup),
    );
    let statement = LogCleanup { condition: all![&cleanup.condition, is_seen], ..cleanup.clone() }.sql();
    let settings = "SET LOCAL lock_timeout = '5s'; SET LOCAL enable_nestloop = off";
    link.run(&format!("BEGIN READ WRITE; {settings}; {statement}; COMMIT")).await.map(drop)
}
