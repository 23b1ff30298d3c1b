//! `watermark`: the rows at or past the checkpoint, and those that have no value.

use super::rising::Rising;
use super::{Context, Extraction};
use crate::error::Result;
use crate::model::batch::Scope;
use crate::model::checkpoint::Position;
use crate::model::shape::Kind;
use crate::source::point::Point;
use crate::source::select::Select;
use crate::source::session::{Clock, Session};
use crate::spec::Watermark;
use crate::sql::any_of;

/// Rows carry 32 bits of their writer's id, which can be compared only with recent ones.
const COMPARABLE_TRANSACTIONS: u64 = 1 << 30;

pub async fn extract(
    session: &mut dyn Session,
    context: &Context<'_>,
    watermark: Watermark<'_>,
    clock: Clock,
) -> Result<Extraction> {
    let (origin, request) = (context.origin, context.origin.request);
    let rising = Rising::new(context, request.shape, watermark.column, "extract.column")?;
    rising.refuse_cached_sequence(context)?;
    rising.warn_if_unindexed(context, request.shape);
    let earlier = match context.position() {
        Some(Position::Watermark { fence, ties }) if fence.on == rising.measure => Some((fence, *ties)),
        _ => None,
    };
    let (survey, highest) =
        rising.survey(session, context, &origin.from, earlier.map(|(fence, _)| fence), clock).await?;
    let snapshot = origin.snapshot(session, None).await?;
    let earlier = context.trusted(earlier, &snapshot);
    let horizon = snapshot.horizon.filter(|_| matches!(request.shape.kind, Kind::Table | Kind::Partitioned));

    let (select, scope) = match earlier.filter(|_| !request.everything) {
        None => (Select::everything(origin), Scope::Everything),
        Some((fence, ties)) => {
            let start = rising.start(context, fence, &survey, highest);
            let comparable = |ties: &u64| horizon.is_some() && snapshot.age.abs_diff(*ties) < COMPARABLE_TRANSACTIONS;
            let ties = ties.filter(comparable).filter(|_| start == Point::stored(fence.safe.as_ref()));
            let changed = start.map_or_else(|| "true".to_owned(), |start| changed_since(context, &rising, start, ties));
            let purpose = format!("the rows of {} at or past the checkpoint", request.shape.title());
            // Only rows that show their writer also show their partition.
            let unread = horizon.map(|_| format!("({changed}) IS NOT TRUE"));
            match context.gained_rows(session, &snapshot, unread.as_deref()).await? {
                true => (Select::everything(origin), Scope::Everything),
                false => context.changed_rows(&purpose, changed, &[])?,
            }
        }
    };
    let fence = survey.advance(earlier.map_or_else(|| rising.blank(), |(fence, _)| fence.clone()), context.progress);
    Ok(Extraction::new(select, scope, snapshot, Position::Watermark { fence, ties: horizon }))
}

/// A million rows may share the checkpoint's value. Those that were written before the last read stay behind.
fn changed_since(context: &Context, rising: &Rising, start: Point, ties: Option<u64>) -> String {
    let origin = context.origin;
    let (column, start) = (origin.of(rising.column), origin.syntax.point(start));
    let reached = match ties.and_then(|horizon| origin.syntax.written_since(&origin.alias, horizon)) {
        Some(rewritten) => format!("{column} >= {start}\nAND ({column} > {start} OR {rewritten})"),
        None => format!("{column} >= {start}"),
    };
    any_of([reached].into_iter().chain(origin.syntax.unset(&column, rising.column)))
}
