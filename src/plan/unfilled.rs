//! Keys that missed the run which filled a column, because it set them aside or they were deleted then.
//!
//! The comparison takes such a key for any other, so what it found is mended before anything counts it.

use itertools::Itertools;

use super::Load;
use super::action::{Action, Effect};
use super::columns::{differ, equal, filter, names, qualified};
use super::target::{Field, Role};
use crate::spec::Bookkeeping;
use crate::sql::{all_of, any_of, render};

const IS_CORRECTED: &str = "changes.dw_change = 'corrected'";

impl Load<'_> {
    fn lagging(&self) -> impl Iterator<Item = &Field> {
        self.table.fields.iter().filter(|field| field.lags)
    }

    /// The key of the row `alias`, as the catalog holds it.
    fn key_text(&self, alias: &str) -> String {
        format!("ARRAY[{}]", self.table.key.iter().map(|column| format!("{}::text", column.of(alias))).join(", "))
    }

    /// That `rows` has a row with the key of `alias`, under the name `other`, which meets `conditions`.
    fn has_key(&self, rows: &str, alias: &str, conditions: impl IntoIterator<Item = String>) -> String {
        let same = filter([equal(&self.table.key, "other", alias)].into_iter().chain(conditions));
        render!("EXISTS (SELECT FROM {rows} AS other\n         {same})", rows, same)
    }

    /// That the key of the row `alias` was set aside when `field` was filled, and loads now.
    pub(super) fn lacks(&self, field: &Field, alias: &str) -> String {
        let Some(run_id) = field.filled_by.filter(|_| field.lags) else { return "false".to_owned() };
        let (key, unfilled) = (&self.table.key, self.workspace.name("unfilled"));
        format!("({}) IN (SELECT {} FROM {unfilled} WHERE dw_read_in = {run_id})", qualified(key, alias), names(key))
    }

    /// `differs`, a difference in `field`, as far as it is a change.
    pub(super) fn unless_lacking(&self, field: &Field, alias: &str, differs: String) -> String {
        all_of([differs].into_iter().chain(field.lags.then(|| format!("NOT {}", self.lacks(field, alias)))))
    }

    /// Notes the keys that miss this run's fill, and finds those that missed an earlier one.
    pub(super) fn find_unfilled(&self) -> Vec<Action> {
        let mut actions = Vec::from_iter(self.note_unfilled());
        let fills = self.lagging().filter_map(|field| field.filled_by).unique().join(", ");
        if fills.is_empty() {
            return actions;
        }
        let is_owed = format!("owed.run_id IN ({fills}) AND owed.settled_by IS NULL");
        let sql = render!(
            "
            CREATE TEMPORARY TABLE dw_unfilled ON COMMIT DROP AS
            SELECT {key}, owed.run_id AS dw_read_in
              FROM {incoming} AS incoming
              JOIN siltline.unfilled AS owed ON owed.key = {text}
             WHERE {is_owed}",
            key = qualified(&self.table.key, "incoming"),
            incoming = self.incoming.now,
            text = self.key_text("incoming"),
            is_owed,
        );
        let purpose = "Find the keys that were set aside when a column was filled, and load now.";
        actions.push(Action::new("find_unfilled", purpose, sql).with(Effect::Settle));
        self.workspace.adopt("unfilled", "dw_unfilled", &mut actions);
        actions.extend(self.run.request.writes().then(|| self.settle_unfilled(is_owed)));
        actions
    }

    fn note_unfilled(&self) -> Option<Action> {
        let fills = self.table.fields.iter().any(|field| field.fills && field.role.needs_fill());
        let held = self.incoming.held.as_ref().filter(|_| fills && self.run.request.writes())?;
        let sql = render!(
            "INSERT INTO siltline.unfilled (run_id, key)\nSELECT DISTINCT {run_id}, {text}\n  FROM {held} AS held\n {filter}",
            run_id = self.run.id,
            text = self.key_text("held"),
            held,
            filter = filter([
                self.has_key(&self.table.sql, "held", []),
                format!("NOT {}", self.has_key(&self.incoming.now, "held", [])),
            ]),
        );
        Some(Action::new("note_unfilled", "A key that is set aside now is filled when it loads.", sql))
    }

    fn settle_unfilled(&self, is_owed: String) -> Action {
        let loads = format!("owed.key IN (SELECT {} FROM dw_unfilled AS loaded)", self.key_text("loaded"));
        let sql = render!(
            "UPDATE siltline.unfilled AS owed\n   SET settled_by = {run_id}\n {filter}",
            run_id = self.run.id,
            filter = filter([is_owed, loads]),
        );
        Action::new("settle_unfilled", "They are owed nothing more.", sql)
    }

    /// Mends `changes`.
    pub(super) fn fill_late(&self) -> Vec<Action> {
        let with_role = |role| self.table.fields.iter().filter(move |field| field.role == role);
        (with_role(Role::Fixed).filter_map(|field| self.fill_fixed(field)))
            .chain(with_role(Role::Carried).filter(|field| field.lags).map(|field| self.spare_carried(field)))
            .chain(self.relabel())
            .chain(self.drop_idle_corrections())
            .collect()
    }

    fn update_changes(&self, purpose: &str, set: String, from: String, conditions: Vec<String>) -> Action {
        let sql = render!(
            "UPDATE {changes} AS changes\n   SET {set}\n  FROM {from}\n {filter}",
            changes = self.changes(),
            set,
            from,
            filter = filter(conditions),
        );
        Action::new("fill_late", purpose, sql)
    }

    /// Pairs a row of `changes` with its key's current row.
    fn with_current(&self, conditions: impl IntoIterator<Item = String>) -> Vec<String> {
        [equal(&self.table.key, "target", "changes"), self.table.is_current("target")]
            .into_iter()
            .chain(conditions)
            .collect()
    }

    fn fill_fixed(&self, field: &Field) -> Option<Action> {
        let (table, column, run_id) = (self.table, &field.column, field.filled_by?);
        let returns = match self.replays() {
            true => self.has_key(&self.changes(), "changes", ["other.dw_change = 'returning'".to_owned()]),
            false => "changes.dw_change = 'returning'".to_owned(),
        };
        let was_away = table.book(Bookkeeping::RunId).map(|stamp| {
            format!("NOT {}", self.has_key(&table.sql, "changes", [format!("{} > {run_id}", stamp.of("other"))]))
        });
        let was_deleted = all_of([returns, format!("{} IS NULL", column.of("changes"))].into_iter().chain(was_away));
        let first_states = match self.replays() {
            true => render!(
                "(SELECT DISTINCT ON ({key}) * FROM {states} ORDER BY {key}, dw_sequence)",
                key = names(&table.key),
                states = self.incoming.states,
            ),
            false => self.incoming.now.clone(),
        };
        Some(self.update_changes(
            "A key that missed the fill of a fixed column takes its first value now.",
            format!("{} = {}", column.sql(), column.of("incoming")),
            format!("{first_states} AS incoming"),
            vec![equal(&table.key, "incoming", "changes"), any_of([was_deleted, self.lacks(field, "changes")])],
        ))
    }

    fn spare_carried(&self, field: &Field) -> Action {
        self.update_changes(
            "A carried column is corrected only for the keys that missed its fill.",
            format!("{} = {}", field.column.sql(), field.column.of("target")),
            format!("{} AS target", self.table.sql),
            self.with_current([self.unless_lacking(field, "changes", IS_CORRECTED.to_owned())]),
        )
    }

    fn relabel(&self) -> Option<Action> {
        self.lagging().find(|field| field.role == Role::Tracked)?;
        let changes =
            |field: &Field| self.unless_lacking(field, "changes", differ([&field.column], "changes", "target"));
        let is_fill = render!("NOT ({changed})", changed = any_of(self.table.tracked().map(changes)));
        let is_first = self.replays().then(|| "changes.dw_turn = 1".to_owned());
        Some(self.update_changes(
            "A difference in a column whose fill the key missed is no change.",
            "dw_change = 'corrected'".to_owned(),
            format!("{} AS target", self.table.sql),
            self.with_current(["changes.dw_change = 'changed'".to_owned(), is_fill].into_iter().chain(is_first)),
        ))
    }

    fn drop_idle_corrections(&self) -> Option<Action> {
        self.lagging().find(|field| field.role != Role::Tracked)?;
        let is_same = render!("NOT ({differs})", differs = differ(self.table.corrected(), "changes", "target"));
        let sql = render!(
            "DELETE FROM {changes} AS changes\n USING {table} AS target\n {filter}",
            changes = self.changes(),
            table = self.table.sql,
            filter = filter(self.with_current([IS_CORRECTED.to_owned(), is_same])),
        );
        Some(Action::new("fill_late", "The other keys have nothing to correct.", sql))
    }
}
