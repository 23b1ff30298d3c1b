//! What a server says of itself: who it is, its time, and its open transactions.

use chrono::{DateTime, Utc};

use super::fault::{DENIED, is_among, refused};
use super::link::{Link, SIGNATURE, is_true};
use crate::error::{Code, Error, Result};
use crate::model::answers::Server;
use crate::source::session::{Open, SESSION, TRANSACTION, field, instant, only};

/// Microseconds from 1970.
const NOW: &str = "timestampdiff(MICROSECOND, '1970-01-01', utc_timestamp(6))";

/// Why no fence holds on a server that is no primary.
pub const REPLICA: &str =
    "a replica, or a server under `read_only` or `innodb_read_only`, cannot see its primary's open transactions";

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Primary,
    /// It takes writes, and applies another server's too.
    Replicating,
    ReadOnly,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Flavour {
    MySql,
    MariaDb,
}

#[derive(Clone)]
pub struct Identity {
    pub flavour: Flavour,
    /// Such as `[10, 11, 6]`.
    pub release: Vec<u32>,
    /// Such as `MariaDB 10.11.6`.
    version: String,
    /// What tells the server from its replicas.
    pub name: String,
    /// The one that the URL names.
    pub database: Option<String>,
}

impl Identity {
    pub async fn of(link: &mut Link) -> Result<Self> {
        let row = only(link.run("SELECT version(), database()").await?)?;
        let spelt: String = field(&row, 0)?;
        let (flavour, product, oldest, name) = match spelt.contains("MariaDB") {
            true => (Flavour::MariaDb, "MariaDB", [10, 5], "@@server_id"),
            false => (Flavour::MySql, "MySQL", [8, 0], "@@server_uuid"),
        };
        let number = spelt.split('-').next().unwrap_or_default();
        let release: Vec<u32> = number.split('.').map_while(|part| part.parse().ok()).collect();
        if release[..] < oldest[..] {
            let message = format!("the source is {product} {number}; siltline reads MySQL 8.0, MariaDB 10.5 or later");
            return Err(Error::new(Code::SourceError, message));
        }
        let name = field(&only(link.run(&format!("SELECT concat_ws('/', {name}, database())")).await?)?, 0)?;
        Ok(Self { flavour, release, version: format!("{product} {number}"), name, database: row[1].clone() })
    }

    pub async fn describe(&self, link: &mut Link) -> Result<Server> {
        let cipher = only(link.run("SHOW SESSION STATUS LIKE 'Ssl_cipher'").await?)?.swap_remove(1);
        Ok(Server {
            version: self.version.clone(),
            database: self.database.clone().unwrap_or_default(),
            user: account(link).await?,
            standby: role(link).await? != Role::Primary,
            tls: cipher.is_some_and(|cipher| !cipher.is_empty()),
            replication_needs: Vec::new(),
        })
    }
}

/// As `user@host`.
pub async fn account(link: &mut Link) -> Result<String> {
    field(&only(link.run("SELECT current_user()").await?)?, 0)
}

/// Only replication runs statements as `system user`.
pub async fn role(link: &mut Link) -> Result<Role> {
    let sql = "SELECT @@read_only NOT IN ('0', 'OFF') OR @@innodb_read_only, EXISTS (
                   SELECT 1 FROM information_schema.processlist WHERE user = 'system user' AND command <> 'Daemon')";
    let row = only(link.run(sql).await?)?;
    Ok(match (is_true(&row, 0), is_true(&row, 1)) {
        (true, _) => Role::ReadOnly,
        (_, true) => Role::Replicating,
        _ => Role::Primary,
    })
}

pub async fn now(link: &mut Link) -> Result<DateTime<Utc>> {
    instant(&only(link.run(&format!("SELECT {NOW}")).await?)?, 0)
}

/// A statement has its `now()` before its transaction has an id, so running statements are listed first.
/// Any database may be written from any other, so the whole server counts.
pub async fn open_transactions(link: &mut Link) -> Result<Open> {
    if role(link).await? != Role::Primary {
        return Ok(Open::Hidden(REPLICA));
    }
    let running = format!(
        "SELECT concat('{SESSION}', id) FROM information_schema.processlist
          WHERE id <> connection_id() AND command IN ('Query', 'Execute', 'Bulk_execute', 'Connect')
            AND user <> 'unauthenticated user' AND coalesce(info, '') NOT LIKE '{SIGNATURE}%'"
    );
    let running = link.run(&running).await?.into_iter().flatten().flatten();
    // `innodb_trx` would be easier to read, but it is a cache that stays stale for as long as anyone keeps reading it.
    let status: String = match link.try_run("SHOW ENGINE INNODB STATUS").await {
        Err(cause) if is_among(&cause, &DENIED) => {
            return Ok(Open::Hidden("the account needs the PROCESS privilege to see open transactions"));
        }
        rows => field(&only(rows.map_err(refused)?)?, 2)?,
    };
    Ok(writing_transactions(&status).map_or(Open::Unknown, |writing| Open::Listed(running.chain(writing).collect())))
}

/// InnoDB's report from its list of transactions on. `None` if it is cut short.
pub fn transaction_list(status: &str) -> Option<&str> {
    let (_, list) = status.split_once("\nLIST OF TRANSACTIONS FOR EACH SESSION:")?;
    (!status.contains("\n... truncated...") && list.contains("\nEND OF INNODB MONITOR OUTPUT")).then_some(list)
}

/// Transactions that have only read show an address, or a number made from one.
fn writing_transactions(status: &str) -> Option<impl Iterator<Item = String>> {
    const FIRST_ADDRESS: u64 = 1 << 48;
    let id = |line: &str| {
        let (id, state) = line.strip_prefix("---TRANSACTION ")?.split_once(", ")?;
        id.parse::<u64>().ok().filter(|id| *id < FIRST_ADDRESS && !state.starts_with("not started"))
    };
    Some(transaction_list(status)?.lines().filter_map(id).map(|id| format!("{TRANSACTION}{id}")))
}

#[cfg(test)]
mod tests {
    use super::writing_transactions;

    #[test]
    fn only_a_whole_report_lists_the_writers() {
        let list = "\nLIST OF TRANSACTIONS FOR EACH SESSION:\n---TRANSACTION (0x7f3a), ACTIVE 9 sec\n\
                    ---TRANSACTION 421500000000000, not started\n---TRANSACTION 77, ACTIVE (PREPARED) 2 sec\n";
        let listed = |status: String| writing_transactions(&status).map(Vec::from_iter);
        assert_eq!(listed(format!("{list}END OF INNODB MONITOR OUTPUT")), Some(vec!["transaction 77".to_owned()]));
        assert_eq!(listed(format!("{list}... truncated...\nEND OF INNODB MONITOR OUTPUT")), None);
        assert_eq!(listed(list.to_owned()), None);
    }
}
