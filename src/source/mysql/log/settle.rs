//! Waiting for the commits that are in the log and do not show yet: the server logs first, and InnoDB commits after.

use std::time::{Duration, Instant};

use super::place;
use crate::error::Result;
use crate::source::mysql::link::Link;
use crate::source::mysql::server::{Flavour, Identity, transaction_list};
use crate::source::session::{field, passing, unexpected};
use crate::source::syntax::Row;

/// Longer than a semi-synchronous primary waits for its replica by default.
const PATIENCE: Duration = Duration::from_secs(15);

/// The sessions that are at work, each with its statement if that commits a prepared XA transaction.
const AT_WORK: &str = "
    SELECT id, if(info REGEXP '(^|[/[:space:]])[Xx][Aa][[:space:]]+[Cc][Oo][Mm]', info, NULL), 'session'
      FROM information_schema.processlist
     WHERE id <> connection_id() AND command NOT IN ('Sleep', 'Daemon', 'Binlog Dump', 'Binlog Dump GTID')";

/// The end of the log, once all that it has shows.
pub async fn settled(link: &mut Link, server: &Identity) -> Result<u64> {
    let is_mariadb = server.flavour == Flavour::MariaDb;
    let progress = if is_mariadb { "SHOW STATUS LIKE 'binlog\\_snapshot\\_%'" } else { "SHOW ENGINE INNODB STATUS" };
    let (first, again) = (if is_mariadb { progress } else { "DO 0" }, format!("{progress}; {AT_WORK}"));
    let mut rows = link.run(&format!("{}; {first}; {AT_WORK}", place::status_sql(server))).await?;
    let end = place::in_row(rows.first().ok_or_else(|| unexpected("the server has no binary log"))?)?;
    rows.remove(0);
    if rows.is_empty() {
        return Ok(end);
    }
    let (start, mut awaited) = (Instant::now(), None::<Vec<String>>);
    loop {
        let under_way = if is_mariadb { in_mariadb(&rows, end)? } else { in_mysql(&rows) };
        if let Some(under_way) = under_way {
            let awaited = awaited.get_or_insert_with(|| under_way.clone());
            awaited.retain(|commit| under_way.contains(commit));
            if awaited.is_empty() {
                return Ok(end);
            }
            tokio::time::sleep((start.elapsed() / 4).min(Duration::from_millis(250))).await;
        } else if start.elapsed() > Duration::from_millis(100) {
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
        if start.elapsed() > PATIENCE {
            return Err(passing("a commit that is in the binary log has yet to finish")
                .hint("It may be waiting for a semi-synchronous replica."));
        }
        rows = link.run(&again).await?;
    }
}

fn is_session(row: &&Row) -> bool {
    row.get(2).is_some_and(|mark| mark.as_deref() == Some("session"))
}

/// Neither server shows these as it does other commits.
fn xa_commits(rows: &[Row]) -> impl Iterator<Item = String> {
    rows.iter().filter(is_session).filter_map(|row| Some(format!("{} {}", row[0].as_ref()?, row[1].as_ref()?)))
}

/// MariaDB says where in the log a snapshot would lie.
fn in_mariadb(rows: &[Row], end: u64) -> Result<Option<Vec<String>>> {
    let [file, offset, ..] = rows else { return Err(unexpected("the position of a snapshot")) };
    let shown = place::of(&field::<String>(file, 1)?, field(offset, 1)?);
    Ok(Some(xa_commits(rows).chain((shown < Some(end)).then(String::new)).collect()))
}

/// A transaction is `PREPARED` from before it is logged until it shows. So is one of XA that waits for its manager, but
/// no session is at work on that. `None` without a whole report.
fn in_mysql(rows: &[Row]) -> Option<Vec<String>> {
    let list = transaction_list(rows.first()?.get(2)?.as_deref()?)?;
    let committing = |entry: &str| {
        let (id, _) = entry.lines().next().filter(|line| line.contains("(PREPARED)"))?.split_once(',')?;
        let (session, _) = entry.split_once("\nMySQL thread id ")?.1.split_once(',')?;
        rows.iter().filter(is_session).any(|row| row[0].as_deref() == Some(session)).then(|| id.to_owned())
    };
    Some(list.split("\n---TRANSACTION ").filter_map(committing).chain(xa_commits(rows)).collect())
}

#[cfg(test)]
mod tests {
    use super::in_mysql;

    #[test]
    fn only_a_prepared_transaction_whose_session_is_at_work_is_committing() {
        let report = "\nLIST OF TRANSACTIONS FOR EACH SESSION:\
                      \n---TRANSACTION 71, ACTIVE (PREPARED) 0 sec\nMySQL thread id 8, OS thread handle 1\
                      \n---TRANSACTION 72, ACTIVE (PREPARED) 90 sec\nMySQL thread id 9, OS thread handle 2\
                      \n---TRANSACTION 73, ACTIVE (PREPARED) 90 sec recovered trx\
                      \n---TRANSACTION 74, ACTIVE 3 sec\nMySQL thread id 10, OS thread handle 3\
                      \nEND OF INNODB MONITOR OUTPUT";
        let row = |first: &str, last: &str| vec![Some(first.to_owned()), None, Some(last.to_owned())];
        let rows = [row("InnoDB", report), row("8", "session"), row("10", "session")];
        assert_eq!(in_mysql(&rows), Some(vec!["71".to_owned()]));
        assert_eq!(in_mysql(&rows[1..]), None);
    }
}
