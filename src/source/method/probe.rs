//! An idle run's short cut: one round trip that shows that the last run's checkpoint still says everything.
//!
//! It never moves the checkpoint, so it can lose no row. Wherever the long way might do or say more, it is not taken.

use chrono::{DateTime, TimeDelta, Utc};

use super::captured;
use super::context::ReadContext;
use super::rising::Rising;
use super::watermark::{Ties, changed_since};
use crate::error::Result;
use crate::model::position::{Fence, Position, SourceMark};
use crate::model::shape::Kind;
use crate::source::capture::Driver;
use crate::source::extractor::Request;
use crate::source::point::{Point, settled};
use crate::source::session::{Question, Session};
use crate::spec::{Method, Watermark};
use crate::sql::{Axis, render};

/// After this many transactions the long way renews the horizon of the ties, long before it is too old to compare.
const FRESH_TRANSACTIONS: u64 = 1 << 26;
/// No zone's clocks are further behind UTC.
const FURTHEST_BEHIND: TimeDelta = TimeDelta::hours(12);

/// The source's clock, if there is nothing to read.
pub async fn finds_nothing(session: &mut dyn Driver, context: &ReadContext<'_>) -> Result<Option<DateTime<Utc>>> {
    let (scan, request) = (context.scan, context.scan.request);
    let wants_more = request.everything || !request.pending.is_empty() || !request.revisits.is_empty();
    let is_same = |previous: &&SourceMark| request.shape.storage == previous.storage && !previous.is_blind;
    let Some(previous) = request.previous.filter(is_same).filter(|_| request.may_probe && !wants_more) else {
        return Ok(None);
    };
    match request.extract.checked()? {
        Method::Watermark(watermark) => has_not_risen(session, context, watermark, previous).await,
        Method::Trigger(trigger) => {
            captured::refuse_unfit(scan)?;
            session.is_at_rest(scan, trigger, previous, context.progress).await
        }
        _ => Ok(None),
    }
}

async fn has_not_risen(
    session: &mut dyn Session,
    context: &ReadContext<'_>,
    watermark: Watermark<'_>,
    previous: &SourceMark,
) -> Result<Option<DateTime<Utc>>> {
    let (scan, Request { shape, extract, .. }) = (context.scan, context.scan.request);
    let Position::Watermark { fence: Fence { on, safe, pending: None, overtaken: None }, ties: Some(horizon), .. } =
        &previous.position
    else {
        return Ok(None);
    };
    let rising = Rising::new(context, shape, watermark.column, "extract.column")?;
    // Without an index, a run that has changes would scan the table twice.
    let is_cheap = matches!(shape.kind, Kind::Table | Kind::Partitioned) && shape.is_indexed_by(&rising.column.name);
    let applies = is_cheap && *on == rising.measure && !rising.column.cached_sequence;
    let Some(safe) = Point::stored(safe.as_ref()).filter(|_| applies) else { return Ok(None) };
    if rising.axis == Axis::Integer && extract.lookback_count()? > 0 {
        return Ok(None);
    }

    let condition = render!(
        "
        CASE WHEN (SELECT max({column}) FROM {from}) = {safe}
                  AND {is_readable}
             THEN NOT EXISTS (SELECT FROM {from}
                               WHERE {changed}) END",
        column = scan.of(rising.column),
        is_readable = scan.is_readable(),
        from = scan.from,
        safe = scan.syntax.point(safe),
        changed = changed_since(context, &rising, safe, Some(Ties::WrittenBefore(*horizon))),
    );
    let issued = match safe {
        Point::Integer(number) if rising.is_fed => Some((rising.column, number)),
        _ => None,
    };
    let question = Question { from: &scan.from, condition, issued, zone: extract.zone(), previous };
    let Some((clock, age)) = session.probe(question, context.progress).await? else { return Ok(None) };
    // The long way goes back where the clock has, or `lookback` has grown.
    let is_settled = rising.axis == Axis::Integer || {
        let is_guessed = rising.axis != Axis::Instant && extract.timezone.is_none();
        let instant = settled(clock, extract.lookback_time()?, rising.axis, extract.zone());
        let instant = if is_guessed { instant - FURTHEST_BEHIND } else { instant };
        Point::at(instant, &rising.column.ty, extract.zone()) >= safe
    };
    Ok((is_settled && age.abs_diff(*horizon) < FRESH_TRANSACTIONS).then_some(clock.now))
}
