//! The routes `Compare` and `Replay`: the differences go to a small table, which all else reads.

use super::differences::Differences;
use super::moved::{self, Moves};
use super::previous::Unsettled;
use super::{census, replay, repointed};
use crate::error::{Code, Error, Result};
use crate::model::shape::Column;
use crate::model::task::Mode;
use crate::plan::action::{Action, Effect, SHOWN_KEYS};
use crate::plan::change_set::{Census, ChangeSet};
use crate::plan::columns::{differ, names, quoted};
use crate::plan::fill;
use crate::plan::follow::keys;
use crate::plan::follow::repoint::Repointing;
use crate::plan::incoming::Incoming;
use crate::plan::load::Load;
use crate::plan::output::Lineage;
use crate::plan::phases::Plan;
use crate::plan::route::Route;
use crate::plan::strategy::{in_place, scd2};
use crate::plan::target::Field;
use crate::plan::undo::{self, OLD_ROW};
use crate::spec::Bookkeeping::Inferred;
use crate::spec::Strategy;
use crate::sql::{all, render};
use itertools::Itertools;

pub fn changes(plan: &mut Plan, load: &Load, incoming: &Incoming) -> Result<ChangeSet> {
    let (table, replays) = (load.table, load.route == Route::Replay);
    let (mut edits, addition) = match table.is_versioned() {
        true => (scd2::edits(load), scd2::addition(load)),
        false => (in_place::edits(load), in_place::addition(load)),
    };
    let repointing = Repointing::new(load, incoming, &mut plan.compare);
    let moves = repointing.as_ref().and_then(|repointing| Moves::find(load, incoming, repointing, &mut plan.compare));
    let (repoints, repointing) = (repointing.is_some(), repointing.filter(|_| moves.is_none()));
    edits.splice(0..0, repointing.as_ref().and_then(|repointing| repointed::edit(load, repointing)));
    edits.splice(0..0, moves.as_ref().and_then(Moves::edit));
    let others = moves.as_ref().map(Moves::others);
    let compared = &Load { table: others.as_ref().unwrap_or(table), ..*load };
    let unsettled = Unsettled::find(plan, load, incoming);
    let differences = Differences { load: compared, incoming, unsettled, noted_image: undo::noted_image(load, &edits) };
    fill::track_keys(plan, load, incoming);

    let working = differences.working_columns();
    let mut columns = table.columns().map(Column::definition).collect_vec();
    columns.extend(working.iter().map(|(name, ty)| format!("{name} {ty}")));
    columns.extend(differences.noted_image.iter().map(|_| format!("{OLD_ROW} text")));
    columns.extend(repointing.as_ref().and_then(|_| repointed::working_column(table)));
    let mut analyzed = vec![names(&table.key), "dw_change".to_owned()];
    if replays {
        let ends_at = format!("dw_ends_at {}", table.date_type());
        columns.extend([ends_at, "dw_turn bigint DEFAULT 1".into(), "dw_step bigint DEFAULT 1".into()]);
        analyzed.extend(
            ["dw_turn", "dw_ends_at"]
                .into_iter()
                .chain(differences.noted_image.as_ref().map(|_| OLD_ROW))
                .map(str::to_owned),
        );
    }
    plan.compare.extend(load.workspace.create("changes", "Holds only the differences.", columns));
    let working = working.into_iter().map(|(name, _)| name).collect_vec();
    // The replay meets only a key's last version, so it would miss a second current one.
    let image = differences.noted_image.as_deref().filter(|_| load.design.current_row_is_proven());
    plan.compare.extend(replays.then(|| replay::replay(load, incoming, &working, image)));
    plan.compare.push(differences.find_changes());
    plan.compare.extend(differences.find_deleted()?);
    plan.compare.extend(load.workspace.analyze_only(&load.changes(), &analyzed.join(", ")));
    plan.compare.extend(differences.find_returning());
    let is_proven = load.design.current_row_is_proven() && load.design.key_is_proven();
    plan.compare.extend((!is_proven).then(|| check_current_rows(load)));
    plan.compare.extend(differences.find_unaligned());
    plan.compare.extend(scd2::check_key_step(load));
    if let Some(repointing) = &repointing {
        repointed::find(load, incoming, repointing, &mut plan.compare);
    }
    plan.compare.extend(moves.iter().flat_map(Moves::note));
    plan.compare.extend(moved::forget_held(load));
    plan.compare.extend(moved::check_doubled(compared, incoming, &keys::unfollowed(load)?));
    plan.compare.extend(count_outdated(load, incoming));
    let (census, touched) = (count(load, incoming, repoints), vec![census::is_changing(load)]);
    let additions = moves.iter().map(Moves::addition).chain([addition]).collect();
    Ok(ChangeSet { census: Some(census), edits, additions, touched: Some(touched) })
}

fn check_current_rows(load: &Load) -> Action {
    let table = load.table;
    let sql = render!(
        "SELECT {shown}\n  FROM {changes}\n GROUP BY {key}{turn}\nHAVING count(*) > 1\n LIMIT {SHOWN_KEYS}",
        shown = quoted(&table.key_names()),
        changes = load.changes(),
        key = table.grouping_key(),
        turn = if load.route == Route::Replay { ", dw_turn" } else { "" },
        SHOWN_KEYS,
    );
    let error = Error::new(Code::DuplicateKey, format!("{} holds several current rows of one key", table.name))
        .hint("End or delete all but one of them. `siltline verify` lists such faults.");
    Action::refuse("check_current_rows", "Stop if the target has two current rows of a changing key.", sql, error)
}

/// No load corrects an appended row, so a difference from its source is no drift.
fn count_outdated(load: &Load, incoming: &Incoming) -> Option<Action> {
    let table = load.table;
    let is_looked_up = |column: &&Column| matches!(load.design.output(column).lineage, Lineage::Step(at, _) if load.design.context.dimensions.contains_key(&at));
    let differs = differ(table.attributes().into_iter().filter(|column| !is_looked_up(column)), "incoming", "target");
    let sql = render!(
        "SELECT count(*), min({shown})\n  FROM {incoming} AS incoming\n  JOIN {table} AS target USING ({key})\n {filter}",
        shown = quoted(&table.key_names()),
        incoming = incoming.now,
        table = table.sql,
        key = names(&table.key),
        filter = differs.clause(),
    );
    let fault = "of the target and the source now differ, which `append` leaves as it is".to_owned();
    (table.spec.strategy == Strategy::Append && load.run.request.mode == Mode::Verify).then(|| {
        Action::new("count_outdated", "Count the appended rows that differ from the source.", sql)
            .with(Effect::Warn { noun: "row", fault })
    })
}

/// A replay's `keys` for the census. Short cut: most keys have one change, and need no grouping.
fn replayed_keys(load: &Load, repoints: bool) -> String {
    let table = load.table;
    // Each of these gives a key a change beside its turns.
    let has_extras = repoints || table.book(Inferred).is_some() || table.fields.iter().any(Field::is_newly_overwritten);
    let is_single = all![
        load.design.short_cuts.pay_for(load.design.target_rows) && !has_extras,
        "dw_turn = 1 AND dw_ends_at IS NULL AND dw_change = 'changed'"
    ];
    let singles = render!(
        " UNION ALL\nSELECT false, false, false, true, true\n  FROM {changes}\n {filter}",
        changes = load.changes(),
        filter = is_single.clause(),
    );
    render!(
        "
        SELECT bool_or(dw_change IN ('new', 'returning')) AS arrives, bool_or(dw_change = 'deleted') AS leaves,
               bool_and(dw_change = 'missing') AS is_missing,
               bool_or(dw_turn = 1 AND dw_change IN ('changed', 'deleted')) AS was_live,
               bool_or(dw_ends_at IS NULL AND dw_change NOT IN ('deleted', 'missing', 'aligned', 'realigned')) AS is_read
          FROM {changes}
         {others}
         GROUP BY {key}
        {singles}",
        changes = load.changes(),
        singles = if is_single.can_hold() { &singles } else { "" },
        others = (!is_single).clause(),
        key = table.grouping_key(),
    )
}

fn count(load: &Load, incoming: &Incoming, repoints: bool) -> Census {
    let template = match repoints {
        true => {
            "
            SELECT bool_or(dw_change IN ('new', 'returning')) AS arrives, bool_or(dw_change = 'deleted') AS leaves,
                   bool_and(dw_change = 'missing') AS is_missing, true AS was_live,
                   bool_or(dw_change NOT IN ('deleted', 'missing', 'aligned', 'realigned')) AS is_read
              FROM {changes}
             WHERE dw_change <> 'vacated'
             GROUP BY {key}"
        }
        false => {
            "
            SELECT dw_change IN ('new', 'returning') AS arrives, dw_change = 'deleted' AS leaves,
                   dw_change = 'missing' AS is_missing, true AS was_live,
                   dw_change NOT IN ('deleted', 'missing', 'aligned') AS is_read
              FROM {changes}"
        }
    };
    let keys = match load.route {
        Route::Replay => replayed_keys(load, repoints),
        _ => render!(template, changes = load.changes(), key = load.table.grouping_key()),
    };
    census::of_keys(load, &keys, &format!("SELECT count(*) FROM {}", incoming.now), load.table.is_current("target"))
}
