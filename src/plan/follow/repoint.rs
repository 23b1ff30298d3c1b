//! Re-pointing the rows that a target has: giving each the key that its lookup would give now.

use itertools::Itertools;

use super::pointer::{OwnColumns, Pointer};
use crate::model::journal::Turns;
use crate::model::shape::Column;
use crate::plan::action::Action;
use crate::plan::change_set::is_labelled;
use crate::plan::columns::{choice, equal, exists, named, names, none_null, on, qualified};
use crate::plan::incoming::Incoming;
use crate::plan::journal;
use crate::plan::load::Load;
use crate::plan::run::Members;
use crate::plan::target::{Field, Fill};
use crate::plan::transform::Finder;
use crate::plan::workspace::{Workspace, members_stem, temporary};
use crate::spec::Bookkeeping::{Inferred, ValidFrom};
use crate::spec::Missing;
use crate::sql::{Predicate, all, any, render, wrapped};

/// True of a row that is re-pointed.
const MOVED: &str = "dw_moved";
/// True of a version that stays current, and so is the one that a row which was read speaks for.
const STANDS: &str = "dw_stands";

/// The rows of `target` that may need it.
pub struct Repointing<'a> {
    load: &'a Load<'a>,
    incoming: &'a Incoming,
    pointers: Vec<&'a Pointer<'a>>,
    /// No row meets two of these. An `OR` of them could use no index.
    pub candidates: Vec<Predicate>,
}

impl<'a> Repointing<'a> {
    /// `None` if no dimension has changed.
    pub fn new(load: &'a Load<'a>, incoming: &'a Incoming, actions: &mut Vec<Action>) -> Option<Self> {
        let pointers = load.pointers.iter().filter(|pointer| !pointer.written.is_empty()).collect_vec();
        let changed = pointers.iter().filter_map(|pointer| Some((*pointer, load.run.members.get(&pointer.at)?)));
        let changed = changed.filter(|_| load.design.target_rows > 0).collect_vec();
        let is_all = changed.iter().any(|(pointer, members)| pointer.own.is_some() && **members == Members::All);
        let mut wanted = Vec::from_iter(is_all.then_some([Predicate::TRUE, Predicate::TRUE]));
        for (pointer, members) in changed.into_iter().filter(|_| !is_all) {
            wanted.push(match (&pointer.own, members) {
                (Some(own), Members::ChangedIn(turns)) => of_changed_members(load, pointer, own, *turns, actions),
                _ => [Predicate::TRUE, incoming.has_key(load, "target")],
            });
        }
        let alone = |(at, own): (usize, &[Predicate; 2])| {
            all![own.to_vec(), wanted[..at].iter().map(|[_, earlier]| !earlier.clone()).collect_vec()]
        };
        let candidates = wanted.iter().enumerate().map(alone).collect_vec();
        (!candidates.is_empty()).then_some(Self { load, incoming, pointers, candidates })
    }

    pub fn is_of_all(&self) -> bool {
        self.candidates == [Predicate::TRUE]
    }

    pub fn written(&self) -> Vec<&'a Field> {
        self.pointers.iter().flat_map(|pointer| &pointer.written).map(|(field, _)| *field).collect()
    }

    /// Those, and the columns that they follow from.
    pub fn fields(&self) -> Vec<&'a Field> {
        let inputs = self.pointers.iter().flat_map(|pointer| &pointer.own).flat_map(OwnColumns::fields);
        inputs.chain(self.written()).unique_by(|field| &field.column.name).collect()
    }

    /// Writes down the candidates that meet `condition` and point elsewhere now, as they should be, and names that
    /// table. It has `columns`, and `notes` of each row as it was: a name and a value of `target`.
    pub fn find(
        &self,
        columns: &[&Column],
        notes: &[(&str, String)],
        condition: &Predicate,
        actions: &mut Vec<Action>,
    ) -> String {
        let (load, table) = (self.load, self.load.table);
        let needs_standing = table.is_versioned() && self.pointers.iter().any(|pointer| pointer.own.is_none());
        let standing = needs_standing.then(|| {
            let ends = all![table.has_change(), is_labelled(&["changed", "returning", "deleted"])];
            (STANDS, format!("({})", all![table.is_current("target"), !exists(&load.changes(), "changes", ends)]))
        });
        let notes = &notes.iter().cloned().chain(standing).collect_vec();
        let noted = notes.iter().map(|(name, value)| named(value.clone(), name));
        let values = wrapped(columns.iter().map(|column| column.of("target")).chain(noted));
        let branch = |candidate: &Predicate| {
            let filter = all![candidate, table.is_member("target"), !table.flagged(Inferred, "target"), condition];
            render!(
                "SELECT {values}, false AS {MOVED}\n  FROM {table} AS target\n {filter}",
                values,
                MOVED,
                table = table.sql,
                filter = filter.clause()
            )
        };
        let query = self.candidates.iter().map(branch).join("\n UNION ALL\n");
        let mut ctes = Vec::new();
        // All the rows of a table on this server are better not copied.
        if self.is_of_all() && *load.workspace == Workspace::Session {
            ctes.push(render!("dw_candidates AS (\n    {query}\n)", query));
        } else {
            actions.extend(temporary("candidates", "The rows whose members have changed.", &query));
        }
        let mut rows = "dw_candidates".to_owned();
        let under = |ctes: &[String], select: String| match ctes {
            [] => select,
            _ => format!("WITH {}\n{select}", ctes.join(", ")),
        };
        for pointer in &self.pointers {
            let rewrite = match &pointer.own {
                Some(own) => {
                    let finder = finder(load, pointer, own);
                    if finder.infers() && load.run.request.writes() {
                        let so_far = render!("({query})", query = under(&ctes, format!("SELECT * FROM {rows}")));
                        actions.push(finder.infer(load.run, &so_far, Predicate::TRUE));
                    }
                    from_own_columns(pointer, own, &finder, (!self.is_of_all()).then_some(&rows))
                }
                None => from_rows_read(load, pointer, self.incoming),
            };
            let name = format!("step_{}_lookup", pointer.at);
            ctes.push(render!("{name} AS (\n    {query}\n)", name, query = rewrite.select(&rows, columns, notes)));
            rows = name;
        }
        let query = under(&ctes, format!("SELECT * FROM {rows} WHERE {MOVED}"));
        load.workspace.settle(
            "repoints",
            "Look their keys up again, and keep the rows that get others.",
            &query,
            actions,
        )
    }
}

/// That `target` may belong to a member which has changed, at a date that the change bears on. The first condition
/// follows from the second, but the planner starts from the members only if they are matched by `=` alone.
fn of_changed_members(
    load: &Load,
    pointer: &Pointer,
    own: &OwnColumns,
    turns: Turns,
    actions: &mut Vec<Action>,
) -> [Predicate; 2] {
    let (dimension, theirs) = (pointer.dimension, &pointer.dimension.table);
    // Citus would refuse the subquery.
    let date = own.date.filter(|_| theirs.spec.distribute_by.is_none());
    let shown = theirs.key.iter().chain(date.and(theirs.book(ValidFrom))).cloned().collect_vec();
    let changes = journal::changes(turns, &shown, Some(&pointer.telling));
    let query = match date {
        None => render!("SELECT DISTINCT *\n  FROM ({changes}) AS changed", changes),
        Some(_) => {
            // Earlier rows are safe if an earlier version stands: the first version reaches back for ever.
            let is_earlier = format!("{} < changed.dw_changed_at", dimension.start("version"));
            let earlier = all![equal(&theirs.key, "version", "changed"), dimension.counts("version"), is_earlier];
            render!(
                "
                SELECT {key}, {since} AS dw_changed_at
                  FROM (SELECT {key}, min({start}) AS dw_changed_at
                          FROM ({changes}) AS version
                         GROUP BY {key}) AS changed",
                key = names(&theirs.key),
                since = choice([(exists(&theirs.sql, "version", earlier), "dw_changed_at".to_owned())], "NULL"),
                start = dimension.start("version"),
                changes,
            )
        }
    };
    let stem = members_stem(pointer.at);
    actions.extend(temporary(&stem, &format!("The members of {} that have changed.", theirs.name), &query));
    let members = load.workspace.everywhere().adopt(&stem, &format!("dw_{stem}"), actions);
    let same =
        own.matched.iter().map(|(ours, theirs)| format!("{} = {}", theirs.of("members"), ours.column.of("target")));
    let is_later = date.map(|date| format!("({} >= members.dw_changed_at) IS NOT FALSE", date.column.of("target")));
    let same = Predicate::all(same);
    [all![date.map(|_| exists(&members, "members", same.clone()))], exists(&members, "members", all![same, is_later])]
}

fn finder<'a>(load: &Load, pointer: &Pointer<'a>, own: &OwnColumns<'a>) -> Finder<'a> {
    Finder {
        lookup: pointer.lookup,
        dimension: pointer.dimension,
        matched: own.matched.iter().map(|(ours, theirs)| (ours.column.of("input"), *theirs)).collect(),
        at: own.date.map(|date| date.column.of("input")),
        taken: pointer.written.iter().map(|(_, theirs)| *theirs).collect(),
        imagines: pointer.lookup.missing == Some(Missing::Infer) && !load.run.request.writes(),
    }
}

/// What one lookup makes of a row `input`.
struct Rewrite<'a> {
    joins: String,
    when: Predicate,
    values: Vec<(&'a Column, String)>,
}

impl Rewrite<'_> {
    fn select(&self, rows: &str, columns: &[&Column], notes: &[(&str, String)]) -> String {
        let value = |column: &&Column| match self.values.iter().find(|(written, _)| written == column) {
            Some((_, value)) => named(choice([(self.when.clone(), value.clone())], &column.of("input")), &column.sql()),
            None => column.of("input"),
        };
        let differs = |(column, value): &(&Column, String)| {
            let [new, old] = [&format!("({value})"), &column.of("input")].map(|value| column.comparable(value));
            format!("{new} IS DISTINCT FROM {old}")
        };
        let moves = any![format!("input.{MOVED}"), all![&self.when, Predicate::any(self.values.iter().map(differs))]];
        render!(
            "SELECT {values},\n       {moves} AS {MOVED}\n  FROM {rows} AS input\n  {joins}",
            values = wrapped(columns.iter().map(value).chain(notes.iter().map(|(name, _)| format!("input.{name}")))),
            moves,
            MOVED,
            rows,
            joins = self.joins,
        )
    }
}

/// Joins the member that a sticky key points at, as `held`, and says that there is one.
fn held(pointer: &Pointer, is_right: Predicate) -> (String, Predicate) {
    let Some(key) = pointer.key.filter(|_| pointer.is_sticky) else { return (String::new(), Predicate::FALSE) };
    let surrogate = pointer.dimension.surrogate().of("held");
    let same = all![format!("{surrogate} = {}", key.column.of("input")), is_right];
    let join = render!("LEFT JOIN {table} AS held\n {on}", table = pointer.dimension.table.sql, on = on(same));
    (join, format!("{surrogate} IS NOT NULL").into())
}

fn from_own_columns<'a>(pointer: &Pointer<'a>, own: &OwnColumns, finder: &Finder, few: Option<&String>) -> Rewrite<'a> {
    let is_right = finder.matched.iter().map(|(ours, theirs)| format!("{} = {ours}", theirs.of("held")));
    let (join, is_held) = held(pointer, Predicate::all(is_right));
    // What was taken from a placeholder has yet to be taken.
    let is_awaited = pointer.key.filter(|_| finder.infers() && pointer.written.len() > 1).map(|key| {
        let taken = pointer.written.iter().filter(|(field, _)| field.column != key.column);
        let is_same = format!("{} = {}", key.column.of("input"), finder.value(pointer.dimension.surrogate()));
        all![is_same, taken.map(|(field, _)| format!("{} IS NULL", field.column.of("input"))).collect_vec()]
    });
    // In a column that was added later, a row that the source no longer had got no value.
    let is_added = |field: &&Field| field.fill != Fill::Done || field.filled_by.is_some();
    let added = own.fields().filter(is_added).map(|field| field.column.clone()).collect_vec();
    let has_member = any![finder.missing() == Missing::Unknown, !finder.is_missing()];
    let value =
        |(field, theirs): &(&'a Field, &Column)| (&field.column, field.cast(&format!("({})", finder.value(theirs))));
    Rewrite {
        joins: render!("{found}\n{join}", found = finder.joins(few.map(String::as_str), |subquery| subquery), join),
        when: all![has_member, none_null(&added, "input"), any![!is_held, is_awaited]],
        values: pointer.written.iter().map(value).collect(),
    }
}

fn from_rows_read<'a>(load: &Load, pointer: &Pointer<'a>, incoming: &Incoming) -> Rewrite<'a> {
    let (key, theirs) = (&load.table.key, &pointer.dimension.table);
    let (join, is_held) = held(pointer, theirs.is_member("held"));
    let stands = load.table.is_versioned().then(|| format!("input.{STANDS}"));
    let written: Vec<&'a Column> = pointer.written.iter().map(|(field, _)| &field.column).collect();
    Rewrite {
        joins: render!(
            "LEFT JOIN (SELECT {columns} FROM {incoming} AS incoming) AS incoming\n {on}\n{join}",
            columns = qualified(key.iter().chain(written.iter().copied()), "incoming"),
            incoming = incoming.now,
            on = on(equal(key, "incoming", "input")),
            join,
        ),
        when: all![format!("{} IS NOT NULL", key[0].of("incoming")), !is_held, stands],
        values: written.into_iter().map(|column| (column, column.of("incoming"))).collect(),
    }
}
