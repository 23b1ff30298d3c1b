//! Re-pointed rows among the differences of `Compare` and `Replay`.

use itertools::Itertools;

use crate::model::layout::Role;
use crate::model::shape::Column;
use crate::plan::action::Action;
use crate::plan::change_set::{Clause, Edit, REPOINTED, is_labelled};
use crate::plan::columns::{choice, equal, exists, names, on, qualified, taken};
use crate::plan::follow::pointer::{Pointer, version_column};
use crate::plan::follow::repoint::Repointing;
use crate::plan::incoming::Incoming;
use crate::plan::load::Load;
use crate::plan::target::{Field, Table};
use crate::spec::Strategy;
use crate::sql::{Predicate, all, literal, render};

/// Says which of its key's versions a row of `changes` is about.
const VERSION: &str = "dw_row";

pub fn working_column(table: &Table) -> Option<String> {
    version_column(table).map(|column| format!("{VERSION} {}", column.ty))
}

/// It comes first, so that any other edit of the row has the last word.
pub fn edit(load: &Load, repointing: &Repointing) -> Option<Edit> {
    let same_version = version_column(load.table).map(|column| format!("{} = changes.{VERSION}", column.of("target")));
    let set = taken(repointing.written().into_iter().map(|field| &field.column), "changes");
    let purpose = "Give rows the keys that their lookups give now.";
    Edit::new(("repoint", purpose), is_labelled(&REPOINTED), all![same_version], [Clause::update(Predicate::TRUE, set)])
}

pub fn find(load: &Load, incoming: &Incoming, repointing: &Repointing, actions: &mut Vec<Action>) {
    let table = load.table;
    let version = Vec::from_iter(version_column(table).map(|column| (VERSION, column.of("target"))));
    let is_rewritten = all![
        !table.is_versioned() && table.spec.strategy != Strategy::Append,
        repointing.written().iter().all(|field| field.role != Role::Fixed),
        exists(&load.changes(), "changes", all![table.has_change(), is_labelled(&["changed", "returning"])]),
    ];
    let repoints = repointing.find(&table.columns().collect_vec(), &version, &!is_rewritten, actions);
    let is_read = Predicate::from(format!("{} IS NOT NULL", table.key[0].of("incoming")));
    let sql = render!(
        "
        INSERT INTO {changes}
               ({columns}, dw_change{version})
        SELECT {values},
               {label}{version}
          FROM {repoints} AS repoints
          LEFT JOIN {incoming} AS incoming
           {on}",
        changes = load.changes(),
        columns = names(table.columns()),
        version = version.iter().map(|(name, _)| format!(", {name}")).join(""),
        values = qualified(table.columns(), "repoints"),
        label = choice([(is_read, literal(REPOINTED[0]))], &literal(REPOINTED[1])),
        repoints,
        incoming = incoming.now,
        on = on(equal(&table.key, "incoming", "repoints")),
    );
    actions.push(Action::new("find_repointed", "Add those to the differences.", sql));
    actions.extend(load.workspace.analyze(&load.changes()));
}

/// If the run re-points `field`, the columns that its lookup goes by. Where those agree, a difference in `field` is
/// mended in place: a new version would record a change that the source never had.
pub fn causes<'a>(load: &Load<'a>, field: &Field) -> Option<Vec<&'a Column>> {
    let keeps_history = matches!(load.table.spec.strategy, Strategy::Scd2 | Strategy::Scd3);
    let writes = |pointer: &&Pointer| pointer.written.iter().any(|(own, _)| own.column == field.column);
    let pointer = load.pointers.iter().find(writes).filter(|_| keeps_history && !load.run.members.is_empty())?;
    Some(pointer.own.as_ref()?.fields().map(|field| &field.column).collect())
}
