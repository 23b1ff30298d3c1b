//! A row for each version of a key.

use itertools::Itertools;

use super::is_labelled;
use crate::error::{Code, Error};
use crate::plan::Load;
use crate::plan::action::{Action, Effect, SHOWN_KEYS};
use crate::plan::columns::{assignments, choice, differ, equal, filter, qualified, quoted};
use crate::plan::target::{Role, Version};
use crate::spec::Bookkeeping::{self, Current, Inferred, Key, ValidFrom, ValidTo};
use crate::spec::OnDelete;
use crate::sql::{any_of, render};

/// How many versions after the key's last one in the target this row of `changes` comes.
fn step(load: &Load) -> &'static str {
    if load.replays() { "changes.dw_step" } else { "1" }
}

/// The labels of the changes that start a version.
fn starting(load: &Load) -> &'static [&'static str] {
    let all = &["new", "returning", "changed", "deleted"];
    if load.table.spec.on_delete == OnDelete::Mark { all } else { &all[..3] }
}

/// A key whose versions have all ended looks new to the comparison with current rows.
pub fn find_returning(load: &Load) -> Option<Action> {
    let table = load.table;
    table.book(ValidTo).or(table.book(Current))?;
    let mut set = vec![("dw_change".to_owned(), "'returning'".to_owned())];
    set.extend(table.with_role(Role::Fixed).into_iter().map(|column| (column.sql(), column.of("last"))));
    if let Some(end) = table.book(ValidTo).map(|end| end.of("last")) {
        let resumed = format!("greatest({}, {end})", load.read_date());
        set.push((
            "dw_changed_at".to_owned(),
            choice([(format!("changes.dw_changed_at < {end}"), resumed)], "changes.dw_changed_at"),
        ));
    }
    set.extend(table.book(Bookkeeping::Version).map(|version| ("dw_last_version".to_owned(), version.of("last"))));
    set.extend(table.spec.key_step.map(|_| ("dw_last_key".to_owned(), table.book_of(Key, "last"))));
    let sql = render!(
        "
        UPDATE {changes} AS changes
           SET {set}
          FROM (SELECT DISTINCT ON ({key}) target.*
                  FROM {changes} AS changes
                  JOIN {table} AS target ON {same_key}
                 WHERE changes.dw_change = 'new'
                 ORDER BY {key}, {order} DESC) AS last
         {filter}",
        changes = load.changes(),
        set = assignments(&set),
        key = qualified(&table.key, "target"),
        table = table.sql,
        same_key = equal(&table.key, "target", "changes"),
        order = table.version_order("target"),
        filter = filter([equal(&table.key, "last", "changes")]),
    );
    Some(Action::new("find_returning", "A key that was deleted and is back continues its history.", sql))
}

pub fn check_key_step(load: &Load) -> Option<Action> {
    let room = load.table.spec.key_step?;
    let sql = render!(
        "
        SELECT DISTINCT {shown}
          FROM {changes} AS changes
         WHERE {starts}
           AND coalesce(changes.dw_last_key % {room}, -1) + {step} >= {room}
         LIMIT {SHOWN_KEYS}",
        shown = quoted(&load.table.key_names()),
        changes = load.changes(),
        starts = is_labelled(starting(load)),
        room,
        step = step(load),
        SHOWN_KEYS,
    );
    let error =
        Error::new(Code::KeyStepExhausted, format!("a key has used all {room} surrogate keys of its `key_step`"))
            .hint("Remove `key_step`, so that later versions take the next free key.");
    Some(
        Action::new("check_key_step", "Stop if a key has no room for another version.", sql)
            .with(Effect::Refuse(error)),
    )
}

/// Which versions of a changed key `apply` may write.
pub fn is_written(load: &Load) -> String {
    any_of([load.table.is_current("target"), differ(load.table.with_role(Role::Overwritten), "changes", "target")])
}

/// Closings come before inserts, in statements of their own, so that a key never has two current rows.
pub fn apply(load: &Load) -> Vec<Action> {
    let table = load.table;
    let is_current = || table.is_current("target");

    let complete = table.set(Inferred, "false").map(|flag| {
        let own = table.fields.iter().filter(|field| field.role != Role::Key).map(|field| &field.column);
        let dated = table.set(ValidFrom, "changes.dw_changed_at");
        let clause = load.update_when("true", load.taken(own).into_iter().chain(dated).chain([flag]).collect());
        load.merge(
            "complete",
            "Give placeholders their values.",
            vec![is_labelled(&["completed"])],
            is_current(),
            vec![clause],
        )
    });
    let fill = {
        let clause = load.update_when("true", load.taken(table.filled()));
        load.merge(
            "fill",
            "Fill the columns that are newly compared.",
            vec![is_labelled(&["corrected"])],
            is_current(),
            vec![clause],
        )
    };
    let correct = {
        let overwritten = table.with_role(Role::Overwritten);
        let clause =
            load.update_when(&differ(overwritten.iter().copied(), "changes", "target"), load.taken(overwritten));
        let purpose = "Correct the overwritten columns, on every version.";
        let wanted = load.is_last_change().into_iter().chain(["changes.dw_change <> 'missing'".to_owned()]);
        load.merge("correct", purpose, wanted.collect(), "true".to_owned(), vec![clause])
    };
    let close = {
        let ending = [table.set(ValidTo, "changes.dw_changed_at"), table.set(Current, "false")];
        let first = load.replays().then(|| "changes.dw_turn = 1".to_owned());
        let clause = load
            .update_when(&is_labelled(&["changed", "deleted", "returning"]), ending.into_iter().flatten().collect());
        let purpose = "Close the current version of each changed or deleted key.";
        load.merge("close", purpose, first.into_iter().collect(), is_current(), vec![clause])
    };
    let insert = Action::insert("Insert the new versions.", load.insert_changes(starting(load), &next_version(load)));
    [complete.unwrap_or_default(), fill, correct, close].into_iter().flatten().chain([insert]).collect_vec()
}

fn next_version(load: &Load) -> Version {
    let (table, step) = (load.table, step(load));
    let key = qualified(&table.key, "changes");
    let surrogate = match table.spec.key_step {
        None => table.new_key(&format!(
            "row_number() OVER (ORDER BY {key}{})",
            if load.replays() { ", changes.dw_step" } else { "" }
        )),
        Some(_) => table
            .new_key(&format!("dense_rank() OVER (PARTITION BY changes.dw_last_key IS NULL ORDER BY {key})"))
            .map(|first| format!("coalesce(changes.dw_last_key, {first} - 1) + {step}")),
    };
    Version {
        to: load.replays().then(|| "changes.dw_ends_at".to_owned()),
        number: format!("coalesce(changes.dw_last_version, -1) + {step}"),
        deleted: is_labelled(&["deleted"]),
        ..Version::first(surrogate, "changes.dw_changed_at".to_owned(), load.run.id)
    }
}
