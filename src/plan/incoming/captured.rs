//! States that rows have passed through since the last run. No one can mend these, so none may fail the run.

use itertools::Itertools;

use super::{keys, validate};
use crate::error::Result;
use crate::model::batch::{BAD_VALUE, GONE, Marks, ROW_ID, SEEN_AT, SEQUENCE, VERDICT};
use crate::model::shape::Column;
use crate::plan::action::{Action, Effect, SHOWN_KEYS};
use crate::plan::columns::{choice, equal, exists};
use crate::plan::load::Load;
use crate::plan::output::Lineage;
use crate::plan::phases::Plan;
use crate::plan::stage::Stage;
use crate::plan::transform::{self, Chain, Purpose, Settled, Trace};
use crate::plan::workspace::view;
use crate::spec::OnFail;
use crate::sql::{Predicate, all, any, fragment, literal, render};

/// What a load would make of `rows`, were they all true now.
fn trial<'a>(load: &Load<'a>, rows: &str) -> Result<Chain<'a>> {
    let (job, marks) = (&load.design.job, Marks { gone: false, row_id: false, ..load.run.batch.marks });
    let chain = Chain::new(job, &load.design.context, Purpose::Trial(load.run), rows, marks);
    let mut chain = transform::steps(chain, job.transform.len())?;
    transform::judge(&mut chain)?;
    Ok(chain)
}

/// Takes the earlier states on which a step, a check or a cast fails out of the stage, and records them as rejects.
pub(super) fn screen(load: &Load, stage: &Stage, trace: &Trace) -> Result<Vec<Action>> {
    let (design, batch) = (load.design, load.run.batch);
    if !batch.marks.sequence || design.is_straight_copy() {
        return Ok(Vec::new());
    }
    // Before-images go through the steps only where they are netted after them.
    let is_tried = all![format!("{SEQUENCE} IS NOT NULL"), (!batch.signed).then(|| format!("NOT {GONE}"))];
    let suspects = render!(
        "
        SELECT ctid AS dw_row, *
          FROM {stage}
         WHERE {is_tried}
           AND ctid BETWEEN current_setting('siltline.first_row')::tid AND current_setting('siltline.last_row')::tid",
        stage = stage.table,
        is_tried,
    );
    let chain = trial(load, "dw_suspects")?;
    let is_accepted = all![chain.marks().verdict.then(|| format!("{VERDICT} IS NULL"))];
    let casts = load.table.fields.iter().filter(|field| field.given.ty != field.column.ty);
    let fits = choice([(Predicate::any(casts.map(validate::misfit)), "siltline.refuse_row()".to_owned())], "true");
    let warnings = design.job.checks.iter().filter(|check| check.on_fail == OnFail::Warn);
    let tried = [fits].into_iter().chain(warnings.map(|check| fragment::expression(&check.sql))).join(",\n");
    let tried = choice([(is_accepted, render!("ROW({tried})::text", tried))], "NULL");
    let trial = render!(
        "SELECT count((input.*)::text) + count({tried}) AS tried\n  FROM {rows} AS input",
        tried,
        rows = chain.rows()
    );
    let failed = "CREATE TEMPORARY TABLE dw_failed ON COMMIT DROP AS\nSELECT * FROM siltline.failing_rows('dw_suspects', 'dw_trial')";

    let is_state = format!("NOT {GONE}");
    let states = |values: &str| {
        render!(
            "SELECT {values}\n  FROM {stage} AS stage\n  JOIN dw_failed AS failed ON failed.place = stage.ctid\n WHERE {is_state}",
            values,
            stage = stage.table,
            is_state,
        )
    };
    let read = design.read();
    let row = read.iter().map(|column| (column.of("input"), Lineage::Source(column.name.clone()))).collect_vec();
    let values = format!(
        "{}, text {} AS {VERDICT}",
        read.iter().map(|column| column.of("stage")).join(", "),
        literal(BAD_VALUE)
    );
    let reasons =
        format!("count(*), array_to_string((array_agg(DISTINCT left(failed.reason, 200)))[:{SHOWN_KEYS}], '; ')");
    let warning = Effect::Warn { noun: "captured state", fault: "failed the job's SQL, and were rejected".to_owned() };

    // Without its before-image too, the change that led to such a state would pass for a delete.
    let unit: Vec<Column> = read.iter().filter(|column| load.unit.by.contains(&column.name)).cloned().collect();
    let same_row = if batch.marks.row_id {
        format!("stage.{ROW_ID} = image.{ROW_ID}").into()
    } else {
        equal(&unit, "stage", "image")
    };
    let same_change = all![format!("stage.{SEQUENCE} = image.{SEQUENCE}"), same_row];
    let precedes = all![
        batch.signed,
        format!("image.{GONE}"),
        exists(&render!("({all})", all = states("stage.*")), "stage", same_change)
    ];
    let delete = render!(
        "DELETE FROM {stage} AS image\n {filter}",
        stage = stage.table,
        filter = any!["image.ctid IN (SELECT place FROM dw_failed)", precedes].clause(),
    );
    Ok(vec![
        view("suspects", "A range of the earlier states.", &suspects),
        view("trial", "Fails if the job's SQL fails on one of those.", &chain.query_of(&trial)),
        Action::new("find_failing_states", "Halve the range until such states stand alone.", failed.to_owned())
            .with(Effect::Settle),
        trace.record(load.run.id, &render!("({states})", states = states(&values)), &row, Predicate::FALSE, true),
        Action::new("warn", "Say why they fail.", states(&reasons)).with(warning),
        Action::new("drop_failing_states", "Go on without them.", delete),
    ])
}

/// Defines `Incoming::history`.
pub(super) fn history(plan: &mut Plan, load: &Load, stage: &Stage, shaped: &Settled) -> Result<Option<String>> {
    let batch = load.run.batch;
    if !batch.marks.sequence {
        return Ok(None);
    }
    let is_earlier = || Predicate::from(format!("{SEQUENCE} IS NOT NULL"));
    let query = if batch.signed {
        // Only the steps can tell which images yield a key: a row that a filter drops neither holds one nor gives one up.
        let mentions = |(rows, columns), marks: Marks, sign: &str, condition| {
            let is_accepted = all![marks.verdict.then(|| format!("{VERDICT} IS NULL"))];
            let sign = format!("{} AS dw_sign", choice([(is_accepted, sign.to_owned())], "0"));
            keys::select(load, (rows, columns), &[SEQUENCE, SEEN_AT, &sign], condition)
                .expect("the steps have made the key")
        };
        let is_after = all![is_earlier(), shaped.marks.gone.then(|| format!("NOT {GONE}"))];
        let images = format!("SELECT * FROM {} WHERE {GONE} AND {}", stage.table, is_earlier());
        plan.compare.push(view("before_images", "What each row was before each transaction that changed it.", &images));
        let before = trial(load, "dw_before_images")?;
        render!(
            "{after}\n UNION ALL\n({before})",
            after = mentions((&shaped.table, &shaped.columns), shaped.marks, "1", is_after),
            before =
                before.query_of(&mentions((before.rows(), &before.columns), before.marks(), "-1", Predicate::TRUE)),
        )
    } else {
        keys::compute(load, keys::staged(load, stage), &[SEQUENCE, SEEN_AT], is_earlier())?.0
    };
    plan.compare.push(view("history", "Each point at which a captured change may have changed a key.", &query));
    Ok(Some("dw_history".to_owned()))
}
