//! Reading the rows of given keys or groups, and saying which of them have none.

use itertools::Itertools;

use super::scan::Scan;
use super::select::{Branch, Select, given};
use super::syntax::value_name;
use crate::model::shape::Column;
use crate::sql::{Predicate, all, any, render, wrapped};

const WANTED: &str = "dw_wanted";

/// Values of the columns `by`, gathered from several queries.
pub struct Wanted<'a> {
    scan: &'a Scan<'a>,
    by: &'a [&'a Column],
    queries: Vec<String>,
    /// The queries also give `dw_at`, when the key changed.
    dated: bool,
    /// A value with no row is sent as gone.
    reports_missing: bool,
    among: Predicate,
    /// Which rows may be revisited.
    within: Predicate,
}

impl<'a> Wanted<'a> {
    pub fn new(scan: &'a Scan<'a>, by: &'a [&'a Column]) -> Self {
        // An event's absence ends nothing.
        Self {
            scan,
            by,
            queries: Vec::new(),
            dated: false,
            reports_missing: !scan.has_events(),
            among: Predicate::TRUE,
            within: Predicate::TRUE,
        }
    }

    /// Wants the values that changed rows had or have, dated by their last change.
    pub fn changed_in(mut self, images: &str) -> Self {
        let values = self.named(self.by.iter().map(|column| self.scan.of(column)));
        self.queries.push(format!("SELECT {values}, dw_at FROM {images}"));
        Self { dated: true, ..self }
    }

    /// Says whether a value with no row is sent as gone.
    pub fn reporting_missing(self, reports_missing: bool) -> Self {
        Self { reports_missing, ..self }
    }

    /// Takes the rows that fail `condition` not to exist.
    pub fn among(self, condition: Predicate) -> Self {
        Self { among: condition, ..self }
    }

    /// Revisits only the rows that meet `condition`.
    pub fn within(self, condition: Predicate) -> Self {
        Self { within: condition, ..self }
    }

    /// Wants the values of the source's rows that meet `condition`.
    pub fn rows_where(self, condition: &Predicate) -> Self {
        let (values, from) = (self.by.iter().map(|column| self.scan.of(column)).collect(), &self.scan.from);
        self.values(values, from, condition)
    }

    /// Wants the units of the rows to revisit, the pending units, and any further ones that the warehouse will name.
    pub fn and_given(mut self) -> Self {
        let scan = self.scan;
        for (at, revisit) in scan.request.revisits.iter().enumerate() {
            let value = |column: &Column| match scan.as_given(column) == *column {
                true => scan.of(column),
                false => scan.syntax.wire(&scan.of(column), column),
            };
            let values = revisit.columns.iter().map(value).join(", ");
            let is_given = all![format!("({values}) IN (SELECT * FROM ({}) AS dw_given)", given(at + 1)), &self.within];
            self = self.rows_where(&is_given);
        }
        if scan.request.pending_units().is_empty() && !scan.takes_further_units() {
            return self;
        }
        let names = self.names().collect();
        self.values(names, &format!("({}) AS dw_given", given(0)), &Predicate::TRUE)
    }

    pub fn values(mut self, values: Vec<String>, from: &str, condition: &Predicate) -> Self {
        self.queries.push(render!(
            "
            SELECT {values}{undated}
              FROM {from}
             {filter}",
            values = self.named(values),
            undated = if self.dated { ", NULL" } else { "" },
            from,
            filter = condition.clause(),
        ));
        self
    }

    /// Also wants the source's own spelling of each value so far, where its `=` takes several for one.
    pub fn in_any_spelling(self) -> Self {
        if self.queries.is_empty() || self.by.iter().all(|column| self.scan.syntax.exact("", column).is_none()) {
            return self;
        }
        let condition = render!(
            "
            ({values}) IN (
                SELECT {names}
                  FROM ({queries}) AS dw_named)",
            values = self.by.iter().map(|column| self.scan.of(column)).join(", "),
            names = self.names().join(", "),
            queries = self.queries.join("\n UNION ALL\n"),
        );
        self.rows_where(&condition.into())
    }

    /// Adds the branches that read the wanted rows, as far as they meet `condition`.
    pub fn add_to(self, select: &mut Select, condition: &Predicate) {
        if self.queries.is_empty() {
            return;
        }
        select.lacks_index = self.scan.lacks_index(self.by);
        select.with.push((WANTED, self.distinct()));
        select.branches.push(self.matches(condition));
        if self.by.iter().any(|column| !column.not_null) {
            select.branches.push(self.matches_with_nulls(condition));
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
        let pair = |(column, name): (&&'a Column, String)| (*column, self.scan.of(column), format!("{WANTED}.{name}"));
        self.by.iter().zip(self.names()).map(pair)
    }

    /// Sorted, so that the lookups here and in the warehouse each walk along an index.
    fn distinct(&self) -> String {
        let exact = self.by.iter().zip(self.names()).filter_map(|(column, name)| self.scan.syntax.exact(&name, column));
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
        let exact = |value| self.scan.syntax.exact(value, column);
        let spelling = exact(ours).zip(exact(wanted)).map(|(ours, wanted)| format!(" AND {ours} = {wanted}"));
        format!("{ours} = {wanted}{}", spelling.unwrap_or_default())
    }

    fn matches(&self, condition: &Predicate) -> Branch {
        let scan = self.scan;
        let missing = all![self.reports_missing, format!("{} IS NULL", scan.of(self.by[0]))];
        let mut branch = Branch::marked_rows(scan, any![&missing, condition]);
        branch.seen_at = self.dated.then(|| format!("{WANTED}.dw_at"));
        branch.from = render!(
            "
            {wanted}
            {join} {source}
              ON {equal}",
            wanted = WANTED,
            join = if self.reports_missing { "LEFT JOIN" } else { "JOIN" },
            source = scan.from,
            equal = all![self.pairs().map(|pair| self.equal(&pair)).collect_vec(), &self.among],
        );
        if !self.reports_missing {
            return branch;
        }
        let either = |(column, ours, wanted): (&Column, String, String)| {
            let [ours, wanted] = [ours, wanted].map(|value| scan.syntax.wire(&value, column));
            (column.name.clone(), format!("coalesce({ours}, {wanted})"))
        };
        // The wanted values identify a missing row only if they include those by which rows are followed.
        let wanted = |column: &Column| self.pairs().find(|pair| pair.0 == column).map(|(.., wanted)| wanted);
        let row_id = |own: String| {
            let absent = scan.row_id(wanted).unwrap_or_else(|| "NULL".to_owned());
            render!("CASE WHEN {missing}\n     THEN {absent}\n     ELSE {own} END", missing, absent, own)
        };
        Branch {
            instead: self.pairs().map(either).collect(),
            gone: any![&missing, &branch.gone],
            row_id: scan.own_row_id().map(row_id),
            ..branch
        }
    }

    /// `=` finds no NULL, and a join that does can use no index. This one is skipped unless a NULL is wanted.
    fn matches_with_nulls(&self, condition: &Predicate) -> Branch {
        let nullable = || self.pairs().filter(|(column, ..)| !column.not_null);
        let null_wanted = Predicate::any(nullable().map(|(_, _, wanted)| format!("{wanted} IS NULL")));
        let same = |pair: (&Column, String, String)| {
            format!("({} OR {} IS NULL AND {} IS NULL)", self.equal(&pair), pair.1, pair.2)
        };
        // MySQL takes no empty list of columns.
        let exists = |condition: &Predicate| {
            render!("EXISTS (SELECT 1 FROM {wanted}\n         {filter})", wanted = WANTED, filter = condition.clause())
        };
        let is_wanted = all![
            exists(&null_wanted),
            Predicate::any(nullable().map(|(_, ours, _)| format!("{ours} IS NULL"))),
            exists(&all![&null_wanted, self.pairs().map(same).collect_vec()]),
        ];
        Branch::marked_rows(self.scan, all![is_wanted, &self.among, condition])
    }
}
