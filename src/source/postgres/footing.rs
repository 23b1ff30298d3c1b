//! What a read's position rests on: the server's life so far, and where its rows come from.

use super::link::Link;
use super::server::Identity;
use super::snapshot::is_true;
use crate::error::Result;
use crate::model::position::Uptime;
use crate::model::shape::{Kind, Shape};
use crate::source::session::{Footing, OwnZone, field, only};
use crate::sql::literal;
use crate::sql::uptime::{RECOVERED, STARTED};

/// The snapshot has locked every table that the read stands on.
const COPIES: &str = "
    SELECT coalesce(bool_or(relkind = 'f'), false), coalesce(bool_or(EXISTS (
               SELECT FROM pg_subscription_rel
                WHERE srrelid = relation OR srrelid IN (SELECT pg_partition_ancestors(relation)))), false)
      FROM pg_locks JOIN pg_class ON pg_class.oid = relation
     WHERE pid = pg_backend_pid() AND locktype = 'relation' AND relation >= 16384";

/// Of those tables, whether one owns a sequence or has a default that draws on one.
const SEQUENCE: &str = "
    EXISTS (SELECT FROM pg_sequence, pg_locks
             WHERE pid = pg_backend_pid() AND locktype = 'relation'
               AND (EXISTS (SELECT FROM pg_depend
                             WHERE (classid, objid) = ('pg_class'::regclass, seqrelid) AND refobjid = relation)
                    OR EXISTS (SELECT FROM pg_depend JOIN pg_attrdef ON (classid, objid) = ('pg_attrdef'::regclass, oid)
                                WHERE (refclassid, refobjid) = ('pg_class'::regclass, seqrelid) AND adrelid = relation)))";

const SEES_SETTINGS: &str = "
    has_table_privilege('pg_file_settings', 'SELECT') AND has_function_privilege('pg_show_all_file_settings()', 'EXECUTE')";

/// The last checkpoint is a clean shutdown's until the server makes another.
const LOG: &str = "
    pg_current_wal_insert_lsn() - '0/0',
    (SELECT checkpoint_lsn - '0/0' FROM pg_control_checkpoint() WHERE checkpoint_time <= pg_postmaster_start_time())";

pub async fn footing(link: &mut Link, identity: &Identity, source: &Shape) -> Result<Footing> {
    let hidden = if source.name.is_none() || source.kind == Kind::View { SEQUENCE } else { "false" };
    let log = if identity.knows_control && !identity.standby { LOG } else { "0, NULL" };
    let row = only(
        link.run(&format!(
            "SELECT *, {STARTED}, {RECOVERED}, {log}, {hidden}, {SEES_SETTINGS} FROM ({COPIES}) AS copies"
        ))
        .await?,
    )?;
    let uptime = Uptime { started: field(&row, 2)?, recovered: row[3].clone(), log_position: field(&row, 4)? };
    Ok(Footing {
        // A standby replays only what its primary has flushed, and one address may stand for several.
        uptime: (!identity.standby).then_some(uptime),
        shut_down_at: field(&row, 5).ok(),
        copy: match (is_true(&row, 0), is_true(&row, 1)) {
            (true, _) => Some("a foreign table shows no open transactions"),
            (_, true) => Some("a subscriber cannot see its publisher's open transactions"),
            _ => None,
        },
        cascades: false,
        hides_sequence: is_true(&row, 6),
        hides_zone: !is_true(&row, 7),
    })
}

/// The driver sets the session's zone as it logs in, so the one that it replaced has to be looked up. Where the
/// configuration is hidden, `log_timezone` tells: `initdb` gives both the machine's zone.
pub async fn own_zone(link: &mut Link) -> Result<Option<OwnZone>> {
    let sql = "SELECT (SELECT split_part(setting, '=', 2) FROM pg_db_role_setting, unnest(setconfig) AS setting
                        WHERE setting ILIKE 'timezone=%'
                          AND setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database()))
                          AND setrole IN (0, (SELECT oid FROM pg_roles WHERE rolname = session_user))
                        ORDER BY setrole = 0, setdatabase = 0 LIMIT 1)";
    let row = only(link.run(&format!("{sql}, {SEES_SETTINGS}")).await?)?;
    let configured =
        "(SELECT setting FROM pg_file_settings WHERE lower(name) = 'timezone' ORDER BY seqno DESC LIMIT 1)";
    let zone = match &row[0] {
        Some(zone) => literal(zone),
        None if is_true(&row, 1) => format!("coalesce({configured}, current_setting('log_timezone'))"),
        None => "current_setting('log_timezone')".to_owned(),
    };
    let offsets = format!(
        "BEGIN; SELECT set_config('TimeZone', {zone}, true);
         SELECT current_setting('TimeZone'), min(seconds), max(seconds)
           FROM generate_series(-6, 6) AS months,
                CAST(extract(timezone FROM now() + months * interval '1 month') AS integer) AS seconds;
         ROLLBACK"
    );
    OwnZone::from_row(&only(link.run(&offsets).await?)?)
}
