//! What a job needs of a table's log, and whether the log can give it.

use itertools::Itertools;
use sqlx::PgPool;

use crate::error::{Error, Result};
use crate::model::inbox::Wants;
use crate::model::shape::{Column, Portability};
use crate::model::unit::UnitKind;
use crate::source::capture::{mentions, mentions_whole_row};
use crate::source::log::Survey;
use crate::source::scan::Scan;
use crate::sql::{TableName, Zone, built, ident};

#[derive(Clone, Copy, PartialEq)]
pub enum Way {
    /// Each key is one row, whose images say all. The source is read only for what they lack.
    Rows,
    /// The log names the rows that changed, and their units are read from the source.
    Units,
    /// As `Units`, with what each row was before and after each transaction.
    Signed,
}

pub struct Demand<'a> {
    pub way: Way,
    /// The columns by which the log names what to read from the source.
    pub named: Vec<&'a Column>,
    /// The logged columns that images must have.
    pub columns: Vec<&'a Column>,
    pub computed: Vec<(Column, String)>,
    /// What the warehouse's SQL calls an image.
    pub alias: String,
    pub wants: Wants,
}

impl<'a> Demand<'a> {
    pub fn of(scan: &Scan<'a>, survey: &Survey) -> Result<Self> {
        let (request, table) = (scan.request, scan.request.shape);
        let mut firm = table.clone();
        firm.indexes.retain(|index| !survey.deferrable.contains(&index.name));
        let way = match request.unit.kind {
            UnitKind::Row if firm.is_unique_by(&request.unit.by) => Way::Rows,
            _ if request.every_state => Way::Signed,
            _ => Way::Units,
        };
        let named = if scan.takes_further_units() { scan.followed_by.clone() } else { scan.by.clone() };
        refuse_uncovered(scan, survey, way, &named)?;

        let condition = scan.deleted_when.as_deref().unwrap_or_default();
        let is_used = |column: &&Column| request.columns.contains(column) || mentions(condition, &column.name);
        let used = table.columns.iter().filter(is_used).collect_vec();
        let computed: Vec<_> = match way {
            Way::Units => Vec::new(),
            _ => used.iter().filter_map(|column| computed(scan, survey, column).transpose()).try_collect()?,
        };
        let is_needed = |column: &&Column| {
            let is_input = computed.iter().any(|(_, expression)| mentions(expression, &column.name));
            !survey.computed.contains_key(&column.name) && (named.contains(column) || used.contains(column) || is_input)
        };
        let columns = table.columns.iter().filter(is_needed).collect_vec();
        if way != Way::Units {
            refuse_unjudged(scan, &used, &columns)?;
        }
        let names = |columns: &[&Column]| columns.iter().map(|column| column.name.clone()).collect();
        let wants = Wants {
            known: survey.columns.iter().map(|column| column.name.clone()).collect(),
            read: names(&columns),
            later: request.source.columns.is_none(),
            key: names(&named),
            before_images: way == Way::Signed,
            is_by_row: way == Way::Rows,
            masked: request.masks.iter().map(|(name, spelling)| (name.to_owned(), spelling)).collect(),
            mask_key: request.masks.fingerprint.clone(),
        };
        let alias = ident(table.name.as_ref().map_or("", |table| &table.name));
        Ok(Self { way, named, columns, computed, alias, wants })
    }

    /// Compiles what the warehouse is to work out of each image.
    pub async fn check(&self, scan: &Scan<'_>, pool: &PgPool) -> Result<()> {
        let columns = self.columns.iter().copied().chain(self.computed.iter().map(|(column, _)| column));
        let row = columns.map(|column| format!("NULL::{} AS {}", column.wire_type(), column.sql())).join(", ");
        let condition = scan.deleted_when.iter().filter(|_| self.way != Way::Units);
        let condition = condition.map(|sql| ("source.deleted_when", format!("{sql} IS TRUE")));
        for (field, sql) in self.computed.iter().map(|(_, sql)| ("source", sql.clone())).chain(condition) {
            let sql = format!("SELECT {sql} FROM (SELECT {row} OFFSET 0) AS {} LIMIT 0", self.alias);
            if let Err(cause) = sqlx::raw_sql(built(sql)).execute(pool).await {
                let hint = "Under `replication` the warehouse works this out too, so it must be SQL that both take.";
                return Err(Error::mistake_in(field, &cause).map_or_else(|| cause.into(), |error| error.hint(hint)));
            }
        }
        Ok(())
    }
}

fn refuse_uncovered(scan: &Scan, survey: &Survey, way: Way, named: &[&Column]) -> Result<()> {
    let table = scan.request.shape;
    if let Some(column) = named.iter().find(|column| survey.computed.contains_key(&column.name)) {
        let message = format!("the log leaves out the generated column `{}`", column.name);
        return Err(Error::invalid_job("target.key", message).hint("Compute it in a `derive` step instead."));
    }
    let Some(identity) = &survey.identity else { return Ok(()) };
    let lack = match named.iter().find(|column| !identity.contains(&column.name)) {
        Some(column) => format!("does not cover `{}`", column.name),
        None if way == Way::Signed => "does not tell which key a row had, since that is computed or not unique".into(),
        None => return Ok(()),
    };
    let name = table.name.as_ref().map(TableName::sql).unwrap_or_default();
    Err(Error::invalid_job("extract.method", format!("the REPLICA IDENTITY of {} {lack}", table.title()))
        .hint(format!("Run `ALTER TABLE {name} REPLICA IDENTITY FULL`, or key the job by the table's primary key.")))
}

/// The same expression gives the same value in the warehouse only if its inputs are of the same types there.
fn computed(scan: &Scan, survey: &Survey, column: &Column) -> Result<Option<(Column, String)>> {
    let Some(expression) = survey.computed.get(&column.name) else { return Ok(None) };
    let is_masked =
        |(name, _): &(&str, _)| *name == column.name || expression.as_ref().is_some_and(|sql| mentions(sql, name));
    if let Some((masked, _)) = scan.request.masks.iter().find(is_masked) {
        let message =
            format!("the warehouse works out the generated column `{}`, and `{masked}` is masked", column.name);
        return Err(
            Error::invalid_job("source.mask", message).hint("Leave it out with `source.exclude`, or use `trigger`.")
        );
    }
    let is_portable = |sql: &&String| {
        let mut inputs = scan.request.shape.columns.iter().filter(|input| mentions(sql, &input.name));
        inputs.all(travels_unchanged) && travels_unchanged(column)
    };
    let expression = expression.as_ref().filter(is_portable).ok_or_else(|| {
        let message =
            format!("the log leaves out the generated column `{}`, which only its own server can compute", column.name);
        Error::invalid_job("source", message).hint("Leave it out with `source.exclude`, or use `trigger`.")
    })?;
    Ok(Some((column.clone(), expression.clone())))
}

fn travels_unchanged(column: &Column) -> bool {
    column.portability == Portability::BuiltIn && column.wire_type() == column.ty
}

fn refuse_unjudged(scan: &Scan, used: &[&Column], columns: &[&Column]) -> Result<()> {
    if let Some(column) = columns.iter().find(|column| column.ty.is_array() && column.ty.element().is("money")) {
        let message = format!("`replication` cannot read `{}`, an array of money", column.name);
        return Err(Error::invalid_job("source", message).hint("Leave it out with `source.exclude`, or use `trigger`."));
    }
    // These travel as text, in which the log writes any `timestamptz` in UTC, and a read in the job's zone.
    let is_composite = |column: &&&Column| column.portability == Portability::Local && column.labels.is_empty();
    if let Some(column) = columns.iter().find(is_composite).filter(|_| scan.request.extract.zone() != Zone::UTC) {
        let message = format!("`replication` reads `{}`, of a composite or custom type, only in UTC", column.name);
        return Err(Error::invalid_job("extract.timezone", message).hint("Leave out the zone or the column."));
    }
    let Some(condition) = &scan.deleted_when else { return Ok(()) };
    let compares_otherwise = |column: &Column| !travels_unchanged(column) || scan.syntax.exact("", column).is_some();
    let what = match used.iter().find(|column| mentions(condition, &column.name) && compares_otherwise(column)) {
        Some(column) => format!("`{}`", column.name),
        None if mentions_whole_row(condition, scan.request.shape) => "the whole row".to_owned(),
        None => return Ok(()),
    };
    let message = format!("under `replication` the warehouse judges it too, and may compare {what} otherwise");
    Err(Error::invalid_job("source.deleted_when", message).hint("Use a `filter` step: a row that it drops is deleted."))
}
