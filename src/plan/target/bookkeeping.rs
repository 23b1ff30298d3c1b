//! Reading and writing the columns that siltline keeps, whatever types an existing table gave them.

use super::Table;
use crate::model::shape::Column;
use crate::plan::columns::equal;
use crate::spec::Bookkeeping::{self, Current, Deleted, Inferred, Key, RunId, ValidFrom, ValidTo};
use crate::sql::{ColumnType, all_of, literal, render};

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

pub(super) fn fits(book: Bookkeeping, column: &Column) -> bool {
    let ty = &column.ty;
    match book {
        Key => ty.is_number() || column.has_default,
        Bookkeeping::Version | RunId => ty.is_number(),
        ValidFrom | ValidTo => ty.is_time(),
        Current | Deleted | Inferred => ty.is("boolean") || ty.is_number() || ty.is_text(),
    }
}

/// The SQL for each bookkeeping value of a row about to be written.
pub struct Version {
    /// `None` leaves it to the column's default.
    pub key: Option<String>,
    pub from: String,
    /// `None` for a row that is certain to be current. It may be NULL.
    pub to: Option<String>,
    pub number: String,
    pub deleted: String,
    pub inferred: bool,
    pub run_id: i64,
}

impl Version {
    /// The first version of a key.
    pub fn first(key: Option<String>, from: String, run_id: i64) -> Self {
        Self { key, from, to: None, number: "0".into(), deleted: "false".into(), inferred: false, run_id }
    }
}

impl Table {
    pub fn book(&self, book: Bookkeeping) -> Option<&Column> {
        self.books.get(&book)
    }

    /// The bookkeeping column of the row `alias`, or NULL if the table has none.
    pub fn book_of(&self, book: Bookkeeping, alias: &str) -> String {
        self.book(book).map_or_else(|| "NULL".to_owned(), |column| column.of(alias))
    }

    /// Whether `column` is a flag that most rows do not have set.
    pub fn is_rare_flag(&self, column: &Column) -> bool {
        [Deleted, Inferred].iter().any(|book| self.book(*book) == Some(column))
    }

    /// Whether a flag is set. It is never NULL.
    pub fn flagged(&self, book: Bookkeeping, alias: &str) -> String {
        let Some(column) = self.book(book) else { return "false".to_owned() };
        match (column.ty.is("boolean"), column.not_null) {
            (true, true) => column.of(alias),
            (true, false) => format!("{} IS TRUE", column.of(alias)),
            (false, _) => format!("({} = {}) IS TRUE", column.of(alias), self.flag(column, "true")),
        }
    }

    /// `condition` as the flag column spells it.
    fn flag(&self, column: &Column, condition: &str) -> String {
        if column.ty.is("boolean") {
            return condition.to_owned();
        }
        let seen = self.spellings.get(&column.name).map(String::as_str);
        let (yes, no) =
            SPELLINGS.into_iter().find(|(yes, no)| [Some(*yes), Some(*no)].contains(&seen)).unwrap_or(SPELLINGS[0]);
        let (yes, no) = if column.ty.is_number() { ("1".into(), "0".into()) } else { (literal(yes), literal(no)) };
        match condition {
            "true" => yes,
            "false" => no,
            _ => format!("CASE WHEN {condition} THEN {yes} ELSE {no} END"),
        }
    }

    /// The type in which changes are dated.
    pub fn date_type(&self) -> ColumnType {
        self.book(ValidFrom).map_or_else(ColumnType::instant, |column| column.ty.clone())
    }

    /// A `timestamptz` as the table dates changes.
    pub fn dated(&self, instant: &str) -> String {
        self.date_type().cast(instant, &ColumnType::instant())
    }

    /// The smallest step from one date to the next, as something to add.
    pub fn tick(&self) -> String {
        let ty = self.date_type();
        if ty.is("date") { "1".to_owned() } else { ty.tick() }
    }

    pub fn open_end(&self) -> Option<String> {
        let end = self.spec.open_end().ok()??;
        // A job's time zone must not move the constant that readers compare with.
        let zoneless = self.book(ValidTo)?.ty.axis() == Some(crate::sql::Axis::Instant) && !end.ends_with(['Z', 'y']);
        let time = if end.contains('T') { "" } else { " 00:00" };
        Some(literal(&if zoneless { format!("{end}{time}+00") } else { end }))
    }

    pub fn is_open(&self, alias: &str) -> String {
        let end = self.book_of(ValidTo, alias);
        self.open_end().map_or_else(|| format!("{end} IS NULL"), |open| format!("{end} = {open}"))
    }

    /// The end of the row `alias`, NULL while it is open.
    pub fn end_of(&self, alias: &str) -> String {
        let end = self.book_of(ValidTo, alias);
        self.open_end().map_or_else(|| end.clone(), |open| format!("nullif({end}, {open})"))
    }

    pub fn is_current(&self, alias: &str) -> String {
        match (self.book(ValidTo), self.book(Current), self.book(Bookkeeping::Version)) {
            (Some(_), ..) => self.is_open(alias),
            (_, Some(_), _) => self.flagged(Current, alias),
            (.., Some(version)) => render!(
                "
                NOT EXISTS (SELECT FROM {table} AS later
                             WHERE {same_key}
                               AND {later} > {own})",
                table = self.sql,
                same_key = equal(&self.key, "later", alias),
                later = version.of("later"),
                own = version.of(alias),
            ),
            _ => "true".to_owned(),
        }
    }

    /// Any row but the unknown member.
    pub fn is_member(&self, alias: &str) -> String {
        let key = self.key.first().filter(|_| self.spec.calls_for(Key));
        key.map_or_else(|| "true".to_owned(), |column| format!("{} IS NOT NULL", column.of(alias)))
    }

    /// A row that stands for one which the source has now.
    pub fn is_live(&self, alias: &str) -> String {
        let unflagged = [Deleted, Inferred].into_iter().filter(|book| self.book(*book).is_some());
        let unflagged = unflagged.map(|book| format!("NOT {}", self.flagged(book, alias)));
        all_of([self.is_current(alias), self.is_member(alias)].into_iter().chain(unflagged))
    }

    /// Sorts a key's versions, oldest first.
    pub fn version_order(&self, alias: &str) -> String {
        let order = [ValidFrom, Bookkeeping::Version, Current, Key].into_iter().find(|book| self.book(*book).is_some());
        match (order, self.book(Key)) {
            (Some(Current), None) => self.flagged(Current, alias),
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
        self.key_after(&format!("(SELECT greatest(max({key}), {})::bigint FROM {})", self.highest_key, self.sql), rank)
    }

    fn key_after(&self, last: &str, rank: &str) -> Option<String> {
        let is_counted = self.book(Key).is_some_and(|key| self.spec.key_step.is_some() || !key.has_default);
        is_counted.then(|| match self.spec.key_step {
            Some(step) => format!("({last} / {step} + {rank}) * {step}"),
            None => format!("{last} + {rank}"),
        })
    }

    /// Columns and values that say what `version` says.
    pub fn stamp(&self, version: &Version) -> Vec<(String, String)> {
        let to = match (&version.to, self.open_end()) {
            (Some(to), Some(open)) => format!("coalesce({to}, {open})"),
            (to, open) => to.clone().or(open).unwrap_or_else(|| "NULL".to_owned()),
        };
        let values = [
            (Key, version.key.clone()),
            (ValidFrom, Some(version.from.clone())),
            (ValidTo, Some(to)),
            (Current, Some(version.to.as_ref().map_or_else(|| "true".to_owned(), |to| format!("{to} IS NULL")))),
            (Bookkeeping::Version, Some(version.number.clone())),
            (Deleted, Some(version.deleted.clone())),
            (Inferred, Some(version.inferred.to_string())),
            (RunId, Some(version.run_id.to_string())),
        ];
        values.into_iter().filter_map(|(book, value)| self.set(book, &value?)).collect()
    }

    /// The column and value that set one bookkeeping column, if the table has it. A flag takes a condition.
    pub fn set(&self, book: Bookkeeping, value: &str) -> Option<(String, String)> {
        let column = self.book(book)?;
        let is_flag = matches!(book, Current | Deleted | Inferred);
        Some((column.sql(), if is_flag { self.flag(column, value) } else { value.to_owned() }))
    }

    /// `INSERT` of `values`, pairs of column and SQL, for each row of `rest`: a FROM clause and what follows.
    pub fn insert(&self, values: &[(String, String)], rest: &str) -> String {
        let sets_key =
            self.book(Key).is_some_and(|key| key.has_default && values.iter().any(|(name, _)| *name == key.sql()));
        render!(
            "
            INSERT INTO {table}
                   ({columns})
            {overriding}
            SELECT {values}
            {rest}",
            table = self.sql,
            columns = crate::sql::wrapped(values.iter().map(|(column, _)| column.clone())),
            overriding = if sets_key { "OVERRIDING SYSTEM VALUE" } else { "" },
            values = crate::sql::wrapped(values.iter().map(|(_, value)| value.clone())),
            rest,
        )
    }
}
