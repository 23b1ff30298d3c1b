//! Finding the member of a dimension that a row `input` stands for.

use itertools::Itertools;

use super::context::Dimension;
use crate::model::shape::Column;
use crate::plan::action::Action;
use crate::plan::columns::{choice, equal, on, qualified};
use crate::plan::run::Run;
use crate::plan::target::Version;
use crate::spec::{Lookup, Missing};
use crate::sql::{Predicate, all, any, render};

pub struct Finder<'a> {
    pub lookup: &'a Lookup,
    pub dimension: &'a Dimension,
    /// The row's value for each column of the dimension's key.
    pub matched: Vec<(String, &'a Column)>,
    /// The row's date, if that picks among versions.
    pub at: Option<String>,
    /// The dimension's columns that are wanted beside its surrogate key.
    pub taken: Vec<&'a Column>,
    /// The run would add placeholders, but may not write.
    pub imagines: bool,
}

impl Finder<'_> {
    pub fn infers(&self) -> bool {
        self.lookup.missing == Some(Missing::Infer)
    }

    /// What becomes of a row with no member. Under `infer`, that is one whose key has a NULL.
    pub fn missing(&self) -> Missing {
        self.dimension.missing(self.lookup)
    }

    pub fn has_null(&self) -> Predicate {
        Predicate::any(self.matched.iter().map(|(ours, _)| format!("{ours} IS NULL")))
    }

    pub fn is_missing(&self) -> Predicate {
        match &self.at {
            _ if self.imagines => any![self.has_null(), self.is_erased()],
            Some(_) => "history.dw_keys IS NULL".into(),
            None => format!("{} IS NULL", self.key()).into(),
        }
    }

    /// That the row's member was erased. It is then neither missed nor made again.
    pub fn is_erased(&self) -> Predicate {
        self.dimension.table.has_erased(&self.matched)
    }

    /// A binary search, so that a row costs no more for its member's having many versions.
    fn key(&self) -> String {
        match &self.at {
            Some(at) => format!("history.dw_keys[greatest(width_bucket({at}, history.dw_starts), 1)]"),
            None => self.dimension.surrogate().of("found"),
        }
    }

    /// The member's value in `column`, which is the surrogate key or is taken.
    pub fn value(&self, column: &Column) -> String {
        let (table, surrogate) = (&self.dimension.table, self.dimension.surrogate());
        let found = if column == surrogate { self.key() } else { column.of("found") };
        match self.missing() {
            _ if self.imagines && column == surrogate => {
                let ours = self.matched.iter().map(|(ours, _)| ours).join(", ");
                let made_up = format!("hashtext(ROW({ours})::text) & 1073741823 | 1073741824");
                let is_erased =
                    (self.is_erased(), if table.spec.unknown_member.is_some() { "-1" } else { "NULL" }.to_owned());
                format!("coalesce({found}, {})", choice([(self.has_null(), "-1".to_owned()), is_erased], &made_up))
            }
            Missing::Unknown if column == surrogate => format!("coalesce({found}, -1)"),
            Missing::Unknown => {
                let unknown = format!("(SELECT {} FROM {} WHERE {} = -1)", column.sql(), table.whole, surrogate.sql());
                format!("CASE WHEN {} THEN {unknown} ELSE {found} END", self.is_missing())
            }
            _ if column == surrogate && table.spec.unknown_member.is_some() && self.is_erased().can_hold() => {
                format!("coalesce({found}, -1)")
            }
            _ => found,
        }
    }

    /// What follows `FROM … AS input`. With `few`, a relation that has the same rows, only their members are looked at.
    /// `share` may put a table in the place of the subquery that gathers each member's versions.
    pub fn joins(&self, few: Option<&str>, share: impl FnOnce(String) -> String) -> String {
        let (table, surrogate) = (&self.dimension.table, self.dimension.surrogate());
        let same_key = |alias: &str| {
            on(Predicate::all(self.matched.iter().map(|(ours, theirs)| format!("{} = {ours}", theirs.of(alias)))))
        };
        if !table.is_versioned() {
            return render!("LEFT JOIN {table} AS found\n {on}", table = table.sql, on = same_key("found"));
        }
        let wanted = few.map(|rows| {
            let theirs = qualified(self.matched.iter().map(|(_, theirs)| *theirs), "version");
            format!(
                "({theirs}) IN (SELECT {} FROM {rows} AS input)",
                self.matched.iter().map(|(ours, _)| ours).join(", ")
            )
        });
        let (key, filter) = (qualified(&table.key, "version"), all![self.dimension.counts("version"), wanted].clause());
        if self.at.is_none() {
            let columns = [surrogate].into_iter().chain(&table.key).chain(self.taken.iter().copied());
            return render!(
                "
                LEFT JOIN (SELECT DISTINCT ON ({key}) {columns}
                             FROM {table} AS version
                            {filter}
                            ORDER BY {key}, {order} DESC) AS found
                 {on}",
                key,
                columns = qualified(columns.unique_by(|column| &column.name), "version"),
                table = table.sql,
                filter,
                order = table.version_order("version"),
                on = same_key("found"),
            );
        }
        let found = format!("LEFT JOIN {} AS found\n  ON {} = {}", table.sql, surrogate.of("found"), self.key());
        // Each version stands until the next one starts, and the first from the beginning of time.
        let gathered = render!(
            "
            (SELECT {key}, array_agg(dw_changed_at) AS dw_starts, array_agg(dw_row) AS dw_keys
               FROM (SELECT {key}, {start} AS dw_changed_at, {surrogate} AS dw_row
                       FROM {table} AS version
                      {filter}
                      ORDER BY {key}, dw_changed_at, dw_row) AS version
              GROUP BY {key})",
            key,
            start = self.dimension.start("version"),
            surrogate = surrogate.of("version"),
            table = table.sql,
            filter,
        );
        let history = match share(gathered.clone()) {
            subquery if subquery == gathered => subquery,
            // A table compresses long arrays. This unpacks them once, and not for each row.
            table => format!(
                "(SELECT {key}, dw_starts || '{{}}' AS dw_starts, dw_keys || '{{}}' AS dw_keys FROM {table} AS version)"
            ),
        };
        render!(
            "LEFT JOIN {history} AS history\n {on}\n{found}",
            history,
            on = same_key("history"),
            found = if self.taken.iter().all(|column| *column == surrogate) { "" } else { &found },
        )
    }

    /// Adds a placeholder for each of `rows` that meets `condition` and has no member.
    pub fn infer(&self, run: &Run, rows: &str, condition: Predicate) -> Action {
        let (table, theirs) = (&self.dimension.table, || self.matched.iter().map(|(_, theirs)| *theirs));
        let key = table.next_key(&format!("row_number() OVER (ORDER BY {})", qualified(theirs(), "wanted")));
        let version = Version { inferred: true, ..Version::first(key, run.read_at(), run.id) };
        let values =
            theirs().map(|column| (column.sql(), column.of("wanted"))).chain(table.stamp(&version)).collect_vec();
        let is_whole = self.matched.iter().map(|(ours, _)| format!("{ours} IS NOT NULL"));
        let rest = render!(
            "
            {from} (SELECT DISTINCT {keys}
                      FROM {rows} AS input
                     {filter}) AS wanted
              LEFT JOIN {table} AS member ON {same_key}
             WHERE {member} IS NULL",
            from = "  FROM",
            keys = self.matched.iter().map(|(ours, theirs)| format!("{ours} AS {}", theirs.sql())).join(", "),
            rows,
            filter = all![is_whole.collect_vec(), condition, !self.is_erased()].clause(),
            table = table.sql,
            member = table.key[0].of("member"),
            same_key = equal(&table.key, "member", "wanted"),
        );
        let purpose = format!("Add a placeholder to {} for each key that it has never had.", table.name);
        Action::new("infer_members", &purpose, table.insert(&values, &rest))
    }
}
