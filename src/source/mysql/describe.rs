//! What MySQL's catalog says of a table, and what a query gives.

use std::collections::BTreeMap;

use itertools::Itertools;
use sqlx::{Column as _, Row as _, TypeInfo};

use super::fault::{DENIED, is_among, misfit, refused};
use super::link::{Link, is_true};
use super::server::{Flavour, Identity};
use super::syntax::{ident, literal};
use super::types;
use crate::error::{Error, Result};
use crate::model::answers::SourceTable;
use crate::model::shape::{Column, IndexShape, Kind, Shape, Storage};
use crate::source::session::{field, only};
use crate::source::syntax::Row;
use crate::sql::{TableName, find_name};

/// The tables and views that the account can see. If the URL names a database, only that one's.
pub async fn tables(link: &mut Link) -> Result<Vec<SourceTable>> {
    let sql = "
        SELECT table_schema, table_name, if(table_type = 'VIEW', 'view', 'table'), table_rows
          FROM information_schema.tables
         WHERE coalesce(table_schema = database(),
                        table_schema NOT IN ('information_schema', 'mysql', 'performance_schema', 'sys'))
           AND table_type <> 'SEQUENCE' AND table_name NOT REGEXP '^siltline_.*_(changes|readers|columns|trial)$'
         ORDER BY 1, 2";
    let table =
        |row: &Row| Ok(SourceTable { name: name_in(row)?, kind: field(row, 2)?, estimated_rows: field(row, 3).ok() });
    link.run(sql).await?.iter().map(table).collect()
}

pub fn name_in(row: &Row) -> Result<TableName> {
    Ok(TableName::new(&field::<String>(row, 0)?, &field::<String>(row, 1)?))
}

/// The condition that a catalog row is about this table, in the one form that spares MariaDB a look at every table.
pub fn is_about(table: &TableName) -> String {
    format!("table_schema = {} AND table_name = {}", literal(schema_of(table)), literal(&table.name))
}

pub fn schema_of(table: &TableName) -> &str {
    table.schema.as_deref().unwrap_or_default()
}

/// The table or view that a job's name means: an exact match, else the only match ignoring case.
pub async fn table(link: &mut Link, server: &Identity, name: &TableName) -> Result<Option<Shape>> {
    let Some(schema) = name.schema.as_ref().or(server.database.as_ref()) else { return Ok(None) };
    let wanted = TableName::new(schema, &name.name);
    if let Some(shape) = exactly(link, server, &wanted).await? {
        return Ok(Some(shape));
    }
    let similar = format!(
        "SELECT table_schema, table_name FROM information_schema.tables
          WHERE lower(table_schema) = lower({}) AND lower(table_name) = lower({})",
        literal(schema),
        literal(&name.name)
    );
    let similar: Vec<_> = link.run(&similar).await?.iter().map(name_in).try_collect()?;
    let spelt = similar.into_iter().map(|table| (table.to_string(), table)).collect_vec();
    match find_name(&wanted.to_string(), &spelt, |(spelling, _)| spelling) {
        Some((_, found)) => exactly(link, server, found).await,
        None => Ok(None),
    }
}

async fn exactly(link: &mut Link, server: &Identity, name: &TableName) -> Result<Option<Shape>> {
    let sql = format!(
        "SELECT table_schema, table_name, table_type, engine, create_time FROM information_schema.tables WHERE {}",
        is_about(name)
    );
    let Some(row) = link.run(&sql).await?.pop() else { return Ok(None) };
    let name = name_in(&row)?;
    let (kind, files) = match (row[2].as_deref(), row[3].as_deref()) {
        (Some("VIEW"), _) => (Kind::View, BTreeMap::new()),
        (_, Some("InnoDB")) => (Kind::Table, innodb_ids(link, server.flavour, &name).await?),
        _ => (Kind::Other, BTreeMap::new()),
    };
    let storage = Storage { id: row[4].clone().filter(|_| kind != Kind::View).unwrap_or_default(), files };
    let (columns, indexes) = (columns(link, &name).await?, indexes(link, &name).await?);
    Ok(Some(Shape { name: Some(name), server: String::new(), kind, columns, indexes, storage }))
}

/// Empty if there is no such table.
pub async fn columns(link: &mut Link, table: &TableName) -> Result<Vec<Column>> {
    let sql = format!(
        "SELECT column_name, column_type, collation_name, is_nullable = 'NO',
                coalesce(column_default, 'NULL') <> 'NULL' OR extra LIKE '%auto_increment%',
                coalesce(generation_expression, '') <> ''
           FROM information_schema.columns WHERE {} ORDER BY ordinal_position",
        is_about(table)
    );
    let column = |row: &Row| {
        let column = types::column(field(row, 0)?, &field::<String>(row, 1)?, row[2].as_deref());
        Ok(Column { not_null: is_true(row, 3), has_default: is_true(row, 4), generated: is_true(row, 5), ..column })
    };
    link.run(&sql).await?.iter().map(column).collect()
}

pub async fn indexes(link: &mut Link, table: &TableName) -> Result<Vec<IndexShape>> {
    let sql = format!(
        "SELECT index_name, non_unique = 0, column_name,
                column_name IN (SELECT column_name FROM information_schema.columns
                                 WHERE {about} AND `privileges` LIKE '%select%')
           FROM information_schema.statistics
          WHERE {about} AND index_type IN ('BTREE', 'HASH') ORDER BY index_name <> 'PRIMARY', index_name, seq_in_index",
        about = is_about(table)
    );
    let index = |parts: &[Row]| {
        let columns: Vec<_> = parts.iter().map(|part| part[2].clone()).collect::<Option<_>>().unwrap_or_default();
        let is_constraint = is_true(&parts[0], 1);
        let unique = is_constraint && parts.iter().all(|part| is_true(part, 3));
        let name = field(&parts[0], 0)?;
        Ok(IndexShape { name, over: columns.clone(), columns, unique, equates_nulls: false, is_constraint })
    };
    link.run(&sql).await?.chunk_by(|a, b| a[0] == b[0]).map(index).collect()
}

/// The last number that the table has issued, if `column` is its `AUTO_INCREMENT` column.
pub async fn last_issued(link: &mut Link, flavour: Flavour, table: &TableName, column: &str) -> Result<Option<i128>> {
    let select = format!(
        "SELECT auto_increment - 1 FROM information_schema.tables
          WHERE {about} AND EXISTS (SELECT 1 FROM information_schema.columns
                                     WHERE {about} AND column_name = {} AND extra LIKE '%auto_increment%')",
        literal(column),
        about = is_about(table)
    );
    // MySQL would answer from statistics that are up to a day old.
    let sql = match flavour {
        Flavour::MySql => {
            format!("SET information_schema_stats_expiry = 0; {select}; SET information_schema_stats_expiry = DEFAULT")
        }
        Flavour::MariaDb => select,
    };
    Ok(link.run(&sql).await?.pop().and_then(|row| field(&row, 0).ok()))
}

/// InnoDB's number for the table or each partition, which TRUNCATE changes. Seeing it may take the PROCESS privilege.
async fn innodb_ids(link: &mut Link, flavour: Flavour, table: &TableName) -> Result<BTreeMap<String, String>> {
    let on_disk = |name: &str| format!("CAST(CONVERT({} USING filename) AS BINARY)", literal(name));
    let sql = match flavour {
        Flavour::MariaDb => format!(
            "SELECT name, table_id FROM information_schema.innodb_sys_tables
              WHERE substring_index(name, '#', 1) = concat({}, '/', {})",
            on_disk(schema_of(table)),
            on_disk(&table.name)
        ),
        Flavour::MySql => format!(
            "SELECT name, space FROM information_schema.innodb_tablespaces_brief
              WHERE name = {0} OR name BETWEEN concat({0}, '#') AND concat({0}, '$')",
            literal(&format!("{}/{}", schema_of(table), table.name))
        ),
    };
    match link.try_run(&sql).await {
        Err(cause) if is_among(&cause, &DENIED) => Ok(BTreeMap::new()),
        rows => rows.map_err(refused)?.iter().map(|row| Ok::<_, Error>((field(row, 0)?, field(row, 1)?))).collect(),
    }
}

/// The partition in one of InnoDB's names, such as `shop/orders#P#p2024`, as SQL.
pub fn partition_name(part: &str) -> Option<String> {
    part.rsplit_once('#').map(|(_, name)| ident(name))
}

/// The columns of a checked SELECT, which reads no row. The driver tells no lengths, so the types have none.
pub async fn query(link: &mut Link, select: &str) -> Result<Vec<Column>> {
    let nulls = format!("(SELECT 1) AS one LEFT JOIN (SELECT * FROM (\n{select}\n) AS whole LIMIT 0) AS part ON false");
    let rows =
        link.fetch(&format!("SELECT part.* FROM {nulls}")).await.map_err(|cause| misfit(cause, "source.query"))?;
    let fields = rows.iter().flat_map(|row| row.columns()).collect_vec();
    let collations = fields.iter().map(|field| format!("collation(part.{})", ident(field.name()))).join(", ");
    let collations = only(link.run(&format!("SELECT {collations} FROM {nulls}")).await?)?;
    let column = |(field, collation): (&&sqlx::mysql::MySqlColumn, Option<String>)| {
        let family = field.type_info().name().to_lowercase();
        let is_text = ["char", "text", "enum", "set", "binary", "blob"].iter().any(|end| family.ends_with(end));
        let spelling = match family.as_str() {
            "boolean" | "null" => "smallint".to_owned(),
            "datetime" | "timestamp" | "time" => format!("{family}(6)"),
            _ => family,
        };
        types::column(field.name().to_owned(), &spelling, collation.as_deref().filter(|_| is_text))
    };
    Ok(fields.iter().zip(collations).map(column).collect())
}
