//! A row for each version of a key.

use crate::error::{Code, Error};
use crate::model::layout::Role;
use crate::plan::action::{Action, SHOWN_KEYS};
use crate::plan::change_set::{Clause, Edit, REPOINTED, is_labelled};
use crate::plan::columns::{Values, differ, qualified, quoted, taken};
use crate::plan::fill;
use crate::plan::load::Load;
use crate::plan::route::Route;
use crate::plan::target::Version;
use crate::spec::Bookkeeping::{Current, Inferred, Key, ValidFrom, ValidTo};
use crate::spec::OnDelete;
use crate::sql::{Predicate, all, render};

/// How many versions after the key's last one in the target this row of `changes` comes.
fn step(load: &Load) -> &'static str {
    if load.route == Route::Replay { "changes.dw_step" } else { "1" }
}

/// That the row of `changes` holds a version's values.
fn is_version(load: &Load) -> Predicate {
    let all = ["new", "returning", "changed", "deleted"];
    is_labelled(if load.table.spec.on_delete == OnDelete::Mark { &all } else { &all[..3] })
}

/// That it falls on the day on which the key's last version began, in a table that has room for one version a day.
fn is_same_day(load: &Load) -> Predicate {
    all![load.table.is_dated_by_day(), "(changes.dw_was_from = changes.dw_changed_at) IS TRUE"]
}

fn starts_version(load: &Load) -> Predicate {
    all![is_version(load), !is_same_day(load)]
}

pub fn check_key_step(load: &Load) -> Option<Action> {
    let room = load.table.spec.key_step?;
    let is_full = format!("coalesce(changes.dw_last_key % {room}, -1) + {} >= {room}", step(load));
    let sql = render!(
        "SELECT DISTINCT {shown}\n  FROM {changes} AS changes\n {filter}\n LIMIT {SHOWN_KEYS}",
        shown = quoted(&load.table.key_names()),
        changes = load.changes(),
        filter = all![starts_version(load), is_full].clause(),
        SHOWN_KEYS,
    );
    let error =
        Error::new(Code::KeyStepExhausted, format!("a key has used all {room} surrogate keys of its `key_step`"))
            .hint("Remove `key_step`, so that later versions take the next free key.");
    Some(Action::refuse("check_key_step", "Stop if a key has no room for another version.", sql, error))
}

/// Closings come before inserts, in statements of their own, so that a key never has two current rows.
pub fn edits(load: &Load) -> Vec<Edit> {
    let (table, replays) = (&load.design.fit.table, load.route == Route::Replay);
    let (is_current, always) = (|| table.is_current("target"), |set| [Clause::update(Predicate::TRUE, set)]);
    let attributes = || taken(table.attributes(), "changes");
    let first_values = [table.set(ValidFrom, "changes.dw_changed_at"), table.set_flag(Inferred, false)];
    let overwritten = table.with_role(Role::Overwritten);
    let is_repointed = all![!load.run.members.is_empty(), is_labelled(&REPOINTED)];
    let is_last =
        all![replays.then_some("changes.dw_ends_at IS NULL"), "changes.dw_change <> 'missing'", !is_repointed];
    let is_first = all![replays.then_some("changes.dw_turn = 1")];

    let is_days_version = || Predicate::from(format!("{} = changes.dw_was_from", table.book_of(ValidFrom, "target")));
    let revises = all![is_same_day(load), is_version(load)];
    let revised = [attributes(), table.state(&next_version(load))].concat();
    // With a surrogate key, a fact may point at such a version. It then stays, valid on no day.
    let vanishes = all![table.book(Key).is_none(), is_same_day(load), is_labelled(&["deleted"]), !is_version(load)];
    let ending: Values =
        [table.set(ValidTo, "changes.dw_changed_at"), table.set_flag(Current, false)].into_iter().flatten().collect();
    let closes = all![is_labelled(&["changed", "deleted", "returning"]), !revises.clone()];

    let edits = [
        Edit::new(
            ("complete", "Give placeholders their values."),
            all![table.book(Inferred).is_some(), is_labelled(&["completed"])],
            is_current(),
            always(attributes().into_iter().chain(first_values.into_iter().flatten()).collect()),
        ),
        Edit::new(
            ("fill", "Fill the columns that are newly compared."),
            is_labelled(&["corrected"]),
            is_current(),
            always(taken(fill::written(table), "changes")),
        ),
        Edit::new(
            ("correct", "Correct the overwritten columns, on every version."),
            is_last,
            Predicate::TRUE,
            [Clause::update(differ(overwritten.clone(), "changes", "target"), taken(overwritten, "changes"))],
        ),
        Edit::new(
            ("delete", "Remove a version that ends on the day that it began."),
            vanishes,
            is_days_version(),
            [Clause::delete()],
        ),
        Edit::new(
            ("close", "Close the current version of each changed or deleted key."),
            is_first,
            is_current(),
            [Clause::update(closes, ending)],
        ),
        Edit::new(
            ("revise", "A further change on the same day corrects the day's version."),
            revises,
            is_days_version(),
            always(revised),
        ),
    ];
    edits.into_iter().flatten().collect()
}

pub fn addition(load: &Load) -> Action {
    let sql =
        load.design.fit.table.insert_from((&load.changes(), "changes"), starts_version(load), &next_version(load));
    Action::insert("Insert the new versions.", sql)
}

fn next_version(load: &Load) -> Version {
    let (table, step, replays) = (load.table, step(load), load.route == Route::Replay);
    let key = qualified(&table.key, "changes");
    let surrogate = match table.spec.key_step {
        None => table
            .new_key(&format!("row_number() OVER (ORDER BY {key}{})", if replays { ", changes.dw_step" } else { "" })),
        Some(_) => table
            .new_key(&format!("dense_rank() OVER (PARTITION BY changes.dw_last_key IS NULL ORDER BY {key})"))
            .map(|first| format!("coalesce(changes.dw_last_key, {first} - 1) + {step}")),
    };
    Version {
        to: replays.then(|| "changes.dw_ends_at".to_owned()),
        number: format!("coalesce(changes.dw_last_version, -1) + {step}"),
        deleted: is_labelled(&["deleted"]),
        ..Version::first(surrogate, "changes.dw_changed_at".to_owned(), load.run.id)
    }
}
