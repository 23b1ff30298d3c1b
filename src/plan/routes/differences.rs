//! Comparing each key's incoming row with the target's, and labelling the difference.

use itertools::Itertools;

use super::previous::Unsettled;
use super::repointed;
use crate::error::Result;
use crate::model::batch::{GONE, HAS_PAST, SEEN_AT, Scope};
use crate::model::layout::Role;
use crate::model::shape::Column;
use crate::plan::action::Action;
use crate::plan::columns::{assignments, choice, differ, equal, exists, names, on, qualified};
use crate::plan::fill;
use crate::plan::incoming::{Incoming, scope};
use crate::plan::load::Load;
use crate::plan::route::Route;
use crate::plan::target::Field;
use crate::plan::undo::OLD_ROW;
use crate::spec::Bookkeeping::{self, Current, Deleted, Inferred, Key, ValidFrom, ValidTo, Version};
use crate::spec::{OnDelete, Strategy};
use crate::sql::{ColumnType, Predicate, all, any, lines, literal, render, wrapped};

/// The working columns that copy a bookkeeping column of the key's last version.
const OF_LAST_VERSION: [(&str, Bookkeeping); 3] =
    [("dw_last_version", Version), ("dw_last_key", Key), ("dw_was_from", ValidFrom)];

pub struct Differences<'a> {
    pub load: &'a Load<'a>,
    pub incoming: &'a Incoming,
    /// If only these keys can differ.
    pub unsettled: Option<Unsettled>,
    pub noted_image: Option<String>,
}

impl Differences<'_> {
    /// What `changes` holds beside the table's columns.
    pub fn working_columns(&self) -> Vec<(&'static str, ColumnType)> {
        let (table, number) = (self.load.table, ColumnType::new("bigint"));
        let wanted = [
            (true, "dw_change", ColumnType::new("text")),
            (table.book(ValidFrom).is_some() || self.load.route == Route::Replay, "dw_changed_at", table.date_type()),
            (table.book(Version).is_some(), "dw_last_version", number.clone()),
            (table.spec.key_step.is_some(), "dw_last_key", number),
            (table.is_dated_by_day(), "dw_was_from", table.date_type()),
        ];
        wanted.into_iter().filter(|(wanted, ..)| *wanted).map(|(_, name, ty)| (name, ty)).collect()
    }

    /// The working columns that `row`, a key's last version, gives.
    fn of_last_version(&self, row: &str) -> Vec<(String, String)> {
        let working = self.working_columns();
        let wanted = OF_LAST_VERSION.into_iter().filter(|(name, _)| working.iter().any(|(own, _)| own == name));
        wanted.map(|(name, book)| (name.to_owned(), self.load.table.book_of(book, row))).collect()
    }

    /// Inserts `values` for the table's columns, a label and a date. `target` is the key's last version.
    fn note(&self, values: Vec<String>, label: String, date: String, rest: String) -> String {
        let table = self.load.table;
        let mut notes = vec![("dw_change".to_owned(), label)];
        notes.extend(table.book(ValidFrom).map(|_| ("dw_changed_at".to_owned(), date)));
        notes.extend(self.of_last_version("target"));
        notes.extend(self.noted_image.clone().map(|image| (OLD_ROW.to_owned(), image)));
        let (working, notes): (Vec<_>, Vec<_>) = notes.into_iter().unzip();
        render!(
            "
            INSERT INTO {changes}
                   ({columns})
            SELECT {values}
            {rest}",
            changes = self.load.changes(),
            columns = wrapped(table.columns().map(Column::sql).chain(working)),
            values = lines([wrapped(values)].into_iter().chain(notes)),
            rest,
        )
    }

    /// That the history of the key of `alias` has been replayed into `changes` already.
    fn is_replayed(&self, alias: &str) -> Predicate {
        let same = equal(&self.load.table.key, "replayed", alias);
        all![self.load.route == Route::Replay, exists(&self.load.changes(), "replayed", same)]
    }

    /// `date`, or the first at which a version can follow `target`.
    fn after_start(&self, date: String) -> String {
        let table = self.load.table;
        let Some(start) = table.book(ValidFrom).map(|start| start.of("target")) else { return date };
        let earliest = table.tick().map_or_else(|| start.clone(), |tick| format!("{start} + {tick}"));
        render!("greatest({date},\n         {earliest})", date, earliest)
    }

    /// The source dates a change only with an `effective` that has advanced. Any other is dated when it was seen.
    fn date(&self) -> String {
        let (load, table) = (self.load, self.load.table);
        let (given, seen) = (self.incoming.date_of(load, "incoming"), self.incoming.seen_at(load, "incoming"));
        let is_placeholder = table.flagged(Inferred, "target");
        let Some(effective) = &table.effective else {
            return choice([(is_placeholder, given)], &self.after_start(seen));
        };
        let start = table.book_of(ValidFrom, "target");
        let is_later_that_day = all![
            table.is_dated_by_day(),
            format!("{given} = {start}"),
            format!("{} > {}", effective.of("incoming"), effective.of("target"))
        ];
        let has_advanced = any![format!("({given} <= {start}) IS NOT TRUE"), is_later_that_day, is_placeholder];
        choice([(has_advanced, given)], &self.after_start(seen))
    }

    pub fn find_changes(&self) -> Action {
        let (load, table) = (self.load, self.load.table);
        let is_new = Predicate::from(format!("{} IS NULL", table.key[0].of("target")));
        let (is_placeholder, is_marked) = (table.flagged(Inferred, "target"), table.flagged(Deleted, "target"));
        let differs = |field: &Field| differ([&field.column], "incoming", "target");
        let any_differs =
            |holds: fn(&Field) -> bool| Predicate::any(table.fields.iter().filter(|field| holds(field)).map(differs));
        let lacks = |field: &Field| fill::lacks(field, "unfilled");

        // What the job as it was and the job as it is would both call a change is one, though no column is in both.
        let newly_tracked = any_differs(Field::is_newly_tracked);
        let formerly_tracked =
            any_differs(|field| field.role == Role::Carried && field.stored_as == Some(Role::Tracked));
        let is_caused = |field| repointed::causes(load, field).map(|causes| differ(causes, "incoming", "target"));
        let tracked = table.tracked().map(|field| all![differs(field), !lacks(field), is_caused(field)]).collect_vec();
        let is_changed = any![tracked, all![&newly_tracked, formerly_tracked]];
        let is_mended = |field: &Field| all![differs(field), any![field.role == Role::Overwritten, lacks(field)]];
        let is_corrected = Predicate::any(table.fields.iter().map(is_mended));
        let is_version = any![&is_new, &is_placeholder, &is_marked, &is_changed];

        let filled = fill::written(table);
        let value = |field: &Field| {
            let takes_new_value = match field.role {
                Role::Fixed => {
                    any![
                        &is_new,
                        &is_placeholder,
                        lacks(field),
                        all![&is_marked, fill::row_was_away(table, field, "target")]
                    ]
                }
                Role::Carried if filled.contains(&&field.column) => any![&is_version, lacks(field), &newly_tracked],
                _ => Predicate::TRUE,
            };
            choice([(takes_new_value, field.column.of("incoming"))], &field.column.of("target"))
        };
        let labels = [
            (is_new.clone(), "new"),
            (is_placeholder.clone(), "completed"),
            (is_marked.clone(), "returning"),
            (any![!is_corrected.can_hold(), is_changed], "changed"),
        ];
        let label = choice(labels.map(|(condition, label)| (condition, literal(label))), "'corrected'");
        // A key with a past has had its changes from the replay, which leaves only corrections to find.
        let (rows, is_left) = match self.incoming.moments.as_ref().filter(|_| !is_corrected.can_hold()) {
            Some(stage) => (stage, all![format!("NOT incoming.{HAS_PAST}"), format!("NOT incoming.{GONE}")]),
            None => (&self.incoming.now, !self.is_replayed("incoming")),
        };
        let rest = render!(
            "
            {from} {incoming} AS incoming
              LEFT JOIN {table} AS target
               {on}
              {unfilled}
             {filter}",
            from = "  FROM",
            unfilled = fill::join(load, &on(equal(&table.key, "unfilled", "incoming"))),
            incoming = rows,
            table = table.sql,
            on = on(all![table.has_key_of("incoming"), table.is_current("target")]),
            filter = all![
                any![&is_version, is_corrected],
                is_left,
                self.unsettled.as_ref().map(|keys| keys.has_key(load, "incoming"))
            ]
            .clause(),
        );
        let sql = self.note(table.fields.iter().map(value).collect(), label, self.date(), rest);
        Action::new("find_changes", "Compare what was read with the target, and keep the differences.", sql)
    }

    pub fn find_deleted(&self) -> Result<Vec<Action>> {
        let (load, table, incoming) = (self.load, self.load.table, self.incoming);
        let by_key = load.run.batch.scope == Scope::Keys;
        if table.spec.strategy == Strategy::Append || (by_key && incoming.read_keys.is_none()) {
            return Ok(Vec::new());
        }
        let is_dated = by_key && load.run.batch.marks.seen_at;
        let gone = incoming.read_keys.as_ref().map(|read_keys| {
            render!(
                "
                JOIN (SELECT {key}{seen_at}
                        FROM {read_keys} AS read_keys
                       {unread}
                       GROUP BY {key}) AS gone
                 {on}",
                key = names(&table.key),
                seen_at = if is_dated { format!(", max({SEEN_AT}) AS {SEEN_AT}") } else { String::new() },
                read_keys,
                unread = incoming.lacks_row.clone().unwrap_or_else(|| !incoming.has_key(load, "read_keys")).clause(),
                on = on(equal(&table.key, "gone", "target")),
            )
        });
        let seen_at = if is_dated { incoming.seen_at(load, "gone") } else { table.dated(&load.run.read_at()) };
        let label = if table.spec.on_delete == OnDelete::Ignore { "'missing'" } else { "'deleted'" };
        // The last dump's warning counts the keys that have been missing for longer, too.
        let counts_all = table.spec.on_delete == OnDelete::Ignore && load.run.is_last();
        let unsettled = self.unsettled.as_ref().filter(|_| !counts_all);
        let find = |in_scope: Predicate| {
            let is_deleted = all![
                table.is_live("target"),
                in_scope,
                unsettled.map(|keys| keys.has_key(load, "target")),
                (!by_key).then(|| !incoming.has_key(load, "target")),
                !incoming.has_rejected(load, "target"),
                !self.is_replayed("target"),
            ];
            let (gone, filter) = (gone.clone().unwrap_or_default(), is_deleted.clause());
            let rest = render!(
                "{from} {table} AS target\n  {gone}\n {filter}",
                from = "  FROM",
                table = table.sql,
                gone,
                filter
            );
            let sql = self.note(self.as_stored(), label.to_owned(), self.after_start(seen_at.clone()), rest);
            Action::new("find_deleted", "Find the live rows that this read speaks for, and did not bring.", sql)
        };
        Ok(scope::conditions(load, incoming)?.into_iter().map(find).collect())
    }

    fn as_stored(&self) -> Vec<String> {
        self.load.table.columns().map(|column| column.of("target")).collect()
    }

    /// A key whose versions have all ended looks new to the comparison with current rows.
    pub fn find_returning(&self) -> Option<Action> {
        let (load, table) = (self.load, self.load.table);
        table.book(ValidTo).or(table.book(Current))?;
        let mut set = vec![("dw_change".to_owned(), "'returning'".to_owned())];
        for field in table.fields.iter().filter(|field| field.role == Role::Fixed) {
            let is_unfilled = any![fill::lacks(field, "last"), fill::row_was_away(table, field, "last")];
            set.push((
                field.column.sql(),
                choice([(is_unfilled, field.column.of("changes"))], &field.column.of("last")),
            ));
        }
        if let Some(end) = table.book(ValidTo).map(|end| end.of("last")) {
            let resumed =
                (format!("changes.dw_changed_at < {end}").into(), format!("greatest({}, {end})", load.read_date()));
            set.push(("dw_changed_at".to_owned(), choice([resumed], "changes.dw_changed_at")));
        }
        set.extend(self.of_last_version("last"));
        let unfilled = fill::join(load, &on(equal(&table.key, "unfilled", "changes")));
        let sql = render!(
            "
            UPDATE {changes} AS changes
               SET {set}
              FROM (SELECT DISTINCT ON ({key}) target.*{fills}
                      FROM {changes} AS changes
                      JOIN {table} AS target
                       {on}
                      {unfilled}
                     WHERE changes.dw_change = 'new'
                     ORDER BY {key}, {order} DESC) AS last
             {filter}",
            changes = load.changes(),
            set = assignments(&set),
            fills = if unfilled.is_empty() { "" } else { ", unfilled.dw_fills" },
            unfilled,
            key = qualified(&table.key, "target"),
            table = table.sql,
            on = on(table.has_key_of("changes")),
            order = table.version_order("target"),
            filter = equal(&table.key, "last", "changes").clause(),
        );
        Some(Action::new("find_returning", "A key that was deleted and is back continues its history.", sql))
    }

    /// Once a column is overwritten, the versions of a key must agree in it, even if the key does not change.
    pub fn find_unaligned(&self) -> Option<Action> {
        let (load, table) = (self.load, self.load.table);
        let columns = table.columns_where(Field::is_newly_overwritten);
        if columns.is_empty() || !table.is_versioned() {
            return None;
        }
        let is_unaligned = all![
            exists(&table.sql, "older", all![equal(&table.key, "older", "target"), differ(columns, "older", "target")]),
            !exists(
                &load.changes(),
                "changes",
                all![equal(&table.key, "changes", "target"), "changes.dw_change <> 'missing'"]
            ),
        ];
        let rest = render!(
            "
            {from} (SELECT DISTINCT ON ({key}) *
                      FROM {table} AS target
                     {members}
                     ORDER BY {key}, {order} DESC) AS target
              LEFT JOIN {incoming} AS incoming
               {on}
             {filter}",
            from = "  FROM",
            key = names(&table.key),
            table = table.sql,
            members = table.is_member("target").clause(),
            order = table.version_order("target"),
            incoming = self.incoming.now,
            on = on(equal(&table.key, "incoming", "target")),
            filter = is_unaligned.clause(),
        );
        let label =
            choice([(format!("{} IS NULL", table.key[0].of("incoming")).into(), literal("aligned"))], "'corrected'");
        let sql = self.note(self.as_stored(), label, "NULL".to_owned(), rest);
        Some(Action::new(
            "find_unaligned",
            "Find the keys whose versions differ in a column that is now overwritten.",
            sql,
        ))
    }
}
