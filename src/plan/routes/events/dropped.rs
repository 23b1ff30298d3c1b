//! Events that were read, and that the steps now drop. Unlike one that has left the source, such an event is withdrawn.

use itertools::Itertools;

use super::edit::JobEdit;
use super::relations::{Events, distinguishing};
use crate::error::{Error, Result};
use crate::model::batch::Marks;
use crate::model::shape::Column;
use crate::plan::action::{Action, SHOWN_KEYS};
use crate::plan::columns::{equal, named, names, on, qualified, quoted};
use crate::plan::incoming::Incoming;
use crate::plan::load::Load;
use crate::plan::transform::{self, Chain, Purpose};
use crate::plan::workspace::Workspace;
use crate::spec::Step;
use crate::sql::fragment::names_in;
use crate::sql::{all, ident, render, wrapped};

const CLOCKS: [&str; 8] = [
    "now",
    "age",
    "current_date",
    "current_timestamp",
    "localtimestamp",
    "clock_timestamp",
    "statement_timestamp",
    "transaction_timestamp",
];

/// Events always pass through the steps, which run on the coordinator.
fn stage() -> String {
    Workspace::Session.name("stage")
}

fn identity<'a>(load: &Load<'a>) -> Vec<&'a Column> {
    load.table.key.iter().chain(&load.table.effective).unique_by(|column| &column.name).collect()
}

/// How many steps it takes to tell which event a row is, if a row that is dropped is sure to be no event.
fn steps_to_identify(load: &Load) -> Option<usize> {
    let (steps, effective) = (&load.design.job.transform, load.table.field(load.table.effective.as_ref()?));
    let needed = identity(load).into_iter().map(|column| load.design.output(column).steps_needed()).max()?;
    // A later step may fail on the rows that an earlier one was written to keep from it.
    let sees_every_row =
        |step: &Step| !(step.drops_rows() || step.looks_across_rows() || matches!(step, Step::Lookup(_)));
    // A row that is dropped for its age, or for a newer one, was true in its time.
    let reads_clock = |sql: &str| names_in(sql).any(|name| CLOCKS.contains(&name.to_lowercase().as_str()));
    let is_dated = |by: &Vec<String>| by.iter().any(|name| name.eq_ignore_ascii_case(&effective.given.name));
    let judges_event_alone = |step: &Step| match step {
        Step::Filter(condition) => !reads_clock(condition),
        Step::Sql(sql) => sql.is_per_row() && !reads_clock(sql.query()),
        Step::RunningTotal(_) => true,
        _ => step.groupings().iter().all(is_dated),
    };
    let is_fed_by_clock = |(at, step): (usize, &Step)| {
        let Step::Filter(condition) = step else { return false };
        let feeds = names_in(condition).flat_map(|name| crate::spec::formula(&steps[..at], &name)).collect_vec();
        feeds.iter().any(|step| matches!(step, Step::Derive(columns) if columns.values().any(|sql| reads_clock(sql))))
    };
    let is_sure = steps.iter().all(judges_event_alone) && !steps.iter().enumerate().any(is_fed_by_clock);
    (is_sure && steps[..needed].iter().all(sees_every_row)).then_some(needed)
}

/// Makes `Events::dropped`. A rejected row is not among them: it is set aside until it is mended.
pub fn find(load: &Load, incoming: &Incoming, actions: &mut Vec<Action>) -> Result<Option<String>> {
    let (design, job) = (load.design, &load.design.job);
    let can_drop = design.events.is_some() && job.transform.iter().any(Step::drops_rows);
    let Some(needed) = steps_to_identify(load).filter(|_| can_drop) else { return Ok(None) };
    let chain = transform::steps(Chain::new(job, &design.context, Purpose::Keys, &stage(), Marks::default()), needed)?;
    let value = |column: &Column| {
        let own = chain.columns.iter().find(|own| own.lineage == design.output(column).lineage);
        named(load.table.field(column).try_cast(&ident(&own.expect("the steps have made it").name)), &column.sql())
    };
    let values = wrapped(identity(load).into_iter().map(value));
    // A step that looks across rows does not pass the rejected ones on.
    let is_hidden = all![job.transform.iter().any(Step::looks_across_rows), incoming.has_rejected(load, "dropped")];
    let query = render!(
        "
        SELECT DISTINCT {columns}, {date} AS dw_changed_at
          FROM (({staged})
                EXCEPT
                SELECT {identity} FROM ({shaped}) AS shaped) AS dropped
         {filter}",
        columns = names(&distinguishing(load.table)),
        date = incoming.date_of(load, "dropped"),
        staged = chain.query_of(&render!("SELECT {values} FROM {rows}", values, rows = chain.rows())),
        identity = names(identity(load)),
        shaped = incoming.shaped,
        filter = (!is_hidden).clause(),
    );
    Ok(Some(load.workspace.settle("read_keys", "The events that were read, and that a step drops.", &query, actions)))
}

/// `dw_gone` is NULL in the news of a withdrawal.
pub fn withdraw(events: &Events) -> Option<Action> {
    events.dropped.as_ref()?;
    let (table, (dropped, is_dropped)) = (events.load.table, events.join_dropped());
    let sql = render!(
        "
        INSERT INTO {news}
        SELECT {columns},
               known.dw_changed_at, NULL::boolean, known.dw_read_in
          FROM {placed} AS known
          {dropped}
          LEFT JOIN {news} AS news
           {on}
         {filter}",
        news = events.news,
        columns = qualified(table.columns(), "known"),
        placed = events.placed(),
        dropped,
        on = on(all![equal(&table.key, "news", "known"), "news.dw_changed_at = known.dw_changed_at"]),
        filter = all![is_dropped, "news.dw_changed_at IS NULL"].clause(),
    );
    Some(Action::new("withdraw_events", "Withdraw the remembered events that a step now drops.", sql))
}

/// Where dropped rows cannot be told from events that have left the source, an edit that drops others is refused.
pub fn check_edit(events: &Events) -> Option<Action> {
    let (load, incoming) = (events.load, events.incoming);
    JobEdit::of(load.design).filter(|edit| edit.drops_other_rows() && load.run.batch.complete)?;
    if steps_to_identify(load).is_some() {
        return None;
    }
    let drops_rows = render!(
        "(SELECT count(*) FROM {stage}) > (SELECT count(*) FROM ({shaped}) AS shaped)",
        stage = stage(),
        shaped = incoming.shaped,
    );
    let sql = render!(
        "
        SELECT DISTINCT {shown}
          FROM (SELECT {key}, dw_changed_at FROM {placed} AS known
                EXCEPT
                SELECT {key}, {date} FROM {incoming} AS incoming) AS unread
         WHERE {drops_rows}
         LIMIT {SHOWN_KEYS}",
        shown = quoted(&load.table.key_names()),
        key = names(&load.table.key),
        placed = events.placed(),
        date = incoming.date_of(load, "incoming"),
        incoming = incoming.now,
        drops_rows,
        SHOWN_KEYS,
    );
    let fault =
        format!("the edited steps drop rows, but which events in {} those were cannot be told", load.table.name);
    let error = Error::invalid_job("transform", fault).hint(
        "To withdraw events, drop them with a `filter` that follows the steps which make the key and the date. \
         To keep them, leave their rows out with `source.where`.",
    );
    Some(Action::refuse("check_dropped", "Stop if the edit may drop remembered events unseen.", sql, error))
}
