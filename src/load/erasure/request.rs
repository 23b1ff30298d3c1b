//! What an erasure is asked for, checked against the target.

use itertools::Itertools;
use sqlx::Row;

use super::eraser::Eraser;
use super::subject::Subject;
use crate::error::{Code, Error, Result};
use crate::model::erasure::{ErasedKey, Extent, Form, Remembered};
use crate::model::shape::Column;
use crate::plan::erasure::digests::spelling;
use crate::plan::erasure::purge;
use crate::plan::target::Table;
use crate::spec::{Bookkeeping, MethodName};
use crate::sql::Predicate;
use crate::warehouse;

fn refusal(field: &str, reason: impl Into<String>) -> Error {
    Error::new(Code::InvalidRequest, reason).at(field)
}

fn spelt(key: &[Column]) -> String {
    spelling(key.iter().map(|column| (column.sql(), column)))
}

/// A SELECT of the `spelling` of each key that was given.
pub fn spellings(key: &[Column]) -> String {
    format!("SELECT {} FROM dw_given", spelt(key))
}

impl Eraser<'_> {
    /// Fills `dw_given`, and returns how many keys it has.
    pub async fn take_keys(&mut self, table: &Table, run_id: i64) -> Result<i64> {
        let key = &table.key;
        self.execute(purge::given(key, run_id)).await?;
        let lacks_one = key.iter().map(|column| format!("{} IS NULL", column.sql())).join(" OR ");
        let is_clear = |column: &Column| Predicate::from(format!("{} !~ '^[0-9a-f]{{64}}$'", column.sql()));
        let is_clear = Predicate::any(key.iter().filter(|column| table.is_masked(column)).map(is_clear));
        let sql =
            format!("SELECT count(*), min(dw_place) FILTER (WHERE {lacks_one}), bool_or({is_clear}) FROM dw_given");
        let row = warehouse::fetch(self.conn, &sql).await?.pop().ok_or(sqlx::Error::RowNotFound)?;
        if row.try_get::<Option<bool>, _>(2)? == Some(true) {
            return Err(Error::new(Code::Conflict, "the key was masked while the erasure waited").hint("Ask again."));
        }
        match row.try_get::<Option<i64>, _>(1)? {
            Some(at) => Err(refusal(
                &format!("keys[{at}]"),
                format!("is no value of ({})", key.iter().map(Column::definition).join(", ")),
            )),
            None => Ok(row.try_get(0)?),
        }
    }

    pub async fn given_keys(&mut self, key: &[Column]) -> Result<Vec<ErasedKey>> {
        let values = key.iter().map(|column| format!("{}::text", column.sql())).join(", ");
        let sql = format!("SELECT DISTINCT ARRAY[{values}] AS source_values, {} AS spelling FROM dw_given", spelt(key));
        Ok(warehouse::fetch(self.conn, &sql).await?.iter().map(sqlx::FromRow::from_row).try_collect()?)
    }
}

impl Subject {
    pub fn column(&self, name: &str, field: &str) -> Result<&Column> {
        self.table.shape.column(name, field).map_err(|error| Error { code: Code::InvalidRequest, ..error })
    }

    /// The columns that `names` mean, unless loads cannot do without their values.
    pub fn erasable(&self, names: &[String]) -> Result<Vec<&Column>> {
        let (table, extract, spec) = (&self.table, &self.job.extract, &self.job.target);
        let window = extract.column.iter().filter(|_| extract.method == MethodName::Window);
        let grouping = extract.regroup.iter().chain(window).filter_map(|name| self.job.carried(0, name));
        let placing = spec.partition.iter().map(|by| &by.column).chain(&spec.distribute_by).chain(&spec.effective);
        let needed =
            grouping.chain(placing.cloned()).filter_map(|name| table.shape.column(&name, "").ok()).collect_vec();
        let column = |(at, name): (usize, &String)| {
            let field = format!("columns[{at}]");
            let column = self.column(name, &field)?;
            let is_book = Bookkeeping::ALL.iter().any(|book| table.book(*book) == Some(column));
            let fault = match () {
                () if table.key.iter().chain(table.slice_columns()).contains(column) => "is part of the key",
                () if is_book => "is siltline's own",
                () if needed.contains(&column) => "dates, groups or places the rows",
                () if column.generated => "is generated from other columns",
                () if column.not_null => "takes no NULL",
                () => return Ok(column),
            };
            Err(refusal(&field, format!("`{}` {fault}", column.name))
                .hint("Erase the whole rows, by naming no column."))
        };
        let columns: Vec<_> = names.iter().enumerate().map(column).try_collect()?;
        Ok(columns.into_iter().sorted_by_key(|column| &column.name).dedup().collect())
    }

    pub fn extent(&self, columns: Option<&[&Column]>) -> Extent {
        let (table, layout) = (&self.table, self.table.layout.as_ref());
        let remembered = |column: &Column| Remembered::new(&column.name, layout);
        let is_spared = |column: &&Column| {
            let is_loaded = layout.is_none_or(|layout| layout.column(&column.name).is_some());
            is_loaded && columns.is_some_and(|erased| !erased.contains(column))
        };
        let form = |column: &Column| Form {
            ty: column.ty.clone(),
            is_copy: layout.and_then(|layout| layout.column(&column.name)).map(|known| known.is_copy(&self.job)),
        };
        let extent = Extent {
            key: table.key.iter().map(remembered).collect(),
            forms: table.key.iter().map(form).collect(),
            columns: columns.map(|columns| columns.iter().copied().map(remembered).collect()),
            spared: table.shape.columns.iter().filter(is_spared).map(remembered).collect(),
        };
        layout.map_or_else(|| extent.clone(), |layout| extent.following(layout))
    }
}
