//! The extract methods. Each settles which rows to read, what they speak for, and where the next run starts.

mod captured;
mod changed;
mod context;
mod extraction;
mod log_table;
mod probe;
mod replication;
mod rising;
mod trigger;
mod upstream;
mod watermark;
mod window;

use chrono::{DateTime, Utc};
use itertools::Itertools;

pub use self::context::ReadContext;
pub use self::extraction::Extraction;
use self::extraction::Selection;
use super::capture::Driver;
use crate::error::Result;
use crate::model::position::Position;
use crate::model::unit::UnitKind;
use crate::spec::{Method, MethodName};

/// The source's clock, if a probe shows that there is nothing to read.
pub async fn finds_nothing(session: &mut dyn Driver, context: &ReadContext<'_>) -> Result<Option<DateTime<Utc>>> {
    Ok(probe::finds_nothing(session, context).await?.inspect(|_| warn_if_keys_are_unindexed(context)))
}

/// Leaves the session in the transaction that the extraction's SELECTs must run in. `None` as in `Extractor::read`.
pub async fn extract(session: &mut dyn Driver, context: &ReadContext<'_>) -> Result<Option<Extraction>> {
    let (scan, extract) = (context.scan, context.scan.request.extract);
    let clock = session.clock(extract.zone()).await?;
    scan.check(session).await?;
    warn_if_keys_are_unindexed(context);
    let extraction = match extract.checked()? {
        Method::Full => {
            Extraction::new(Selection::everything(scan), scan.snapshot(session, None).await?, Position::None)
        }
        Method::Watermark(watermark) => watermark::extract(session, context, watermark, clock).await?,
        Method::Window(window) => window::extract(session, context, window, clock).await?,
        Method::LogTable(log) => log_table::extract(session, context, log, clock).await?,
        Method::Files(_) => unreachable!("a database describes no files"),
        Method::Upstream => upstream::extract(session, context).await?,
        Method::Trigger(trigger) => trigger::extract(session, context, trigger).await?,
        Method::Replication(settings) => match replication::extract(session, context, settings).await? {
            Some(extraction) => extraction,
            None => return Ok(None),
        },
    };
    if extraction.select.lacks_index {
        session.avoid_lookups().await?;
    }
    Ok(Some(extraction))
}

fn warn_if_keys_are_unindexed(context: &ReadContext) {
    let (scan, request) = (context.scan, context.scan.request);
    let is_upstream_group = request.unit.kind == UnitKind::Group && request.extract.method == MethodName::Upstream;
    let is_by_key = request.unit.kind == UnitKind::Key || is_upstream_group;
    if is_by_key && request.extract.method != MethodName::Full && scan.lacks_index(&scan.by) {
        let (table, key) = (request.shape.title(), request.unit.by.iter().map(|name| format!("`{name}`")).join(", "));
        context
            .progress
            .warn(format!("{table} has no index on {key}, so each run scans the whole table for a changed key's rows"));
    }
}
