//! The table or query that a request reads, in its database's own SQL.

use itertools::Itertools;

use super::extractor::Request;
use super::point::Point;
use super::session::{Session, Snapshot, only, passing};
use super::syntax::Syntax;
use crate::error::{Error, Result};
use crate::model::shape::{Column, Kind, Portability, Shape};
use crate::model::unit::UnitKind;
use crate::spec::{Relation, Rows};
use crate::sql::{Axis, Predicate, all, any, fragment, render, wrapped};

const QUERY_ALIAS: &str = "source";

#[derive(Clone)]
pub struct Scan<'a> {
    pub request: Request<'a>,
    pub syntax: &'static dyn Syntax,
    /// What follows `FROM`. A table keeps its own name, which the job's fragments may use.
    pub from: String,
    pub alias: String,
    /// `source.where`, in parentheses.
    pub filter: Option<String>,
    /// `source.deleted_when`, in parentheses.
    pub deleted_when: Option<String>,
    /// The columns whose values name a read unit.
    pub by: Vec<&'a Column>,
    pub followed_by: Vec<&'a Column>,
}

impl<'a> Scan<'a> {
    pub fn new(request: Request<'a>, syntax: &'static dyn Syntax) -> Result<Self> {
        let source = request.source;
        let enclosed = |text: &Option<String>, field| {
            text.as_ref()
                .map(|text| Ok::<_, Error>(render!("({body})", body = checked(syntax, text, field)?)))
                .transpose()
        };
        let (from, alias) = match (&request.shape.name, enclosed(&source.query, "source.query")?) {
            (Some(table), _) => (syntax.table(table), syntax.ident(&table.name)),
            (None, query) => (format!("{} AS {QUERY_ALIAS}", query.unwrap_or_default()), QUERY_ALIAS.to_owned()),
        };
        let filter = enclosed(&source.filter, "source.where")?;
        let columns =
            |names: &[String]| names.iter().map(|name| request.shape.column(name, "target.key")).try_collect();
        Ok(Self {
            by: columns(&request.unit.by)?,
            followed_by: columns(&request.unit.followed_by)?,
            request,
            syntax,
            from,
            alias,
            filter,
            deleted_when: enclosed(&source.deleted_when, "source.deleted_when")?,
        })
    }

    pub fn of(&self, column: &Column) -> String {
        format!("{}.{}", self.alias, self.syntax.ident(&column.name))
    }

    /// The column as a revisit's values are compared with it. What the warehouse holds as text may be no value of an enum.
    pub fn as_given(&self, column: &Column) -> Column {
        let is_native = column.portability == Portability::BuiltIn || self.syntax.exact("", column).is_some();
        if is_native { column.clone() } else { Column::new(&column.name, column.wire_type()) }
    }

    pub fn has_events(&self) -> bool {
        self.request.source.rows == Rows::Events
    }

    /// That a row meets `source.where`, and is not deleted by `source.deleted_when`.
    pub fn is_live(&self) -> Predicate {
        all![self.filter.clone(), self.deleted_when.as_ref().map(|deleted| format!("{deleted} IS NOT TRUE"))]
    }

    /// The opposite of `is_live`. It is never NULL.
    pub fn has_lapsed(&self) -> Predicate {
        let outside = self.filter.as_ref().map(|filter| format!("{filter} IS NOT TRUE"));
        any![outside, self.is_deleted()]
    }

    pub fn is_deleted(&self) -> Predicate {
        any![self.deleted_when.as_ref().map(|deleted| format!("{deleted} IS TRUE"))]
    }

    /// Whether a row that has changed may have left a unit that only the warehouse can name.
    pub fn takes_further_units(&self) -> bool {
        matches!(self.request.unit.kind, UnitKind::Key | UnitKind::Group) && !self.followed_by.is_empty()
    }

    /// Whether no index can find the rows of a table by these columns. Nothing is known of a view's or a query's.
    pub fn lacks_index(&self, columns: &[&Column]) -> bool {
        let shape = self.request.shape;
        matches!(shape.kind, Kind::Table | Kind::Partitioned)
            && !columns.iter().any(|column| shape.is_indexed_by(&column.name))
    }

    /// The digest by which a row is followed, if rows are. `value` gives each column's value.
    pub fn row_id(&self, value: impl Fn(&Column) -> Option<String>) -> Option<String> {
        let values: Vec<_> =
            self.followed_by.iter().map(|column| Some((value(column)?, *column))).collect::<Option<_>>()?;
        (!values.is_empty()).then(|| self.syntax.row_id(&values))
    }

    /// The digest of the source's own row.
    pub fn own_row_id(&self) -> Option<String> {
        self.row_id(|column| Some(self.of(column)))
    }

    /// Compiles the job's conditions by themselves, so that a mistake is blamed on its own field.
    pub async fn check(&self, session: &mut dyn Session) -> Result<()> {
        let from = self.judged();
        for (field, condition) in [("source.where", &self.filter), ("source.deleted_when", &self.deleted_when)] {
            if let Some(condition) = condition {
                session.check(&format!("SELECT 1 FROM {from} WHERE {condition} LIMIT 0"), field).await?;
            }
        }
        Ok(())
    }

    /// A condition that reads no row and holds, unless it fails as the read of any row would.
    pub fn is_readable(&self) -> String {
        render!(
            "NOT EXISTS (SELECT {columns}\n              FROM {from}\n             {filter}\n             LIMIT 0)",
            columns = wrapped(self.request.columns.iter().map(|column| self.of(column))),
            from = self.judged(),
            filter = self.is_live().clause(),
        )
    }

    /// The FROM item that the job's conditions see. Captured rows go by the table's bare name, with no schema.
    fn judged(&self) -> String {
        let is_captured = self.request.extract.method.captures() && self.request.shape.name.is_some();
        if is_captured { format!("{} AS {}", self.from, self.alias) } else { self.from.clone() }
    }

    /// Takes the read's snapshot, and makes sure that the request's shape is still the source's.
    pub async fn snapshot(&self, session: &mut dyn Session, also: Option<&str>) -> Result<Snapshot> {
        let mut snapshot = session.snapshot(&[self.from.as_str()].into_iter().chain(also).collect_vec()).await?;
        let (expected, found) = (self.request.shape, describe(session, self.request.source.relation()).await?);
        let same_table = found.name == expected.name && found.storage.continues(&expected.storage);
        if !same_table || found.columns != expected.columns {
            return Err(passing(format!("{} changed just as it was to be read", expected.title())));
        }
        // A view or a query stands on the tables that the snapshot found beneath it.
        if found.name.is_some() && found.kind != Kind::View {
            snapshot.storage = found.storage;
        }
        Ok(snapshot)
    }
}

pub async fn describe(session: &mut dyn Session, relation: Relation<'_>) -> Result<Shape> {
    let shape = shape_of(session, relation).await?;
    Ok(Shape { server: session.server_name().to_owned(), ..shape })
}

async fn shape_of(session: &mut dyn Session, relation: Relation<'_>) -> Result<Shape> {
    let name = match relation {
        Relation::Table(name) => name,
        Relation::Log(name) => return existing(session, name, "extract.table").await,
        Relation::Files => return Err(Error::invalid_job("source.files", "needs a file:// or s3:// connection")),
        Relation::Query(text) => {
            let shape = session.query(&checked(session.syntax(), text, "source.query")?).await?;
            return match shape.columns.iter().map(|column| &column.name).duplicates().next() {
                Some(twice) => Err(Error::invalid_job("source.query", format!("gives two columns named `{twice}`"))
                    .hint("Name each column with AS.")),
                None => Ok(shape),
            };
        }
    };
    existing(session, name, "source.table").await
}

pub async fn existing(session: &mut dyn Session, name: &crate::sql::TableName, field: &str) -> Result<Shape> {
    if let Some(shape) = session.table(name).await? {
        return Ok(shape);
    }
    let tables = session.tables().await?.into_iter().map(|table| table.name);
    let known = tables.map(|table| if name.schema.is_some() { table.to_string() } else { table.name }).collect_vec();
    Err(Error::invalid_job(field, format!("the source has no table or view `{name}` that this login can see"))
        .suggest(&name.to_string(), known.iter().map(String::as_str)))
}

/// The lowest or highest value of a rising column, as `min` or `max` says.
pub async fn extreme(
    session: &mut dyn Session,
    function: &str,
    column: &Column,
    axis: Axis,
    from: &str,
) -> Result<Extreme> {
    let syntax = session.syntax();
    let value = syntax.point_text(&format!("{function}({})", syntax.ident(&column.name)), axis);
    let text = only(session.ask(&format!("SELECT {value} FROM {from}")).await?)?.swap_remove(0);
    Ok(match text {
        None => Extreme::Below,
        Some(text) if text.starts_with("0000") || text.contains("BC") => Extreme::Below,
        Some(text) => match text.parse() {
            Ok(point) => Extreme::At(point),
            Err(_) if text.starts_with('-') => Extreme::Below,
            Err(_) => Extreme::Above,
        },
    })
}

#[derive(Clone, Copy, PartialEq)]
pub enum Extreme {
    /// There is no value, or it lies before any that makes a position.
    Below,
    At(Point),
    /// Such as `infinity`.
    Above,
}

impl Extreme {
    pub fn point(self) -> Option<Point> {
        if let Self::At(point) = self { Some(point) } else { None }
    }
}

fn checked(syntax: &dyn Syntax, text: &str, field: &str) -> Result<String> {
    fragment::check(text, syntax.dialect()).map_err(|cause| Error::invalid_job(field, cause))?;
    Ok(fragment::body(text, syntax.dialect()))
}
