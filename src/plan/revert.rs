//! The statements that revert a run.

use itertools::Itertools;

use super::action::Action;
use super::columns::{assignments, equal, exists, names, none_null};
use super::journal::{Scribe, Side};
use super::target::{Found, indexes};
use super::undo::has_noted_key;
use super::workspace::{Workspace, analyze};
use crate::error::Result;
use crate::model::journal::Journal;
use crate::model::recipe::{Recipe, Written};
use crate::model::shape::{Column, Shape};
use crate::spec::{Bookkeeping, Target};
use crate::sql::{Predicate, TableName, all, any, find_name, ident, render};

pub struct Revert {
    /// Finds the rows to restore.
    pub prepare: Vec<Action>,
    /// Returns how many those are.
    pub count_restored: String,
    pub apply: Vec<Action>,
    /// A FROM clause and its conditions: the rows of `target` that the revert removes.
    added: String,
    surrogate: Option<String>,
    kept: Vec<Column>,
}

/// Where another job keeps surrogate keys that it has looked up.
pub struct KeyColumn<'a> {
    pub table: &'a TableName,
    pub column: &'a Column,
    pub stamp: Option<&'a Column>,
    /// Stands in where there is no stamp.
    pub last_run_id: i64,
}

impl Revert {
    /// `is_own` says which rows `target` are in the job's slice.
    pub fn new(
        recipe: &Recipe,
        spec: &Target,
        (found, shape, is_own): (&Found, &Shape, &Predicate),
        run_id: i64,
    ) -> Result<Self> {
        let (table, workspace) = (recipe.table.sql(), Workspace::of(spec, shape, true, run_id)?);
        let column = |name: &str| shape.columns.iter().find(|column| column.name == name).cloned();
        let columns = |names: &[String]| names.iter().filter_map(|name| column(name)).collect_vec();
        let (kept, key) = (columns(&recipe.kept), columns(&recipe.key));
        let mut prepare = unpack(&kept, run_id);
        if recipe.is_serial && !key.is_empty() {
            let is_noted = has_noted_key(&key, "before", (run_id, "removed AND key IS NOT NULL"));
            let sql = format!("UPDATE dw_before AS before SET dw_removed = true\n {}", is_noted.clause());
            prepare.push(Action::new("note_removed", "The run removed these after it had updated them.", sql));
        }
        let before = workspace.adopt("before", "dw_before", &mut prepare);

        let identity = recipe
            .surrogate
            .as_deref()
            .map(|surrogate| workspace.join_column().into_iter().chain([surrogate]).filter_map(column).collect_vec());
        let same_key = all![equal(&key, "before", "target"), is_own];
        let same_row = match &identity {
            Some(identity) => equal(identity, "before", "target"),
            // Without a surrogate key, only a table with one row for each key has both a stamp and updated rows.
            None => all![recipe.written != Written::OfKeys, &same_key, "NOT before.dw_removed"],
        };
        let is_there = exists(&table, "target", if identity.is_some() { same_row.clone() } else { same_key });
        let sql = render!(
            "DELETE FROM {before} AS before\n {filter}",
            before,
            filter = all!["NOT before.dw_removed", !is_there].clause()
        );
        prepare.push(Action::new("skip_erased", "A row that has been deleted by hand since stays deleted.", sql));

        let is_written = match &recipe.written {
            Written::Stamped(stamp) => format!("target.{} = {run_id}", ident(stamp)).into(),
            Written::Everything => Predicate::TRUE,
            Written::OfKeys => has_noted_key(&key, "target", (run_id, "key IS NOT NULL")),
        };
        // With no stamp to go by, a table's own unknown members would pass for rows of the run.
        let surrogate = recipe.surrogate.as_deref().and_then(column).filter(|key| key.ty.is_number());
        let is_own_member = surrogate
            .filter(|_| !matches!(recipe.written, Written::Stamped(_)))
            .map(|surrogate| all![format!("{} < 0", surrogate.of("target")), none_null(&key, "target")]);
        let is_added =
            all![is_written, is_own, any![is_own_member].is_not_true(), !exists(&before, "before", same_row.clone())];
        let added = render!("FROM {table} AS target\n{filter}", table, filter = is_added.clause());
        let [avoid, allow] = Self::around_added();
        let puts_back = kept.len() == Recipe::stored(shape).len();
        // A generated column has no value until its row is back.
        let is_known = !puts_back || found.journal.columns(shape).iter().all(|column| !column.generated);
        let journal = if is_known { found.journal.clone() } else { Journal::default() };
        let scribe = Scribe { journal: &journal, shape, key: &key };
        let (is_restored, is_away) =
            (exists(&before, "before", same_row.clone()), !exists(&table, "target", same_row.clone()));
        let mut apply = Vec::from_iter(scribe.note(Side::Before, (&table, "target"), &is_restored));
        apply.extend(step_aside(recipe, spec, shape, &before, &same_row));
        let remove =
            Action::new("remove", &format!("Remove the rows that run {run_id} added."), format!("DELETE {added}"));
        let removed = scribe.note(Side::Before, (&table, "target"), &is_added);
        apply.extend([avoid].into_iter().chain(removed).chain([remove, allow]));

        let is_changeable = |column: &&Column| !key.contains(column) && Some(&column.name) != recipe.surrogate.as_ref();
        let set = kept.iter().filter(is_changeable).map(|column| (column.sql(), column.of("before"))).collect_vec();
        if same_row.can_hold() && !set.is_empty() {
            let sql = update(&table, &set, &before, &same_row);
            apply.push(Action::new("restore", "Give the rows that it changed their old values.", sql));
        }
        apply.extend(scribe.note(Side::After, (&table, "target"), &is_restored));
        if puts_back {
            apply.extend(scribe.note(Side::After, (&before, "before"), &is_away));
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
                columns = names(&kept),
                filter = is_away.clause(),
            );
            apply.push(Action::new("put_back", "Put back the rows that it removed.", sql));
        }
        apply.extend(recipe.events.iter().flat_map(|events| forget_events(&events.sql(), run_id)));
        apply.extend(workspace.clear([]));
        let count_restored = format!("SELECT count(*) FROM {before}");
        Ok(Self { prepare, count_restored, apply, added, surrogate: recipe.surrogate.clone(), kept })
    }

    /// Returns how many rows the revert removes.
    pub fn count_removed(&self) -> String {
        format!("SELECT count(*) {}", self.added)
    }

    /// Returns the newest run that put the key of such a row into `holder`, or NULL.
    pub fn newest_taker(&self, holder: &KeyColumn) -> Option<String> {
        Some(render!(
            "SELECT max(coalesce({stamp}, {last}))::bigint\n  FROM {table} AS fact\n WHERE {key_column} IN (SELECT target.{key} {added})",
            stamp = holder.stamp.map_or_else(|| "NULL::bigint".to_owned(), |stamp| stamp.of("fact")),
            last = holder.last_run_id,
            table = holder.table.sql(),
            key_column = holder.column.of("fact"),
            key = ident(self.surrogate.as_ref()?),
            added = self.added,
        ))
    }

    /// Returns a row if the revert would restore a value of the column `name` that no row of any of `known` has in the
    /// column beside it. `None` if it restores no such column.
    pub fn restores_other_than(&self, name: &str, known: &[(&TableName, &Column)]) -> Option<String> {
        let own = self.kept.iter().find(|column| column.name == name)?;
        let others =
            known.iter().map(|(table, column)| format!("\nEXCEPT SELECT {}::text FROM {}", column.sql(), table.sql()));
        Some(format!(
            "SELECT {0}::text FROM dw_before WHERE {0} IS NOT NULL{1}\n LIMIT 1",
            own.sql(),
            { others }.join("")
        ))
    }

    /// What goes before and after a statement about the rows that the revert removes.
    pub fn around_added() -> [Action; 2] {
        let purpose = "Statistics from before the run know none of its rows, so the planner would expect just one.";
        [
            Action::define("avoid_loops", purpose, "SET LOCAL enable_nestloop = off".to_owned()),
            Action::define("allow_loops", "Plan as usual again.", "SET LOCAL enable_nestloop TO DEFAULT".to_owned()),
        ]
    }
}

fn unpack(kept: &[Column], run_id: i64) -> Vec<Action> {
    let definitions = || kept.iter().map(Column::definition);
    let mut actions = Workspace::Session.create("image", "The type of a kept row.", definitions());
    let purpose = format!("The values from before run {run_id}.");
    actions.extend(Workspace::Session.create(
        "before",
        &purpose,
        definitions().chain(["dw_removed boolean".to_owned()]),
    ));
    let sql = render!(
        "
        INSERT INTO dw_before
        SELECT (image).*, removed
          FROM (SELECT unnest(images)::dw_image AS image, removed
                  FROM siltline.undo_rows
                 WHERE run_id = {run_id}
                OFFSET 0) AS kept",
        run_id,
    );
    actions.extend([Action::new("unpack", "Read them back.", sql), analyze("dw_before")]);
    actions
}

fn update(table: &str, set: &[(String, String)], before: &str, same_row: &Predicate) -> String {
    let (set, filter) = (assignments(set), same_row.clause());
    render!("UPDATE {table} AS target\n   SET {set}\n  FROM {before} AS before\n {filter}", table, set, before, filter)
}

fn step_aside(recipe: &Recipe, spec: &Target, shape: &Shape, before: &str, same_row: &Predicate) -> Option<Action> {
    let book = |book| find_name(&spec.name_of(book)?, &shape.columns, |column| &column.name);
    let dates = book(Bookkeeping::ValidFrom).zip(book(Bookkeeping::ValidTo)).filter(|_| recipe.redated);
    let set = indexes::step_aside(shape, book(Bookkeeping::Version), dates);
    let is_needed = recipe.events.is_some() && recipe.surrogate.is_some() && !set.is_empty();
    let purpose = "Free the numbers and ends that change, for the sake of a unique index.";
    is_needed.then(|| Action::new("step_aside", purpose, update(&recipe.table.sql(), &set, before, same_row)))
}

fn forget_events(events: &str, run_id: i64) -> [Action; 2] {
    let recall = format!("UPDATE {events} SET dw_replaced_in = NULL WHERE dw_replaced_in >= {run_id}");
    [
        Action::new(
            "forget_events",
            "Forget the events read since.",
            format!("DELETE FROM {events} WHERE dw_added_in >= {run_id}"),
        ),
        Action::new("recall_events", "Bring back those that they replaced.", recall),
    ]
}
