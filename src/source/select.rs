//! The one SELECT of a read: branches that give the request's columns and marks, joined by `UNION ALL`.

use itertools::Itertools;

use super::Format;
use super::origin::Origin;
use crate::model::batch::{GONE, Marks, SEEN_AT, SEQUENCE};
use crate::model::shape::Column;
use crate::sql::{any_of, comment, lines, render, wrapped};

#[derive(Default)]
pub struct Select {
    /// Completes the sentence "Read …".
    pub purpose: String,
    pub with: Vec<(&'static str, String)>,
    pub branches: Vec<Branch>,
    pub sorted: bool,
    /// It looks rows up by columns that have no index.
    pub lacks_index: bool,
    /// A part of the text that holds row values.
    pub secret: Option<String>,
}

#[derive(Default)]
pub struct Branch {
    /// Columns, by name, whose value is not simply the row's, in the form in which it travels.
    pub instead: Vec<(String, String)>,
    pub gone: Option<String>,
    pub seen_at: Option<String>,
    pub sequence: Option<String>,
    pub verdict: Option<String>,
    pub from: String,
    pub conditions: Vec<String>,
}

impl Branch {
    /// The source's rows that meet `conditions` and are true now. An event that ends its key is true too.
    pub fn true_rows(origin: &Origin, conditions: impl IntoIterator<Item = String>) -> Self {
        let mut branch = Self::marked_rows(origin, conditions);
        if !origin.has_events() {
            branch.gone = None;
            branch.conditions.extend(origin.holds());
        }
        branch
    }

    /// The source's rows that meet `conditions`, those that are not true now being marked as gone.
    pub fn marked_rows(origin: &Origin, conditions: impl IntoIterator<Item = String>) -> Self {
        let mut branch =
            Self { from: origin.from.clone(), conditions: conditions.into_iter().collect(), ..Self::default() };
        if origin.has_events() {
            branch.conditions.extend(origin.filter.clone());
            branch.gone = origin.deleted_when.as_ref().map(|deleted| format!("{deleted} IS TRUE"));
        } else {
            branch.gone = Some(origin.lapses()).filter(|lapses| !lapses.is_empty()).map(any_of);
        }
        branch
    }

    fn sql(&self, origin: &Origin, marks: Marks) -> String {
        let syntax = origin.syntax;
        let value = |column: &Column| {
            let given = self.instead.iter().find(|(name, _)| *name == column.name).map(|(_, value)| value.clone());
            let value = given.unwrap_or_else(|| syntax.wire(&origin.of(column), column));
            if value == origin.of(column) { value } else { format!("{value} AS {}", syntax.ident(&column.name)) }
        };
        let mark = |(name, ty): (&str, &str)| {
            let given = match name {
                GONE => self.gone.clone().or(Some("false".to_owned())),
                SEEN_AT => self.seen_at.clone(),
                SEQUENCE => self.sequence.clone(),
                _ => self.verdict.clone(),
            };
            format!("{} AS {name}", given.unwrap_or_else(|| syntax.null(ty)))
        };
        let columns = wrapped(origin.request.columns.iter().map(value));
        render!(
            "
            SELECT {values}
              FROM {from}
             {filter}",
            values = lines([columns].into_iter().chain(marks.columns().into_iter().map(mark))),
            from = self.from,
            filter = where_clause(self.conditions.clone()),
        )
    }
}

impl Select {
    pub fn of(purpose: impl Into<String>, branch: Branch) -> Self {
        Self { purpose: purpose.into(), branches: vec![branch], ..Self::default() }
    }

    pub fn everything(origin: &Origin) -> Self {
        let purpose = format!("all of {}", origin.request.shape.title());
        let sorted = origin.request.sorted && origin.syntax.format() == Format::Binary;
        Self { sorted, ..Self::of(purpose, Branch::true_rows(origin, [])) }
    }

    pub fn marks(&self) -> Marks {
        let any = |mark: fn(&Branch) -> &Option<String>| self.branches.iter().any(|branch| mark(branch).is_some());
        Marks {
            gone: any(|branch| &branch.gone),
            seen_at: any(|branch| &branch.seen_at),
            sequence: any(|branch| &branch.sequence),
            verdict: any(|branch| &branch.verdict),
        }
    }

    pub fn sql(&self, origin: &Origin) -> String {
        let request = origin.request;
        let defined = |(name, query): &(&str, String)| render!("{name} AS (\n    {query}\n)", name, query);
        let place = |name: &String| request.columns.iter().position(|column| column.name == *name);
        let order = request.key.iter().filter(|_| self.sorted).filter_map(place).map(|place| place + 1).join(", ");
        render!(
            "
            {with}
            {branches}
             {order}",
            with = if self.with.is_empty() {
                String::new()
            } else {
                format!("WITH {}", lines(self.with.iter().map(defined)))
            },
            branches = self.branches.iter().map(|branch| branch.sql(origin, self.marks())).join("\n UNION ALL\n"),
            order = if order.is_empty() { order } else { format!("ORDER BY {order}") },
        )
    }

    /// The statement as it runs, and as it is shown.
    pub fn statements(&self, origin: &Origin) -> (String, String) {
        let sql = format!("-- Read {}.\n{}", comment(&self.purpose), origin.syntax.export(&self.sql(origin)));
        let shown = self.secret.as_ref().map(|secret| {
            let count = origin.request.retry.len();
            sql.replace(secret, &format!("/* the values of {count} rejected keys or groups, which are not shown */"))
        });
        (sql.clone(), shown.unwrap_or(sql))
    }
}

/// Empty if there are no conditions.
pub fn where_clause(conditions: impl IntoIterator<Item = String>) -> String {
    let keywords = std::iter::once("WHERE").chain(std::iter::repeat("  AND"));
    let conditions = conditions.into_iter().filter(|condition| condition != "true");
    keywords.zip(conditions).map(|(keyword, condition)| render!("{keyword} {condition}", keyword, condition)).join("\n")
}
