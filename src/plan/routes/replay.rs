//! Captured history: several states of one key, each of which may become a version.

use itertools::Itertools;

use super::repointed;
use crate::model::batch::{HAS_PAST, instant};
use crate::model::layout::Role;
use crate::model::shape::Column;
use crate::plan::action::Action;
use crate::plan::columns::{choice, differ_from_before, equal, named, names, on, qualified};
use crate::plan::fill;
use crate::plan::incoming::Incoming;
use crate::plan::incoming::validate::is_undatable;
use crate::plan::load::Load;
use crate::plan::target::{Field, Table};
use crate::plan::undo::OLD_ROW;
use crate::spec::Bookkeeping::{Deleted, Inferred, Key, RunId, ValidFrom, Version};
use crate::spec::OnDelete;
use crate::sql::{Predicate, all, any, lines, render, wrapped};

/// Where the state that is true now, and the key's last version in the target, stand among the captured ones.
const NOW: i64 = i64::MAX;
const BEFORE: i64 = -1;

/// What each turn carries through every CTE.
const CARRIED: &str =
    "dw_place, dw_gone, dw_placeholder, dw_seen_at, dw_last_version, dw_last_key, dw_was_from, dw_old_row, dw_number";

/// `working` names the columns of `changes` that the comparison fills too. `image` is a `noted_image`.
///
/// Each level of window functions copies every row, so there are as few as the job allows.
pub fn replay(load: &Load, incoming: &Incoming, working: &[&str], image: Option<&str>) -> Action {
    let table = load.table;
    let mut ctes = vec![replayed(load, incoming)];
    ctes.extend(incoming.moments.is_none().then(|| moments(load, incoming)));
    ctes.extend([states(load, incoming, image), settled(load), turns(load, "settled", "turns")]);
    let mut last = "turns";
    // A date that gives way to the time of capture may overtake later ones, which must then give way too.
    for name in ["advanced", "advanced_again"].into_iter().filter(|_| table.effective.is_some()) {
        ctes.push(advanced(table, std::mem::replace(&mut last, name), name));
    }
    if table.is_dated_by_day() {
        let rising = redated(table, last, "rising", "max(dw_changed_at) OVER history".to_owned());
        ctes.extend([rising, daily(table), turns(load, "daily", "daily_turns")]);
        last = "daily_turns";
    }
    ctes.push(dated(table, last));
    let end = table.tick().map_or("dw_next_at".to_owned(), |tick| {
        format!("CASE WHEN dw_next_at IS NOT NULL THEN greatest(dw_next_at, dw_changed_at + {tick}) END")
    });
    let working = working.iter().copied().chain(image.map(|_| OLD_ROW)).map(str::to_owned);
    let sql = render!(
        "
        INSERT INTO {changes}
               ({columns},
                dw_turn, dw_step, dw_ends_at)
        {ctes}
        SELECT {columns},
               dw_turn, dw_step, {end}
          FROM dated
         WHERE dw_place <> {BEFORE}",
        changes = load.changes(),
        columns = wrapped(table.columns().map(Column::sql).chain(working)),
        ctes = format!("WITH {}", ctes.join(", ")),
        end,
        BEFORE,
    );
    Action::new("replay_history", "Turn each captured state that differs from the one before into a change.", sql)
}

fn history(table: &Table) -> String {
    format!("WINDOW history AS (PARTITION BY {} ORDER BY dw_place)", names(&table.key))
}

fn list(table: &Table, value: impl Fn(&Field) -> String) -> String {
    wrapped(table.fields.iter().map(|field| named(value(field), &field.column.sql())))
}

fn mentions(incoming: &Incoming) -> &str {
    incoming.history.as_deref().expect("captured states come with their keys")
}

/// The keys with a past, in the order in which the target's index is best searched.
fn replayed(load: &Load, incoming: &Incoming) -> String {
    let (table, key) = (load.table, names(&load.table.key));
    let live = table.is_live("target").clause();
    let emptied = render!(" UNION\nSELECT {key} FROM {table} AS target\n {live}", key, table = table.sql, live);
    render!(
        "
        replayed AS (
            SELECT DISTINCT {key} FROM {history}
            {emptied}
             ORDER BY {key}
        )",
        key,
        history = mentions(incoming),
        emptied = if load.run.batch.truncations.is_empty() { "" } else { &emptied },
    )
}

/// Each of them, at each point where it may have changed.
fn moments(load: &Load, incoming: &Incoming) -> String {
    let (batch, key) = (load.run.batch, names(&load.table.key));
    let truncations = batch.truncations.iter().map(|(place, at)| format!("({place}, {})", instant(*at)));
    let last_changes = incoming.read_keys.as_ref().map(|read_keys| {
        format!(" UNION ALL\nSELECT {key}, {NOW}, dw_seen_at, 0 FROM {read_keys} JOIN replayed USING ({key})")
    });
    render!(
        "
        moments AS (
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
        history = mentions(incoming),
        read_at = load.run.read_at(),
        sign = if batch.signed { "dw_sign" } else { "0 AS dw_sign" },
        last_changes = last_changes.unwrap_or_default(),
        everyone = lines(truncations.chain([format!("({NOW}, NULL::timestamptz)")])),
    )
}

/// A SELECT of what each key was at its `moments`.
fn at_moments(load: &Load, incoming: &Incoming) -> String {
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
    let value = |field: &Field| field.column.of(if field.role == Role::Key { "moments" } else { "state" });
    render!(
        "
        SELECT {values},
               moments.dw_place, {is_gone} AS dw_gone, false AS dw_placeholder,
               {date} AS dw_changed_at,
               {seen_at} AS dw_seen_at, moments.dw_sign, {is_ignored} AS dw_removed,
               {blanks}
          FROM moments
          LEFT JOIN {states} AS state
           {on}
          {rejected}",
        values = wrapped(table.fields.iter().map(value)),
        is_ignored = all![&is_gone, any![table.spec.on_delete == OnDelete::Ignore, is_rejected]].operand(),
        is_gone,
        date,
        seen_at,
        blanks = blanks(table),
        states,
        on = on(same_moment("state")),
        rejected = rejected.unwrap_or_default(),
    )
}

/// The same, where `rows` are the moments themselves.
fn as_staged(load: &Load, incoming: &Incoming, rows: &str) -> String {
    let (table, seen_at) = (load.table, incoming.seen_at(load, "state"));
    let date = table.effective.as_ref().map_or(seen_at.clone(), |column| {
        let is_undated = any!["state.dw_gone", is_undatable(table, &column.of("state"))];
        choice([(is_undated, seen_at.clone())], &incoming.date_of(load, "state"))
    });
    render!(
        "
        SELECT {values},
               coalesce(state.dw_sequence, {NOW}) AS dw_place, state.dw_gone, false AS dw_placeholder,
               {date} AS dw_changed_at,
               {seen_at} AS dw_seen_at, 0 AS dw_sign, {is_ignored} AS dw_removed,
               {blanks}
          FROM {rows} AS state
         WHERE state.{HAS_PAST}",
        values = qualified(table.columns(), "state"),
        NOW,
        date,
        seen_at,
        is_ignored = all![table.spec.on_delete == OnDelete::Ignore, "state.dw_gone"],
        blanks = blanks(table),
        rows,
        HAS_PAST,
    )
}

/// What only a version in the target has.
fn blanks(table: &Table) -> String {
    format!(
        "NULL::bigint AS dw_last_version, NULL::bigint AS dw_last_key, NULL::{} AS dw_was_from,\n\
         NULL::bigint AS dw_read_in, NULL::text AS dw_old_row",
        table.date_type()
    )
}

/// What each key has been, after what the target last knew of it.
fn states(load: &Load, incoming: &Incoming, image: Option<&str>) -> String {
    let table = load.table;
    let captured = match &incoming.moments {
        Some(rows) => as_staged(load, incoming, rows),
        None => at_moments(load, incoming),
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
            {captured}
             UNION ALL
            (SELECT DISTINCT ON ({key}) {last_values},
                    {BEFORE}, {was_gone}, {placeholder},
                    {last_date},
                    NULL, {holders}, false,
                    {version}, {surrogate}, {start}, {run_id},
                    {image}
               FROM {table} AS target
               JOIN replayed ON {same_key}
              ORDER BY {key}, {order} DESC)
        )",
        captured,
        image = choice(image.map(|image| (table.is_current("target"), image.to_owned())), "NULL"),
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
                   dw_last_version, dw_last_key, dw_was_from, dw_old_row
              FROM {states}
              {unfilled}
             {filter}
            WINDOW oldest AS (PARTITION BY {key} ORDER BY dw_placeholder OR dw_gone AND dw_place <> {BEFORE}, dw_place),
                   first_read AS (PARTITION BY {key} ORDER BY dw_gone OR dw_place = {BEFORE}, dw_place),
                   newest AS (PARTITION BY {key} ORDER BY dw_gone, dw_place DESC)
        )",
        values = list(table, value),
        states = if load.run.batch.signed { render!(netted, key = names(&table.key)) } else { "states".to_owned() },
        unfilled = fill::join(load, &format!("USING ({})", names(&table.key))),
        filter = (!any!["dw_removed", is_still_yielded]).clause(),
        key = names(&table.key),
        BEFORE,
    )
}

/// Those of the states in `input` that differ from the one before, labelled.
fn turns(load: &Load, input: &str, name: &str) -> String {
    let table = load.table;
    let last_values = |field: &Field| match field.role {
        Role::Tracked | Role::Carried if table.spec.on_delete != OnDelete::Ignore => {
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
                   dw_place, dw_gone, dw_placeholder, dw_seen_at,
                   first_value(dw_last_version) OVER history AS dw_last_version,
                   first_value(dw_last_key) OVER history AS dw_last_key,
                   first_value(dw_was_from) OVER history AS dw_was_from,
                   lag(dw_old_row) OVER history AS dw_old_row, row_number() OVER history AS dw_number,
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

/// Numbers each key's turns, and makes their dates rise, so that no version is empty.
fn dated(table: &Table, input: &str) -> String {
    let date = table.tick().map_or("dw_changed_at".to_owned(), |tick| {
        render!("max(dw_changed_at - {ticks}) OVER history\n+ {ticks}", ticks = format!("dw_number::integer * {tick}"))
    });
    let no_version = if table.spec.on_delete == OnDelete::Mark { "'completed'" } else { "'completed', 'deleted'" };
    let is_same_day = all![table.is_dated_by_day(), "(dw_was_from = dw_changed_at) IS TRUE"];
    let is_change = format!("dw_place <> {BEFORE}");
    render!(
        "
        dated AS (
            SELECT {columns},
                   {CARRIED}, dw_change,
                   {date} AS dw_changed_at,
                   lead(dw_changed_at) OVER history AS dw_next_at,
                   count(*) FILTER (WHERE {is_change} AND dw_change <> 'completed') OVER history AS dw_turn,
                   count(*) FILTER (WHERE {starts_version}) OVER history AS dw_step
              FROM {input}
            {history}
        )",
        columns = names(table.columns()),
        CARRIED,
        date,
        starts_version = all![is_change.clone(), format!("dw_change NOT IN ({no_version})"), !is_same_day],
        is_change,
        input,
        history = history(table),
    )
}

/// Of one day's states only the last counts.
fn daily(table: &Table) -> String {
    render!(
        "
        daily AS (
            SELECT DISTINCT ON ({day}) *
              FROM rising
             ORDER BY {day}, dw_place DESC
        )",
        day = format!("{}, dw_place = {BEFORE}, dw_changed_at", names(&table.key)),
    )
}
