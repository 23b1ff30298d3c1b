//! `log_table`: the rows whose keys the application's own log names.

use itertools::Itertools;

use super::context::ReadContext;
use super::extraction::{Extraction, Selection};
use super::rising::Rising;
use crate::error::{Error, Result};
use crate::model::position::{Fence, Position};
use crate::model::shape::{Column, Shape};
use crate::model::unit::Logged;
use crate::source::extractor::Request;
use crate::source::fence::FenceProbe;
use crate::source::point::{Clock, Point};
use crate::source::scan::{Scan, existing, extreme};
use crate::source::select::Select;
use crate::source::session::{LogCleanup, Session};
use crate::source::wanted::Wanted;
use crate::spec::{Cleanup, LogTable};
use crate::sql::{Axis, Predicate, any, render};

pub async fn extract(
    session: &mut dyn Session,
    context: &ReadContext<'_>,
    settings: LogTable<'_>,
    clock: Clock,
) -> Result<Extraction> {
    let (scan, request) = (context.scan, context.scan.request);
    let log = existing(session, settings.table, "extract.table").await?;
    let from = scan.syntax.table(log.name.as_ref().unwrap_or(settings.table));
    let id = Rising::new(context, &log, settings.id, "extract.id")?;
    let link = link(request, &log)?;
    let cleanup = cleanup(context, &log, &from, settings)?;
    if cleanup.is_some() {
        session.check_cleanup(&log)?;
    }
    if settings.cleanup == Cleanup::Keep {
        id.refuse_cached_sequence(context)?;
        id.warn_if_unindexed(context, &log);
    }
    let earlier = match context.position() {
        Some(Position::Log { fence, storage, oldest }) if fence.on == id.measure => Some((fence, storage, oldest)),
        _ => None,
    };
    // What is left in a log that is emptied is exactly what has not been loaded.
    let (mut probe, highest) = match settings.cleanup {
        Cleanup::Delete => (FenceProbe::skipped(clock.now), None),
        _ => id.probe(session, context, &from, earlier.map(|(fence, ..)| fence), clock).await?,
    };
    let snapshot = scan.snapshot(session, Some(&from)).await?;
    let footing = session.footing(request.shape).await?;
    if settings.cleanup != Cleanup::Delete {
        id.weigh(&mut probe, context, &footing)?;
    }
    let storage = existing(session, settings.table, "extract.table").await?.storage;
    let watches_purges = context.runs && settings.cleanup == Cleanup::Keep;
    let oldest = if watches_purges { extreme(session, "min", id.column, id.axis, &from).await?.point() } else { None };
    // Only its sequence shows what has come and gone in an empty log.
    let hides_purges = watches_purges && oldest.is_none() && probe.candidate.is_none();

    let earlier = context.still_fenced(earlier, &snapshot, &footing).filter(|(_, earlier_storage, _)| {
        let continues = storage.continues(earlier_storage);
        if !continues {
            context.distrust(&format!("the log {} was replaced, truncated or rewritten", log.title()));
        }
        continues
    });
    // The fence outlasts a purge, so that the next entry shows whether more were removed meanwhile.
    let fence = earlier.map(|(fence, ..)| fence);
    let came_and_went =
        |fence: &Fence| oldest.is_none() && !hides_purges && probe.candidate != Point::stored(fence.safe.as_ref());
    let missed = watches_purges
        && earlier
            .is_some_and(|(fence, _, was)| came_and_went(fence) || purged(fence, Point::stored(was.as_ref()), oldest));
    if missed {
        context.distrust(&format!("the log {} was purged up to or past the checkpoint", log.title()));
    }
    let resumes = fence.is_some()
        && !request.everything
        && !missed
        && !context.gained_rows(session, &snapshot, &Predicate::TRUE).await?;
    let selection = match fence.filter(|_| resumes) {
        None => Selection::everything(scan),
        Some(fence) => {
            let past =
                id.start(context, fence, &probe, highest).map_or(Predicate::TRUE, |start| past(context, &id, start));
            // Marked rows count too after a revert, which takes the checkpoint back but not the marks.
            let unread = any![cleanup.as_ref().map(|cleanup| &cleanup.condition), past];
            logged_rows(scan, &link, &from, &unread)
        }
    };
    // The highest id means nothing if it was taken from a log that has since been emptied.
    let probe = if storage.continues(&log.storage) { probe } else { FenceProbe::skipped(clock.now) };
    let fence = probe.advance(fence.map_or_else(|| id.blank(), Clone::clone), context.progress);
    let is_blind = hides_purges || footing.cascades || (probe.may_leak(&fence) && settings.cleanup == Cleanup::Keep);
    let position = Position::Log { fence, storage, oldest: oldest.map(|oldest| oldest.to_string()) };
    let highest = highest.map(|point| point.to_string());
    Ok(Extraction { cleanup, highest, ..Extraction::new(selection, snapshot, position) }.resting_on(footing, is_blind))
}

/// Whether entries past the checkpoint may have been removed unread.
fn purged(fence: &Fence, was: Option<Point>, oldest: Option<Point>) -> bool {
    match (Point::stored(fence.safe.as_ref()), oldest) {
        _ if oldest == was => false,
        (Some(Point::Integer(safe)), Some(Point::Integer(oldest))) => oldest - 1 > safe,
        (Some(safe), Some(oldest)) => oldest > safe,
        (None, Some(Point::Integer(oldest))) if was.is_none() => oldest > 1,
        (None, Some(oldest)) => was.is_some_and(|was| oldest > was),
        (_, None) => true,
    }
}

fn past(context: &ReadContext, id: &Rising, start: Point) -> Predicate {
    let syntax = context.scan.syntax;
    let (column, operator) = (syntax.ident(&id.column.name), if id.axis == Axis::Integer { ">" } else { ">=" });
    let reached = format!("{column} {operator} {}", syntax.point(start));
    any![reached, syntax.unset(&column, id.column)]
}

/// Each of the log's key columns, with the source column whose values it holds.
fn link<'a>(request: Request<'a>, log: &'a Shape) -> Result<Vec<(&'a Column, &'a Column)>> {
    let field = "extract.log_key";
    let pair = |key: &Logged| Ok((log.column(&key.in_log, field)?, request.shape.column(&key.in_source, field)?));
    request.unit.logged.iter().map(pair).collect()
}

/// The units of the rows that the `unread` entries of the log name.
fn logged_rows(scan: &Scan, link: &[(&Column, &Column)], log: &str, unread: &Predicate) -> Selection {
    let (syntax, title) = (scan.syntax, scan.request.shape.title());
    let logged = |(theirs, ours): &(&Column, &Column)| syntax.convert(&syntax.ident(&theirs.name), theirs, ours);
    let named = link.iter().map(|(_, ours)| *ours).collect_vec();
    let in_log = |column: &&Column| link.iter().find(|(_, ours)| ours == column).map(logged);
    let wanted = match scan.by.iter().map(in_log).collect() {
        Some(values) => Wanted::new(scan, &scan.by).values(values, log, unread),
        None => Wanted::new(scan, &scan.by).rows_where(&Predicate::from(render!(
            "
            ({key}) IN (
                SELECT {logged}
                  FROM {log}
                 {unread})",
            key = named.iter().map(|ours| scan.of(ours)).join(", "),
            logged = link.iter().map(logged).join(", "),
            log,
            unread = unread.clause(),
        ))),
    };
    let mut select = Select::new(format!("the rows of {title} that the log names"));
    wanted.in_any_spelling().and_given().add_to(&mut select, &Predicate::TRUE);

    let changes = scan.takes_further_units().then(|| {
        let mut changes = Select::new(format!("which unit each row of {title} that the log names is in"));
        let identifies = scan.followed_by.iter().all(|column| named.contains(column));
        let wanted = Wanted::new(scan, &named).reporting_missing(identifies);
        let wanted = wanted.values(link.iter().map(logged).collect(), log, unread);
        wanted.in_any_spelling().add_to(&mut changes, &Predicate::TRUE);
        // A row that no longer exists is in no unit.
        changes.branches.iter_mut().for_each(|branch| branch.instead.clear());
        changes
    });
    Selection { changes, ..Selection::units(scan, select) }
}

fn cleanup(context: &ReadContext, log: &Shape, from: &str, settings: LogTable) -> Result<Option<LogCleanup>> {
    let (assignment, condition, zoneless_mark) = match (settings.cleanup, settings.mark_column) {
        (Cleanup::Delete, _) => (None, Predicate::TRUE, false),
        (Cleanup::Mark, Some(name)) => {
            let column = log.column(name, "extract.mark_column")?;
            let mark = context.scan.syntax.ident(&column.name);
            let (value, unmarked) = match &column.ty {
                ty if ty.is("boolean") => ("true", format!("{mark} IS NOT TRUE")),
                ty if ty.is_time() => ("CURRENT_TIMESTAMP", format!("{mark} IS NULL")),
                ty if ty.is_number() => ("1", format!("({mark} IS NULL OR {mark} = 0)")),
                _ => {
                    let message = format!("`{name}` is {}, not a boolean, a number or a timestamp", column.declared);
                    return Err(Error::invalid_job("extract.mark_column", message));
                }
            };
            (
                Some(format!("{mark} = {value}")),
                unmarked.into(),
                matches!(column.ty.axis(), Some(Axis::Date | Axis::LocalTime)),
            )
        }
        _ => return Ok(None),
    };
    let logged = context.scan.request.unit.logged.iter().map(|logged| logged.in_log.clone());
    Ok(Some(LogCleanup {
        log: log.clone(),
        entry: logged.chain([log.column(settings.id, "extract.id")?.name.clone()]).collect(),
        from: from.to_owned(),
        zone: context.scan.request.extract.zone(),
        assignment,
        zoneless_mark,
        condition,
    }))
}
