//! From the events that were read to the versions that change.

use super::relations::Events;
use super::{adopt, dropped, news, redate, store, timeline, unread};
use crate::error::Result;
use crate::model::recipe::Recipe;
use crate::model::shape::Column;
use crate::model::store::Store;
use crate::plan::action::Action;
use crate::plan::change_set::{Census, ChangeSet, Clause, Edit};
use crate::plan::columns::{names, qualified, taken};
use crate::plan::incoming::Incoming;
use crate::plan::load::Load;
use crate::plan::phases::Plan;
use crate::plan::routes::census;
use crate::plan::target::{Field, Version, indexes};
use crate::spec::Bookkeeping::{self, Deleted, ValidFrom, ValidTo};
use crate::sql::{Predicate, all, any, render, wrapped};

pub fn changes(plan: &mut Plan, load: &Load, incoming: &Incoming) -> Result<ChangeSet> {
    let (table, news) = (load.table, load.workspace.name("news"));
    plan.compare.extend(load.workspace.create(
        "news",
        "Holds the events that were not known.",
        store::definitions(table),
    ));
    let stored = store::standing(load.design, &news, load.run.request.writes());
    let redating = redate::wanted(load);
    let moves = match &redating {
        Some(redating) => Some(redate::find_moves(load, incoming, redating, &stored, &mut plan.compare)?),
        None if adopt::may_be_due(load) => adopt::find_moves(load, incoming, &stored, &mut plan.compare),
        None => None,
    };
    let dropped = dropped::find(load, incoming, &mut plan.compare)?;
    let read_and = |rows: &str| {
        format!("(SELECT {0} FROM {1} UNION SELECT {0} FROM {rows} AS known)", names(&table.key), incoming.now)
    };
    let touched = match () {
        () if !load.run.batch.complete => news.clone(),
        () if redating.is_some() || table.fields.iter().any(Field::is_unfilled) => read_and(&format!(
            "(SELECT {0} FROM {stored} AS known UNION ALL SELECT {0} FROM {news})",
            names(&table.key)
        )),
        () if moves.is_some() || dropped.is_some() => read_and(&news),
        () => incoming.now.clone(),
    };
    let mut events = Events { load, incoming, remembered: stored.clone(), news, touched, moves, dropped };
    if events.moves.is_some() {
        let stays = !events.has_moved("known", "known.dw_changed_at");
        events.remembered = render!("(SELECT * FROM {stored} AS known\n  {filter})", stored, filter = stays.clause());
    }

    plan.compare.extend(dropped::check_edit(&events));
    plan.compare.extend([news::check_instants(&events), news::find_news(&events)]);
    plan.compare.extend(unread::carry(&events));
    plan.compare.extend(load.workspace.analyze(&events.news));
    plan.compare.extend(dropped::withdraw(&events));
    plan.compare.push(adopt::adopt_versions(&events));
    let date = table.date_type();
    let working = [
        format!("dw_changed_at {date}"),
        "dw_gone boolean".to_owned(),
        "dw_change text".to_owned(),
        format!("dw_was_from {date}"),
        format!("dw_ends_at {date}"),
        "dw_number bigint".to_owned(),
    ];
    let columns = table.columns().map(Column::definition).chain(working);
    plan.compare.extend(load.workspace.create("changes", "Holds the versions that differ.", columns));
    plan.compare.push(timeline::find_changes(&events));
    plan.compare.extend(load.workspace.analyze(&load.changes()));
    if load.run.request.writes() {
        plan.write.extend(store::remember(&events));
    }
    Ok(splice(&events))
}

pub fn complete_recipe(load: &Load, recipe: &mut Recipe) {
    recipe.events = Some(Store::Events.table(load.table.id));
    recipe.redated = redate::wanted(load).is_some() || adopt::may_be_due(load);
}

fn splice(events: &Events) -> ChangeSet {
    let (load, table) = (events.load, &events.load.design.fit.table);
    let same_version = || Predicate::from(format!("{} = changes.dw_was_from", table.book_of(ValidFrom, "target")));
    let key =
        table.new_key(&format!("row_number() OVER (ORDER BY {}, changes.dw_number)", qualified(&table.key, "changes")));
    let version = Version {
        to: Some("changes.dw_ends_at".to_owned()),
        number: "changes.dw_number".to_owned(),
        deleted: "changes.dw_gone".into(),
        ..Version::first(key, "changes.dw_changed_at".to_owned(), load.run.id)
    };
    let dates = table.book(ValidFrom).zip(table.book(ValidTo)).filter(|_| events.moves.is_some());
    let aside = indexes::step_aside(&table.shape, table.book(Bookkeeping::Version), dates);
    let place = [table.set(ValidFrom, &version.from), table.set(Bookkeeping::Version, &version.number)];
    let spliced =
        [taken(table.attributes(), "changes"), place.into_iter().flatten().collect(), table.state(&version)].concat();
    let is_withdrawn = all![events.dropped.is_some(), "changes.dw_gone IS NULL"];
    let is_removed = any![all![table.book(Deleted).is_none(), "changes.dw_gone"], is_withdrawn];
    let always = |set| [Clause::update(Predicate::TRUE, set)];
    let edits = [
        Edit::new(
            ("delete", "Remove a version whose event now ends its key instead."),
            is_removed,
            same_version(),
            [Clause::delete()],
        ),
        Edit::new(
            ("step_aside", "Free the numbers and ends that change, for the sake of a unique index."),
            Predicate::TRUE,
            same_version(),
            always(aside),
        ),
        Edit::new(
            ("splice", "Move the versions that exist. Each keeps its surrogate key."),
            Predicate::TRUE,
            same_version(),
            always(spliced),
        ),
    ];
    let insert = table.insert_from((&load.changes(), "changes"), "changes.dw_was_from IS NULL".into(), &version);
    let insert = format!("{insert}\n ORDER BY {}, changes.dw_number", qualified(&table.key, "changes"));
    ChangeSet {
        census: Some(count(events, same_version())),
        edits: edits.into_iter().flatten().collect(),
        additions: vec![Action::insert("Insert the new versions.", insert)],
        touched: Some(vec![census::is_changing(load)]),
    }
}

fn count(events: &Events, same_version: Predicate) -> Census {
    let (load, key) = (events.load, &events.load.table.key);
    let keys = render!(
        "
        SELECT dw_change IN ('new', 'returning') AS arrives, dw_change = 'deleted' AS leaves,
               false AS is_missing, true AS was_live, false AS is_read
          FROM {changes}
         GROUP BY {key}, dw_change",
        key = names(key),
        changes = load.changes(),
    );
    let unchanged = render!(
        "SELECT count(*) FROM (SELECT {key} FROM {incoming} EXCEPT SELECT {key} FROM {changes}) AS unchanged",
        key = wrapped(key.iter().map(Column::sql)),
        incoming = events.incoming.now,
        changes = load.changes(),
    );
    census::of_keys(load, &keys, &unchanged, same_version)
}
