//! Remembering keys by their digests, and knowing them again.

use itertools::Itertools;

use crate::model::erasure::{Erasure, Extent, Form, Remembered};
use crate::model::shape::Column;
use crate::plan::action::Action;
use crate::plan::target::Table;
use crate::sql::{Axis, Predicate, all, literal, render};

const SEED: &str = "(SELECT seed FROM siltline.erasure_secret)";
const SECRET: &str = "(SELECT secret FROM siltline.erasure_secret)";

/// One text for all spellings of a key, whose values have these columns' types. Stored digests depend on it, so it must
/// never change.
pub fn spelling<'a>(key: impl IntoIterator<Item = (String, &'a Column)>) -> String {
    let part = |(value, column): (String, &Column)| match column.ty.axis() {
        Some(Axis::Instant) => format!("({value} AT TIME ZONE 'UTC')::text"),
        _ if column.ty.is("numeric") => format!("trim_scale({value})::text"),
        _ if column.loose || column.ty.to_string().ends_with("citext") => format!("lower({value}::text)"),
        _ => format!("{value}::text"),
    };
    match &key.into_iter().map(part).collect_vec()[..] {
        [only] => only.clone(),
        parts => format!("ARRAY[{}]::text", parts.join(", ")),
    }
}

/// As a key was spelt when `extent` was erased, whatever types it has been given since.
pub fn spelt_as<'a>(extent: &Extent, key: impl IntoIterator<Item = (String, &'a Column)>) -> String {
    let former = |((value, column), Form { ty, .. }): ((String, &Column), &Form)| match *ty == column.ty
        || ty.is_number() && column.ty.is_number()
        || ty.is_text() && column.ty.is_text()
    {
        true => (value, column.clone()),
        false => (format!("siltline.try_cast({value}::text, NULL::{ty})"), Column::new(&column.name, ty.clone())),
    };
    let key = key.into_iter().zip(&extent.forms).map(former).collect_vec();
    spelling(key.iter().map(|(value, column)| (value.clone(), column)))
}

/// That the row `erased` of `siltline.erased_keys` stands for `key`, a `spelling`. `IS TRUE` keeps the digest out of
/// the join's hash, so that it is worked out only where the hint has matched.
fn stands_for(key: &str) -> Predicate {
    all![
        format!("erased.hint = siltline.key_hint({key}, {SEED})"),
        format!("(erased.digest = siltline.key_digest({key}, {SECRET})) IS TRUE")
    ]
}

pub fn is_erased(erasure_id: i64, key: &str) -> Predicate {
    Predicate::exists(
        "siltline.erased_keys AS erased",
        all![format!("erased.erasure_id = {erasure_id}"), stands_for(key)],
    )
}

/// `keys` is a SELECT of `spelling`s.
pub fn remember(erasure_id: i64, keys: &str) -> Action {
    let sql = render!(
        "
        INSERT INTO siltline.erased_keys
        SELECT {erasure_id}, siltline.key_hint(key, {SEED}), siltline.key_digest(key, {SECRET})
          FROM ({keys}) AS given (key)
            ON CONFLICT DO NOTHING",
        erasure_id,
        SEED,
        SECRET,
        keys,
    );
    Action::new("remember_keys", "Keep a digest of each key, so that no load brings its values back.", sql)
}

/// With `rest`, the keys stay erased as that erasure has it.
pub fn forget(erasure_id: i64, keys: &str, rest: Option<i64>) -> Vec<Action> {
    let filter = all![format!("erased.erasure_id = {erasure_id}"), stands_for("given.key")].clause();
    let keep = rest.map(|rest| {
        let sql = render!(
            "
            INSERT INTO siltline.erased_keys
            SELECT {rest}, hint, digest
              FROM siltline.erased_keys AS erased, ({keys}) AS given (key)
             {filter}
                ON CONFLICT DO NOTHING",
            rest,
            keys,
            filter,
        );
        Action::define("keep_keys", "Their other columns stay erased.", sql)
    });
    let sql =
        render!("DELETE FROM siltline.erased_keys AS erased\n USING ({keys}) AS given (key)\n {filter}", keys, filter);
    keep.into_iter().chain([Action::new("forget_keys", "Let loads bring these keys' values again.", sql)]).collect()
}

pub fn forget_all(erasure_id: i64) -> Action {
    let sql = format!("DELETE FROM siltline.erased_keys WHERE erasure_id = {erasure_id}");
    Action::new("forget_keys", "Let loads bring all erased values again.", sql)
}

impl Table {
    pub fn own_erasures(&self) -> impl Iterator<Item = &Erasure> {
        self.erasures.iter().filter(|erasure| erasure.is_own).unique_by(|erasure| erasure.id)
    }

    pub fn has_erasures(&self) -> bool {
        self.own_erasures().next().is_some()
    }

    pub fn is_masked(&self, column: &Column) -> bool {
        self.layout.as_ref().is_some_and(|layout| layout.mask(&column.name).is_some())
    }

    /// The column as of the table's last load.
    pub fn recall(&self, column: &Remembered) -> Option<&Column> {
        let known = self.layout.as_ref().and_then(|layout| Some(&layout.columns[column.place(layout)?].name));
        self.shape.column(known.unwrap_or(&column.name), "").ok()
    }

    /// That a member was erased whole. `matched` has a value for each column of `key`, which may span slices.
    pub fn has_erased(&self, matched: &[(String, &Column)]) -> Predicate {
        let value = |column: &Column| matched.iter().find(|(_, own)| own.name == column.name).map(|(value, _)| value);
        let in_slice = |(name, text): (&String, &String)| {
            let Ok(column) = self.shape.column(name, "") else { return Predicate::TRUE };
            let fixed = self.slice.iter().find(|(own, _)| own == column).map(|(_, value)| *value == literal(text));
            all![fixed, value(column).map(|value| format!("{value}::text = {}", literal(text)))]
        };
        let holds = |erasure: &Erasure| {
            let part = |column| {
                let column = self.recall(column)?;
                Some((format!("siltline.try_cast({}, NULL::{})", value(column)?, column.ty), column))
            };
            let key = erasure.extent.key.iter().map(part).collect::<Option<Vec<_>>>()?;
            Some(all![
                erasure.slice.iter().flatten().map(in_slice).collect_vec(),
                is_erased(erasure.id, &spelt_as(&erasure.extent, key))
            ])
        };
        Predicate::any(self.erasures.iter().filter(|erasure| erasure.extent.columns.is_none()).filter_map(holds))
    }
}
