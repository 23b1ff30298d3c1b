//! Where a run takes up from the last one.

use chrono::Utc;
use sqlx::PgConnection;

use super::follow::{self, News, Stance};
use super::prepare::Prepared;
use crate::catalog;
use crate::error::{Code, Error, Result};
use crate::model::checkpoint::Checkpoint;
use crate::model::report::Progress;
use crate::model::shape::{Column, Shape};
use crate::model::task::{Mode, RunRequest};
use crate::model::unit::{Pending, UnitKind};
use crate::plan::target::Field;
use crate::source::{Purged, Request};
use crate::spec::{HistoryFidelity, MethodName, OnDelete, Rows, Strategy};

const UNFILLED: &str = "a column has to be filled";
const MASKED_REJECTS: &str = "rows that were rejected cannot be picked out in the source by a masked column";

/// What a run asks of its source.
pub struct Resumption<'a> {
    prepared: &'a Prepared,
    run: &'a RunRequest,
    reader: String,
    own_transaction: (&'a str, &'a str),
    warehouse_version: u32,
    /// As the source has them, before any mask.
    shape: Shape,
    columns: Vec<Column>,
    key: Vec<String>,
    pending: Vec<Pending>,
    holds_strays: bool,
    /// Why the checkpoint cannot be trusted.
    pub doubt: Option<String>,
    pub news: News,
    /// See `Request::may_lag`.
    pub may_lag: bool,
}

impl<'a> Resumption<'a> {
    /// A preview has no `progress`.
    pub async fn new(
        conn: &mut PgConnection,
        name: &str,
        prepared: &'a Prepared,
        run: &'a RunRequest,
        own_transaction: (&'a str, &'a str),
        progress: Option<&Progress>,
    ) -> Result<Self> {
        let (design, reader) = (&prepared.design, catalog::jobs::reader(&mut *conn, name).await?);
        let columns = design.read().iter().map(|column| design.masks.unmasked(column)).collect();
        let (shape, key, doubt) = (design.masks.unmasked_shape(&design.source), design.source_key(), doubt(prepared));
        let (warehouse_version, pending) = (conn.server_version_num().unwrap_or_default(), Vec::new());
        let mut resumption = Self {
            prepared,
            run,
            reader,
            own_transaction,
            warehouse_version,
            shape,
            columns,
            key,
            pending,
            holds_strays: false,
            doubt,
            news: News::default(),
            may_lag: false,
        };
        if resumption.is_backfill() && design.fit.is_rekeying() {
            return Err(Error::new(Code::InvalidRequest, "the job's key was edited, which takes a read of everything")
                .hint("Run the job once without a `window`."));
        }
        if !resumption.is_backfill() {
            let stance = match progress {
                None => Stance::Previews,
                _ if run.mode != Mode::Load || resumption.doubt.is_some() || resumption.last().is_none() => {
                    Stance::StartsOver
                }
                _ => Stance::Resumes,
            };
            resumption.news = follow::gather(conn, prepared, stance, progress.unwrap_or(&Progress::default())).await?;
            resumption.doubt = resumption.doubt.or(resumption.news.doubt.take());
        }
        if design.job.extract.method == MethodName::Files {
            resumption.heed_other_tables(conn).await?;
            let is_grouped = prepared.unit.kind == UnitKind::Group;
            resumption.holds_strays = is_grouped && catalog::pending::has_strays(conn, prepared.found.id).await?;
        } else if !resumption.reads_all() && !resumption.is_backfill() {
            match catalog::pending::open(conn, prepared.found.id, &prepared.unit).await? {
                Some(pending) => resumption.pending = pending,
                None => {
                    resumption.doubt =
                        Some("the rows that were rejected could not be picked out in the source".to_owned())
                }
            }
            resumption.heed_masks();
        }
        Ok(resumption)
    }

    /// The source cannot be asked for rows by the hashes of their values.
    fn heed_masks(&mut self) {
        let (masks, unit) = (&self.prepared.design.masks, &self.prepared.unit);
        let mut revisited = self.news.revisits.iter().flat_map(|revisit| &revisit.columns);
        let is_by_unit = self.pending.iter().any(|pending| matches!(pending, Pending::Unit(_)));
        if is_by_unit && masks.covers_any(&unit.by) {
            self.doubt = Some(MASKED_REJECTS.to_owned());
        } else if revisited.any(|column| masks.covers(&column.name)) {
            self.doubt = Some("a table that the steps match by a masked column has changed".to_owned());
        }
    }

    /// For a look, to which a reject is news only once its row changes.
    pub fn overlook_rejects(&mut self) {
        self.doubt.take_if(|doubt| doubt == MASKED_REJECTS);
        self.pending.clear();
    }

    /// Files cannot be asked for some rows. If another table's change bears on any, all are read again.
    async fn heed_other_tables(&mut self, conn: &mut PgConnection) -> Result<()> {
        let (Prepared { found, unit, .. }, news) = (self.prepared, &self.news);
        let has_rejects =
            async { Result::<_>::Ok(catalog::pending::open(conn, found.id, unit).await? != Some(Vec::new())) };
        if !self.reads_all() && (!news.revisits.is_empty() || !news.members.is_empty() && has_rejects.await?) {
            self.doubt = Some("a table that the steps use has changed".to_owned());
        }
        Ok(())
    }

    /// Whether rejected rows are noted, to be read again. That changes nothing for a file's, unless a member has come
    /// or a group has gone.
    pub fn keeps_pending(&self) -> bool {
        let job = &self.prepared.design.job;
        let may_change = job.lookups().next().is_some() || !job.extract.regroup.is_empty();
        self.is_incremental() && (job.extract.method != MethodName::Files || may_change)
    }

    pub fn last(&self) -> Option<&'a Checkpoint> {
        self.prepared.state.checkpoint.as_ref()
    }

    pub fn is_backfill(&self) -> bool {
        self.run.window.is_some()
    }

    pub fn is_incremental(&self) -> bool {
        self.prepared.design.job.extract.method != MethodName::Full
    }

    /// Whether the run reads all that the job ever reads, before the source has had its say.
    pub fn reads_all(&self) -> bool {
        !self.is_backfill() && (self.request().everything || self.last().is_none() || !self.is_incremental())
    }

    /// Whether it may settle units that were pending.
    pub fn reads_pending(&self) -> bool {
        self.reads_all() || !self.pending.is_empty()
    }

    pub fn request(&self) -> Request<'_> {
        let (design, job) = (&self.prepared.design, &self.prepared.design.job);
        // Windows alone would never speak for a key that a table which is taken over has, and the source lacks.
        let takes_over = self.last().is_none() && design.target_rows > 0 && job.extract.method == MethodName::Window;
        let deletes = job.target.on_delete != OnDelete::Ignore && job.extract.start.is_none();
        let is_first_window = takes_over && (deletes || job.target.strategy == Strategy::Replace);
        let everything =
            !self.is_backfill() && (self.run.mode != Mode::Load || self.doubt.is_some() || is_first_window);
        let is_edited =
            self.last().is_none_or(|last| self.prepared.definition.edited_since(last.definition.as_ref()).is_some());
        let has_lost_track = self.prepared.unit.follows_rows() && design.indexed_by.is_none();
        let may_lose_keys =
            takes_over || has_lost_track || design.fit.is_rekeying() || (is_edited && self.key.is_empty());
        let is_held = |name: &String| match (design.source.column(name, ""), design.copy_of(name, "")) {
            (Ok(read), Ok(copy)) => read.ty == copy.ty,
            _ => false,
        };
        let purged = match () {
            // An event that vanishes changes nothing.
            () if self.run.mode != Mode::Load || job.source.rows == Rows::Events => Purged::Deleted,
            () if may_lose_keys && job.extract.column.as_ref().is_some_and(is_held) => Purged::KeptByColumn,
            () => Purged::Kept,
        };
        Request {
            reader: &self.reader,
            source: &job.source,
            extract: &job.extract,
            shape: &self.shape,
            columns: &self.columns,
            masks: &design.masks,
            unit: &self.prepared.unit,
            pending: if everything { &[] } else { &self.pending },
            revisits: if everything { &[] } else { &self.news.revisits },
            written: self.news.written.as_deref(),
            previous: self.last().map(|last| &last.source),
            everything,
            only_fills: self.run.mode == Mode::Load
                && self.doubt.as_deref() == Some(UNFILLED)
                && self.news.is_quiet(self.last()),
            holds_strays: self.holds_strays,
            purged,
            backfill: self.run.window,
            writes: self.run.writes(),
            may_lag: self.may_lag,
            every_state: job.history_fidelity() == HistoryFidelity::EveryChange,
            replaces: job.target.strategy == Strategy::Replace,
            target_key: &self.key,
            sorted: design.may_sift(),
            may_probe: design.short_cuts.allowed() && self.news.members.is_empty(),
            may_digest: design.short_cuts.allowed() && design.masks.is_empty() && !design.fit.table.has_erasures(),
            short_cuts: design.short_cuts.allowed(),
            warehouse_version: self.warehouse_version,
            own_transaction: self.own_transaction,
        }
    }

    /// Says that history has a hole where the job's method was changed.
    pub fn loss(&self) -> Option<String> {
        let method = self.last()?.abandoned_capture(&self.prepared.design.job)?;
        Some(format!("states that came and went since the last run were lost: only `{method}` could have loaded them"))
    }

    /// Says why an incremental job reads everything, if it was not asked to.
    pub fn warning(&self) -> Option<String> {
        let unasked =
            !self.prepared.design.job.extract.reads_whole() && self.run.mode == Mode::Load && !self.is_backfill();
        let is_moot = self.prepared.design.job.source.files.is_some() && self.request().only_fills;
        self.doubt
            .as_ref()
            .filter(|_| unasked && !is_moot)
            .map(|reason| format!("{reason}, so this run read everything"))
    }
}

fn doubt(prepared: &Prepared) -> Option<String> {
    let (found, last, fit) = (&prepared.found, prepared.state.checkpoint.as_ref()?, &prepared.design.fit);
    let Some(shape) = &found.shape else { return Some(format!("the target {} was dropped", found.name)) };
    if !shape.storage.continues(&last.target) {
        return Some(format!("the target {} was replaced, truncated or rewritten", found.name));
    }
    if last.target_has_rows && found.rows == 0 {
        return Some(format!("the target {} was emptied", found.name));
    }
    if let Some(part) = prepared.definition.edited_since(last.definition.as_ref()) {
        return Some(format!("the job's `{part}` was edited"));
    }
    if fit.is_rekeying() {
        return Some("the key is now another column".to_owned());
    }
    if last.warehouse_uptime.is_some() && last.warehouse_uptime != prepared.warehouse_uptime {
        return Some(
            "the warehouse was restarted, and a restored one would lack what the log no longer has".to_owned(),
        );
    }
    if !last.labels.is_subset(&prepared.design.labels()) {
        return Some("a label of an enum was renamed, or is no longer read".to_owned());
    }
    if last.reconcile_due(&prepared.design.job).is_some_and(|due| due <= Utc::now()) {
        return Some("the daily reconcile was due".to_owned());
    }
    let is_unfilled = fit.table.fields.iter().any(Field::is_unfilled);
    last.void.clone().or_else(|| is_unfilled.then(|| UNFILLED.to_owned()))
}
