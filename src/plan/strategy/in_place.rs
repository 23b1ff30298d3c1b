//! One row for each key: `scd1`, `scd3` and `append`.

use super::merge::Clause;
use super::{Values, is_labelled};
use crate::plan::Load;
use crate::plan::action::Action;
use crate::plan::columns::{choice, differ, qualified};
use crate::plan::target::{Field, Role, Version};
use crate::spec::Bookkeeping::{Deleted, Inferred, ValidFrom};
use crate::spec::{OnDelete, Strategy};

pub fn apply(load: &Load) -> Vec<Action> {
    let table = load.table;
    let updates = table.spec.strategy != Strategy::Append;
    let written = table.fields.iter().filter(|field| field.role != Role::Key);
    let dated: Values = table.set(ValidFrom, "changes.dw_changed_at").into_iter().collect();
    let may_change = |field: &&Field| field.role != Role::Fixed || field.fills || field.filled_by.is_some();
    let changing = written.clone().filter(may_change).map(|field| &field.column);
    let previous = table.fields.iter().filter(|field| !field.fills).filter_map(|field| {
        let (previous, column) = (field.previous.as_ref()?, &field.column);
        Some((
            previous.sql(),
            choice([(differ([column], "changes", "target"), column.of("target"))], &previous.of("target")),
        ))
    });
    let changed =
        [load.taken(changing), previous.collect(), dated.clone(), table.set(Deleted, "false").into_iter().collect()];

    // Deletes go first, so that a unique value may pass from a deleted row to another.
    let removal = (table.spec.on_delete == OnDelete::Delete).then(|| Clause::delete_when("true".to_owned()));
    let delete = load.merge(
        "delete",
        "Remove the deleted keys.",
        vec![is_labelled(&["deleted"])],
        "true".to_owned(),
        vec![removal],
    );
    let on_delete = match table.spec.on_delete {
        OnDelete::Mark => load.update_when(
            &is_labelled(&["deleted"]),
            table.set(Deleted, "true").into_iter().chain(dated.clone()).collect(),
        ),
        _ => None,
    };
    let completed = table.set(Inferred, "false").and_then(|flag| {
        load.update_when(
            &is_labelled(&["completed"]),
            [load.taken(written.map(|field| &field.column)), dated, vec![flag]].concat(),
        )
    });
    let clauses = vec![
        on_delete,
        completed,
        load.update_when(&is_labelled(&["corrected"]), load.taken(table.corrected())),
        load.update_when(&is_labelled(&["changed", "returning"]), changed.concat()).filter(|_| updates),
    ];
    let merge = load.merge("merge", "Bring the rows that exist up to date.", Vec::new(), "true".to_owned(), clauses);

    let key = table.new_key(&format!("row_number() OVER (ORDER BY {})", qualified(&table.key, "changes")));
    let insert = load.insert_changes(&["new"], &Version::first(key, "changes.dw_changed_at".to_owned(), load.run.id));
    delete.into_iter().chain(merge).chain([Action::insert("Insert the new keys.", insert)]).collect()
}
