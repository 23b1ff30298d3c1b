//! Reading the rows of given keys or groups, and saying which of them have none.

use itertools::Itertools;

use super::origin::Origin;
use super::select::{Branch, Select, where_clause};
use crate::model::shape::{Column, Kind};
use crate::sql::{all_of, any_of, render, wrapped};

const WANTED: &str = "dw_wanted";

/// Values of the columns `by`, gathered from several queries.
pub struct Wanted<'a> {
    origin: &'a Origin<'a>,
    by: &'a [&'a Column],
    queries: Vec<String>,
    /// The queries also give `dw_at`, when the key changed.
    dated: bool,
    /// A value with no row is sent as gone.
    reports_missing: bool,
}

impl<'a> Wanted<'a> {
    pub fn new(origin: &'a Origin<'a>, by: &'a [&'a Column]) -> Self {
        // An event's absence ends nothing.
        Self { origin, by, queries: Vec::new(), dated: false, reports_missing: !origin.has_events() }
    }

    /// Wants the values that changed rows had or have, dated by their last change.
    pub fn changed_in(mut self, images: &str) -> Self {
        let values = self.named(self.by.iter().map(|column| self.origin.of(column)));
        self.queries.push(format!("SELECT {values}, dw_at FROM {images}"));
        Self { dated: true, ..self }
    }

    pub fn without_missing(self) -> Self {
        Self { reports_missing: false, ..self }
    }

    /// Wants the values of the source's rows that meet `conditions`.
    pub fn rows_where(self, conditions: impl IntoIterator<Item = String>) -> Self {
        let (values, from) = (self.by.iter().map(|column| self.origin.of(column)).collect(), &self.origin.from);
        self.values(values, from, conditions)
    }

    pub fn values(mut self, values: Vec<String>, from: &str, conditions: impl IntoIterator<Item = String>) -> Self {
        self.queries.push(render!(
            "
            SELECT {values}{undated}
              FROM {from}
             {filter}",
            values = self.named(values),
            undated = if self.dated { ", NULL" } else { "" },
            from,
            filter = where_clause(conditions),
        ));
        self
    }

    /// Also wants the source's own spelling of each value so far, where its `=` takes several for one.
    pub fn in_any_spelling(self) -> Self {
        if self.queries.is_empty() || self.by.iter().all(|column| self.origin.syntax.exact("", column).is_none()) {
            return self;
        }
        let condition = render!(
            "
            ({values}) IN (
                SELECT {names}
                  FROM ({queries}) AS dw_named)",
            values = self.by.iter().map(|column| self.origin.of(column)).join(", "),
            names = self.names().join(", "),
            queries = self.queries.join("\n UNION ALL\n"),
        );
        self.rows_where([condition])
    }

    /// Adds the branches that read the wanted rows, and the rejected ones, as far as they meet `conditions`.
    pub fn add_to(mut self, select: &mut Select, conditions: &[String]) {
        if let Some(retry) = self.origin.retry(self.by) {
            let constants = self.origin.syntax.constants(self.by, retry);
            select.secret = Some(constants.clone());
            let names = self.names().collect();
            self = self.values(names, &format!("({constants}) AS dw_rejected"), []);
        }
        if self.queries.is_empty() {
            return;
        }
        let shape = self.origin.request.shape;
        select.lacks_index = matches!(shape.kind, Kind::Table | Kind::Partitioned)
            && !self.by.iter().any(|column| shape.is_indexed_by(&column.name));
        select.with.push((WANTED, self.distinct()));
        select.branches.push(self.matches(conditions));
        if self.by.iter().any(|column| !column.not_null) {
            select.branches.push(self.matches_with_nulls(conditions));
        }
    }

    fn names(&self) -> impl Iterator<Item = String> + use<> {
        (1..=self.by.len()).map(value_name)
    }

    fn named(&self, values: impl IntoIterator<Item = String>) -> String {
        let named = |(value, name): (String, String)| if value == name { name } else { format!("{value} AS {name}") };
        wrapped(values.into_iter().zip(self.names()).map(named))
    }

    /// Each column, with its value in the source's row and its wanted value.
    fn pairs(&self) -> impl Iterator<Item = (&Column, String, String)> {
        let pair =
            |(column, name): (&&'a Column, String)| (*column, self.origin.of(column), format!("{WANTED}.{name}"));
        self.by.iter().zip(self.names()).map(pair)
    }

    /// Sorted, so that the lookups here and in the warehouse each walk along an index.
    fn distinct(&self) -> String {
        let exact =
            self.by.iter().zip(self.names()).filter_map(|(column, name)| self.origin.syntax.exact(&name, column));
        render!(
            "
            SELECT {names}{last_change}
              FROM ({queries}) AS dw_named
             GROUP BY {groups}
             ORDER BY {names}",
            names = self.names().join(", "),
            last_change = if self.dated { ", max(dw_at) AS dw_at" } else { "" },
            queries = self.queries.join("\n UNION ALL\n"),
            groups = self.names().chain(exact).join(", "),
        )
    }

    fn equal(&self, (column, ours, wanted): &(&Column, String, String)) -> String {
        let exact = |value| self.origin.syntax.exact(value, column);
        let spelling = exact(ours).zip(exact(wanted)).map(|(ours, wanted)| format!(" AND {ours} = {wanted}"));
        format!("{ours} = {wanted}{}", spelling.unwrap_or_default())
    }

    fn matches(&self, conditions: &[String]) -> Branch {
        let missing = format!("{} IS NULL", self.origin.of(self.by[0]));
        let mut branch = Branch::marked_rows(self.origin, conditions.to_vec());
        branch.seen_at = self.dated.then(|| format!("{WANTED}.dw_at"));
        branch.from = render!(
            "
            {wanted}
            {join} {source}
              ON {equal}",
            wanted = WANTED,
            join = if self.reports_missing { "LEFT JOIN" } else { "JOIN" },
            source = self.origin.from,
            equal = all_of(self.pairs().map(|pair| self.equal(&pair))),
        );
        if self.reports_missing {
            let either = |(column, ours, wanted): (&Column, String, String)| {
                let [ours, wanted] = [ours, wanted].map(|value| self.origin.syntax.wire(&value, column));
                (column.name.clone(), format!("coalesce({ours}, {wanted})"))
            };
            branch.instead = self.pairs().map(either).collect();
            branch.gone = Some(any_of([missing.clone()].into_iter().chain(self.origin.lapses())));
            branch.conditions =
                conditions.iter().map(|condition| any_of([missing.clone(), condition.clone()])).collect();
        }
        branch
    }

    /// `=` finds no NULL, and a join that does can use no index. This one is skipped unless a NULL is wanted.
    fn matches_with_nulls(&self, conditions: &[String]) -> Branch {
        let nullable = || self.pairs().filter(|(column, ..)| !column.not_null);
        let null_wanted = any_of(nullable().map(|(_, _, wanted)| format!("{wanted} IS NULL")));
        let same = |pair: (&Column, String, String)| {
            format!("({} OR {} IS NULL AND {} IS NULL)", self.equal(&pair), pair.1, pair.2)
        };
        let exists = |condition: String| {
            render!("EXISTS (SELECT 1 FROM {wanted}\n         WHERE {condition})", wanted = WANTED, condition)
        };
        let own = [
            exists(null_wanted.clone()),
            any_of(nullable().map(|(_, ours, _)| format!("{ours} IS NULL"))),
            exists(all_of([null_wanted].into_iter().chain(self.pairs().map(same)))),
        ];
        Branch::marked_rows(self.origin, own.into_iter().chain(conditions.to_vec()))
    }
}

/// What a query of wanted values calls its nth column.
pub fn value_name(nth: usize) -> String {
    format!("dw_value_{nth}")
}
