//! `window`: the calendar windows that have closed and are not yet settled.

use chrono::{DateTime, Utc};

use super::rising::Rising;
use super::{Context, Extraction};
use crate::error::{Error, Result};
use crate::model::batch::{NOT_DUE, Scope};
use crate::model::checkpoint::Position;
use crate::source::calendar::Calendar;
use crate::source::fence::Survey;
use crate::source::point::{Point, settled};
use crate::source::select::{Branch, Select};
use crate::source::session::{Clock, Session};
use crate::source::wanted::Wanted;
use crate::spec::{Strategy, Window};
use crate::sql::{Axis, any_of, render};

/// `[from, to)`, in the column's own terms.
#[derive(Clone, Copy)]
struct Span {
    from: Option<Point>,
    to: Point,
}

pub async fn extract(
    session: &mut dyn Session,
    context: &Context<'_>,
    window: Window<'_>,
    clock: Clock,
) -> Result<Extraction> {
    let (origin, request) = (context.origin, context.origin.request);
    let (extract, zone) = (&request.job.extract, request.job.extract.zone());
    let mut rising = Rising::new(context, request.shape, window.column, "extract.column")?;
    if rising.axis == Axis::Integer {
        let message = format!("`{}` is {}, not a timestamp or a date", rising.column.name, rising.column.declared);
        return Err(Error::invalid_job("extract.column", message));
    }
    rising.warn_if_unindexed(context, request.shape);
    rising.measure += &format!(" every {} from {}", window.every, window.start.map(String::from).unwrap_or_default());

    let (calendar, ty) = (Calendar::new(window.start, window.every, zone), &rising.column.ty);
    let end_by = |instant: DateTime<Utc>| Point::at(calendar.closed_by(instant), ty, zone);
    let closed =
        Span { from: window.start.map(|start| Point::at(start.in_zone(zone), ty, zone)), to: end_by(clock.now) };

    if let Some(range) = request.run.window {
        let [from, to] = [range.from, range.to].map(|moment| Point::from(moment.in_zone(zone), ty, zone));
        let (select, scope) = read(context, &rising, Span { from: Some(from), to }, closed)?;
        let mut backfill = Extraction::new(select, scope, origin.snapshot(session, None).await?, Position::None);
        backfill.next = request.previous.cloned().unwrap_or(backfill.next);
        return Ok(backfill);
    }

    let earlier = match context.position() {
        Some(Position::Window(fence)) if fence.on == rising.measure => Some(fence),
        _ => None,
    };
    let settled = end_by(settled(clock, extract.lookback_time()?, rising.axis, zone));
    let survey = match context.runs {
        true => Survey::take(session, request, earlier, Some(settled), clock.now, context.progress).await?,
        false => Survey::skipped(clock.now),
    };
    let snapshot = origin.snapshot(session, None).await?;
    let trusted = context.trusted(earlier, &snapshot);

    let first = context.position().is_none_or(|position| *position == Position::None);
    let everything = request.everything || (trusted.is_none() && !first);
    let safe = trusted.filter(|_| !everything).and_then(|fence| Point::stored(fence.safe.as_ref()));
    let unsettled = Span { from: safe.map(|safe| safe.min(settled)).max(closed.from), ..closed };
    let (select, scope) =
        if everything { read_all(context, &rising, closed)? } else { read(context, &rising, unsettled, closed)? };
    let fence = survey.advance(trusted.map_or_else(|| rising.blank(), Clone::clone), context.progress);
    Ok(Extraction {
        complete: trusted.is_none() || everything,
        ..Extraction::new(select, scope, snapshot, Position::Window(fence))
    })
}

impl Span {
    fn condition(self, context: &Context, rising: &Rising) -> String {
        let (column, syntax) = (context.origin.of(rising.column), context.origin.syntax);
        let from = self.from.map(|from| format!("{column} >= {}\nAND ", syntax.point(from)));
        format!("{}{column} < {}", from.unwrap_or_default(), syntax.point(self.to))
    }
}

fn replaces_range(context: &Context) -> bool {
    let job = context.origin.request.job;
    job.target.strategy == Strategy::Replace && job.extract.regroup.is_empty()
}

fn read(context: &Context, rising: &Rising, span: Span, closed: Span) -> Result<(Select, Scope)> {
    let (origin, inside) = (context.origin, span.condition(context, rising));
    let purpose = format!("the rows of {} in the windows that are due", origin.request.shape.title());
    if !replaces_range(context) {
        let due = closed.condition(context, rising);
        let within = if origin.request.run.window.is_some() { any_of([due, inside.clone()]) } else { due };
        return context.changed_rows(&purpose, inside, &[within]);
    }
    let (by, mut select) = ([rising.column], Select::of(purpose, Branch::true_rows(origin, [inside.clone()])));
    Wanted::new(origin, &by).add_to(&mut select, &[render!("({inside}) IS NOT TRUE", inside)]);
    let (column, revisits) = (rising.column.name.clone(), origin.retry(&by).is_some());
    Ok((
        select,
        Scope::Range { column, from: span.from.map(|from| from.to_string()), to: span.to.to_string(), revisits },
    ))
}

fn read_all(context: &Context, rising: &Rising, closed: Span) -> Result<(Select, Scope)> {
    if replaces_range(context) {
        return read(context, rising, closed, closed);
    }
    let (mut select, due) = (Select::everything(context.origin), closed.condition(context, rising));
    if context.regroup()?.is_empty() {
        // A key whose row has moved on to an open window is not deleted.
        select.branches[0].verdict =
            Some(render!("CASE WHEN {due}\n     THEN NULL ELSE '{verdict}' END", due, verdict = NOT_DUE));
    } else {
        select.branches[0].conditions.push(due);
    }
    Ok((select, Scope::Everything))
}
