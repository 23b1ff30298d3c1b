//! The table or query that a request reads, in its database's own SQL.

use itertools::Itertools;

use super::Request;
use super::point::Point;
use super::session::{Row, Session, Snapshot, only, passing};
use super::syntax::Syntax;
use crate::error::{Error, Result};
use crate::model::shape::{Column, Kind, Shape};
use crate::spec::{MethodName, Relation, Rows};
use crate::sql::{Axis, fragment, render};

const QUERY_ALIAS: &str = "source";

pub struct Origin<'a> {
    pub request: Request<'a>,
    pub syntax: &'static dyn Syntax,
    /// What follows `FROM`. A table keeps its own name, which the job's fragments may use.
    pub from: String,
    pub alias: String,
    /// `source.where`, in parentheses.
    pub filter: Option<String>,
    /// `source.deleted_when`, in parentheses.
    pub deleted_when: Option<String>,
}

impl<'a> Origin<'a> {
    pub fn new(request: Request<'a>, syntax: &'static dyn Syntax) -> Result<Self> {
        let source = &request.job.source;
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
        Ok(Self {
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

    pub fn columns(&self, names: &[String], field: &str) -> Result<Vec<&'a Column>> {
        names.iter().map(|name| self.request.shape.column(name, field)).collect()
    }

    pub fn has_events(&self) -> bool {
        self.request.job.source.rows == Rows::Events
    }

    /// The conditions that a row meets if it is true now.
    pub fn holds(&self) -> Vec<String> {
        let undeleted = self.deleted_when.iter().map(|deleted| format!("{deleted} IS NOT TRUE"));
        self.filter.iter().cloned().chain(undeleted).collect()
    }

    /// The conditions of which a row meets one if it is not.
    pub fn lapses(&self) -> Vec<String> {
        let outside = self.filter.iter().map(|filter| format!("{filter} IS NOT TRUE"));
        outside.chain(self.deleted_when.iter().map(|deleted| format!("{deleted} IS TRUE"))).collect()
    }

    /// Whether no two rows can share these columns' values.
    pub fn is_unique(&self, columns: &[&Column]) -> bool {
        let among = |name: &String| columns.iter().any(|column| column.name == *name);
        self.request.shape.keys().any(|key| key.iter().all(among))
    }

    /// The rejected keys or groups to read again, if they are values of these columns.
    pub fn retry(&self, by: &[&Column]) -> Option<&'a [Row]> {
        let fits = !by.is_empty() && self.request.retry_by.iter().eq(by.iter().map(|column| &column.name));
        Some(self.request.retry).filter(|retry| fits && !retry.is_empty())
    }

    /// Compiles the job's conditions by themselves, so that a mistake is blamed on its own field.
    pub async fn check(&self, session: &mut dyn Session) -> Result<()> {
        // Captured rows go by the table's bare name, with no schema.
        let is_captured = self.request.job.extract.method == MethodName::Trigger && self.request.shape.name.is_some();
        let from = if is_captured { format!("{} AS {}", self.from, self.alias) } else { self.from.clone() };
        for (field, condition) in [("source.where", &self.filter), ("source.deleted_when", &self.deleted_when)] {
            if let Some(condition) = condition {
                session.check(&format!("SELECT 1 FROM {from} WHERE {condition} LIMIT 0"), field).await?;
            }
        }
        Ok(())
    }

    /// Takes the read's snapshot, and makes sure that the request's shape is still the source's.
    pub async fn snapshot(&self, session: &mut dyn Session, also: Option<&str>) -> Result<Snapshot> {
        let mut snapshot = session.snapshot(&[self.from.as_str()].into_iter().chain(also).collect_vec()).await?;
        let (expected, found) = (self.request.shape, describe(session, self.request.job.source.relation()).await?);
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
    let name = match relation {
        Relation::Table(name) => name,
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
