//! Range partitions, created as rows need them.

use super::table::Table;
use crate::error::{Error, Result};
use crate::model::shape::{Column, Kind, find_column};
use crate::plan::action::{Action, Effect};
use crate::plan::columns::names;
use crate::spec::{Period, Unit};
use crate::sql::{TableName, derived_name, literal, render};

#[derive(Clone)]
pub struct Partitions {
    table: TableName,
    pub column: Column,
    every: Period,
    /// The columns to move, if members may lie in the default partition with a date that had no partition then.
    movable: Option<String>,
}

impl Partitions {
    /// More than this in one run means stray dates, and would exhaust the server's locks.
    pub const MOST: usize = 1000;

    pub fn of(table: &Table) -> Result<Option<Self>> {
        let Some(partition) = &table.spec.partition else { return Ok(None) };
        let field = "target.partition";
        let loaded: Vec<Column> = table.columns().cloned().collect();
        let column = find_column(&loaded, &partition.column, "target.partition.column", "what the job loads")?.clone();
        if !column.ty.is_time() || (column.ty.is("date") && partition.every.unit == Unit::Hour) {
            return Err(Error::invalid_job(
                field,
                format!("`{}` is {}, which cannot be cut every {}", column.name, column.ty, partition.every),
            ));
        }
        if table.shape.kind != Kind::Partitioned {
            return Err(Error::invalid_job(field, format!("{} exists, and is not partitioned", table.name))
                .hint("Load into a new table, or remove `partition`."));
        }
        let infers_dates = table.spec.inferred_members && table.key.contains(&column);
        let has_members = table.spec.unknown_member.is_some() || infers_dates;
        let movable = has_members.then(|| names(table.shape.columns.iter().filter(|column| !column.generated)));
        Ok(Some(Self { table: table.name.clone(), column, every: partition.every, movable }))
    }

    fn child(&self, suffix: &str) -> String {
        TableName { name: derived_name(&self.table.name, suffix), ..self.table.clone() }.sql()
    }

    pub fn create_default(&self) -> [Action; 2] {
        let sql = format!("CREATE TABLE {} PARTITION OF {} DEFAULT", self.child("default"), self.table.sql());
        let create = Action::define("create_default_partition", "Rows with no finite date go here.", sql);
        [create, Action::identify(&self.child("default"))]
    }

    /// Periods count from 2001-01-01, a Monday, in the job's time zone.
    pub fn find_missing(&self, rows: &str) -> Action {
        let (column, ty, seconds) = (self.column.sql(), &self.column.ty, self.every.duration().as_secs());
        let (start, length, format) = match (self.every.months(), self.every.unit) {
            (Some(months), _) => {
                let month = format!("(extract(year FROM {column}) - 2001) * 12 + extract(month FROM {column}) - 1");
                let start =
                    format!("timestamp '2001-01-01' + floor(({month}) / {months}) * interval '{months} months'");
                (start, format!("{months} months"), "YYYY_MM")
            }
            (_, Unit::Hour) => {
                let hours = format!("{} hours", self.every.count);
                (format!("date_bin('{hours}', {column}, '2001-01-01')"), hours, "YYYY_MM_DD_HH24TZH")
            }
            _ => {
                let days = format!("{} days", seconds / 86_400);
                (format!("date_bin('{days}', {column}::timestamp, '2001-01-01')"), days, "YYYY_MM_DD")
            }
        };
        let sql = render!(
            "
            WITH needed AS (
                SELECT start::{ty} AS low, (start + interval '{length}')::{ty} AS high,
                       replace(translate(to_char(start, '{format}BC'), '+-BC', '_mbc'), 'AD', '') AS suffix
                  FROM (SELECT DISTINCT {start} AS start
                          FROM {rows}
                         WHERE isfinite({column})) AS periods
            ), existing AS (
                SELECT coalesce(substring(bound FROM 'FROM [(]''([^'']*)'), '-infinity')::{ty} AS low,
                       coalesce(substring(bound FROM 'TO [(]''([^'']*)'), 'infinity')::{ty} AS high
                  FROM pg_inherits
                  JOIN pg_class ON oid = inhrelid, pg_get_expr(relpartbound, oid) AS bound
                 WHERE inhparent = to_regclass({table}) AND bound <> 'DEFAULT'
            )
            SELECT low::text, high::text, suffix
              FROM needed
             WHERE NOT EXISTS (SELECT FROM existing WHERE existing.low < needed.high AND needed.low < existing.high)
             ORDER BY needed.low",
            ty,
            length,
            format,
            start,
            rows,
            column,
            table = literal(&self.table.sql()),
        );
        Action::new("find_partitions", "List the partitions that these rows need; each is created, then attached.", sql)
            .with(Effect::Partition)
    }

    /// Attaching, unlike `PARTITION OF`, lets readers of the table go on.
    pub fn create(&self, low: &str, high: &str, suffix: &str) -> Vec<Action> {
        let (child, table, low, high) = (self.child(suffix), self.table.sql(), literal(low), literal(high));
        let create =
            format!("CREATE TABLE {child} (LIKE {table} INCLUDING DEFAULTS INCLUDING CONSTRAINTS INCLUDING GENERATED)");
        let attach = format!("ALTER TABLE {table} ATTACH PARTITION {child} FOR VALUES FROM ({low}) TO ({high})");
        // A foreign key to the table could take the move for a delete.
        let adopt = self.movable.as_ref().map(|columns| {
            let sql = render!(
                "
                WITH moved AS (
                    DELETE FROM {table}
                     WHERE {column} >= {low} AND {column} < {high}
                       AND NOT EXISTS (SELECT FROM pg_constraint WHERE confrelid = {name}::regclass)
                    RETURNING {columns}
                )
                INSERT INTO {child}
                       ({columns})
                SELECT * FROM moved",
                table,
                column = self.column.sql(),
                low,
                high,
                name = literal(&table),
                columns,
                child,
            );
            Action::new("move_members", "Move the period's members out of the default partition.", sql)
        });
        let create = Action::define("create_partition", "Add a partition.", create);
        [create, Action::identify(&child)]
            .into_iter()
            .chain(adopt)
            .chain([Action::define("attach_partition", "Attach it.", attach)])
            .collect()
    }
}
