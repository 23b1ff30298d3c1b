//! A column that rises with each change: a watermark, or a log's id.

use std::time::Duration;

use chrono::{DateTime, Utc};

use super::context::ReadContext;
use crate::error::{Error, Result};
use crate::model::position::Fence;
use crate::model::shape::{Column, Kind, Shape};
use crate::source::fence::FenceProbe;
use crate::source::point::{Clock, Point, settled};
use crate::source::scan::{Extreme, extreme};
use crate::source::session::{Footing, Session};
use crate::sql::Axis;

const UNFENCED_WAIT: Duration = Duration::from_secs(60);

pub struct Rising<'a> {
    pub column: &'a Column,
    pub axis: Axis,
    /// What [`Fence::on`] says of a position on this column.
    pub measure: String,
    /// A sequence may number it. A query's column has its table's default, but no table to ask about.
    pub is_fed: bool,
}

impl<'a> Rising<'a> {
    pub fn new(context: &ReadContext, shape: &'a Shape, name: &str, field: &str) -> Result<Self> {
        let column = shape.column(name, field)?;
        let Some(axis) = column.ty.axis() else {
            let message = format!("`{}` is {}, not a timestamp, a date or an integer", column.name, column.declared);
            return Err(Error::invalid_job(field, message));
        };
        let zone = context.scan.request.extract.zone();
        let is_fed = axis == Axis::Integer && column.has_default && shape.name.is_some();
        Ok(Self { column, axis, is_fed, measure: format!("{}.{} ({axis:?}, {zone})", shape.title(), column.name) })
    }

    pub fn blank(&self) -> Fence {
        Fence { on: self.measure.clone(), ..Fence::default() }
    }

    pub fn warn_if_unindexed(&self, context: &ReadContext, shape: &Shape) {
        if matches!(shape.kind, Kind::Table | Kind::Partitioned) && !shape.is_indexed_by(&self.column.name) {
            let (table, column) = (shape.title(), &self.column.name);
            context.progress.warn(format!("{table} has no index on `{column}`, so each run scans the whole table"));
        }
    }

    pub fn refuse_cached_sequence(&self, context: &ReadContext) -> Result<()> {
        let extract = context.scan.request.extract;
        if self.axis != Axis::Integer || !self.column.cached_sequence || extract.lookback_count()? > 0 {
            return Ok(());
        }
        let message =
            format!("`{}` is fed by a cached sequence, whose numbers are used out of order", self.column.name);
        Err(Error::invalid_job("extract.lookback", message)
            .hint("Set the sequence to CACHE 1, or give a `lookback` count that covers how far a session can lag."))
    }

    /// Takes the column's highest value in `from`, less what `lookback` says, and then lists what is open.
    pub async fn probe(
        &self,
        session: &mut dyn Session,
        context: &ReadContext<'_>,
        from: &str,
        earlier: Option<&Fence>,
        clock: Clock,
    ) -> Result<(FenceProbe, Option<Point>)> {
        let request = context.scan.request;
        let (extract, zone) = (request.extract, request.extract.zone());
        let (ceiling, margin) = match self.axis {
            Axis::Integer => (None, extract.lookback_count()?),
            _ => (Some(Point::at(self.settled(session, context, clock).await?, &self.column.ty, zone)), 0),
        };
        if !context.runs {
            return Ok((FenceProbe::skipped(clock.now), None));
        }
        let highest = extreme(session, "max", self.column, self.axis, from).await?;
        let issued = if self.is_fed { session.last_issued(from, self.column).await? } else { None };
        let less_margin = |number: i128| Point::Integer(number.saturating_sub(margin.into()));
        let candidate = match highest {
            // In an empty table, the sequence shows what has come and gone.
            Extreme::Below => issued.filter(|_| !self.column.cached_sequence).map(less_margin),
            Extreme::At(Point::Integer(highest)) => Some(less_margin(self.within_sequence(context, highest, issued))),
            Extreme::At(highest) => ceiling.min(Some(highest)),
            Extreme::Above => ceiling,
        };
        let mut probe = FenceProbe::take(session, request, earlier, candidate, clock.now).await?;
        probe.lacks_sequence = self.is_fed && issued.is_none();
        Ok((probe, highest.point()))
    }

    /// The instant before which no transaction that has yet to begin can stamp a row, as the job reads stamps.
    pub async fn settled(
        &self,
        session: &mut dyn Session,
        context: &ReadContext<'_>,
        clock: Clock,
    ) -> Result<DateTime<Utc>> {
        let extract = context.scan.request.extract;
        let instant = settled(clock, extract.lookback_time()?, self.axis, extract.zone());
        let is_guessed = self.axis != Axis::Instant && extract.timezone.is_none() && context.runs;
        let Some(zone) = (if is_guessed { session.own_zone().await? } else { None }) else { return Ok(instant) };
        context.progress.warn(format!(
            "`{}` has no time zone and is read as UTC, but the source's own zone is {}; set `extract.timezone`",
            self.column.name, zone.name
        ));
        Ok(instant - zone.behind)
    }

    /// Where there is no fence, makes a position wait for as long as a transaction may stay open. A time is held back
    /// by the clock already, unless the rows arrive late.
    pub fn weigh(&self, probe: &mut FenceProbe, context: &ReadContext, footing: &Footing) -> Result<()> {
        probe.unfenced = footing.copy.or(probe.unfenced);
        if self.axis == Axis::Integer && probe.unfenced.is_some() {
            probe.wait = UNFENCED_WAIT;
        } else if footing.copy.is_some() {
            probe.wait = context.scan.request.extract.lookback_time()?;
        }
        Ok(())
    }

    /// Whether the checkpoint may pass rows that have yet to come, for want of a sequence or a zone to hold it to.
    pub fn may_overshoot(&self, context: &ReadContext, probe: &FenceProbe, footing: &Footing) -> bool {
        match self.axis {
            Axis::Integer => footing.hides_sequence || probe.lacks_sequence,
            Axis::Instant => false,
            _ => footing.hides_zone && context.scan.request.extract.timezone.is_none(),
        }
    }

    /// A number that was written by hand must not hide those that the sequence has yet to issue.
    fn within_sequence(&self, context: &ReadContext, highest: i128, issued: Option<i128>) -> i128 {
        let Some(issued) = issued.filter(|issued| *issued < highest) else { return highest };
        let name = &self.column.name;
        context.progress.warn(format!("`{name}` has numbers that its sequence has not reached, which each run reads"));
        issued
    }

    /// Where to read from: the safe position, or an earlier one if `lookback` has grown. `None` is the beginning.
    pub fn start(
        &self,
        context: &ReadContext,
        fence: &Fence,
        probe: &FenceProbe,
        highest: Option<Point>,
    ) -> Option<Point> {
        let safe = Point::stored(fence.safe.as_ref())?;
        if self.axis == Axis::Integer && highest.is_some_and(|highest| highest < safe) {
            let name = &self.column.name;
            context.progress.warn(format!("`{name}` is now below the checkpoint, so is read from its beginning"));
            return None;
        }
        Some(probe.candidate.map_or(safe, |candidate| candidate.min(safe)))
    }
}
