//! Dated events. Every event is remembered, and a key's versions are worked out afresh from all of its events.

pub mod memory;
mod news;
pub mod numbering;
mod timeline;

pub(super) use memory::forget;

use crate::error::Result;
use crate::model::shape::Column;
use crate::plan::action::Action;
use crate::plan::columns::{names, qualified};
use crate::plan::target::{Role, Version};
use crate::plan::{Load, Plan, undo};
use crate::spec::Bookkeeping::ValidFrom;
use crate::sql::{render, wrapped};

struct Events<'a> {
    load: &'a Load<'a>,
    /// Has the columns that `news` has.
    remembered: String,
    news: String,
    /// The keys whose versions are worked out.
    touched: String,
}

pub fn load(plan: &mut Plan, load: &Load) -> Result<()> {
    let (table, design, writes) = (load.table, load.design, load.run.request.writes());
    let (memory, news) = (memory::name(&table.name), load.workspace.name("news"));
    if writes && design.memory.is_none() {
        plan.compare.extend(memory::create(load));
    }
    let remembered = match writes {
        true => memory.sql(),
        false => memory::stand_in(design).unwrap_or_else(|| format!("(SELECT * FROM {news} WHERE false)")),
    };
    let events = Events {
        load,
        remembered,
        touched: if load.run.batch.complete { load.incoming.now.clone() } else { news.clone() },
        news,
    };

    plan.compare.extend(load.workspace.create(
        "news",
        "Holds the events that were not known.",
        memory::definitions(table),
    ));
    plan.compare.push(events.find_news());
    plan.compare.extend(events.fill_unread());
    plan.compare.extend(load.workspace.analyze(&events.news));
    plan.compare.extend([events.check_instants(), events.adopt_versions()]);
    let working = [
        ("dw_changed_at", table.date_type().to_string()),
        ("dw_gone", "boolean".to_owned()),
        ("dw_change", "text".to_owned()),
        ("dw_was_from", table.date_type().to_string()),
        ("dw_ends_at", table.date_type().to_string()),
        ("dw_number", "bigint".to_owned()),
    ];
    plan.compare.extend(load.workspace.create(
        "changes",
        "Holds the versions that differ.",
        table.columns().map(Column::definition).chain(working.map(|(name, ty)| format!("{name} {ty}"))),
    ));
    plan.compare.push(timeline::find_changes(&events));
    plan.compare.extend(load.workspace.analyze(&load.changes()));
    let same_version = format!("{} = changes.dw_was_from", table.book_of(ValidFrom, "target"));
    plan.compare.extend((!writes).then(|| load.sample(same_version.clone())));
    let keys = render!(
        "
        SELECT DISTINCT {key}, dw_change IN ('new', 'returning') AS arrives, dw_change = 'deleted' AS leaves,
               false AS is_missing, dw_change = 'deleted' AS was_live, dw_change <> 'deleted' AS is_read
          FROM {changes}",
        key = wrapped(table.key.iter().enumerate().map(|(at, column)| format!("{} AS key_{at}", column.sql()))),
        changes = load.changes(),
    );
    let read = render!(
        "
        SELECT read.count - ended.count
          FROM (SELECT count(*) FROM (SELECT DISTINCT {key} FROM {incoming}) AS keys) AS read,
               (SELECT count(*) FROM (SELECT DISTINCT {key} FROM {changes} WHERE dw_change = 'deleted') AS keys) AS ended",
        key = names(&table.key),
        incoming = load.incoming.now,
        changes = load.changes(),
    );
    plan.compare.extend(load.tally_of(&keys, &read));
    if !writes {
        return Ok(());
    }

    let columns = events.columns();
    let sql = render!(
        "INSERT INTO {memory}\n       ({columns}, dw_read_in)\nSELECT {columns}, {run_id}\n  FROM {news}",
        memory = memory.sql(),
        columns,
        run_id = load.run.id,
        news = events.news
    );
    plan.compare.push(Action::new("remember_events", "Remember them, whether or not they make a version.", sql));
    undo::keep_changed(plan, load, same_version.clone());
    plan.undo.iter_mut().for_each(|recipe| recipe.memory = Some(memory.clone()));
    let version = Version {
        to: Some("changes.dw_ends_at".to_owned()),
        number: "changes.dw_number".to_owned(),
        deleted: "changes.dw_gone".to_owned(),
        ..Version::first(None, "changes.dw_changed_at".to_owned(), load.run.id)
    };
    let own = table.fields.iter().filter(|field| field.role != Role::Key).map(|field| &field.column);
    let mut stamp = table.stamp(&version);
    stamp.retain(|(name, _)| table.book(crate::spec::Bookkeeping::RunId).is_none_or(|column| column.sql() != *name));
    plan.apply.extend(numbering::before_splice(load, same_version.clone()));
    let clause = load.update_when("true", [load.taken(own), stamp].concat());
    plan.apply.extend(load.merge(
        "splice",
        "Move the versions that exist. Each keeps its surrogate key.",
        Vec::new(),
        same_version,
        vec![clause],
    ));
    let key =
        table.new_key(&format!("row_number() OVER (ORDER BY {}, changes.dw_number)", qualified(&table.key, "changes")));
    let values = [load.taken(table.columns()), table.stamp(&Version { key, ..version })].concat();
    let rest = format!("  FROM {} AS changes\n WHERE changes.dw_was_from IS NULL", load.changes());
    plan.apply.push(Action::insert("Insert the new versions.", table.insert(&values, &rest)));
    Ok(())
}
