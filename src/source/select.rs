//! A SELECT of a read: branches that give the same columns and marks, joined by `UNION ALL`.

use itertools::Itertools;

use super::extractor::Format;
use super::scan::Scan;
use crate::model::batch::{GONE, Marks, ROW_ID, SEEN_AT, SEQUENCE};
use crate::model::shape::Column;
use crate::sql::{Predicate, all, comment, lines, render, wrapped};

/// Stands in a statement's text for a query that lists what to read again: first the units, then each revisit. Their
/// values are filled in last, since some are known only then, and none may be shown. No SQL holds a NUL.
pub fn given(list: usize) -> String {
    format!("\0{list}\0")
}

/// `sql` with each such query filled in.
pub fn with_given(sql: &str, query: impl Fn(usize) -> String) -> String {
    let part =
        |(at, text): (usize, &str)| text.parse().ok().filter(|_| at % 2 == 1).map_or_else(|| text.to_owned(), &query);
    sql.split('\0').enumerate().map(part).collect()
}

#[derive(Default)]
pub struct Select {
    /// Completes the sentence "Read …".
    pub purpose: String,
    pub with: Vec<(&'static str, String)>,
    pub branches: Vec<Branch>,
    pub sorted: bool,
    /// It looks rows up by columns that have no index.
    pub lacks_index: bool,
}

pub struct Branch {
    /// Columns, by name, whose value is not simply the row's, in the form in which it travels.
    pub instead: Vec<(String, String)>,
    pub gone: Predicate,
    pub seen_at: Option<String>,
    pub sequence: Option<String>,
    pub row_id: Option<String>,
    pub verdict: Option<String>,
    pub from: String,
    pub condition: Predicate,
}

impl Branch {
    /// The rows that meet `condition`, where `from` gives the source's columns under the scan's alias.
    pub fn new(scan: &Scan, from: String, condition: Predicate) -> Self {
        let (instead, row_id) = (Vec::new(), scan.own_row_id());
        Self { instead, gone: Predicate::FALSE, seen_at: None, sequence: None, row_id, verdict: None, from, condition }
    }

    /// The source's rows that meet `condition` and are true now. An event that ends its key is true too.
    pub fn true_rows(scan: &Scan, condition: Predicate) -> Self {
        match scan.has_events() {
            true => Self::marked_rows(scan, condition),
            false => Self::new(scan, scan.from.clone(), all![condition, scan.is_live()]),
        }
    }

    /// The source's rows that meet `condition`, those that are not true now being marked as gone.
    pub fn marked_rows(scan: &Scan, condition: Predicate) -> Self {
        let (condition, gone) = match scan.has_events() {
            true => (all![condition, scan.filter.clone()], scan.is_deleted()),
            false => (condition, scan.has_lapsed()),
        };
        Self { gone, ..Self::new(scan, scan.from.clone(), condition) }
    }

    fn sql(&self, scan: &Scan, columns: &[Column], marks: Marks) -> String {
        let syntax = scan.syntax;
        let value = |column: &Column| {
            let given = self.instead.iter().find(|(name, _)| *name == column.name).map(|(_, value)| value.clone());
            let value = given.unwrap_or_else(|| syntax.wire(&scan.of(column), column));
            if value == scan.of(column) { value } else { format!("{value} AS {}", syntax.ident(&column.name)) }
        };
        let mark = |(name, ty): (&str, &str)| {
            let given = match name {
                GONE => Some(self.gone.to_string()),
                SEEN_AT => self.seen_at.clone(),
                SEQUENCE => self.sequence.clone(),
                ROW_ID => self.row_id.clone(),
                _ => self.verdict.clone(),
            };
            format!("{} AS {name}", given.unwrap_or_else(|| syntax.null(ty)))
        };
        let columns = wrapped(columns.iter().map(value));
        render!(
            "
            SELECT {values}
              FROM {from}
             {filter}",
            values = lines([columns].into_iter().chain(marks.columns().into_iter().map(mark))),
            from = self.from,
            filter = self.condition.clause(),
        )
    }
}

impl Select {
    /// With no branch yet.
    pub fn new(purpose: impl Into<String>) -> Self {
        Self { purpose: purpose.into(), ..Self::default() }
    }

    pub fn of(purpose: impl Into<String>, branch: Branch) -> Self {
        Self { branches: vec![branch], ..Self::new(purpose) }
    }

    pub fn everything(scan: &Scan) -> Self {
        let purpose = format!("all of {}", scan.request.shape.title());
        let sorted = scan.request.sorted && scan.syntax.format() == Format::Binary && scan.followed_by.is_empty();
        Self { sorted, ..Self::of(purpose, Branch::true_rows(scan, Predicate::TRUE)) }
    }

    /// Those that some branch needs.
    pub fn marks(&self) -> Marks {
        let any = |mark: fn(&Branch) -> &Option<String>| self.branches.iter().any(|branch| mark(branch).is_some());
        Marks {
            gone: self.branches.iter().any(|branch| branch.gone.can_hold()),
            seen_at: any(|branch| &branch.seen_at),
            sequence: any(|branch| &branch.sequence),
            row_id: any(|branch| &branch.row_id),
            verdict: any(|branch| &branch.verdict),
        }
    }

    /// It may hold what `given` makes.
    pub fn sql(&self, scan: &Scan, columns: &[Column], marks: Marks) -> String {
        let defined = |(name, query): &(&str, String)| render!("{name} AS (\n    {query}\n)", name, query);
        let place = |name: &String| columns.iter().position(|column| column.name == *name);
        let key = scan.request.target_key;
        let order = key.iter().filter(|_| self.sorted).filter_map(place).map(|place| place + 1).join(", ");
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
            branches = self.branches.iter().map(|branch| branch.sql(scan, columns, marks)).join("\n UNION ALL\n"),
            order = if order.is_empty() { order } else { format!("ORDER BY {order}") },
        )
    }

    /// The statement that sends the rows of `sql`, under a comment that gives its purpose.
    pub fn export(&self, scan: &Scan, sql: &str) -> String {
        format!("-- Read {}.\n{}", comment(&self.purpose), scan.syntax.export(sql))
    }
}
