//! Classifying: the differences between what was read and the target, in a small table that all else reads.
//!
//! A row is labelled `new`, `returning`, `changed`, `corrected` (mended in place), `completed` (a placeholder's first
//! values), `deleted`, or `missing` (deleted, under `on_delete: ignore`).

use super::Load;
use super::action::{Action, Effect, SHOWN_KEYS};
use super::columns::{choice, differ, differing, equal, filter, json_row, names, on, qualified, quoted};
use super::target::Role;
use super::undo::{self, OLD_ROW};
use crate::error::{Code, Error, Result};
use crate::model::batch::Scope;
use crate::model::shape::Column;
use crate::spec::Bookkeeping::{Deleted, Inferred, Key, ValidFrom, Version};
use crate::spec::{OnDelete, Strategy};
use crate::sql::{ColumnType, any_of, render, wrapped};

/// Of each kind of change.
const SAMPLES: usize = 10;

/// PostgreSQL's defaults have it scan a whole target to find one row in a hundred.
pub fn favour_indexes() -> [Action; 2] {
    let purpose = "Reach a few rows of a large target through its index.";
    ["random_page_cost = 1", "cpu_tuple_cost = 0.1"]
        .map(|setting| Action::define("favour_indexes", purpose, format!("SET LOCAL {setting}")))
}

impl Load<'_> {
    pub(super) fn changes(&self) -> String {
        self.workspace.name("changes")
    }

    /// Whether a key may have several changes, numbered by `dw_turn`.
    pub(super) fn replays(&self) -> bool {
        self.incoming.marks.sequence
    }

    /// Picks one row of `changes` for each key: its last.
    pub(super) fn is_last_change(&self) -> Option<String> {
        self.replays().then(|| "changes.dw_ends_at IS NULL".to_owned())
    }

    /// The working columns that the strategy needs, beside `dw_change`.
    pub(super) fn working_columns(&self) -> Vec<(&'static str, ColumnType)> {
        let (table, number) = (self.table, ColumnType::new("bigint"));
        let wanted = [
            (table.book(ValidFrom).is_some() || self.replays(), "dw_changed_at", table.date_type()),
            (table.book(Version).is_some(), "dw_last_version", number.clone()),
            (table.spec.key_step.is_some(), "dw_last_key", number),
        ];
        wanted.into_iter().filter(|(wanted, ..)| *wanted).map(|(_, name, ty)| (name, ty)).collect()
    }

    pub(super) fn create_changes(&self) -> Vec<Action> {
        let working = self.working_columns().into_iter().map(|(name, ty)| format!("{name} {ty}"));
        let turns = [
            format!("dw_ends_at {}", self.table.date_type()),
            "dw_turn bigint DEFAULT 1".into(),
            "dw_step bigint DEFAULT 1".into(),
        ];
        let columns = self.table.columns().map(Column::definition).chain(["dw_change text".to_owned()]).chain(working);
        let columns = columns.chain(undo::closing_image(self).map(|_| format!("{OLD_ROW} text")));
        self.workspace.create(
            "changes",
            "Holds only the differences.",
            columns.chain(turns.into_iter().filter(|_| self.replays())),
        )
    }

    pub(super) fn analyze_changes(&self) -> Option<Action> {
        let turns = if self.replays() { ", dw_turn, dw_ends_at" } else { "" };
        let old =
            undo::closing_image(self).filter(|_| self.replays()).map(|_| format!(", {OLD_ROW}")).unwrap_or_default();
        self.workspace.analyze(&format!("{} ({}, dw_change{turns}{old})", self.changes(), names(&self.table.key)))
    }

    /// Inserts `values` for the table's columns, a label and a date. `target` is the key's last version.
    fn note_changes(&self, values: Vec<String>, label: String, date: String, rest: String) -> String {
        let valued = |(name, _): (&'static str, _)| match name {
            "dw_changed_at" => (name, date.clone()),
            "dw_last_version" => (name, self.table.book_of(Version, "target")),
            _ => (name, self.table.book_of(Key, "target")),
        };
        let (working, notes): (Vec<_>, Vec<_>) = [("dw_change", label)]
            .into_iter()
            .chain(self.working_columns().into_iter().map(valued))
            .chain(undo::closing_image(self).map(|image| (OLD_ROW, image)))
            .unzip();
        render!(
            "
            INSERT INTO {changes}
                   ({columns})
            SELECT {values}
            {rest}",
            changes = self.changes(),
            columns = wrapped(self.table.columns().map(Column::sql).chain(working.into_iter().map(str::to_owned))),
            values = crate::sql::lines([wrapped(values)].into_iter().chain(notes)),
            rest,
        )
    }

    /// That the history of the key of `alias` has not been replayed into `changes` already.
    fn is_not_replayed(&self, alias: &str) -> Option<String> {
        let same = equal(&self.table.key, "replayed", alias);
        self.replays().then(|| {
            render!(
                "NOT EXISTS (SELECT FROM {changes} AS replayed\n             WHERE {same})",
                changes = self.changes(),
                same
            )
        })
    }

    /// The date of the row `alias` of the incoming states, before the key's history has its say.
    pub(super) fn date_of(&self, alias: &str) -> String {
        match &self.table.effective {
            Some(column) => self.table.date_type().cast(&column.of(alias), &column.ty),
            None => self.table.dated(&self.incoming.seen_at(alias, &self.read_at())),
        }
    }

    /// `date`, but after the start of `target`.
    fn after_start(&self, date: String) -> String {
        let start = self.table.book(ValidFrom).map(|from| format!("{} + {}", from.of("target"), self.table.tick()));
        start.map_or_else(|| date.clone(), |start| render!("greatest({date},\n         {start})", date, start))
    }

    pub(super) fn compare(&self) -> Action {
        let table = self.table;
        let is_new = format!("{} IS NULL", table.key[0].of("target"));
        let (placeholder, marked) = (table.flagged(Inferred, "target"), table.flagged(Deleted, "target"));
        let changed = differ(table.with_role(Role::Tracked), "incoming", "target");
        let corrected = differ(table.corrected(), "incoming", "target");
        let value = |field: &super::target::Field| match field.role {
            Role::Fixed if !field.fills => choice(
                [(any_of([is_new.clone(), placeholder.clone()]), field.column.of("incoming"))],
                &field.column.of("target"),
            ),
            _ => field.column.of("incoming"),
        };
        let mut labels =
            vec![(is_new.clone(), "'new'"), (placeholder.clone(), "'completed'"), (marked.clone(), "'returning'")];
        let otherwise = if corrected == "false" { "'changed'" } else { "'corrected'" };
        labels.extend((corrected != "false").then(|| (changed.clone(), "'changed'")));
        let label = choice(labels.into_iter().map(|(condition, label)| (condition, label.to_owned())), otherwise);

        let mut date = self.date_of("incoming");
        if let (Some(_), Some(from)) = (&table.effective, table.book(ValidFrom).filter(|_| marked != "false")) {
            let stale = format!("{marked} AND {date} < {}", from.of("target"));
            date = choice([(stale, table.dated(&self.incoming.seen_at("incoming", &self.read_at())))], &date);
        }
        let date = choice([(placeholder.clone(), self.date_of("incoming"))], &self.after_start(date));
        let differs = any_of([is_new.clone(), placeholder.clone(), marked, changed, corrected]);
        let rest = render!(
            "
            {from} {incoming} AS incoming
              LEFT JOIN {table} AS target
               {on}
             {filter}",
            from = "  FROM",
            incoming = self.incoming.now,
            table = table.sql,
            on = on([equal(&table.key, "target", "incoming"), table.is_current("target")]),
            filter = filter([differs].into_iter().chain(self.is_not_replayed("incoming"))),
        );
        let sql = self.note_changes(table.fields.iter().map(value).collect(), label, date, rest);
        Action::new("find_changes", "Compare what was read with the target, and keep the differences.", sql)
    }

    pub(super) fn find_deleted(&self) -> Result<Vec<Action>> {
        let (table, incoming) = (self.table, &self.incoming);
        let by_key = self.run.batch.scope == Scope::Keys;
        if table.spec.strategy == Strategy::Append || (by_key && incoming.looked.is_none()) {
            return Ok(Vec::new());
        }
        let is_unread = |alias: &str| {
            let same = equal(&table.key, "incoming", alias);
            render!("NOT EXISTS (SELECT FROM {now} AS incoming\n             WHERE {same})", now = incoming.now, same)
        };
        let dated = incoming.looked.is_some() && incoming.marks.seen_at;
        let gone = incoming.looked.as_ref().filter(|_| by_key || dated).map(|looked| {
            render!(
                "
                {join} (SELECT {key}{seen_at}
                          FROM {looked} AS looked
                         WHERE {is_unread}
                         GROUP BY {key}) AS gone
                 {on}",
                join = if by_key { "JOIN" } else { "LEFT JOIN" },
                key = names(&table.key),
                seen_at = if dated { ", max(dw_seen_at) AS dw_seen_at" } else { "" },
                looked,
                is_unread = is_unread("looked"),
                on = on([equal(&table.key, "gone", "target")]),
            )
        });
        let seen_at = if dated { incoming.seen_at("gone", &self.read_at()) } else { self.read_at() };
        let label = if table.spec.on_delete == OnDelete::Ignore { "'missing'" } else { "'deleted'" };
        let find = |scope: String| {
            let conditions = [table.is_live("target"), scope].into_iter().chain((!by_key).then(|| is_unread("target")));
            let rest = render!(
                "{from} {table} AS target\n  {gone}\n {filter}",
                from = "  FROM",
                table = table.sql,
                gone = gone.clone().unwrap_or_default(),
                filter = filter(conditions.chain(self.is_not_held("target")).chain(self.is_not_replayed("target"))),
            );
            let values = table.columns().map(|column| column.of("target")).collect();
            let sql = self.note_changes(values, label.to_owned(), self.after_start(table.dated(&seen_at)), rest);
            Action::new("find_deleted", "Find the live rows that this read speaks for, and did not bring.", sql)
        };
        Ok(self.scope()?.into_iter().map(find).collect())
    }

    pub(super) fn check_current_rows(&self) -> Action {
        let sql = render!(
            "SELECT {shown}\n  FROM {changes}\n GROUP BY {key}{turn}\nHAVING count(*) > 1\n LIMIT {SHOWN_KEYS}",
            shown = quoted(&self.table.key_names()),
            changes = self.changes(),
            key = names(&self.table.key),
            turn = if self.replays() { ", dw_turn" } else { "" },
            SHOWN_KEYS,
        );
        let error =
            Error::new(Code::DuplicateKey, format!("{} holds several current rows of one key", self.table.name))
                .hint("End or delete all but one of them. `siltline verify` lists such faults.");
        Action::new("check_current_rows", "Stop if the target has two current rows of a changing key.", sql)
            .with(Effect::Refuse(error))
    }

    /// `keys` has a row for each changed key, with the booleans `arrives`, `leaves`, `is_missing`, `was_live`, `is_read`.
    pub(super) fn tally_of(&self, keys: &str, read: &str) -> [Action; 2] {
        let sql = render!(
            "
            SELECT inserted, updated, deleted, keys - changed AS unchanged, missing, lost
              FROM (SELECT count(*) FILTER (WHERE arrives) AS inserted,
                           count(*) FILTER (WHERE NOT (arrives OR leaves OR is_missing)) AS updated,
                           count(*) FILTER (WHERE leaves) AS deleted,
                           count(*) FILTER (WHERE is_read) AS changed,
                           count(*) FILTER (WHERE is_missing) AS missing,
                           count(*) FILTER (WHERE was_live AND NOT (is_read OR is_missing)) AS lost
                      FROM ({keys}) AS keys) AS counted,
                   ({read}) AS read (keys)",
            read,
            keys,
        );
        let live = render!(
            "SELECT count(*)\n  FROM {table} AS target\n {filter}",
            table = self.table.sql,
            filter = filter([self.table.is_live("target")])
        );
        [
            Action::new("count_changes", "Count the changes, by key.", sql).with(Effect::Tally),
            Action::new("count_live_rows", "For the delete guard, when more than 100 rows are deleted.", live)
                .with(Effect::Guard),
        ]
    }

    pub(super) fn tally(&self) -> [Action; 2] {
        let template = match self.replays() {
            false => {
                "
                SELECT dw_change IN ('new', 'returning') AS arrives, dw_change = 'deleted' AS leaves,
                       dw_change = 'missing' AS is_missing, dw_change = 'deleted' AS was_live,
                       dw_change NOT IN ('deleted', 'missing') AS is_read
                  FROM {changes}"
            }
            true => {
                "
                SELECT bool_or(dw_change IN ('new', 'returning')) AS arrives, bool_or(dw_change = 'deleted') AS leaves,
                       bool_or(dw_change = 'missing') AS is_missing,
                       bool_or(dw_turn = 1 AND dw_change IN ('changed', 'deleted')) AS was_live,
                       bool_or(dw_ends_at IS NULL AND dw_change NOT IN ('deleted', 'missing')) AS is_read
                  FROM {changes}
                 GROUP BY {key}"
            }
        };
        let keys = render!(template, changes = self.changes(), key = names(&self.table.key));
        self.tally_of(&keys, &format!("SELECT count(*) FROM {}", self.incoming.now))
    }

    /// `same_row` says which row of `target` a row of `changes` is compared with.
    pub(super) fn sample(&self, same_row: String) -> Action {
        let table = self.table;
        let sql = render!(
            "
            SELECT changes.dw_change,
                   {row},
                   CASE WHEN {key} IS NOT NULL THEN {differing} END
              FROM (SELECT *, row_number() OVER (PARTITION BY dw_change ORDER BY {keys}) AS dw_place
                      FROM {changes}
                     WHERE dw_change <> 'missing') AS changes
              LEFT JOIN {table} AS target
               {on}
             WHERE changes.dw_place <= {SAMPLES}
             ORDER BY changes.dw_change, changes.dw_place",
            row = json_row(&qualified(table.columns(), "changes")),
            key = table.key[0].of("target"),
            differing = differing(table.columns(), "changes", "target"),
            keys = names(&table.key),
            changes = self.changes(),
            table = table.sql,
            on = on([equal(&table.key, "target", "changes"), same_row]),
            SAMPLES,
        );
        Action::new("sample", "Show some changes of each kind.", sql).with(Effect::Sample)
    }
}
