//! What a run keeps so that it can be reverted, and the statements that revert it.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::action::Action;
use super::columns::{assignments, choice, equal, filter, names, qualified};
use super::strategy::events::numbering;
use super::target::Table;
use super::workspace::{Workspace, analyze};
use super::{Load, Plan};
use crate::error::Result;
use crate::model::shape::{Column, Shape};
use crate::spec::{Bookkeeping, Rows, Strategy, Target};
use crate::sql::{TableName, all_of, ident, render, wrapped};

const PACK_BYTES: usize = 1_000_000;
/// The column of `changes` that holds a `closing_image`.
pub(super) const OLD_ROW: &str = "dw_old_row";

/// All that a revert needs to know of the job, which may be edited meanwhile. Stored as JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recipe {
    pub table: TableName,
    /// Each column's definition. Rows are kept as text, which fits only the same columns.
    columns: Vec<String>,
    /// The columns whose old values are kept. With fewer than all, the run removed no row.
    kept: Vec<String>,
    key: Vec<String>,
    pub surrogate: Option<String>,
    written: Written,
    pub memory: Option<TableName>,
}

/// How to tell the rows that the run wrote.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Written {
    /// This column holds the run's id.
    Stamped(String),
    /// All rows of the keys that were kept.
    OfKeys,
    Everything,
}

fn definitions(shape: &Shape) -> Vec<String> {
    shape.columns.iter().map(Column::definition).collect()
}

fn stored(shape: &Shape) -> Vec<&Column> {
    shape.columns.iter().filter(|column| !column.generated).collect()
}

/// What tells a version from any other, and what a load of states may write to one that exists.
fn version_columns<'a>(load: &Load<'a>) -> Option<Vec<&'a Column>> {
    let table = load.table;
    let surrogate = table.book(Bookkeeping::Key).filter(|key| key.not_null)?;
    let rewrites = table.book(Bookkeeping::Inferred).is_some() || load.design.job.source.rows == Rows::Events;
    let books = [Bookkeeping::ValidTo, Bookkeeping::Current, Bookkeeping::RunId]
        .into_iter()
        .filter_map(|book| table.book(book));
    let columns = [surrogate].into_iter().chain(&table.key).chain(table.corrected()).chain(books);
    (table.is_versioned() && !rewrites).then(|| columns.collect())
}

/// The column that tells the rows which the run wrote, in a table whose rows can be told apart.
fn stamp(table: &Table) -> Option<&Column> {
    let is_identified = table.book(Bookkeeping::Key).is_some() || table.spec.strategy == Strategy::Append;
    table.book(Bookkeeping::RunId).filter(|_| is_identified)
}

/// For a load that can only close current versions: what it keeps of `target`, a current version or NULL.
/// The comparison has that row at hand, so noting this in `changes` saves finding the row again.
pub(super) fn closing_image(load: &Load) -> Option<String> {
    let table = load.table;
    let is_kept = load.run.request.writes() && table.spec.keeps_undo();
    let kept = stamp(table).and_then(|_| version_columns(load)).filter(|_| is_kept && table.corrected().is_empty())?;
    Some(choice([(format!("{} IS NOT NULL", kept[0].of("target")), row_text(&kept))], "NULL"))
}

/// Keeps the rows of `changes`' keys that meet `is_written`, or all of those keys' rows where no stamp tells them apart.
pub(super) fn keep_changed(plan: &mut Plan, load: &Load, is_written: String) {
    let (table, changes, stamp) = (load.table, load.changes(), stamp(load.table));
    let kept = stamp.and_then(|_| version_columns(load)).unwrap_or_else(|| stored(&table.shape));
    let written = stamp.map_or(Written::OfKeys, |stamp| Written::Stamped(stamp.name.clone()));
    let Some(recipe) = Recipe::new(table, &kept, written) else { return };
    let found = |wanted: &str| {
        let wanted = [equal(&table.key, "changes", "target"), wanted.to_owned()];
        render!(
            "
            SELECT {image}
              FROM {table} AS target
             WHERE EXISTS (SELECT FROM {changes} AS changes
                            {wanted})",
            image = image(&kept),
            table = table.sql,
            changes,
            wanted = filter(wanted.into_iter().chain(stamp.map(|_| is_written.clone()))),
        )
    };
    let noted =
        format!("SELECT {OLD_ROW} AS image FROM {changes} WHERE {OLD_ROW} IS NOT NULL AND dw_change <> 'missing'");
    let rows = match (closing_image(load), load.replays()) {
        (None, _) => found("changes.dw_change <> 'missing'"),
        (Some(_), false) => noted,
        // A replayed key's changes come without the image.
        (Some(_), true) => format!(
            "{noted}\n UNION ALL\n{}",
            found(&format!("changes.{OLD_ROW} IS NULL AND changes.dw_change <> 'new'"))
        ),
    };
    plan.apply.push(keep_rows(load, &rows));
    if stamp.is_none() {
        let sql = render!(
            "
            INSERT INTO siltline.undo_rows (run_id, key)
            SELECT DISTINCT {run_id}, ARRAY[{key}]
              FROM {changes}
             WHERE dw_change <> 'missing'",
            run_id = load.run.id,
            key = wrapped(table.key.iter().map(|column| format!("{}::text", column.sql()))),
            changes,
        );
        plan.apply.push(Action::new("keep_keys", "And the keys that this run writes.", sql));
    }
    plan.undo = Some(recipe);
}

/// `old` selects the given values from the rows that are replaced.
pub(super) fn keep_replaced(plan: &mut Plan, load: &Load, old: &dyn Fn(&str) -> String) {
    plan.undo = Recipe::of_first_load(load.table);
    plan.apply.extend(plan.undo.is_some().then(|| keep_rows(load, &old(&image(&stored(&load.table.shape))))));
}

fn image(columns: &[&Column]) -> String {
    format!("{} AS image", row_text(columns))
}

fn row_text(columns: &[&Column]) -> String {
    render!("ROW({values})::text", values = qualified(columns.iter().copied(), "target"))
}

/// Packed, because a row of `undo_rows` costs more to write than an image does to make.
fn keep_rows(load: &Load, images: &str) -> Action {
    let sql = render!(
        "
        INSERT INTO siltline.undo_rows (run_id, images)
        WITH old AS MATERIALIZED (
            {images}
        )
        SELECT {run_id}, array_agg(image)
          FROM (SELECT image, sum(octet_length(image)) OVER (ROWS UNBOUNDED PRECEDING) AS bytes FROM old) AS measured
         GROUP BY bytes / {PACK_BYTES}",
        images,
        run_id = load.run.id,
        PACK_BYTES,
    );
    Action::new("keep_undo", "Keep the old values, in case this run is reverted.", sql)
}

impl Recipe {
    fn new(table: &Table, kept: &[&Column], written: Written) -> Option<Self> {
        table.spec.keeps_undo().then(|| Self {
            table: table.name.clone(),
            columns: definitions(&table.shape),
            kept: kept.iter().map(|column| column.name.clone()).collect(),
            key: table.key.iter().map(|column| column.name.clone()).collect(),
            surrogate: table.book(Bookkeeping::Key).map(|column| column.name.clone()),
            written,
            memory: None,
        })
    }

    pub(super) fn of_first_load(table: &Table) -> Option<Self> {
        Self::new(
            table,
            &stored(&table.shape),
            table.book(Bookkeeping::RunId).map_or(Written::Everything, |stamp| Written::Stamped(stamp.name.clone())),
        )
    }

    pub fn fits(&self, shape: &Shape) -> bool {
        self.columns == definitions(shape)
    }

    /// Whether the run's own count of the rows that it added bounds `Revert::removed`.
    pub fn is_stamped(&self) -> bool {
        !matches!(self.written, Written::OfKeys)
    }

    pub fn revert(&self, spec: &Target, shape: &Shape, run_id: i64) -> Result<Revert> {
        let (table, workspace) = (self.table.sql(), Workspace::of(spec, shape, true, run_id)?);
        let named = |names: &[String]| {
            names.iter().filter_map(|name| shape.columns.iter().find(|column| column.name == *name)).collect_vec()
        };
        let (kept, key) = (named(&self.kept), named(&self.key));
        let purpose = format!("The values from before run {run_id}.");
        let mut prepare = Workspace::Session.create("before", &purpose, kept.iter().map(|column| column.definition()));
        let unpack = render!(
            "
            INSERT INTO dw_before
            SELECT (image).*
              FROM (SELECT unnest(images)::dw_before AS image FROM siltline.undo_rows WHERE run_id = {run_id} OFFSET 0) AS kept",
            run_id,
        );
        prepare.extend([Action::new("unpack", "Read them back.", unpack), analyze("dw_before")]);
        let before = workspace.adopt("before", "dw_before", &mut prepare);

        let is_written = match &self.written {
            Written::Stamped(stamp) => format!("target.{} = {run_id}", ident(stamp)),
            Written::Everything => "true".to_owned(),
            Written::OfKeys => render!(
                "({key}) IN (SELECT {values} FROM siltline.undo_rows WHERE run_id = {run_id} AND key IS NOT NULL)",
                key = qualified(key.iter().copied(), "target"),
                values =
                    key.iter().enumerate().map(|(at, column)| format!("key[{}]::{}", at + 1, column.ty)).join(", "),
                run_id,
            ),
        };
        let same = |column: &str| format!("before.{0} = target.{0}", ident(column));
        let same_row = self
            .surrogate
            .as_deref()
            .map(|surrogate| all_of(workspace.join_column().into_iter().chain([surrogate]).map(same)));
        let is_added = same_row
            .iter()
            .map(|same| render!("NOT EXISTS (SELECT FROM {before} AS before WHERE {same})", before, same));
        let removed = render!(
            "FROM {table} AS target\n{filter}",
            table,
            filter = filter([is_written].into_iter().chain(is_added))
        );

        let remove =
            Action::new("remove", &format!("Remove the rows that run {run_id} added."), format!("DELETE {removed}"));
        let [avoid, allow] = Revert::around_removed();
        let mut apply = Vec::from_iter(numbering::before_revert(self, spec, shape));
        apply.extend([avoid, remove, allow]);
        let changeable =
            kept.iter().filter(|column| !key.contains(column) && Some(&column.name) != self.surrogate.as_ref());
        let set = changeable.map(|column| (column.sql(), column.of("before"))).collect_vec();
        if let Some(same) = same_row.as_ref().filter(|_| !set.is_empty()) {
            let sql = render!(
                "UPDATE {table} AS target\n   SET {set}\n  FROM {before} AS before\n WHERE {same}",
                table,
                before,
                set = assignments(&set),
                same
            );
            apply.push(Action::new("restore", "Give the rows that it changed their old values.", sql));
        }
        let sql = render!(
            "
            INSERT INTO {table}
                   ({columns})
            OVERRIDING SYSTEM VALUE
            SELECT {columns}
              FROM {before} AS before
             {filter}",
            table,
            before,
            columns = names(kept.iter().copied()),
            filter = filter(same_row.map(|same| format!("NOT EXISTS (SELECT FROM {table} AS target WHERE {same})"))),
        );
        apply.extend(
            (kept == stored(shape)).then(|| Action::new("put_back", "Put back the rows that it removed.", sql)),
        );
        apply.extend(self.memory.iter().map(|memory| {
            let sql = format!("DELETE FROM {} WHERE dw_read_in >= {run_id}", memory.sql());
            Action::new("forget_events", "Forget the events read since.", sql)
        }));
        apply.extend(workspace.clear());
        Ok(Revert { prepare, removed, apply })
    }
}

pub struct Revert {
    /// Fills `dw_before`.
    pub prepare: Vec<Action>,
    /// A FROM clause and its conditions: the rows of `target` that the revert removes.
    pub removed: String,
    pub apply: Vec<Action>,
}

impl Revert {
    /// What goes before and after a statement that uses `removed`.
    pub fn around_removed() -> [Action; 2] {
        let purpose = "Statistics from before the run know none of its rows, so the planner would expect just one.";
        [
            Action::define("avoid_loops", purpose, "SET LOCAL enable_nestloop = off".to_owned()),
            Action::define("allow_loops", "Plan as usual again.", "SET LOCAL enable_nestloop TO DEFAULT".to_owned()),
        ]
    }
}
