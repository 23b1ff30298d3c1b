//! What a server says of itself: who it is, its time, and its open transactions.

use std::time::Duration;

use chrono::DateTime;
use itertools::Itertools;

use super::link::{APPLICATION, Link};
use super::rows::Leniency;
use super::snapshot::is_true;
use crate::error::{Error, Result};
use crate::model::answers::Server;
use crate::source::point::Clock;
use crate::source::session::{Open, SESSION, TRANSACTION, field, instant, only};
use crate::sql::{Zone, literal, render};

pub struct Identity {
    /// The system identifier, the timeline and the database's oid.
    pub name: String,
    /// The same without the timeline, which a failover changes.
    pub lineage: String,
    pub standby: bool,
    /// Whether the role may read the control file.
    pub knows_control: bool,
    pub leniency: Leniency,
}

impl Identity {
    pub async fn of(link: &mut Link) -> Result<Self> {
        let basics = "SELECT oid, pg_is_in_recovery(), encoding = 0, current_setting('server_version_num')
                        FROM pg_database WHERE datname = current_database()";
        let row = only(link.run(basics).await?)?;
        let (database, standby) = (field::<u32>(&row, 0)?, is_true(&row, 1));
        // After a promotion, the control file keeps the old timeline until the next checkpoint.
        let timeline = match standby {
            true => "(pg_control_checkpoint()).timeline_id",
            false => "('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::int",
        };
        let control =
            match link.try_run(&format!("SELECT (pg_control_system()).system_identifier || '/' || {timeline}")).await {
                Ok(rows) => Some(field::<String>(&only(rows)?, 0)?),
                // Some hosted services withhold these functions.
                Err(sqlx::Error::Database(_)) => None,
                Err(cause) => return Err(Error::source(cause)),
            };
        let system = control.as_deref().and_then(|control| control.split('/').next()).unwrap_or_default();
        Ok(Self {
            lineage: format!("{system}/{database}"),
            knows_control: control.is_some(),
            name: format!("{}/{database}", control.unwrap_or_default()),
            standby,
            leniency: Leniency { any_bytes: is_true(&row, 2), version: field(&row, 3)? },
        })
    }

    pub async fn clock(&self, link: &mut Link, zone: Zone) -> Result<Clock> {
        let replayed = match (self.standby, self.knows_control) {
            (false, _) => "clock_timestamp()",
            (true, false) => "pg_last_xact_replay_timestamp()",
            (true, true) => "greatest(pg_last_xact_replay_timestamp(), (pg_control_checkpoint()).checkpoint_time)",
        };
        link.pin("TimeZone", zone.name()).await?;
        let sql = format!(
            "SELECT (extract(epoch FROM clock_timestamp()) * 1e6)::bigint, (extract(epoch FROM {replayed}) * 1e6)::bigint"
        );
        let row = only(link.run(&sql).await?)?;
        Ok(Clock { now: instant(&row, 0)?, replayed: instant(&row, 1).unwrap_or(DateTime::UNIX_EPOCH) })
    }

    /// A standby's copy of a sequence runs ahead of the primary's, and a subscriber's stands still.
    pub async fn last_issued(&self, link: &mut Link, table: &str, column: &str) -> Result<Option<i128>> {
        if self.standby {
            return Ok(None);
        }
        let Some(row) = link.run(&sequence("seqrelid::regclass", table, column)).await?.pop() else { return Ok(None) };
        let last = format!("SELECT last_value::numeric - (NOT is_called)::int FROM {}", field::<String>(&row, 0)?);
        field(&only(link.run(&last).await?)?, 0).map(Some)
    }

    /// A transaction has its `now()` before it has an xid, so this goes by its start, which all the transactions of one
    /// query share, or where that is hidden by its virtual id.
    /// One that is prepared loses its virtual id, so the prepared ones are listed afterwards.
    pub async fn open_transactions(&self, link: &mut Link, own: (&str, &str)) -> Result<Open> {
        if self.standby {
            return Ok(Open::Hidden("a standby cannot see the primary's open transactions"));
        }
        let mut listed = Self::list(link, own).await?;
        // A hidden session that holds no lock may only be between two transactions of one query.
        if listed.contains(&None) {
            tokio::time::sleep(Duration::from_millis(1)).await;
            listed.extend(Self::list(link, own).await?);
        }
        Ok(Open::Listed(listed.into_iter().flatten().unique().collect()))
    }

    /// With a `None` if any session is hidden.
    async fn list(link: &mut Link, (own_id, own_name): (&str, &str)) -> Result<Vec<Option<String>>> {
        let listed = sqlx::query_scalar(
            "SELECT concat($4::text, pid, coalesce(' since ' || (xact_start AT TIME ZONE 'UTC') || ' UTC', ' in ' || virtualxid))
               FROM pg_locks JOIN pg_stat_activity USING (pid)
              WHERE locktype = 'virtualxid' AND virtualxid = virtualtransaction
                AND datname = current_database() AND usesysid IS NOT NULL
                AND pid <> pg_backend_pid() AND NOT starts_with(application_name, $1)
                AND (virtualxid, application_name) <> ($2, $3)
              UNION ALL
             SELECT format('%s%s, prepared', $5::text, transaction)
               FROM pg_prepared_xacts WHERE database = current_database()
              UNION ALL
             SELECT NULL WHERE EXISTS (SELECT FROM pg_stat_activity
                                        WHERE datname = current_database() AND usesysid IS NOT NULL AND state IS NULL)",
        );
        let listed = listed.bind(APPLICATION).bind(own_id).bind(own_name).bind(SESSION).bind(TRANSACTION);
        listed.fetch_all(link.conn()).await.map_err(Error::source)
    }
}

/// A query for `wanted` of the rising sequence that feeds the column, if the login may read it.
pub fn sequence(wanted: &str, table: &str, column: &str) -> String {
    render!(
        r"
        SELECT {wanted}
          FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum), pg_sequence
         WHERE attrelid = {table}::regclass AND attname = {column}
           AND seqrelid = coalesce(
                   replace(substring(pg_get_expr(adbin, adrelid) FROM '^nextval\(''(.*)''::regclass\)$'), $$''$$, $$'$$),
                   pg_get_serial_sequence({table}, {column}))::regclass
           AND seqincrement > 0 AND has_table_privilege(seqrelid, 'SELECT')
           AND NOT EXISTS (SELECT FROM pg_subscription_rel
                            WHERE srrelid = attrelid OR attrelid IN (SELECT pg_partition_ancestors(srrelid)))",
        wanted,
        table = literal(table),
        column = literal(column)
    )
}

pub async fn describe(link: &mut Link) -> Result<Server> {
    let sql = "SELECT 'PostgreSQL ' || split_part(current_setting('server_version'), ' ', 1), current_database(),
                      current_user, pg_is_in_recovery(), (SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid())";
    let row = only(link.run(sql).await?)?;
    let (version, database, user) = (field(&row, 0)?, field(&row, 1)?, field(&row, 2)?);
    Ok(Server {
        version,
        database,
        user,
        standby: is_true(&row, 3),
        tls: is_true(&row, 4),
        replication_needs: Vec::new(),
    })
}
