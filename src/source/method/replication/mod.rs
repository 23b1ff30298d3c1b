//! `replication`: the changes that a stream has brought from the source's log into the inbox.
//!
//! A read takes a snapshot of the source and waits until the inbox has all that it shows. Rows are then taken from the
//! snapshot only where the images do not suffice, and the read's position is where that snapshot lies in the log.

mod demand;
mod masking;
mod reader;
mod sequel;
mod span;

use std::time::Duration;

use itertools::Itertools;
use sqlx::PgPool;

use self::demand::{Demand, Way};
use self::sequel::Sequel;
use self::span::Span;
use super::captured;
use super::context::ReadContext;
use super::extraction::{Extraction, Selection};
use crate::catalog::captures::{self, Claim};
use crate::catalog::inbox;
use crate::error::{Error, Result};
use crate::model::position::Position;
use crate::model::unit::UnitKind;
use crate::source::capture::Driver;
use crate::source::log::{Site, Wait};
use crate::source::session::passing;
use crate::spec::{CaptureSettings, Install};

/// Each takes a new snapshot: after the table is set up, or because the last one fell among a burst of commits.
const ATTEMPTS: u32 = 40;

/// `None` as in `Extractor::read`.
pub async fn extract(
    session: &mut dyn Driver,
    context: &ReadContext<'_>,
    settings: CaptureSettings,
) -> Result<Option<Extraction>> {
    let (scan, request, feed) = (context.scan, context.scan.request, context.feed);
    captured::refuse_unfit(scan)?;
    let (site, writes) = (feed.site().await?, context.runs && request.writes);
    refuse_unready(session, &site).await?;
    let needs_rows = request.unit.kind != UnitKind::Row
        || request.everything
        || !request.pending.is_empty()
        || !request.revisits.is_empty();
    let warned = context.progress.update(|report| report.warnings.len());
    for attempt in 0..ATTEMPTS {
        session.finish().await?;
        context.progress.update(|report| report.warnings.truncate(warned));
        if attempt > 1 {
            tokio::time::sleep(Duration::from_millis(5) * attempt).await;
        }
        let is_lagging = request.may_lag && attempt == 0 && !needs_rows;
        let settled = if is_lagging { 0 } else { session.settled().await? };
        let mut snapshot = scan.snapshot(session, None).await?;
        // The stream tells a restore, and a crash takes back no transaction that it has sent.
        snapshot.age = request.previous.map_or(0, |previous| previous.age);
        let survey = session.survey(&site, request.shape).await?;
        let demand = Demand::of(scan, &survey)?;
        demand.check(scan, &feed.pool).await?;
        let claim = Claim {
            reader: request.reader.split_once('/').map_or(request.reader, |(_, own)| own),
            connection: &feed.connection,
            relation: &survey.relation,
            table: request.source.table.as_ref().expect("the job's rules ask for a table"),
            wants: &demand.wants,
            retain: settings.retain.duration(),
        };
        let capture = captures::find(&feed.pool, &claim).await?;
        if capture.is_none() {
            refuse_narrow_warehouse(&feed.pool).await?;
        }
        let is_claimed = capture.as_ref().is_some_and(|capture| capture.is_claimed);
        if writes && !(is_claimed && survey.script.is_none()) {
            if survey.script.is_some() && settings.install == Install::Manual {
                let message = format!("{} is not in the publication {}", request.shape.title(), site.name);
                return Err(Error::invalid_job("extract.install", message)
                    .hint("Have a DBA run the statement `install_capture` that `siltline sql` prints for this job."));
            }
            session.finish().await?;
            // The claim comes first, so that whatever is made in the source is also taken away again.
            captures::claim(&feed.pool, &claim).await?;
            if survey.script.is_some() {
                session.publish(&site, request.shape).await?;
            }
            if feed.wait(Wait::Serving).await?.is_none() {
                return Ok(None);
            }
            continue;
        }

        if let Some(capture) = capture.as_ref().filter(|_| writes)
            && !masking::mask_inbox(context, &demand.wants, capture.id).await?
        {
            return Ok(None);
        }

        let sequel = Sequel { context, survey: &survey, demand: &demand, snapshot: &snapshot };
        let read = match capture.filter(|_| context.runs && survey.script.is_none()) {
            None if context.runs => {
                context.position().inspect(|_| context.distrust("the table is not being replicated"));
                let read = Extraction::new(Selection::everything(scan), snapshot, Position::None);
                return Ok(Some(read));
            }
            None => sequel.outline(),
            Some(capture) if is_lagging => {
                // The long way is what reports a stream that is failing.
                let stream = feed.find().await?;
                let (Some(mark), Way::Rows, None) = (sequel.earlier(), demand.way, stream.error) else { continue };
                let span = Span::at_hand(&feed.pool, capture, mark.read..stream.position).await?;
                let Some(read) = sequel.read(session, &span).await? else { continue };
                read
            }
            Some(capture) => {
                let horizon = session.horizon().await?;
                let Some(stream) = feed.wait(Wait::CaughtUp(&horizon)).await? else { return Ok(None) };
                // Readers are heeded from a commit on, which may lie after this snapshot.
                let is_new =
                    sequel.earlier().is_none_or(|mark| (mark.capture, mark.edition) != (capture.id, capture.edition));
                if stream.served < stream.revision && is_new {
                    feed.wait(Wait::Serving).await?;
                    continue;
                }
                let Some(capture) = captures::find(&feed.pool, &claim).await? else { continue };
                let span = Span::new(capture, (settled, &horizon), stream.shift);
                let Some(read) = sequel.read(session, &span).await? else { continue };
                read
            }
        };
        let mut extraction = read.into_extraction(snapshot);
        extraction.next.is_blind = survey.is_blind;
        extraction.scripts.extend(survey.script.map(|script| ("install_capture", script)));
        return Ok(Some(extraction));
    }
    Err(passing(format!("no snapshot of {} could be placed in the source's log", request.shape.title()))
        .hint("A commit may be waiting for a standby, or the table is written without a pause."))
}

async fn refuse_unready(session: &mut dyn Driver, site: &Site) -> Result<()> {
    let needs = session.needs(site).await?;
    if needs.is_empty() {
        return Ok(());
    }
    let problems = needs.iter().map(|need| &need.problem).join("; ");
    Err(Error::invalid_job("extract.method", format!("the source is not set up for `replication`: {problems}"))
        .hint(needs.iter().map(|need| &need.remedy).join(" ")))
}

/// One character that the inbox cannot hold would stop the stream for good, with the source's log held behind it.
async fn refuse_narrow_warehouse(pool: &PgPool) -> Result<()> {
    let Some(encoding) = inbox::narrow_encoding(pool).await? else { return Ok(()) };
    Err(Error::invalid_job("extract.method", format!("`replication` needs a warehouse in UTF8, not {encoding}"))
        .hint("Use `trigger`, or move the warehouse to a database in UTF8."))
}
