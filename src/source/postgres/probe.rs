//! Asking in one statement, outside any transaction, whether a table and its server are as a checkpoint left them.

use std::time::Instant;

use super::link::Link;
use super::server::{Identity, sequence};
use super::snapshot::is_true;
use crate::error::{Error, Result, state_of};
use crate::model::report::Progress;
use crate::source::point::Clock;
use crate::source::session::{Question, field, instant, record};
use crate::source::syntax::Row;
use crate::sql::uptime::{RECOVERED, STARTED};
use crate::sql::{all, literal, render};

/// Gives no row if the server refuses. What has been dropped or revoked is for the long way to mend or to name.
pub async fn ask(link: &mut Link, sql: &str) -> Result<Vec<Row>> {
    match link.try_run(sql).await {
        Err(cause) if ["22", "3F", "42"].iter().any(|class| state_of(&cause).starts_with(class)) => Ok(Vec::new()),
        rows => rows.map_err(Error::source),
    }
}

pub async fn probe(
    link: &mut Link,
    identity: &Identity,
    Question { from, condition, issued, zone, previous }: Question<'_>,
    progress: &Progress,
) -> Result<Option<(Clock, u64)>> {
    let Some(uptime) = previous.uptime.as_ref().filter(|_| !identity.standby && identity.name == previous.server)
    else {
        return Ok(None);
    };
    let is_copy = render!(
        "
        EXISTS (SELECT FROM pg_subscription_rel
                 WHERE srrelid IN (SELECT {table}::regclass UNION SELECT relid FROM pg_partition_tree({table})
                                   UNION SELECT pg_partition_ancestors({table})))",
        table = literal(from)
    );
    let reached = issued.map(|(column, number)| {
        render!("({last}) >= {number}", last = sequence("pg_sequence_last_value(seqrelid)", from, &column.name), number)
    });
    let sql = render!(
        "
        -- Find out whether there is anything to read.
        SELECT {is_still},
               (extract(epoch FROM clock_timestamp()) * 1e6)::bigint, txid_snapshot_xmax(txid_current_snapshot()),
               {STARTED}, {RECOVERED}",
        is_still = all![condition, reached, format!("NOT {is_copy}")],
        STARTED,
        RECOVERED,
    );
    let start = Instant::now();
    link.pin("TimeZone", zone.name()).await?;
    let Some(row) = ask(link, &sql).await?.pop() else { return Ok(None) };
    record(progress, "probe", sql, start);
    let (now, age) = (instant(&row, 1)?, field(&row, 2)?);
    let is_same_life = field::<String>(&row, 3)? == uptime.started && row[4] == uptime.recovered && age >= previous.age;
    Ok((is_true(&row, 0) && is_same_life).then_some((Clock { now, replayed: now }, age)))
}
