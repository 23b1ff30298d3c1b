//! What only the warehouse can say of files' rows: which are deleted, and which a later file has overtaken.

use itertools::Itertools;

use super::action::{Action, Effect, SHOWN_KEYS};
use super::columns::{named, names};
use super::incoming::keys;
use super::load::Load;
use super::stage::{Stage, copy_into};
use super::transform::{Chain, Purpose};
use super::workspace::{Disguise, Workspace, temporary};
use crate::error::{Code, Error, Result};
use crate::model::batch::{GONE, Marks, SEQUENCE, VERDICT};
use crate::model::files::{Landing, ROW_BITS};
use crate::model::shape::Column;
use crate::model::unit::UnitKind;
use crate::spec::Bookkeeping::ValidFrom;
use crate::spec::{Rows, Step, Strategy};
use crate::sql::{Predicate, all, fragment, ident, render, wrapped};

const LANDED: &str = "dw_landed";

/// A query that compiles if `source.deleted_when` does.
pub fn trial_of(deleted_when: &str, columns: &[Column]) -> String {
    let nulls = wrapped(columns.iter().map(|column| named(format!("NULL::{}", column.ty), &column.sql())));
    format!("SELECT FROM (SELECT {nulls}) AS file WHERE {}", fragment::expression(deleted_when))
}

/// Takes in the rows of a batch that has a `Landing`, and stages those that count.
pub fn judge(load: &Load, stage: &Stage) -> Result<Vec<Action>> {
    let (design, marks) = (load.design, load.run.batch.marks);
    let Some(landing) = &load.run.batch.landing else { return Ok(Vec::new()) };
    let sent = [(SEQUENCE, "bigint")].into_iter().chain(Marks { gone: false, ..marks }.columns());
    let own = landing.columns.iter().map(|column| (column.name.as_str(), column.ty.to_string()));
    let (given, types): (Vec<_>, Vec<_>) = own.chain(sent.map(|(name, ty)| (name, ty.to_owned()))).unzip();
    let (stem, given, view) = match Disguise::of("landed", &given) {
        Some(Disguise { stem, names, view }) => (stem, names, Some(view)),
        None => ("landed".to_owned(), given.into_iter().map(ident).collect(), None),
    };
    let columns = given.iter().zip(types).map(|(name, ty)| format!("{name} {ty}"));
    let mut actions = Workspace::Session.create(&stem, "Holds the files' rows as they were read.", columns);
    actions.extend(view);
    let copy = copy_into(load, &Workspace::Session.name(&stem));
    actions.push(Action::new("stage", "Take in the files' rows.", copy).with(Effect::Stage));
    if landing.is_netted {
        actions.extend(temporary("overtaken", "Find the rows whose key a later file has too.", &overtaken(load)?));
        actions.extend(judge_late(load, landing));
    }

    let deleted_when = design.job.source.deleted_when.as_deref();
    let is_sound = all![marks.verdict.then(|| format!("{VERDICT} IS NULL"))];
    let is_gone = all![deleted_when.map(|sql| format!("{} IS TRUE", fragment::expression(sql))), is_sound];
    let mark = |name: &str| if name == GONE { is_gone.to_string() } else { name.to_owned() };
    let is_staged = (!landing.unstaged.is_empty())
        .then(|| format!("{SEQUENCE} >> {ROW_BITS} NOT IN ({})", landing.unstaged.iter().join(", ")));
    let counts = format!("NOT EXISTS (SELECT FROM dw_overtaken WHERE {SEQUENCE} = file.{SEQUENCE})");
    let sql = render!(
        "INSERT INTO {stage}\nSELECT {values}\n  FROM {LANDED} AS file\n {filter}",
        stage = stage.table,
        values = wrapped(design.read().iter().map(Column::sql).chain(marks.names().into_iter().map(mark))),
        LANDED,
        filter = all![landing.is_netted.then_some(counts), is_staged].clause(),
    );
    let staging = Action::new("stage_rows", "Stage those that count.", sql);
    actions.push(if deleted_when.is_some() { staging.blaming("source.deleted_when".to_owned()) } else { staging });
    Ok(actions)
}

/// A SELECT of the `SEQUENCE` of each such row. Under `append` it is the first file that stands.
fn overtaken(load: &Load) -> Result<String> {
    let (design, reads_events) = (load.design, load.design.job.source.rows == Rows::Events);
    let among = |rows: &str, by: String| {
        render!(
            "
            SELECT {SEQUENCE}
              FROM (SELECT {SEQUENCE}, {pick}({SEQUENCE}) OVER (PARTITION BY {by}) AS dw_standing
                      FROM {rows} AS file) AS placed
             WHERE {SEQUENCE} >> {ROW_BITS} <> dw_standing >> {ROW_BITS}",
            SEQUENCE,
            ROW_BITS,
            pick = if design.job.target.strategy == Strategy::Append { "min" } else { "max" },
            by,
            rows,
        )
    };
    if load.unit.kind == UnitKind::Group {
        // A row may have moved to a group that a later file brought, if every row is sure to hold its key.
        let is_plain =
            !(reads_events || design.job.drops_rows() || design.job.transform.iter().any(Step::looks_across_rows));
        let key = Some(design.source_key()).filter(|key| !key.is_empty() && is_plain);
        let ways = [load.unit.by.clone()].into_iter().chain(key).unique();
        return Ok(ways.map(|by| among(LANDED, by.iter().map(|name| ident(name)).join(", "))).join("\n UNION\n"));
    }
    // A later file overtakes an event only by correcting it.
    let mut table = load.table.clone();
    table.key.extend(table.effective.clone().filter(|date| reads_events && !load.table.key.contains(date)));
    let marks = Marks { sequence: true, ..Marks::default() };
    let chain = Chain::new(&design.job, &design.context, Purpose::Keys, LANDED, marks);
    let (keys, _) = keys::compute(&Load { table: &table, ..*load }, chain, &[SEQUENCE], Predicate::TRUE)?;
    Ok(among(&render!("({keys})", keys), names(&table.key)))
}

/// Where the target keeps only the present, a state that is overtaken has no place. In a history it would have had one.
fn judge_late(load: &Load, landing: &Landing) -> Option<Action> {
    let (places, files): (Vec<_>, Vec<_>) = landing.late.iter().cloned().unzip();
    let files = files.iter().take(SHOWN_KEYS).join(", ");
    let rows = format!("FROM dw_overtaken WHERE {SEQUENCE} >> {ROW_BITS} IN ({})", places.iter().join(", "));
    let keeps_states = load.table.is_versioned() && load.design.job.source.rows == Rows::State;
    (!places.is_empty()).then(|| match keeps_states && !load.run.request.force {
        true => {
            let fault = format!("{files} came, or changed, after later files with some of the same keys were loaded");
            let error = Error::new(Code::SourceError, fault).hint(
                "Revert the runs that loaded those, and run again. Or run with `force`, which loads only its other keys.",
            );
            let sql = format!("SELECT NULL::text {rows} LIMIT 1");
            Action::refuse("check_late", "Stop if a late file has states that history lacks.", sql, error)
        }
        false => {
            let fault = format!("of {files} changed nothing, since later files have the same keys");
            Action::new("warn", "Count the late rows that are overtaken.", format!("SELECT count(*) {rows}"))
                .with(Effect::Warn { noun: "row", fault })
        }
    })
}

/// Old dumps, played on top of a history that has them already, would double it.
pub fn check_order(load: &Load) -> Option<Action> {
    let (table, run) = (load.table, load.run);
    let applies = run.batch.may_predate && load.design.target_rows > 0 && table.effective.is_none();
    let start = table.book(ValidFrom).filter(|_| applies && table.is_versioned() && !run.request.force)?;
    let is_later = format!("{} > {}", start.of("target"), table.dated(&run.read_at()));
    let sql = render!(
        "SELECT NULL::text\n  FROM {table} AS target\n {filter}\n LIMIT 1",
        table = table.sql,
        filter = all![table.is_member("target"), is_later].clause(),
    );
    let error = Error::new(Code::SourceError, format!("{} has versions that began after the file's date", table.name))
        .hint("Move away the files that its history has already, or run with `force` to load them after it.");
    Some(Action::refuse("check_order", "Stop if the target's history is newer than the file.", sql, error))
}
