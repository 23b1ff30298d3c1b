//! Following an edit of `target.key`: new key columns are filled by the old key, and versions and indexes follow.
//!
//! The run compares with a view of the target under its new key, so a dry run's counts are true.

use itertools::Itertools;

use super::action::{Action, SHOWN_KEYS};
use super::audit;
use super::columns::{any_null, assignments, differ, equal, exists, named, names, none_null, on, qualified, quoted};
use super::incoming::Incoming;
use super::load::Load;
use super::phases::Plan;
use super::target::{Field, Table, indexes};
use super::workspace::view;
use crate::error::{Code, Error};
use crate::model::layout::Role;
use crate::model::shape::Column;
use crate::spec::Bookkeeping::{Key, Version};
use crate::spec::Strategy;
use crate::sql::{Predicate, all, lines, render, wrapped};

/// Gives the target as it is to be compared with, if the key was edited.
pub fn follow(plan: &mut Plan, load: &Load, incoming: &Incoming) -> Option<Table> {
    let (old_key, real) = (load.design.fit.edited_key.as_ref()?, &load.design.fit.table);
    let writes = load.run.request.writes();
    let outdated = indexes::made_on_key(real, old_key);
    let had_none = old_key.is_empty() && real.spec.strategy != Strategy::Replace && load.design.fit.exists;
    if writes && (had_none || !outdated.is_empty()) {
        plan.write.extend(outdated.into_iter().map(|index| indexes::drop(real, index)));
        plan.finish.extend(indexes::on_key(real));
    }
    plan.write.extend(unkey_unknown_member(real).filter(|_| writes && load.design.fit.exists));
    if load.design.target_rows == 0 || real.spec.strategy == Strategy::Replace {
        return None;
    }
    let mut table = load.table.clone();
    let gained = table.key.iter().filter(|column| !table.former_key.contains(column)).cloned().collect_vec();
    if !table.former_key.is_empty() {
        let purpose = "Find the new key of each old one.";
        let new_keys =
            load.workspace.settle("new_keys", purpose, &new_keys(&table, &gained, incoming), &mut plan.compare);
        let rejected = incoming.formerly_rejected.as_ref();
        plan.compare.extend(rejected.map(|rejected| check_rejected(&table, &gained, rejected)));
        let set = gained.iter().map(|column| (column.sql(), filled(&table, column))).collect_vec();
        let same = all![equal(&table.former_key, "new_keys", "target"), table.is_ordinary("target")];
        let join = render!("LEFT JOIN {new_keys} AS new_keys\n {on}", new_keys, on = on(same.clone()));
        table = seen_with(plan, &table, ("keyed", "The target under its new key."), &set, &join);
        let differs = gained
            .iter()
            .zip(&set)
            .map(|(column, (_, value))| format!("{} IS DISTINCT FROM {value}", column.of("target")));
        let sql = render!(
            "UPDATE {table} AS target\n   SET {set}\n  FROM {new_keys} AS new_keys\n {filter}",
            table = real.whole,
            set = assignments(&set),
            new_keys,
            filter = all![same, real.is_in_slice("target"), Predicate::any(differs)].clause(),
        );
        plan.write.extend(writes.then(|| Action::new("fill_key", "Give every version its new key.", sql)));
    }
    plan.compare.push(audit::shared_keys(&table));
    plan.compare.extend(check_key_blocks(&table));
    let Some(version) = table.book(Version).cloned() else { return Some(table) };
    plan.write.extend(writes.then(|| renumber(real, &version)));
    let set = [(version.sql(), number(&table, &version))];
    Some(seen_with(plan, &table, ("numbered", "And with each key's versions numbered anew."), &set, ""))
}

/// Its key is NULL, so that no row of the source can meet it.
fn unkey_unknown_member(table: &Table) -> Option<Action> {
    let surrogate = table.spec.unknown_member.as_ref().and(table.book(Key))?;
    let set = table.key.iter().filter(|key| !key.not_null).map(|key| (key.sql(), "NULL".to_owned())).collect_vec();
    let sql = format!("UPDATE {}\n   SET {}\n WHERE {} = -1", table.whole, assignments(&set), surrogate.sql());
    (!set.is_empty()).then(|| Action::new("unkey_unknown_member", "The unknown member has none of the new key.", sql))
}

/// A row that got no new key would pass for deleted now, and be loaded as another once it is mended.
fn check_rejected(table: &Table, gained: &[Column], rejected: &str) -> Action {
    let old = &table.former_key;
    let is_rejected = exists(&render!("({rejected})", rejected), "rejected", equal(old, "rejected", "new_keys"));
    let sql = render!(
        "SELECT {shown}\n  FROM dw_new_keys AS new_keys\n {filter}\n LIMIT {SHOWN_KEYS}",
        shown = quoted(&old.iter().map(|column| column.name.as_str()).collect_vec()),
        filter = all![any_null(gained, "new_keys"), is_rejected].clause(),
        SHOWN_KEYS,
    );
    let unkeyed = format!("rows of {} cannot be given the new key, since the job rejects them", table.name);
    let error = Error::new(Code::NullKey, unkeyed)
        .hint("Mend those rows in the source first, or drop them with a `filter`, which deletes them.");
    Action::refuse("check_rejected_keys", "Stop if a rejected row would be cut off from its history.", sql, error)
}

/// Under `key_step` a version takes the number after its key's last, so no other key may lie in that block.
fn check_key_blocks(table: &Table) -> Option<Action> {
    let (step, surrogate) = (table.spec.key_step?, table.book(Key)?);
    let block = format!("div({}, {step}) * {step}", surrogate.of("target"));
    let sql = render!(
        "
        SELECT 'the block from ' || {block}
          FROM {table} AS target
         {members}
         GROUP BY {block}
        HAVING count(DISTINCT ROW({key})::text) > 1
         LIMIT {SHOWN_KEYS}",
        block,
        table = table.sql,
        members = all![none_null(&table.key, "target"), table.is_ordinary("target")].clause(),
        key = qualified(&table.key, "target"),
        SHOWN_KEYS,
    );
    let error = Error::invalid_job("target.key_step", "the new key would split a block of surrogate keys")
        .hint("Remove `key_step`, so that later versions take the next free key.");
    Some(Action::refuse("check_key_blocks", "Stop if two keys would count on in one block.", sql, error))
}

/// A row that is true now has the first claim to a new key.
/// Where one old key has several new ones, its history goes to the one that is most like its last version.
fn new_keys(table: &Table, gained: &[Column], incoming: &Incoming) -> String {
    let (old, both) = (&table.former_key, || table.former_key.iter().chain(gained));
    let is_comparable = |field: &Field| field.role == Role::Tracked && field.stored_as.is_some();
    let likeness = [differ(gained, "incoming", "last"), differ(table.columns_where(is_comparable), "incoming", "last")];
    render!(
        "
        WITH last AS (
            SELECT DISTINCT ON ({old_key}) *
              FROM {table} AS target
             {members}
             ORDER BY {old_key}, {order} DESC
        ), incoming AS (
            SELECT *, dw_is_now = bool_or(dw_is_now) OVER (PARTITION BY {key}) AS dw_has_claim
              FROM ({shaped}) AS shaped
        )
        SELECT DISTINCT ON ({last_key}) {last_key},
               {values}
          FROM last
          LEFT JOIN incoming
           {on}
         ORDER BY {last_key}, incoming.dw_is_now DESC,
                  {likeness}",
        old_key = names(old),
        key = names(&table.key),
        table = table.sql,
        members = table.is_member("target").clause(),
        order = table.version_order("target"),
        last_key = qualified(old, "last"),
        values = wrapped(gained.iter().map(|column| {
            named(format!("coalesce({}, {})", column.of("incoming"), column.of("last")), &column.sql())
        })),
        shaped = incoming.shaped,
        on = on(all![equal(old, "incoming", "last"), none_null(gained, "incoming"), "incoming.dw_has_claim"]),
        likeness = lines(
            likeness
                .iter()
                .filter(|differs| differs.can_hold())
                .map(ToString::to_string)
                .chain([qualified(both(), "incoming")])
        ),
    )
}

/// A tracked column's old values are history, so only its gaps are filled.
fn filled(table: &Table, column: &Column) -> String {
    let (own, new) = (column.of("target"), column.of("new_keys"));
    match table.field(column).stored_as {
        Some(Role::Tracked) => format!("coalesce({own}, {new})"),
        _ => format!("coalesce({new}, {own})"),
    }
}

/// Defines a view of `table` in which some columns have other values.
fn seen_with(
    plan: &mut Plan,
    table: &Table,
    (name, purpose): (&str, &str),
    set: &[(String, String)],
    join: &str,
) -> Table {
    let value = |column: &Column| match set.iter().find(|(name, _)| *name == column.sql()) {
        Some((name, value)) => named(value.clone(), name),
        None => column.of("target"),
    };
    let values = wrapped(table.shape.columns.iter().map(value));
    let query = render!("SELECT {values}\n  FROM {table} AS target\n  {join}", values, table = table.sql, join);
    plan.compare.push(view(name, purpose, &query));
    plan.finish.insert(0, Action::define("drop_view", "Drop that view.", format!("DROP VIEW dw_{name}")));
    table.seen_through(&format!("dw_{name}"))
}

/// Counts from 0, or from 1 in a table that does. A row with no whole key keeps its number.
fn number(table: &Table, version: &Column) -> String {
    render!(
        "
        CASE WHEN {is_keyed}
             THEN row_number() OVER (PARTITION BY {key} ORDER BY {order})
                  - (SELECT CASE WHEN min({version}) > 0 THEN 0 ELSE 1 END FROM {table} AS target {members})
             ELSE {own} END",
        is_keyed = all![none_null(&table.key, "target"), table.is_ordinary("target")],
        key = wrapped(
            table
                .key
                .iter()
                .map(|column| column.of("target"))
                .chain(table.has_own_members().then(|| table.is_ordinary("target").to_string()))
        ),
        order = table.version_order("target"),
        version = version.sql(),
        table = table.sql,
        members = table.is_member("target").clause(),
        own = version.of("target"),
    )
}

fn renumber(table: &Table, version: &Column) -> Action {
    let same = all![
        table.has_key_of("numbered"),
        table.is_in_slice("target"),
        format!("{} = numbered.dw_place", table.version_order("target")),
        format!("{} <> numbered.dw_number", version.of("target")),
    ];
    let sql = render!(
        "
        UPDATE {whole} AS target
           SET {version} = numbered.dw_number
          FROM (SELECT {key}, {order} AS dw_place,
                       {number} AS dw_number
                  FROM {table} AS target) AS numbered
         {filter}",
        whole = table.whole,
        table = table.sql,
        version = version.sql(),
        key = qualified(&table.key, "target"),
        order = table.version_order("target"),
        number = number(table, version),
        filter = same.clause(),
    );
    Action::new("renumber", "Number each new key's versions in order.", sql)
}
