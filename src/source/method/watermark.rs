//! `watermark`: the rows at or past the checkpoint, and those that have no value.

use std::time::Instant;

use itertools::Itertools;

use super::changed::Changed;
use super::context::ReadContext;
use super::extraction::{Extraction, Selection};
use super::rising::Rising;
use crate::error::Result;
use crate::model::position::{Fence, Position};
use crate::model::shape::Kind;
use crate::source::point::{Clock, Point};
use crate::source::session::{Session, only, record};
use crate::spec::Watermark;
use crate::sql::{Predicate, all, any, lines, render};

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
        Some(Position::Watermark { fence, ties, digest }) if fence.on == rising.measure => {
            Some((fence, (*ties, digest)))
        }
        _ => None,
    };
    let (mut probe, highest) =
        rising.probe(session, context, &scan.from, earlier.map(|(fence, _)| fence), clock).await?;
    let snapshot = scan.snapshot(session, None).await?;
    let footing = session.footing(request.shape).await?;
    rising.weigh(&mut probe, context, &footing)?;
    let earlier = context.still_fenced(earlier, &snapshot, &footing);
    let horizon =
        snapshot.horizon.filter(|_| matches!(request.shape.kind, Kind::Table | Kind::Partitioned | Kind::Inherited));
    let fence = probe.advance(earlier.map_or_else(|| rising.blank(), |(fence, _)| fence.clone()), context.progress);
    let [digest_before, digest] = match horizon.is_none() && context.runs && request.may_digest {
        true => {
            let before = earlier.filter(|(_, (_, digest))| digest.is_some() && !request.everything);
            digests(session, context, &rising, [before.map(|(fence, _)| fence), Some(&fence)]).await?
        }
        false => [None, None],
    };

    let selection = match earlier.filter(|_| !request.everything) {
        None => Selection::everything(scan),
        Some((fence, (ties, digest))) => {
            let start = rising.start(context, fence, &probe, highest);
            let comparable = |ties: &u64| horizon.is_some() && snapshot.age.abs_diff(*ties) < COMPARABLE_TRANSACTIONS;
            let are_same = digest.is_some() && *digest == digest_before;
            let ties = ties.filter(comparable).map(Ties::WrittenBefore).or(are_same.then_some(Ties::All));
            let ties = ties.filter(|_| start == Point::stored(fence.safe.as_ref()));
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
    let is_blind = probe.may_leak(&fence) || footing.cascades || rising.may_overshoot(context, &probe, &footing);
    let extraction = Extraction::new(selection, snapshot, Position::Watermark { fence, ties: horizon, digest });
    Ok(Extraction { highest: highest.map(|point| point.to_string()), ..extraction }.resting_on(footing, is_blind))
}

/// Of the rows at each fence's safe position, in one pass.
async fn digests(
    session: &mut dyn Session,
    context: &ReadContext<'_>,
    rising: &Rising<'_>,
    fences: [Option<&Fence>; 2],
) -> Result<[Option<String>; 2]> {
    let scan = context.scan;
    let values =
        scan.request.columns.iter().map(|column| scan.of(column)).chain(scan.deleted_when.clone()).collect_vec();
    let is_at = |fence: &Fence| {
        Some(format!("{} = {}", scan.of(rising.column), scan.syntax.point(Point::stored(fence.safe.as_ref())?)))
    };
    let places = fences.map(|fence| fence.and_then(is_at));
    let sum = |place: &Option<String>| scan.syntax.digest(&values, &all![place.clone()?, scan.filter.clone()]);
    let sums = places.each_ref().map(sum);
    if sums.iter().all(Option::is_none) {
        return Ok([None, None]);
    }
    let sql = render!(
        "-- Tell whether the rows at the checkpoint are those that were read.\nSELECT {sums}\n  FROM {from}\n {filter}",
        sums = lines(sums.map(|sum| sum.unwrap_or_else(|| "NULL".to_owned()))),
        from = scan.from,
        filter = Predicate::any(places.into_iter().flatten().unique()).clause(),
    );
    let start = Instant::now();
    let row = only(session.ask(&sql).await?)?;
    record(context.progress, "digest_ties", sql, start);
    Ok([row[0].clone(), row[1].clone()])
}

/// Which of the rows at the checkpoint's value have been read. There may be a million.
#[derive(Clone, Copy)]
pub enum Ties {
    WrittenBefore(u64),
    All,
}

pub fn changed_since(context: &ReadContext, rising: &Rising, start: Point, ties: Option<Ties>) -> Predicate {
    let scan = context.scan;
    let (column, start) = (scan.of(rising.column), scan.syntax.point(start));
    let reached = match ties {
        Some(Ties::All) => format!("{column} > {start}"),
        Some(Ties::WrittenBefore(horizon)) if let Some(rewritten) = scan.syntax.written_since(&scan.alias, horizon) => {
            format!("{column} >= {start}\nAND ({column} > {start} OR {rewritten})")
        }
        _ => format!("{column} >= {start}"),
    };
    any![reached, scan.syntax.unset(&column, rising.column)]
}
