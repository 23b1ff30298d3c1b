//! `window`: the calendar windows that have closed and are not yet settled.

use chrono::{DateTime, TimeDelta, Utc};

use super::changed::{Changed, hold_back};
use super::context::ReadContext;
use super::extraction::{Extraction, Selection};
use super::rising::Rising;
use crate::error::{Error, Result};
use crate::model::batch::Scope;
use crate::model::position::Position;
use crate::model::unit::UnitKind;
use crate::source::calendar::Calendar;
use crate::source::extractor::Purged;
use crate::source::fence::FenceProbe;
use crate::source::point::{Clock, Point};
use crate::source::scan::extreme;
use crate::source::select::{Branch, Select};
use crate::source::session::Session;
use crate::source::wanted::Wanted;
use crate::spec::Window;
use crate::sql::{Axis, Predicate, all, any};

/// `[from, to)`, in the column's own terms.
#[derive(Clone, Copy)]
struct Span {
    from: Option<Point>,
    to: Point,
}

pub async fn extract(
    session: &mut dyn Session,
    context: &ReadContext<'_>,
    window: Window<'_>,
    clock: Clock,
) -> Result<Extraction> {
    let (scan, request) = (context.scan, context.scan.request);
    let (extract, zone) = (request.extract, request.extract.zone());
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

    if let Some(range) = request.backfill {
        let [from, to] = [range.from, range.to].map(|moment| Point::from(moment.in_zone(zone), ty, zone));
        let selection = read(context, &rising, Span { from: Some(from), to }, closed);
        let mut backfill = Extraction::new(selection, scan.snapshot(session, None).await?, Position::None);
        backfill.next = request.previous.cloned().unwrap_or(backfill.next);
        return Ok(backfill);
    }

    let earlier = match context.position() {
        Some(Position::Window(fence)) if fence.on == rising.measure => Some(fence),
        _ => None,
    };
    let mut settled = end_by(rising.settled(session, context, clock).await?);
    let mut probe = match context.runs {
        true => FenceProbe::take(session, request, earlier, Some(settled), clock.now).await?,
        false => FenceProbe::skipped(clock.now),
    };
    let snapshot = scan.snapshot(session, None).await?;
    let footing = session.footing(request.shape).await?;
    if footing.copy.is_some() && context.runs {
        // However far a copy lags, a later row shows that a window's own have arrived.
        let newest = extreme(session, "max", rising.column, rising.axis, &scan.from).await?.point();
        let arrived = newest.and_then(|newest| newest.instant(zone)).unwrap_or(DateTime::UNIX_EPOCH);
        settled = settled.min(end_by(arrived - extract.lookback_time()?));
        (probe.candidate, probe.unfenced) = (Some(settled), footing.copy);
    }
    let trusted = context.still_fenced(earlier, &snapshot, &footing);

    let first = context.position().is_none_or(|position| *position == Position::None);
    let everything = request.everything || (trusted.is_none() && !first);
    let safe = trusted.filter(|_| !everything).and_then(|fence| Point::stored(fence.safe.as_ref()));
    // Replacing old windows daily would wear away what the source purges, so recent ones stay open for longer instead.
    let is_wary = request.replaces && extract.lookback.is_none() && request.previous.is_some_and(|last| last.is_blind);
    let safe =
        safe.map(|safe| safe.instant(zone).filter(|_| is_wary).map_or(safe, |at| end_by(at - TimeDelta::days(1))));
    let unsettled = Span { from: safe.map(|safe| safe.min(settled)).max(closed.from), ..closed };
    let selection = match everything {
        false => read(context, &rising, unsettled, closed),
        // Such a source often keeps only recent rows.
        true if request.purged != Purged::Deleted => {
            let oldest = extreme(session, "min", rising.column, rising.axis, &scan.from).await?.point();
            let from = Some(oldest.map_or(closed.to, |oldest| oldest.min(closed.to))).max(closed.from);
            let kept = Span { from, ..closed };
            match request.purged == Purged::KeptByColumn && !replaces_range(context) {
                true => Selection { scope: kept.scope(&rising, false), ..read_all(context, &rising, closed) },
                false => read(context, &rising, kept, closed),
            }
        }
        true => read_all(context, &rising, closed),
    };
    let fence = probe.advance(trusted.map_or_else(|| rising.blank(), Clone::clone), context.progress);
    let is_blind = probe.may_leak(&fence) || rising.may_overshoot(context, &probe, &footing);
    let extraction = Extraction::new(selection, snapshot, Position::Window(fence)).resting_on(footing, is_blind);
    Ok(Extraction { complete: trusted.is_none() || everything, ..extraction })
}

impl Span {
    fn condition(self, context: &ReadContext, rising: &Rising) -> Predicate {
        let (column, syntax) = (context.scan.of(rising.column), context.scan.syntax);
        let from = self.from.map(|from| format!("{column} >= {}", syntax.point(from)));
        all![from, format!("{column} < {}", syntax.point(self.to))]
    }

    fn scope(self, rising: &Rising, revisits: bool) -> Scope {
        let (from, to) = (self.from.map(|from| from.to_string()), self.to.to_string());
        Scope::Range { column: rising.column.name.clone(), from, to, revisits }
    }
}

fn replaces_range(context: &ReadContext) -> bool {
    let request = context.scan.request;
    request.replaces && request.unit.kind == UnitKind::Window
}

fn read(context: &ReadContext, rising: &Rising, span: Span, closed: Span) -> Selection {
    let (scan, inside) = (context.scan, span.condition(context, rising));
    let purpose = format!("the rows of {} in the windows that are due", scan.request.shape.title());
    if !replaces_range(context) {
        let due = any![closed.condition(context, rising), scan.request.backfill.map(|_| &inside)];
        return Changed { purpose, column: rising.column, condition: inside, due }.read(context);
    }
    let mut select = Select::of(purpose, Branch::true_rows(scan, inside.clone()));
    Wanted::new(scan, &scan.by)
        .within(closed.condition(context, rising))
        .and_given()
        .add_to(&mut select, &inside.is_not_true());
    let scope = span.scope(rising, !(scan.request.pending_units().is_empty() && scan.request.revisits.is_empty()));
    Selection { select, changes: None, scope }
}

fn read_all(context: &ReadContext, rising: &Rising, closed: Span) -> Selection {
    if replaces_range(context) {
        return read(context, rising, closed, closed);
    }
    let (mut all, due) = (Selection::everything(context.scan), closed.condition(context, rising));
    match context.scan.request.unit.kind {
        UnitKind::Group => all.select.branches = vec![Branch::true_rows(context.scan, due)],
        _ => hold_back(context, &mut all.select.branches, &due),
    }
    all
}
