//! What the log would say of a table, and whether that can be read.

use super::cascade;
use super::catalog::{NAMING, Naming};
use super::image::logged;
use super::place::{self, Settings};
use super::readiness::filtered;
use crate::error::{Error, Result};
use crate::model::shape::{Column, Shape};
use crate::source::log::Survey;
use crate::source::mysql::describe::{is_about, schema_of};
use crate::source::mysql::link::Link;
use crate::source::mysql::server::Identity;
use crate::source::mysql::types::{Declared, charset_of};
use crate::source::session::unexpected;

pub async fn survey(link: &mut Link, server: &Identity, table: &Shape) -> Result<Survey> {
    let name = table.name.as_ref().ok_or_else(|| unexpected("a table has no name"))?;
    let refusal = |message: String, hint: &str| Err(Error::invalid_job("extract.method", message).hint(hint));
    if let Some((column, (what, hint))) = table.columns.iter().find_map(|column| Some((column, unreadable(column)?))) {
        return refusal(format!("`replication` cannot read `{}`, which {what}", column.name), hint);
    }
    let sql = format!(
        "{}; {}; SELECT table_type FROM information_schema.tables WHERE {}",
        place::status_sql(server),
        Settings::sql(&[NAMING, cascade::SETTING]),
        is_about(name)
    );
    let rows = link.run(&sql).await?;
    if rows.last().is_some_and(|row| row[0].as_deref() == Some("SYSTEM VERSIONED")) {
        let message = format!("{} is system-versioned, so the log mixes its rows with their history", table.title());
        return refusal(message, "Use `watermark` or `full`.");
    }
    if let Some(need) = rows.first().and_then(|status| filtered(status, schema_of(name))) {
        return refusal(need.problem, &need.remedy);
    }
    let settings = Settings::among(&rows);
    // The stream watches for cascades, but only as far as the login sees the keys.
    let is_blind =
        !cascade::are_logged(&settings) && cascade::keys(link, name).await?.is_none_or(|keys| !keys.is_empty());
    Ok(Survey {
        relation: Naming::of(&settings).relation(name),
        columns: table.columns.iter().map(logged).collect(),
        may_publish: true,
        is_blind,
        ..Survey::default()
    })
}

/// What is the matter, and what mends it.
fn unreadable(column: &Column) -> Option<(&'static str, &'static str)> {
    let declared = Declared::of(column);
    if declared.collation.map(charset_of) == Some("gb18030") {
        Some(("is in the character set gb18030", "Convert it to utf8mb4, or use `trigger`."))
    } else if (declared.family, declared.length()) == ("year", Some(2)) {
        Some(("is a YEAR(2)", "Make it a YEAR, or use `trigger`."))
    } else if column.declared.ends_with("/* mariadb-5.3 */") || column.declared.ends_with("/* 5.5 binary format */") {
        Some(("is stored in an old format", "Run `ALTER TABLE … FORCE` with `mysql56_temporal_format` on."))
    } else {
        None
    }
}
