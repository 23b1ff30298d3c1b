//! What a read's position rests on: the server's life so far, and where its rows come from.

use super::fault::{DENIED, is_among, refused};
use super::link::Link;
use super::server::{self, Flavour, Role};
use super::syntax::MySqlSyntax;
use crate::error::Result;
use crate::model::position::Uptime;
use crate::model::shape::{Kind, Shape};
use crate::source::session::{Footing, OwnZone, field, only};
use crate::source::syntax::Syntax;
use crate::sql::TableName;

/// A SELECT of the second in which the server started.
pub fn started(flavour: Flavour) -> String {
    let schema = if flavour == Flavour::MariaDb { "information_schema" } else { "performance_schema" };
    // Both count from the statement's start, so their difference never wavers.
    format!(
        "SELECT unix_timestamp() - CAST(variable_value AS SIGNED) FROM {schema}.global_status WHERE variable_name = 'Uptime'"
    )
}

pub async fn footing(link: &mut Link, flavour: Flavour, source: &Shape) -> Result<Footing> {
    let started = field(&only(link.run(&started(flavour)).await?)?, 0)?;
    let is_primary = server::role(link).await? == Role::Primary;
    Ok(Footing {
        uptime: Some(Uptime { started, recovered: None, log_position: 0 }),
        shut_down_at: None,
        copy: (!is_primary).then_some(server::REPLICA),
        hides_sequence: false,
        hides_zone: false,
        cascades: match &source.name {
            Some(table) if source.kind == Kind::Table => !cascades(link, table).await?.is_empty(),
            _ => false,
        },
    })
}

/// The foreign keys that change the table's rows. MariaDB's `information_schema` hides them from a login that only reads.
pub async fn cascades(link: &mut Link, table: &TableName) -> Result<Vec<String>> {
    let definition: String = match link.try_run(&format!("SHOW CREATE TABLE {}", MySqlSyntax.table(table))).await {
        Err(cause) if is_among(&cause, &DENIED) => return Ok(Vec::new()),
        rows => field(&only(rows.map_err(refused)?)?, 1)?,
    };
    let cascading = |line: &str| {
        let (name, key) = line.strip_prefix("  CONSTRAINT ")?.split_once(" FOREIGN KEY (")?;
        let (_, actions) = key.rsplit_once(')')?;
        (actions.contains("CASCADE") || actions.contains("SET NULL")).then(|| name.trim_matches('`').to_owned())
    };
    Ok(definition.lines().filter_map(cascading).collect())
}

/// The machine's zone shows only as an abbreviation, which must not pass for a zone's name.
pub async fn own_zone(link: &mut Link) -> Result<Option<OwnZone>> {
    let sql = "
        SELECT CASE WHEN @@global.time_zone = 'SYSTEM' THEN concat('its machine''s (', @@system_time_zone, ')')
                    WHEN @@global.time_zone LIKE '_%:00' THEN
                         concat('Etc/GMT', if(min(seconds) > 0, '-', '+'), abs(min(seconds)) DIV 3600)
                    ELSE @@global.time_zone END, min(seconds), max(seconds)
          FROM (SELECT timestampdiff(SECOND, at, convert_tz(at, '+00:00', @@global.time_zone)) AS seconds
                  FROM (SELECT utc_timestamp() + INTERVAL n MONTH AS at
                          FROM (SELECT -6 AS n UNION SELECT -3 UNION SELECT 0 UNION SELECT 3) AS months) AS instants) AS offsets";
    OwnZone::from_row(&only(link.run(sql).await?)?)
}
