//! Appended rows whose key holds what a lookup or a join gave. When that changes, a row must move to its new key, or it
//! would be appended a second time.

use itertools::Itertools;

use crate::error::{Code, Error};
use crate::model::recipe::Recipe;
use crate::model::shape::Column;
use crate::model::task::Mode;
use crate::plan::action::{Action, SHOWN_KEYS};
use crate::plan::change_set::{Clause, Edit, REPOINTED, is_labelled};
use crate::plan::columns::{alike, choice, differ, equal, exists, named, names, on, qualified, quoted};
use crate::plan::fill;
use crate::plan::follow::repoint::Repointing;
use crate::plan::incoming::Incoming;
use crate::plan::load::Load;
use crate::plan::target::Table;
use crate::plan::workspace::view;
use crate::spec::Bookkeeping::RunId;
use crate::sql::{Predicate, all, literal, render, wrapped};

/// The rows that are re-pointed, where that may change their keys. They are removed, and put back.
pub struct Moves<'a> {
    load: &'a Load<'a>,
    incoming: &'a Incoming,
    /// As they should be.
    rows: String,
    vacated: String,
}

impl<'a> Moves<'a> {
    pub fn find(
        load: &'a Load<'a>,
        incoming: &'a Incoming,
        repointing: &Repointing,
        actions: &mut Vec<Action>,
    ) -> Option<Self> {
        let table = load.table;
        if !repointing.written().iter().any(|field| table.key.contains(&field.column)) {
            return None;
        }
        let notes = (0..table.key.len()).map(|at| format!("dw_was_{at}")).collect_vec();
        let noted = notes.iter().zip(&table.key).map(|(note, key)| (note.as_str(), key.of("target"))).collect_vec();
        let rows = repointing.find(&Recipe::stored(&table.shape), &noted, &Predicate::TRUE, actions);
        let old_key = wrapped(notes.iter().zip(&table.key).map(|(note, key)| named(note.clone(), &key.sql())));
        actions.push(view("vacated", "The keys that they leave.", &format!("SELECT {old_key} FROM dw_repoints")));
        let vacated = load.workspace.adopt("vacated", "dw_vacated", actions);
        Some(Self { load, incoming, rows, vacated })
    }

    /// The target as it is to be compared with.
    pub fn others(&self) -> Table {
        let table = self.load.table;
        let stays = !exists(&self.vacated, "vacated", equal(&table.key, "vacated", "target"));
        let sql =
            render!("(SELECT *\n   FROM {table} AS target\n  {stays})", table = table.sql, stays = stays.clause());
        let mut others = table.clone();
        others.sql = sql;
        others
    }

    /// Once `changes` has the differences from `others`.
    pub fn note(&self) -> Vec<Action> {
        let (table, changes) = (self.load.table, self.load.changes());
        let key = names(&table.key);
        let is_taken = exists(&self.others().sql, "target", equal(&table.key, "target", "moved"));
        let shared = render!(
            "SELECT {shown}\n  FROM {rows} AS moved\n GROUP BY {key}\nHAVING count(*) > 1\n UNION\nSELECT {shown}\n  FROM {rows} AS moved\n {taken}\n LIMIT {SHOWN_KEYS}",
            shown = quoted(&table.key_names()),
            rows = self.rows,
            key,
            taken = is_taken.clause(),
            SHOWN_KEYS,
        );
        let error = Error::new(Code::DuplicateKey, format!("rows of {} would share a key once re-pointed", table.name))
            .hint("Key the job by the source's own columns, or delete a row that is there twice.");
        let is_moved = exists(&self.rows, "moved", equal(&table.key, "moved", "changes"));
        let is_read = Predicate::from(format!("{} IS NOT NULL", table.key[0].of("incoming")));
        let note = render!(
            "
            INSERT INTO {changes}
                   ({columns}, dw_change)
            SELECT {values},
                   {label}
              FROM {rows} AS moved
              LEFT JOIN {incoming} AS incoming
               {on}",
            changes,
            columns = names(table.columns()),
            values = qualified(table.columns(), "moved"),
            label = choice([(is_read, literal(REPOINTED[0]))], &literal(REPOINTED[1])),
            rows = self.rows,
            incoming = self.incoming.now,
            on = on(equal(&table.key, "incoming", "moved")),
        );
        let forget = render!("DELETE FROM {changes} AS changes\n {moved}", changes, moved = is_moved.clause());
        let vacate = format!("INSERT INTO {changes} ({key}, dw_change)\nSELECT {key}, 'vacated' FROM {}", self.vacated);
        vec![
            Action::refuse("check_moved_keys", "Stop if two rows would get one key.", shared, error),
            Action::new("forget_moved", "A row that has moved to a key is not new there.", forget),
            Action::new("find_repointed", "Add those rows to the differences.", note),
            Action::new("find_vacated", "And the keys that they leave.", vacate),
        ]
    }

    pub fn edit(&self) -> Option<Edit> {
        let purpose = "Remove the rows that are re-pointed.";
        Edit::new(("delete", purpose), is_labelled(&["vacated"]), Predicate::TRUE, [Clause::delete()])
    }

    pub fn addition(&self) -> Action {
        let table = &self.load.design.fit.table;
        let (filled, is_read) = (fill::written(table), format!("{} IS NOT NULL", table.key[0].of("incoming")));
        let value = |column: &Column| match () {
            () if table.book(RunId) == Some(column) => self.load.run.id.to_string(),
            () if filled.contains(&column) => {
                choice([(is_read.clone().into(), column.of("incoming"))], &column.of("moved"))
            }
            () => column.of("moved"),
        };
        let values = Recipe::stored(&table.shape).into_iter().map(|column| (column.sql(), value(column))).collect_vec();
        let rest = render!(
            "{from} {rows} AS moved\n  LEFT JOIN {incoming} AS incoming\n   {on}",
            from = "  FROM",
            rows = self.rows,
            incoming = self.incoming.now,
            on = on(equal(&table.key, "incoming", "moved")),
        );
        Action::insert("Put those back, with the keys that their lookups give now.", table.insert(&values, &rest))
    }
}

/// A row keeps what an undated lookup gave it. Read again, it gets its member's newest version, and looks new.
pub fn forget_held(load: &Load) -> Vec<Action> {
    let table = load.table;
    let held = load.pointers.iter().filter(|pointer| pointer.is_sticky && pointer.suffices && pointer.is_in_key());
    let (mut same, mut is_any): (Vec<Column>, _) = (table.key.clone(), false);
    for pointer in held {
        same.retain(|column| pointer.written.iter().all(|(field, _)| field.column != *column));
        same.extend(pointer.own.iter().flat_map(|own| own.fields()).map(|field| field.column.clone()));
        is_any = true;
    }
    if !is_any || load.design.target_rows == 0 {
        return Vec::new();
    }
    let (changes, same) = (load.changes(), same.into_iter().unique_by(|column| column.name.clone()).collect_vec());
    let (key, others): (Vec<_>, Vec<_>) = same.iter().cloned().partition(|column| table.key.contains(column));
    let is_same = all![equal(&key, "target", "changes"), alike(&others, "target", "changes")];
    let is_held = all![is_labelled(&["new"]), exists(&table.sql, "target", is_same)];
    let sql = render!("DELETE FROM {changes} AS changes\n {held}", changes, held = is_held.clause());
    vec![Action::new("forget_held", "A row that the target has under an earlier version's key is not new.", sql)]
}

/// Where rows cannot be re-pointed, a new row and one that the read no longer yields may be one. `keyed` are the key's
/// columns that a changed table may have altered.
pub fn check_doubled(load: &Load, incoming: &Incoming, keyed: &[&Column]) -> Option<Action> {
    let (design, table) = (load.design, load.table);
    let is_off = load.run.request.force || load.run.request.mode == Mode::Verify;
    if keyed.is_empty() || design.target_rows == 0 || !load.run.batch.complete || is_off {
        return None;
    }
    let in_target =
        |key: &[String]| key.iter().map(|name| design.copy_of(name, "").ok().cloned()).collect::<Option<Vec<_>>>();
    let (same, values) = match design.source.keys().find_map(in_target) {
        Some(identity) => (identity, Vec::new()),
        // A summary's row may also have given up only a part of itself.
        None => (table.key.iter().filter(|column| !keyed.contains(column)).cloned().collect(), table.attributes()),
    };
    let is_read = all![equal(&table.key, "incoming", "target"), differ(values, "incoming", "target").is_not_true()];
    let is_unread = all![!exists(&incoming.now, "incoming", is_read), !incoming.has_rejected(load, "target")];
    let sql = render!(
        "
        SELECT {shown}
          FROM {changes} AS changes
         {new}
        INTERSECT
        SELECT {shown}
          FROM {table} AS target
         {unread}
         LIMIT {SHOWN_KEYS}",
        shown = quoted(&same.iter().map(|column| column.name.as_str()).collect_vec()),
        changes = load.changes(),
        new = is_labelled(&["new"]).clause(),
        table = table.sql,
        unread = is_unread.clause(),
        SHOWN_KEYS,
    );
    let listed = keyed.iter().map(|column| format!("`{}`", column.name)).join(", ");
    let error = Error::new(Code::GuardTripped, format!("rows of {} would be appended again, with another {listed}", table.name))
        .hint("Key the job by the source's own columns, or use `scd1` with `on_delete`. If the rows are new, run it with `force`.");
    Some(Action::refuse("check_doubled", "Stop if a row would be appended under a second key.", sql, error))
}
