//! The extract methods. Each settles which rows to read, what they speak for, and where the next run starts.

mod log_table;
mod rising;
mod trigger;
mod watermark;
mod window;

use chrono::{DateTime, Utc};
use itertools::Itertools;

use super::origin::Origin;
use super::select::{Branch, Select};
use super::session::{LogCleanup, RowsOf, Session, Snapshot, unexpected};
use super::wanted::Wanted;
use crate::error::Result;
use crate::model::batch::Scope;
use crate::model::checkpoint::{Position, SourceMark};
use crate::model::report::Progress;
use crate::model::shape::Column;
use crate::spec::Method;
use crate::sql::{any_of, render, wrapped};

/// A run, or an outline of one, about to read.
pub struct Context<'a> {
    pub origin: &'a Origin<'a>,
    /// False for an outline, which reads no row and so moves no fence.
    pub runs: bool,
    pub progress: &'a Progress,
}

pub struct Extraction {
    pub select: Select,
    pub scope: Scope,
    pub complete: bool,
    pub read_at: DateTime<Utc>,
    pub next: SourceMark,
    pub truncations: Vec<(i64, DateTime<Utc>)>,
    /// What to do to the application's log once the load has committed.
    pub cleanup: Option<LogCleanup>,
    /// The capture script, while it has yet to be run.
    pub script: Option<String>,
}

impl Extraction {
    fn new(select: Select, scope: Scope, snapshot: Snapshot, position: Position) -> Self {
        let Snapshot { server, age, read_at, storage, .. } = snapshot;
        let (complete, next) = (scope == Scope::Everything, SourceMark { server, age, storage, position });
        Self { select, scope, complete, read_at, next, truncations: Vec::new(), cleanup: None, script: None }
    }
}

/// Leaves the session in the transaction that the extraction's SELECT must run in.
pub async fn extract(session: &mut dyn Session, context: &Context<'_>) -> Result<Extraction> {
    let (origin, extract) = (context.origin, &context.origin.request.job.extract);
    let clock = session.clock(extract.zone()).await?;
    origin.check(session).await?;
    context.regroup()?;
    let extraction = match extract.checked()? {
        Method::Full => {
            let snapshot = origin.snapshot(session, None).await?;
            Ok(Extraction::new(Select::everything(origin), Scope::Everything, snapshot, Position::None))
        }
        Method::Watermark(watermark) => watermark::extract(session, context, watermark, clock).await,
        Method::Window(window) => window::extract(session, context, window, clock).await,
        Method::LogTable(log) => log_table::extract(session, context, log, clock).await,
        Method::Trigger(trigger) => trigger::extract(session, context, trigger).await,
    }?;
    if extraction.select.lacks_index {
        session.avoid_lookups().await?;
    }
    Ok(extraction)
}

impl<'a> Context<'a> {
    fn position(&self) -> Option<&'a Position> {
        self.origin.request.previous.map(|previous| &previous.position)
    }

    /// `earlier`, the method's own part of the previous position, unless the source is no longer what it was then.
    fn trusted<T>(&self, earlier: Option<T>, snapshot: &Snapshot) -> Option<T> {
        let previous = self.origin.request.previous?;
        match snapshot.break_with(previous) {
            Some(why) => self.distrust(&why),
            None if earlier.is_some() => return earlier,
            None if previous.position == Position::None || self.origin.request.everything => {}
            None => self.distrust("the checkpoint was taken in another way"),
        }
        None
    }

    /// Whether a partition has brought rows that were never written to the table. `unread` narrows them down.
    async fn gained_rows(&self, session: &mut dyn Session, snapshot: &Snapshot, unread: Option<&str>) -> Result<bool> {
        let previous = self.origin.request.previous.filter(|_| self.runs);
        let parts = previous.map(|previous| snapshot.storage.parts_added_since(&previous.storage)).unwrap_or_default();
        let among = RowsOf { from: &self.origin.from, condition: unread };
        let gained = !parts.is_empty() && session.may_hold_rows(&parts, among).await?;
        if gained {
            self.distrust("the source has a new partition that holds rows");
        }
        Ok(gained)
    }

    fn distrust(&self, why: &str) {
        self.progress.warn(format!("everything is read, because {why}"));
    }

    fn key(&self) -> Result<Vec<&'a Column>> {
        self.origin.columns(self.origin.request.key, "target.key")
    }

    fn regroup(&self) -> Result<Vec<&'a Column>> {
        self.origin.columns(&self.origin.request.job.extract.regroup, "extract.regroup")
    }

    fn is_revisited(&self) -> Result<Option<String>> {
        let (origin, request) = (self.origin, self.origin.request);
        let Some(name) = request.job.extract.column.as_ref().filter(|_| !request.revisit.is_empty()) else {
            return Ok(None);
        };
        let column = origin.of(request.shape.column(name, "extract.column")?);
        let point = |text: &String| text.parse().map(|point| origin.syntax.point(point));
        let points: Vec<_> =
            request.revisit.iter().map(point).try_collect().map_err(|_| unexpected("a rejected row's position"))?;
        Ok(Some(render!("{column} IN ({points})", column, points = wrapped(points))))
    }

    /// The rows that meet `changed`, and the rejected ones. Under `regroup`, their groups' rows that lie `within`.
    fn changed_rows(&self, purpose: &str, changed: String, within: &[String]) -> Result<(Select, Scope)> {
        let (origin, groups, key) = (self.origin, self.regroup()?, self.key()?);
        let changed = any_of([changed].into_iter().chain(self.is_revisited()?));
        if !groups.is_empty() {
            let mut select = Select { purpose: format!("the groups of {purpose}"), ..Select::default() };
            Wanted::new(origin, &groups).rows_where([changed]).in_any_spelling().add_to(&mut select, within);
            return Ok((select, group_scope(&groups)));
        }
        let mut select = Select::of(purpose, Branch::marked_rows(origin, [changed.clone()]));
        let mut wanted = Wanted::new(origin, &key);
        // A row that has lapsed must not end a key that another, unchanged row holds.
        if !origin.has_events() && !key.is_empty() && !origin.lapses().is_empty() && !origin.is_unique(&key) {
            wanted = wanted.rows_where([changed.clone(), any_of(origin.lapses())]);
        }
        wanted.add_to(&mut select, &[render!("({changed}) IS NOT TRUE", changed)]);
        Ok((select, Scope::Keys))
    }
}

fn group_scope(groups: &[&Column]) -> Scope {
    Scope::Groups(groups.iter().map(|column| column.name.clone()).collect())
}
