//! Captured history: several states of one key, each of which may become a version.

use itertools::Itertools;

use super::repointed;
use crate::model::batch::instant;
use crate::model::layout::Role;
use crate::model::shape::Column;
use crate::plan::action::Action;
use crate::plan::columns::{choice, differ_from_before, equal, named, names, on, qualified};
use crate::plan::fill;
use crate::plan::incoming::Incoming;
use crate::plan::incoming::validate::is_undatable;
use crate::plan::load::Load;
use crate::plan::target::{Field, Table};
use crate::spec::Bookkeeping::{Deleted, Inferred, Key, RunId, ValidFrom, Version};
use crate::spec::OnDelete;
use crate::sql::{Predicate, all, any, lines, render, wrapped};

/// Where the state that is true now, and the key's last version in the target, stand among the captured ones.
const NOW: i64 = i64::MAX;
const BEFORE: i64 = -1;

/// What each row carries from the key's last version, through every CTE.
const CARRIED: &str = "dw_place, dw_gone, dw_placeholder, dw_seen_at, dw_last_version, dw_last_key, dw_was_from";

/// `working` names the columns of `changes` that the comparison fills too.
pub fn replay(load: &Load, incoming: &Incoming, working: &[&str]) -> Action {
    let table = load.table;
    let mut ctes =
        vec![moments(load, incoming), states(load, incoming), settled(load), turns(load, "settled", "turns")];
    let mut last = "turns";
    // A date that gives way to the time of capture may overtake later ones, which must then give way too.
    for name in ["advanced", "advanced_again"].into_iter().filter(|_| table.effective.is_some()) {
        ctes.push(advanced(table, std::mem::replace(&mut last, name), name));
    }
    ctes.push(dated(table, std::mem::replace(&mut last, "dated")));
    if table.is_dated_by_day() {
        ctes.extend([daily(table), turns(load, "daily", "daily_turns")]);
        last = "daily_turns";
    }
    let no_version = if table.spec.on_delete == OnDelete::Mark { "'completed'" } else { "'completed', 'deleted'" };
    let is_same_day = all![table.is_dated_by_day(), "(dw_was_from = dw_changed_at) IS TRUE"];
    let sql = render!(
        "
        INSERT INTO {changes}
               ({columns},
                dw_ends_at, dw_turn, dw_step)
        {ctes}
        SELECT {columns},
               lead(dw_changed_at) OVER history,
               count(*) FILTER (WHERE dw_change <> 'completed') OVER history,
               count(*) FILTER (WHERE {starts_version}) OVER history
          FROM {last}
         WHERE dw_place <> {BEFORE}
        {history}",
        changes = load.changes(),
        columns = wrapped(table.columns().map(Column::sql).chain(working.iter().map(|name| (*name).to_owned()))),
        ctes = format!("WITH {}", ctes.join(", ")),
        starts_version = all![format!("dw_change NOT IN ({no_version})"), !is_same_day],
        last,
        BEFORE,
        history = history(table),
    );
    Action::new("replay_history", "Turn each captured state that differs from the one before into a change.", sql)
}

fn history(table: &Table) -> String {
    format!("WINDOW history AS (PARTITION BY {} ORDER BY dw_place)", names(&table.key))
}

fn list(table: &Table, value: impl Fn(&Field) -> String) -> String {
    wrapped(table.fields.iter().map(|field| named(value(field), &field.column.sql())))
}

/// Each key with a past, at each point where it may have changed.
fn moments(load: &Load, incoming: &Incoming) -> String {
    let (table, batch, key) = (load.table, load.run.batch, names(&load.table.key));
    let truncations = batch.truncations.iter().map(|(place, at)| format!("({place}, {})", instant(*at)));
    let live = table.is_live("target").clause();
    let emptied = render!(" UNION\nSELECT {key} FROM {table} AS target\n {live}", key, table = table.sql, live);
    let last_changes = incoming.read_keys.as_ref().map(|read_keys| {
        format!(" UNION ALL\nSELECT {key}, {NOW}, dw_seen_at, 0 FROM {read_keys} JOIN replayed USING ({key})")
    });
    render!(
        "
        replayed AS (
            SELECT DISTINCT {key} FROM {history}
            {emptied}
        ), moments AS (
            SELECT {key}, dw_place, coalesce(max(dw_seen_at), {read_at}) AS dw_seen_at, sum(dw_sign) AS dw_sign
              FROM (SELECT {key}, dw_sequence AS dw_place, dw_seen_at, {sign} FROM {history}
                    {last_changes}
                     UNION ALL
                    SELECT {key}, dw_place, dw_seen_at, 0
                      FROM replayed,
                           (VALUES {everyone}) AS for_every_key (dw_place, dw_seen_at)) AS each_mention
             GROUP BY {key}, dw_place
        )",
        key,
        history = incoming.history.as_deref().expect("captured states come with their keys"),
        emptied = if batch.truncations.is_empty() { "" } else { &emptied },
        read_at = load.run.read_at(),
        sign = if batch.signed { "dw_sign" } else { "0 AS dw_sign" },
        last_changes = last_changes.unwrap_or_default(),
        everyone = lines(truncations.chain([format!("({NOW}, NULL::timestamptz)")])),
    )
}

/// What each key was at those points, after what the target last knew of it.
fn states(load: &Load, incoming: &Incoming) -> String {
    let table = load.table;
    let is_gone = Predicate::from(format!("{} IS NULL", table.key[0].of("state")));
    let same_moment = |alias: &str| {
        all![equal(&table.key, alias, "moments"), format!("coalesce({alias}.dw_sequence, {NOW}) = moments.dw_place")]
    };
    // Citus allows no correlated subquery here.
    let rejected = incoming.rejected.as_ref().map(|rows| {
        render!("LEFT JOIN (SELECT DISTINCT * FROM {rows}) AS rejected\n {on}", rows, on = on(same_moment("rejected")))
    });
    let is_rejected = any![rejected.as_ref().map(|_| format!("{} IS NOT NULL", table.key[0].of("rejected")))];
    let seen_at = table.dated("moments.dw_seen_at");
    let date = table.effective.as_ref().map_or(seen_at.clone(), |column| {
        choice([(is_undatable(table, &column.of("state")), seen_at.clone())], &incoming.date_of(load, "state"))
    });
    // Between two commits, two rows may have yielded one key. Either of them then stands for it.
    let states = match load.run.batch.signed {
        true => format!(
            "(SELECT DISTINCT ON ({}, dw_sequence) * FROM {})",
            table.key.iter().map(Column::sql).join(", "),
            incoming.states
        ),
        false => incoming.states.clone(),
    };
    let has_ended = !table.is_current("target");
    let was_gone = any![&has_ended, table.flagged(Deleted, "target"), table.flagged(Inferred, "target")];
    // Dates are made to rise from here, and a key may return at the very instant that it ended.
    let before_end =
        table.tick().map_or_else(|| table.end_of("target"), |tick| format!("{} - {tick}", table.end_of("target")));
    let start = table.book(ValidFrom).map(|start| start.of("target"));
    let number = |book| {
        table.book(book).filter(|column| column.ty.is_number()).map_or("NULL".to_owned(), |column| column.of("target"))
    };
    render!(
        "
        states AS (
            SELECT {values},
                   moments.dw_place, {is_gone} AS dw_gone, false AS dw_placeholder,
                   {date} AS dw_changed_at,
                   {seen_at} AS dw_seen_at, moments.dw_sign, {is_ignored} AS dw_removed,
                   NULL::bigint AS dw_last_version, NULL::bigint AS dw_last_key, NULL::{date_type} AS dw_was_from,
                   NULL::bigint AS dw_read_in
              FROM moments
              LEFT JOIN {states} AS state
               {on}
              {rejected}
             UNION ALL
            (SELECT DISTINCT ON ({key}) {last_values},
                    {BEFORE}, {was_gone}, {placeholder},
                    {last_date},
                    NULL, {holders}, false,
                    {version}, {surrogate}, {start}, {run_id}
               FROM {table} AS target
               JOIN replayed ON {same_key}
              ORDER BY {key}, {order} DESC)
        )",
        values = wrapped(table.fields.iter().map(|field| field.column.of(if field.role == Role::Key {
            "moments"
        } else {
            "state"
        }))),
        is_ignored = all![&is_gone, any![table.spec.on_delete == OnDelete::Ignore, is_rejected]].operand(),
        is_gone,
        date,
        seen_at,
        date_type = table.date_type(),
        states,
        on = on(same_moment("state")),
        rejected = rejected.unwrap_or_default(),
        key = qualified(&table.key, "target"),
        last_values = qualified(table.columns(), "target"),
        BEFORE,
        holders = choice([(was_gone.clone(), "0".to_owned())], "1"),
        was_gone,
        placeholder = table.flagged(Inferred, "target"),
        last_date = start.as_ref().map_or_else(|| "NULL".to_owned(), |start| choice([(has_ended, before_end)], start)),
        version = number(Version),
        surrogate = number(Key),
        start = start.as_ref().map_or_else(
            || "NULL".to_owned(),
            |start| choice([(table.flagged(Inferred, "target"), "NULL".to_owned())], start)
        ),
        run_id = number(RunId),
        table = table.sql,
        same_key = table.has_key_of("replayed"),
        order = table.version_order("target"),
    )
}

/// The states that count, with the values that their versions would end up holding.
fn settled(load: &Load) -> String {
    let table = load.table;
    let first = |name: &str, window: &str| format!("first_value({name}) OVER {window}");
    let value = |field: &Field| {
        let (own, lacks) = (field.column.sql(), fill::lacks(field, "unfilled"));
        match field.role {
            Role::Overwritten => first(&own, "newest"),
            Role::Fixed => {
                let was_away = fill::was_away(field, &first(&own, "oldest"), Some(&first("dw_read_in", "oldest")));
                let is_unfilled = any![lacks, all![first("dw_gone", "oldest"), was_away]];
                choice([(is_unfilled, first(&own, "first_read"))], &first(&own, "oldest"))
            }
            _ => choice([(lacks, first(&own, "newest"))], &own),
        }
    };
    // Netting: a key that one row gives up is not gone while another still yields it.
    let netted =
        "(SELECT *, sum(dw_sign) OVER (PARTITION BY {key} ORDER BY dw_place) AS dw_number FROM states) AS states";
    let is_still_yielded = all![load.run.batch.signed, "dw_gone", "dw_sign < 0", "dw_number > 0"];
    render!(
        "
        settled AS (
            SELECT {values},
                   dw_place, dw_gone, dw_placeholder, dw_changed_at, dw_seen_at,
                   first_value(dw_last_version) OVER history AS dw_last_version,
                   first_value(dw_last_key) OVER history AS dw_last_key,
                   first_value(dw_was_from) OVER history AS dw_was_from
              FROM {states}
              {unfilled}
             {filter}
            {history},
                   oldest AS (PARTITION BY {key} ORDER BY dw_placeholder OR dw_gone AND dw_place <> {BEFORE}, dw_place),
                   first_read AS (PARTITION BY {key} ORDER BY dw_gone OR dw_place = {BEFORE}, dw_place),
                   newest AS (PARTITION BY {key} ORDER BY dw_gone, dw_place DESC)
        )",
        values = list(table, value),
        states = if load.run.batch.signed { render!(netted, key = names(&table.key)) } else { "states".to_owned() },
        unfilled = fill::join(load, &format!("USING ({})", names(&table.key))),
        filter = (!any!["dw_removed", is_still_yielded]).clause(),
        history = history(table),
        key = names(&table.key),
        BEFORE,
    )
}

/// Those of the states in `input` that differ from the one before, labelled.
fn turns(load: &Load, input: &str, name: &str) -> String {
    let table = load.table;
    let last_values = |field: &Field| match field.role {
        Role::Tracked | Role::Carried => {
            choice([("dw_gone".into(), format!("lag({}) OVER history", field.column.sql()))], &field.column.sql())
        }
        _ => field.column.sql(),
    };
    let differs = Predicate::any(table.tracked().map(|field| {
        let is_caused = repointed::causes(load, field).map(|causes| differ_from_before(causes, "history"));
        all![differ_from_before([&field.column], "history"), is_caused]
    }));
    let is_turn = any![
        format!("dw_place = {BEFORE}"),
        "dw_gone <> lag(dw_gone, 1, true) OVER history",
        all!["NOT dw_gone", differs]
    ];
    render!(
        "
        {name} AS (
            SELECT {last_values},
                   {CARRIED},
                   CASE WHEN dw_gone THEN 'deleted'
                        WHEN lag(dw_placeholder) OVER history THEN 'completed'
                        WHEN lag(dw_gone) OVER history THEN 'returning'
                        WHEN row_number() OVER history = 1 THEN 'new'
                        ELSE 'changed' END AS dw_change,
                   CASE WHEN NOT dw_placeholder THEN dw_changed_at END AS dw_changed_at
              FROM (SELECT *,
                           {is_turn} AS dw_is_turn
                      FROM {input}
                    {history}) AS compared
             WHERE dw_is_turn
            {history}
        )",
        name,
        last_values = list(table, last_values),
        CARRIED,
        is_turn,
        input,
        history = history(table),
    )
}

/// A CTE that gives the turns of `input` another date.
fn redated(table: &Table, input: &str, name: &str, date: String) -> String {
    render!(
        "
        {name} AS (
            SELECT {columns},
                   {CARRIED}, dw_change,
                   {date} AS dw_changed_at
              FROM {input}
            {history},
                   earlier AS (history ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
        )",
        name,
        columns = names(table.columns()),
        CARRIED,
        date,
        input,
        history = history(table),
    )
}

/// A change whose `effective` has not advanced is dated when it was captured.
fn advanced(table: &Table, input: &str, name: &str) -> String {
    let latest = "max(dw_changed_at) OVER earlier";
    let is_later = table.effective.as_ref().map(|column| format!("{0} > lag({0}) OVER history", column.sql()));
    let is_later_that_day =
        all![table.is_dated_by_day(), format!("dw_changed_at = {latest}"), any![is_later, "dw_change = 'returning'"]];
    let has_advanced = any![format!("(dw_changed_at <= {latest}) IS NOT TRUE"), is_later_that_day];
    redated(table, input, name, choice([(has_advanced, "dw_changed_at".to_owned())], "dw_seen_at"))
}

/// Makes the dates rise, so that no version is empty.
fn dated(table: &Table, input: &str) -> String {
    let Some(tick) = table.tick() else {
        return redated(table, input, "dated", "max(dw_changed_at) OVER history".to_owned());
    };
    let numbered =
        format!("(SELECT *, row_number() OVER history AS dw_number FROM {input}\n {}) AS numbered", history(table));
    let ticks = format!("dw_number::integer * {tick}");
    redated(table, &numbered, "dated", format!("max(dw_changed_at - {ticks}) OVER history + {ticks}"))
}

/// Of one day's states only the last counts.
fn daily(table: &Table) -> String {
    render!(
        "
        daily AS (
            SELECT DISTINCT ON ({day}) *
              FROM dated
             ORDER BY {day}, dw_place DESC
        )",
        day = format!("{}, dw_place = {BEFORE}, dw_changed_at", names(&table.key)),
    )
}
