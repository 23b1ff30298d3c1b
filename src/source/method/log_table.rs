//! `log_table`: the rows whose keys the application's own log names.

use itertools::Itertools;

use super::rising::Rising;
use super::{Context, Extraction, group_scope};
use crate::error::{Error, Result};
use crate::model::batch::Scope;
use crate::model::checkpoint::{Fence, Position};
use crate::model::shape::{Column, Shape};
use crate::source::fence::Survey;
use crate::source::origin::{existing, extreme};
use crate::source::point::Point;
use crate::source::select::{Select, where_clause};
use crate::source::session::{Clock, LogCleanup, Session};
use crate::source::wanted::Wanted;
use crate::spec::{Cleanup, LogTable};
use crate::sql::{Axis, any_of, render};

pub async fn extract(
    session: &mut dyn Session,
    context: &Context<'_>,
    settings: LogTable<'_>,
    clock: Clock,
) -> Result<Extraction> {
    let (origin, request) = (context.origin, context.origin.request);
    let log = existing(session, settings.table, "extract.table").await?;
    let from = origin.syntax.table(log.name.as_ref().unwrap_or(settings.table));
    let id = Rising::new(context, &log, settings.id, "extract.id")?;
    let link = link(context, &log, settings)?;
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
    let (survey, highest) = match settings.cleanup {
        Cleanup::Delete => (Survey::skipped(clock.now), None),
        _ => id.survey(session, context, &from, earlier.map(|(fence, ..)| fence), clock).await?,
    };
    let snapshot = origin.snapshot(session, Some(&from)).await?;
    let storage = existing(session, settings.table, "extract.table").await?.storage;
    let watches_purges = context.runs && settings.cleanup == Cleanup::Keep;
    let oldest = if watches_purges { extreme(session, "min", id.column, id.axis, &from).await?.point() } else { None };

    let earlier = context.trusted(earlier, &snapshot).filter(|(_, earlier_storage, _)| {
        let continues = storage.continues(earlier_storage);
        if !continues {
            context.distrust(&format!("the log {} was replaced, truncated or rewritten", log.title()));
        }
        continues
    });
    // The fence outlasts a purge, so that the next entry shows whether more were removed meanwhile.
    let fence = earlier.map(|(fence, ..)| fence);
    let missed =
        watches_purges && earlier.is_some_and(|(fence, _, was)| purged(fence, Point::stored(was.as_ref()), oldest));
    if missed {
        context.distrust(&format!("the log {} was purged up to or past the checkpoint", log.title()));
    }
    let resumes =
        fence.is_some() && !request.everything && !missed && !context.gained_rows(session, &snapshot, None).await?;
    let (select, scope) = match fence.filter(|_| resumes) {
        None => (Select::everything(origin), Scope::Everything),
        Some(fence) => {
            let past = id.start(context, fence, &survey, highest).map(|start| past(context, &id, start));
            let unread = match (&cleanup, past) {
                // Marked rows count too after a revert, which takes the checkpoint back but not the marks.
                (Some(cleanup), Some(past)) => vec![any_of([cleanup.condition.clone(), past])],
                (_, past) => past.into_iter().collect(),
            };
            logged_rows(context, &link, &from, unread)?
        }
    };
    // The highest id means nothing if it was taken from a log that has since been emptied.
    let survey = if storage.continues(&log.storage) { survey } else { Survey::skipped(clock.now) };
    let fence = survey.advance(fence.map_or_else(|| id.blank(), Clone::clone), context.progress);
    let position = Position::Log { fence, storage, oldest: oldest.map(|oldest| oldest.to_string()) };
    Ok(Extraction { cleanup, ..Extraction::new(select, scope, snapshot, position) })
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

fn past(context: &Context, id: &Rising, start: Point) -> String {
    let syntax = context.origin.syntax;
    let (column, operator) = (syntax.ident(&id.column.name), if id.axis == Axis::Integer { ">" } else { ">=" });
    let reached = format!("{column} {operator} {}", syntax.point(start));
    any_of([reached].into_iter().chain(syntax.unset(&column, id.column)))
}

/// Each of the log's key columns, with the source column whose values it holds.
fn link<'a>(context: &Context<'a>, log: &'a Shape, settings: LogTable) -> Result<Vec<(&'a Column, &'a Column)>> {
    let (origin, key, groups) = (context.origin, context.key()?, context.regroup()?);
    let field = "extract.log_key";
    if groups.is_empty() && key.is_empty() {
        return Err(Error::invalid_job("target.key", "a log cannot name a key that a transform step computes")
            .hint("Use a key of the source's own columns, `extract.regroup`, or `method: trigger`."));
    }
    let (mut meanings, is_by_key) = (vec![key], groups.is_empty());
    if !groups.is_empty() {
        // The target's rows are then not the source's, so the log may well go by another key.
        let namesakes = settings.log_key.and_then(|names| origin.columns(names, field).ok());
        let primary = origin.request.shape.keys().next().map(|key| origin.columns(key, field)).transpose()?;
        meanings = namesakes.into_iter().chain(meanings).chain(primary).chain([groups]).collect();
    }
    let attempt = |ours: Vec<&'a Column>| {
        // Unless it is told, the log may call the key what the target does or what the source does.
        let target_key = &origin.request.job.target.key;
        let as_in_target = is_by_key && target_key.iter().all(|name| log.column(name, field).is_ok());
        let names = match settings.log_key {
            Some(names) => names.to_vec(),
            None if as_in_target => target_key.clone(),
            None => ours.iter().map(|column| column.name.clone()).collect(),
        };
        if names.len() != ours.len() {
            return Err(Error::invalid_job(
                field,
                format!("has {} columns, but the key has {}", names.len(), ours.len()),
            ));
        }
        names.iter().zip(ours).map(|(name, ours)| Ok((log.column(name, field)?, ours))).collect()
    };
    let attempts = meanings.into_iter().filter(|meaning| !meaning.is_empty()).map(attempt);
    attempts.find_or_first(Result::is_ok).expect("there is a key or a group")
}

fn logged_rows(
    context: &Context,
    link: &[(&Column, &Column)],
    log: &str,
    unread: Vec<String>,
) -> Result<(Select, Scope)> {
    let (origin, syntax, groups) = (context.origin, context.origin.syntax, context.regroup()?);
    let logged = |(theirs, ours): &(&Column, &Column)| syntax.convert(&syntax.ident(&theirs.name), theirs, ours);
    let purpose = format!("the rows of {} that the log names", origin.request.shape.title());
    let mut select = Select { purpose, ..Select::default() };
    let by = if groups.is_empty() { context.key()? } else { groups.clone() };
    let in_log = |column: &&Column| link.iter().find(|(_, ours)| ours.name == column.name).map(logged);
    let wanted = match by.iter().map(in_log).collect() {
        Some(values) => Wanted::new(origin, &by).values(values, log, unread),
        None => Wanted::new(origin, &by).rows_where([render!(
            "
            ({key}) IN (
                SELECT {logged}
                  FROM {log}
                 {unread})",
            key = link.iter().map(|(_, ours)| origin.of(ours)).join(", "),
            logged = link.iter().map(logged).join(", "),
            log,
            unread = where_clause(unread),
        )]),
    };
    wanted.in_any_spelling().add_to(&mut select, &[]);
    Ok((select, if groups.is_empty() { Scope::Keys } else { group_scope(&groups) }))
}

fn cleanup(context: &Context, log: &Shape, from: &str, settings: LogTable) -> Result<Option<LogCleanup>> {
    let (assignment, condition, zoneless_mark) = match (settings.cleanup, settings.mark_column) {
        (Cleanup::Delete, _) => (None, "true".to_owned(), false),
        (Cleanup::Mark, Some(name)) => {
            let column = log.column(name, "extract.mark_column")?;
            let mark = context.origin.syntax.ident(&column.name);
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
                unmarked,
                matches!(column.ty.axis(), Some(Axis::Date | Axis::LocalTime)),
            )
        }
        _ => return Ok(None),
    };
    Ok(Some(LogCleanup {
        log: log.clone(),
        from: from.to_owned(),
        zone: context.origin.request.job.extract.zone(),
        assignment,
        zoneless_mark,
        condition,
    }))
}
