//! `watermark`: the rows at or past the checkpoint, and those that have no value.

use super::changed::Changed;
use super::context::ReadContext;
use super::extraction::{Extraction, Selection};
use super::rising::Rising;
use crate::error::Result;
use crate::model::position::Position;
use crate::model::shape::Kind;
use crate::source::point::{Clock, Point};
use crate::source::session::Session;
use crate::spec::Watermark;
use crate::sql::{Predicate, any};

/// Rows carry 32 bits of their writer's id, which can be compared only with recent ones.
const COMPARABLE_TRANSACTIONS: u64 = 1 << 30;

pub async fn extract(
    session: &mut dyn Session,
    context: &ReadContext<'_>,
    watermark: Watermark<'_>,
    clock: Clock,
) -> Result<Extraction> {
    let (scan, request) = (context.scan, context.scan.request);
    let rising = Rising::new(context, request.shape, watermark.column, "extract.column")?;
    rising.refuse_cached_sequence(context)?;
    rising.warn_if_unindexed(context, request.shape);
    let earlier = match context.position() {
        Some(Position::Watermark { fence, ties }) if fence.on == rising.measure => Some((fence, *ties)),
        _ => None,
    };
    let (mut probe, highest) =
        rising.probe(session, context, &scan.from, earlier.map(|(fence, _)| fence), clock).await?;
    let snapshot = scan.snapshot(session, None).await?;
    let footing = session.footing(request.shape).await?;
    rising.weigh(&mut probe, context, &footing)?;
    let earlier = context.still_fenced(earlier, &snapshot, &footing);
    let horizon = snapshot.horizon.filter(|_| matches!(request.shape.kind, Kind::Table | Kind::Partitioned));

    let selection = match earlier.filter(|_| !request.everything) {
        None => Selection::everything(scan),
        Some((fence, ties)) => {
            let start = rising.start(context, fence, &probe, highest);
            let comparable = |ties: &u64| horizon.is_some() && snapshot.age.abs_diff(*ties) < COMPARABLE_TRANSACTIONS;
            let ties = ties.filter(comparable).filter(|_| start == Point::stored(fence.safe.as_ref()));
            let changed = start.map_or(Predicate::TRUE, |start| changed_since(context, &rising, start, ties));
            let purpose = format!("the rows of {} at or past the checkpoint", request.shape.title());
            // Only rows that show their writer also show their partition.
            let unread = if horizon.is_some() { changed.is_not_true() } else { Predicate::TRUE };
            match context.gained_rows(session, &snapshot, &unread).await? {
                true => Selection::everything(scan),
                false => {
                    Changed { purpose, column: rising.column, condition: changed, due: Predicate::TRUE }.read(context)
                }
            }
        }
    };
    let fence = probe.advance(earlier.map_or_else(|| rising.blank(), |(fence, _)| fence.clone()), context.progress);
    let is_blind = probe.may_leak(&fence) || footing.cascades || rising.may_overshoot(context, &probe, &footing);
    let extraction = Extraction::new(selection, snapshot, Position::Watermark { fence, ties: horizon });
    Ok(Extraction { highest: highest.map(|point| point.to_string()), ..extraction }.resting_on(footing, is_blind))
}

/// A million rows may share the checkpoint's value. Those that were written before the last read stay behind.
fn changed_since(context: &ReadContext, rising: &Rising, start: Point, ties: Option<u64>) -> Predicate {
    let scan = context.scan;
    let (column, start) = (scan.of(rising.column), scan.syntax.point(start));
    let reached = match ties.and_then(|horizon| scan.syntax.written_since(&scan.alias, horizon)) {
        Some(rewritten) => format!("{column} >= {start}\nAND ({column} > {start} OR {rewritten})"),
        None => format!("{column} >= {start}"),
    };
    any![reached, scan.syntax.unset(&column, rising.column)]
}
