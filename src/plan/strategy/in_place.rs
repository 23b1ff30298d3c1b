//! One row for each key: `scd1`, `scd3` and `append`.

use crate::model::layout::Role;
use crate::plan::action::Action;
use crate::plan::change_set::{Clause, Edit, is_labelled};
use crate::plan::columns::{Values, choice, differ, qualified, taken};
use crate::plan::fill;
use crate::plan::load::Load;
use crate::plan::target::{Field, Fill, Version};
use crate::spec::Bookkeeping::{Deleted, Inferred, ValidFrom};
use crate::spec::{OnDelete, Strategy};
use crate::sql::{Predicate, all};

pub fn edits(load: &Load) -> Vec<Edit> {
    let table = &load.design.fit.table;
    let (on_delete, updates) = (table.spec.on_delete, table.spec.strategy != Strategy::Append);
    let dated: Values = table.set(ValidFrom, "changes.dw_changed_at").into_iter().collect();
    let with_flag = |values: Values, book, set: bool| values.into_iter().chain(table.set_flag(book, set)).collect();
    let may_change = |field: &Field| match field.role {
        Role::Key => false,
        Role::Fixed => field.fill != Fill::Done || field.filled_by.is_some(),
        _ => true,
    };
    let previous = table.fields.iter().filter(|field| field.fill != Fill::Due).filter_map(|field| {
        let (previous, column) = (field.previous.as_ref()?, &field.column);
        let value = choice([(differ([column], "changes", "target"), column.of("target"))], &previous.of("target"));
        Some((previous.sql(), value))
    });
    let changed = [taken(table.columns_where(may_change), "changes"), previous.collect(), dated.clone()].concat();
    let corrected = [table.with_role(Role::Overwritten), fill::written(table)].concat();
    let completed = [taken(table.attributes(), "changes"), dated.clone()].concat();
    let clauses = [
        Clause::update(all![on_delete == OnDelete::Mark, is_labelled(&["deleted"])], with_flag(dated, Deleted, true)),
        Clause::update(
            all![table.book(Inferred).is_some(), is_labelled(&["completed"])],
            with_flag(completed, Inferred, false),
        ),
        Clause::update(is_labelled(&["corrected"]), taken(corrected, "changes")),
        Clause::update(all![updates, is_labelled(&["changed", "returning"])], with_flag(changed, Deleted, false)),
    ];
    // Deletes go first, so that a unique value may pass from a deleted row to another.
    let removed = all![on_delete == OnDelete::Delete, is_labelled(&["deleted"])];
    let edits = [
        Edit::new(("delete", "Remove the deleted keys."), removed, Predicate::TRUE, [Clause::delete()]),
        Edit::new(("merge", "Bring the rows that exist up to date."), Predicate::TRUE, Predicate::TRUE, clauses),
    ];
    edits.into_iter().flatten().collect()
}

pub fn addition(load: &Load) -> Action {
    let table = &load.design.fit.table;
    let key = table.new_key(&format!("row_number() OVER (ORDER BY {})", qualified(&table.key, "changes")));
    let version = Version::first(key, "changes.dw_changed_at".to_owned(), load.run.id);
    Action::insert(
        "Insert the new keys.",
        table.insert_from((&load.changes(), "changes"), is_labelled(&["new"]), &version),
    )
}
