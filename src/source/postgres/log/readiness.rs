//! Whether a server and a login can serve a slot, with no risk to the application.

use crate::error::Result;
use crate::model::answers::Need;
use crate::source::log::Site;
use crate::source::postgres::link::Link;
use crate::source::postgres::server::Identity;
use crate::source::postgres::snapshot::is_true;
use crate::source::session::{field, only};

const OLDEST_VERSION: u32 = 140_000;

pub async fn needs(link: &mut Link, identity: &Identity, site: &Site) -> Result<Vec<Need>> {
    if identity.standby || identity.leniency.version < OLDEST_VERSION {
        return Ok(vec![Need::new("the server is not a primary of PostgreSQL 14 or later", "Connect to one.")]);
    }
    // Amazon RDS grants replication by a role.
    let sql = format!(
        r"SELECT quote_ident(session_user), current_setting('wal_level') <> 'logical',
                 NOT EXISTS (SELECT FROM pg_roles
                              WHERE rolname = session_user AND (rolreplication OR rolsuper)
                                 OR rolname = 'rds_replication' AND pg_has_role(session_user, oid, 'MEMBER')),
                 current_setting('max_slot_wal_keep_size') = '-1' AND NOT {unbounded},
                 (SELECT count(*) FROM pg_replication_slots WHERE slot_name <> '{slot}')
                     >= current_setting('max_replication_slots')::integer,
                 current_setting('max_wal_senders') = '0',
                 strpos(current_setting('synchronous_standby_names'), '*') > 0",
        unbounded = site.unbounded_wal,
        slot = site.name,
    );
    let row = only(link.run(&sql).await?)?;
    let login: String = field(&row, 0)?;
    let all = [
        Need::new(
            "`wal_level` is not `logical`",
            "Run `ALTER SYSTEM SET wal_level = logical`, and restart the server.",
        ),
        Need::new("the login lacks the REPLICATION attribute", format!("Run `ALTER ROLE {login} REPLICATION`.")),
        Need::new(
            "`max_slot_wal_keep_size` is unlimited, so a slot could fill the server's disk while no daemon runs",
            "Run `ALTER SYSTEM SET max_slot_wal_keep_size = '10GB'` and `SELECT pg_reload_conf()`, \
             or give the connection `unbounded_wal: true`.",
        ),
        Need::new("no replication slot is free", "Raise `max_replication_slots`, and restart the server."),
        Need::new("`max_wal_senders` is 0", "Run `ALTER SYSTEM SET max_wal_senders = 10`, and restart the server."),
        Need::new(
            "`synchronous_standby_names` has `*`, so the stream would pass for a standby, and commits would wait for it",
            "Name the standbys in `synchronous_standby_names`.",
        ),
    ];
    Ok((1..).zip(all).filter(|(place, _)| is_true(&row, *place)).map(|(_, need)| need).collect())
}
