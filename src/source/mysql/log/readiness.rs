//! Whether a server logs all that changes, in a form that can be read, and whether the login may read it.

use super::place::{self, LAST_FILE, Settings};
use crate::error::Result;
use crate::model::answers::Need;
use crate::source::mysql::link::{Link, is_true};
use crate::source::mysql::server::{self, Flavour, Identity};
use crate::source::mysql::syntax::literal;
use crate::source::syntax::Row;

/// Each with the value that it must have, if the server knows it.
const DYNAMIC: [(&str, &str); 4] = [
    ("binlog_format", "ROW"),
    ("binlog_row_image", "FULL"),
    ("binlog_row_metadata", "FULL"),
    ("binlog_row_value_options", ""),
];
const OTHERS: [&str; 5] = ["log_bin", "binlog_storage_engine", "log_slave_updates", "log_replica_updates", "wsrep_on"];

pub async fn needs(link: &mut Link, server: &Identity) -> Result<Vec<Need>> {
    let names = [&DYNAMIC.map(|(name, _)| name)[..], &OTHERS].concat();
    let rows = link.run(&format!("SHOW GRANTS; {}", Settings::sql(&names))).await?;
    let (settings, is_mariadb) = (Settings::among(&rows), server.flavour == Flavour::MariaDb);
    let mut needs = Vec::new();
    if !settings.is("log_bin", "ON") {
        needs.push(Need::new("`log_bin` is off", "Set `log_bin` in the server's configuration, and restart it."));
    }
    if settings.is_not("binlog_storage_engine", "") {
        let remedy = "Remove `binlog_storage_engine` from the server's configuration, and restart it.";
        needs.push(Need::new("the binary log is kept by a storage engine", remedy));
    }
    for (name, value) in DYNAMIC.into_iter().filter(|(name, value)| settings.is_not(name, value)) {
        let remedy = match is_mariadb {
            true => format!("Run `SET GLOBAL {name} = '{value}'`, and put that in the server's configuration."),
            false => format!("Run `SET PERSIST {name} = '{value}'`."),
        };
        needs.push(Need::new(format!("`{name}` is not {}", if value.is_empty() { "empty" } else { value }), remedy));
    }
    let lacking = lacking_privileges(&rows, is_mariadb).join(", ");
    if !lacking.is_empty() {
        let account = server::account(link).await?;
        let (user, host) = account.rsplit_once('@').unwrap_or((&account, "%"));
        let remedy = format!("Run `GRANT {lacking} ON *.* TO {}@{}`.", literal(user), literal(host));
        needs.push(Need::new(format!("the login lacks {lacking}"), remedy));
    } else if settings.is("log_bin", "ON") {
        needs.extend(omissions(link, server, &settings).await?);
    }
    Ok(needs)
}

/// `SHOW GRANTS` has those of the active roles too.
fn lacking_privileges(rows: &[Row], is_mariadb: bool) -> Vec<&'static str> {
    let global = rows.iter().filter_map(|row| row[0].as_deref()?.strip_prefix("GRANT ")?.split_once(" ON *.* TO "));
    let held: Vec<_> = global.flat_map(|(list, _)| list.split(',').map(str::trim)).collect();
    let wanted: &[&[&str]] = match is_mariadb {
        true => &[&["REPLICATION SLAVE", "REPLICATION REPLICA"], &["BINLOG MONITOR", "REPLICATION CLIENT"]],
        false => &[&["REPLICATION SLAVE"], &["REPLICATION CLIENT", "SUPER"], &["PROCESS"]],
    };
    let is_held = |names: &[&str]| held.iter().any(|held| *held == "ALL PRIVILEGES" || names.contains(held));
    wanted.iter().filter(|names| !is_held(names)).map(|names| names[0]).collect()
}

/// What keeps changes out of a log that is on.
async fn omissions(link: &mut Link, server: &Identity, settings: &Settings) -> Result<Vec<Need>> {
    let (setting, replicates) = match server.flavour {
        Flavour::MariaDb => (
            "log_slave_updates",
            "SELECT max(variable_value > 0) FROM information_schema.global_status WHERE variable_name = 'Slaves_running'",
        ),
        Flavour::MySql => (
            "log_replica_updates",
            "SELECT count(*) > 0 FROM information_schema.processlist WHERE user = 'system user' AND command <> 'Daemon'",
        ),
    };
    let logs_updates = settings.is("log_slave_updates", "ON") || settings.is("log_replica_updates", "ON");
    let sql = format!("{}; {}", place::status_sql(server), if logs_updates { "SELECT 0" } else { replicates });
    let [status, replicates] = &link.run(&sql).await?[..] else { return Ok(Vec::new()) };
    let mut needs = Vec::from_iter(server.database.as_ref().and_then(|database| filtered(status, database)));
    if is_true(replicates, 0) || (!logs_updates && settings.is("wsrep_on", "ON")) {
        let remedy =
            format!("Set `{setting}` in the server's configuration, and restart it. Or connect to the primary.");
        needs.push(Need::new("the server is a replica that does not log what it applies", remedy));
    }
    if status[0].as_deref().and_then(place::file_number).is_none_or(|number| number > LAST_FILE) {
        let problem = format!("the binary log's files are numbered beyond {LAST_FILE}");
        needs.push(Need::new(problem, "Give `log_bin` another name, and restart the server."));
    }
    Ok(needs)
}

/// By the row of [`place::status_sql`].
pub fn filtered(status: &Row, database: &str) -> Option<Need> {
    let list = |place: usize| status.get(place)?.as_deref().filter(|list| !list.is_empty());
    let has = |list: &str| list.split(',').any(|name| name == database);
    let remedy = match (list(2), list(3)) {
        (Some(logged), _) if !has(logged) => format!("Add `binlog_do_db = {database}` to"),
        (None, Some(ignored)) if has(ignored) => format!("Remove `binlog_ignore_db = {database}` from"),
        _ => return None,
    };
    let problem = format!("the binary log leaves out the database `{database}`");
    Some(Need::new(problem, format!("{remedy} the server's configuration, and restart it.")))
}
