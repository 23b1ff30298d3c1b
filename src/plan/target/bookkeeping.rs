//! Reading and writing the columns that siltline keeps, whatever types an existing table gave them.

use itertools::Itertools;

use super::table::Table;
use crate::model::shape::Column;
use crate::plan::columns::{Values, alike, any_null, choice, equal, exists, names, none_null, taken};
use crate::spec::Bookkeeping::{self, Current, Deleted, Inferred, Key, RunId, ValidFrom, ValidTo};
use crate::sql::{Axis, ColumnType, Predicate, all, literal, render, wrapped};

const SPELLINGS: [(&str, &str); 10] = [
    ("Y", "N"),
    ("y", "n"),
    ("T", "F"),
    ("t", "f"),
    ("1", "0"),
    ("True", "False"),
    ("true", "false"),
    ("TRUE", "FALSE"),
    ("Yes", "No"),
    ("YES", "NO"),
];

/// The SQL for each bookkeeping value of a row about to be written.
pub struct Version {
    /// `None` leaves it to the column's default.
    pub key: Option<String>,
    pub from: String,
    /// `None` for a row that is certain to be current. It may be NULL.
    pub to: Option<String>,
    pub number: String,
    pub deleted: Predicate,
    pub inferred: bool,
    pub run_id: i64,
}

impl Version {
    /// The first version of a key.
    pub fn first(key: Option<String>, from: String, run_id: i64) -> Self {
        Self { key, from, to: None, number: "0".into(), deleted: Predicate::FALSE, inferred: false, run_id }
    }
}

impl Table {
    /// The bookkeeping column of the row `alias`, or NULL if the table has none.
    pub fn book_of(&self, book: Bookkeeping, alias: &str) -> String {
        self.book(book).map_or_else(|| "NULL".to_owned(), |column| column.of(alias))
    }

    /// Whether `column` is a flag that most rows do not have set.
    pub fn is_rare_flag(&self, column: &Column) -> bool {
        [Deleted, Inferred].iter().any(|book| self.book(*book) == Some(column))
    }

    /// Whether a flag is set. It is never NULL.
    pub fn flagged(&self, book: Bookkeeping, alias: &str) -> Predicate {
        let Some(column) = self.book(book) else { return Predicate::FALSE };
        Predicate::from(match (column.ty.is("boolean"), column.not_null) {
            (true, true) => column.of(alias),
            (true, false) => format!("{} IS TRUE", column.of(alias)),
            (false, _) => format!("({} = {}) IS TRUE", column.of(alias), self.spelt(column, Predicate::TRUE)),
        })
    }

    /// `condition` as the flag column spells it.
    fn spelt(&self, column: &Column, condition: Predicate) -> String {
        if column.ty.is("boolean") {
            return condition.to_string();
        }
        let seen = self.spellings.get(&column.name).map(String::as_str);
        let (yes, no) =
            SPELLINGS.into_iter().find(|(yes, no)| [Some(*yes), Some(*no)].contains(&seen)).unwrap_or(SPELLINGS[0]);
        let (yes, no) = if column.ty.is_number() { ("1".into(), "0".into()) } else { (literal(yes), literal(no)) };
        choice([(condition, yes)], &no)
    }

    /// The type in which changes are dated.
    pub fn date_type(&self) -> ColumnType {
        self.book(ValidFrom).map_or_else(ColumnType::instant, |column| column.ty.clone())
    }

    /// A `timestamptz` as the table dates changes.
    pub fn dated(&self, instant: &str) -> String {
        self.date_type().cast(instant, &ColumnType::instant())
    }

    /// Whether it has room for only one version of a key each day.
    pub fn is_dated_by_day(&self) -> bool {
        self.date_type().is("date")
    }

    /// The least time by which a version follows the one before, as something to add. A day's changes make one version.
    pub fn tick(&self) -> Option<String> {
        (!self.is_dated_by_day()).then(|| self.date_type().tick())
    }

    pub fn open_end(&self) -> Option<String> {
        let end = match self.book(ValidTo)?.ty.axis() {
            Some(Axis::Instant) => self.spec.open_end_in_utc(),
            _ => self.spec.open_end().ok()?,
        };
        end.map(|end| literal(&end))
    }

    pub fn is_open(&self, alias: &str) -> Predicate {
        let end = self.book_of(ValidTo, alias);
        self.open_end().map_or_else(|| format!("{end} IS NULL"), |open| format!("{end} = {open}")).into()
    }

    /// The end of the row `alias`, NULL while it is open.
    pub fn end_of(&self, alias: &str) -> String {
        let end = self.book_of(ValidTo, alias);
        self.open_end().map_or_else(|| end.clone(), |open| format!("nullif({end}, {open})"))
    }

    pub fn is_current(&self, alias: &str) -> Predicate {
        match (self.book(ValidTo), self.book(Current), self.book(Bookkeeping::Version)) {
            (Some(_), ..) => self.is_open(alias),
            (_, Some(_), _) => self.flagged(Current, alias),
            (.., Some(version)) => {
                let is_later = format!("{} > {}", version.of("later"), version.of(alias));
                !exists(&self.sql, "later", all![self.same_rows_key("later", alias), is_later])
            }
            _ => Predicate::TRUE,
        }
    }

    pub fn has_own_members(&self) -> bool {
        self.has_negative_keys && self.book(Key).is_some_and(|key| key.ty.is_number())
    }

    /// Any row but those with a negative surrogate key, which are unknown members whatever their business key.
    pub fn is_ordinary(&self, alias: &str) -> Predicate {
        let key = self.book(Key).filter(|_| self.has_own_members());
        all![key.map(|key| match key.not_null {
            true => format!("{} >= 0", key.of(alias)),
            false => format!("({} < 0) IS NOT TRUE", key.of(alias)),
        })]
    }

    /// A row that loads may touch.
    pub fn is_member(&self, alias: &str) -> Predicate {
        let key = if self.former_key.is_empty() { &self.key } else { &self.former_key };
        all![self.spec.calls_for(Key).then(|| none_null(key, alias)), self.is_ordinary(alias)]
    }

    /// A row that stands for one which the source has now.
    pub fn is_live(&self, alias: &str) -> Predicate {
        all![
            self.is_current(alias),
            self.is_member(alias),
            !self.flagged(Deleted, alias),
            !self.flagged(Inferred, alias)
        ]
    }

    /// That the row `target` has the key of `other`, a row that was read.
    pub fn has_key_of(&self, other: &str) -> Predicate {
        all![equal(&self.key, "target", other), self.is_ordinary("target")]
    }

    /// That the row `target` has the key of a row of `changes`.
    pub fn has_change(&self) -> Predicate {
        all![self.same_rows_key("target", "changes"), self.is_ordinary("target")]
    }

    /// What to group rows by that may have come from the target, to have a group for each key. See `same_rows_key`.
    pub fn grouping_key(&self) -> String {
        let former = (!self.former_key.is_empty()).then(|| {
            let is_keyless = Predicate::any(self.key.iter().map(|column| format!("{} IS NULL", column.sql())));
            choice([(is_keyless, format!("ROW({})::text", names(&self.former_key)))], "''")
        });
        wrapped(self.key.iter().map(Column::sql).chain(former))
    }

    /// That two rows have one key, where both may have come from the target. In the run that changes the key, a row
    /// that the source no longer has gets no new key, and goes by its former one.
    fn same_rows_key(&self, left: &str, right: &str) -> Predicate {
        if self.former_key.is_empty() {
            return equal(&self.key, left, right);
        }
        let (kept, gained): (Vec<_>, Vec<_>) = self.key.iter().cloned().partition(|key| self.former_key.contains(key));
        let former = |column: &Column, alias| {
            format!("ARRAY[{}]", choice([(any_null(&gained, alias), column.of(alias))], "NULL"))
        };
        let same_former =
            self.former_key.iter().map(|column| format!("{} = {}", former(column, left), former(column, right)));
        all![equal(&kept, left, right), alike(&gained, left, right), Predicate::all(same_former)]
    }

    /// Sorts a key's versions, oldest first.
    pub fn version_order(&self, alias: &str) -> String {
        let order = [ValidFrom, Bookkeeping::Version, Current, Key].into_iter().find(|book| self.book(*book).is_some());
        match (order, self.book(Key)) {
            (Some(Current), None) => self.flagged(Current, alias).to_string(),
            (Some(Current), Some(key)) => format!("({}, {})", self.flagged(Current, alias), key.of(alias)),
            (Some(book), _) => self.book_of(book, alias),
            (None, _) => self.key[0].of(alias),
        }
    }

    /// The surrogate key of the `rank`th new business key, unless the column's default supplies it.
    pub fn new_key(&self, rank: &str) -> Option<String> {
        self.key_after(&format!("{}::bigint", self.highest_key), rank)
    }

    /// The same, in a table that the run may have added to already.
    pub fn next_key(&self, rank: &str) -> Option<String> {
        let key = self.book(Key)?.sql();
        self.key_after(
            &format!("(SELECT greatest(max({key}), {})::bigint FROM {})", self.highest_key, self.whole),
            rank,
        )
    }

    fn key_after(&self, last: &str, rank: &str) -> Option<String> {
        let is_counted = self.book(Key).is_some_and(|key| self.spec.key_step.is_some() || !key.has_default);
        is_counted.then(|| match self.spec.key_step {
            Some(step) => format!("({last} / {step} + {rank}) * {step}"),
            None => format!("{last} + {rank}"),
        })
    }

    /// Columns and values that say what `version` says.
    pub fn stamp(&self, version: &Version) -> Values {
        let before = [version.key.as_ref().and_then(|key| self.set(Key, key)), self.set(ValidFrom, &version.from)];
        let after = [self.set(Bookkeeping::Version, &version.number), self.set(RunId, &version.run_id.to_string())];
        before.into_iter().flatten().chain(self.state(version)).chain(after.into_iter().flatten()).collect()
    }

    /// Those of them that say whether it has ended, and what it stands for.
    pub fn state(&self, version: &Version) -> Values {
        let values = [
            self.set_end(version.to.as_deref()),
            self.set_flag(Current, all![version.to.as_ref().map(|to| format!("{to} IS NULL"))]),
            self.set_flag(Deleted, &version.deleted),
            self.set_flag(Inferred, version.inferred),
        ];
        values.into_iter().flatten().collect()
    }

    /// The column and value that set one bookkeeping column, if the table has it.
    pub fn set(&self, book: Bookkeeping, value: &str) -> Option<(String, String)> {
        self.book(book).map(|column| (column.sql(), value.to_owned()))
    }

    pub fn set_flag(&self, book: Bookkeeping, condition: impl Into<Predicate>) -> Option<(String, String)> {
        self.book(book).map(|column| (column.sql(), self.spelt(column, condition.into())))
    }

    /// `to` is missing, or NULL, for a version that is open.
    fn set_end(&self, to: Option<&str>) -> Option<(String, String)> {
        let end = match (to, self.open_end()) {
            (Some(to), Some(open)) => format!("coalesce({to}, {open})"),
            (to, open) => to.map(str::to_owned).or(open).unwrap_or_else(|| "NULL".to_owned()),
        };
        self.set(ValidTo, &end)
    }

    /// `INSERT` of those of `rows`, called `alias`, that meet `condition`. They have the loaded columns.
    pub fn insert_from(&self, (rows, alias): (&str, &str), condition: Predicate, version: &Version) -> String {
        let rest =
            render!("{from} {rows} AS {alias}\n {filter}", from = "  FROM", rows, alias, filter = condition.clause());
        self.insert(&[taken(self.columns(), alias), self.stamp(version)].concat(), &rest)
    }

    /// `INSERT` of `values`, pairs of column and SQL, for each row of `rest`: a FROM clause and what follows.
    pub fn insert(&self, values: &[(String, String)], rest: &str) -> String {
        let constants = self.slice.iter().map(|(column, value)| (column.sql(), value.clone()));
        let values = values.iter().cloned().chain(constants).unique_by(|(name, _)| name.clone()).collect_vec();
        let sets_key =
            self.book(Key).is_some_and(|key| key.has_default && values.iter().any(|(name, _)| *name == key.sql()));
        render!(
            "
            INSERT INTO {table}
                   ({columns})
            {overriding}
            SELECT {values}
            {rest}",
            table = self.whole,
            columns = wrapped(values.iter().map(|(column, _)| column.clone())),
            overriding = if sets_key { "OVERRIDING SYSTEM VALUE" } else { "" },
            values = wrapped(values.iter().map(|(_, value)| value.clone())),
            rest,
        )
    }
}
