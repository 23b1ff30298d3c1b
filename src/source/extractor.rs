//! What a load asks of any kind of source: to describe it, to read it, and to be told that the rows are loaded.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use chrono::{DateTime, Utc};
use futures_util::stream::BoxStream;

use crate::error::Result;
use crate::model::batch::Batch;
use crate::model::files::LedgerChanges;
use crate::model::journal::Revisit;
use crate::model::mask::{MaskKey, Masks};
use crate::model::position::SourceMark;
use crate::model::report::{Progress, Statement};
use crate::model::shape::{Column, Shape};
use crate::model::task::TimeRange;
use crate::model::unit::{Pending, ReadUnit, UnitKind};
use crate::spec::{Extract, Relation, Source};

/// One read at a time of one source. Dropping it in mid-read stops the work in the source.
#[async_trait]
pub trait Extractor: Send {
    /// A missing table, or a query that does not compile, is `invalid_job`.
    async fn describe(&mut self, relation: Relation<'_>) -> Result<Shape>;

    /// The key by which its rows are masked, if they are.
    fn mask_key(&self) -> Option<&MaskKey> {
        None
    }

    /// How many batches the run has yet to take. Each is described, read and loaded before the next.
    fn batches(&self) -> usize {
        1
    }

    /// What messages call the next batch.
    fn title(&self) -> Option<String> {
        None
    }

    /// Leaves the batch that was loaded behind.
    fn advance(&mut self) {}

    /// Once all batches are loaded.
    fn ledger_changes(&mut self) -> LedgerChanges {
        LedgerChanges::default()
    }

    /// What `read` would answer and run, having checked the job against the source. Reads no row and writes nothing.
    async fn outline(&mut self, request: Request<'_>, explain: bool) -> Result<(Reading, Vec<Statement>)>;

    /// Settles what to read, and takes the snapshot that `changes` and `rows` come from.
    /// Warnings, and the statements run so far, go to `progress`.
    /// `None` if the source has first to get ready: end the warehouse's transaction, call `get_ready`, and start over.
    async fn read(&mut self, request: Request<'_>, progress: &Progress) -> Result<Option<Reading>>;

    /// Waits for what may itself be waiting for the warehouse's transactions.
    async fn get_ready(&mut self) -> Result<()>;

    /// If the read `lists_changes`: the changed rows alone, as the unit's `by` columns, `GONE` and `ROW_ID`.
    /// It must be read to its end before `rows` is called.
    fn changes(&mut self) -> Result<RowStream<'_>>;

    /// The request's columns, then the batch's marks. If the read `lists_changes`, the `further` units are read like
    /// pending ones.
    fn rows(&mut self, further: &[Vec<Option<String>>]) -> Result<RowStream<'_>>;

    /// Ends the read once the load has committed, and lets the source discard what has been loaded.
    /// `keep` is the position from before the oldest run that can be reverted, and for how long from now the changes
    /// since then must stay.
    async fn acknowledge(&mut self, request: Request<'_>, keep: Option<(&SourceMark, Duration)>) -> Result<()>;

    /// Ends any read, and offers the connection to the next run.
    async fn close(self: Box<Self>);
}

/// What a run asks of its source.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    /// Tells this job from every other that reads the source, in any warehouse.
    pub reader: &'a str,
    pub source: &'a Source,
    pub extract: &'a Extract,
    /// What `describe` answered. A read that finds another shape under its lock fails with a passing error.
    pub shape: &'a Shape,
    /// The columns to send, each in its `wire_type`.
    pub columns: &'a [Column],
    /// Those that reach the warehouse as hashes, so that no value from there can name one of their rows.
    pub masks: &'a Masks,
    pub unit: &'a ReadUnit,
    /// What to read again, whatever the position says.
    pub pending: &'a [Pending],
    /// Likewise, with the rest of their units.
    pub revisits: &'a [Revisit],
    /// Under `upstream`: a SELECT, for the warehouse, of `unit.by` in the rows that were written or removed since.
    pub written: Option<&'a str>,
    /// Where the last run got to.
    pub previous: Option<&'a SourceMark>,
    /// Read everything, whatever `previous` says. Captured history since `previous` is still wanted.
    pub everything: bool,
    /// That is only to fill a column that the source has gained.
    pub only_fills: bool,
    /// The target has a rejected row under a group that the row has left. That group alone would take it for deleted.
    pub holds_strays: bool,
    /// What a read of all windows makes of rows that the source no longer keeps.
    pub purged: Purged,
    /// Read this range of the window's column, and leave the position alone.
    pub backfill: Option<TimeRange>,
    /// The run commits what it reads, so the source may be written to as well.
    pub writes: bool,
    /// Another run follows for as long as changes wait, so this one may load only those that are at hand.
    pub may_lag: bool,
    /// The states that rows have passed through are wanted too, where the method has them.
    pub every_state: bool,
    /// The target's strategy is `replace`, so a read of windows speaks for their whole range.
    pub replaces: bool,
    /// The source columns that become the target's key unchanged; empty if there is no key, or it is computed.
    /// It says which values must never be altered, and how to sort; never which rows to read.
    pub target_key: &'a [String],
    /// Sort a read of everything by the target's key, if it comes in the binary format and without `ROW_ID`.
    pub sorted: bool,
    /// If the source has nothing new, the run has no use for a stage.
    pub may_probe: bool,
    /// A digest of some rows may be stored. It would let a guess at a masked or erased value be tested.
    pub may_digest: bool,
    /// Without short cuts, captured states are never netted in the source.
    pub short_cuts: bool,
    /// As `server_version_num` gives it. An older server cannot hold every value of a newer one.
    pub warehouse_version: u32,
    /// The warehouse's transaction, as `virtualxid`, and its backend's `application_name`. No fence waits for it.
    pub own_transaction: (&'a str, &'a str),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Purged {
    Deleted,
    /// The read speaks only for the units that it brings.
    Kept,
    /// The target may have keys that no row yields any more, so the read speaks for all from the source's oldest row on.
    KeptByColumn,
}

impl Request<'_> {
    /// Whether the source can tell by itself what a transaction left of each key.
    pub(super) fn nets_states(&self) -> bool {
        self.every_state && self.short_cuts && self.unit.kind == UnitKind::Row
    }

    /// The values in `unit.by` of each pending unit.
    pub(super) fn pending_units(&self) -> Vec<Vec<Option<String>>> {
        let values = |pending: &Pending| match pending {
            Pending::Unit(values) => Some(values.clone()),
            Pending::Position(value) => (self.unit.kind == UnitKind::Window).then(|| vec![Some(value.clone())]),
        };
        let fits = |values: &Vec<_>| !values.is_empty() && values.len() == self.unit.by.len();
        self.pending.iter().filter_map(values).filter(fits).collect()
    }
}

/// A read that is ready to flow.
pub struct Reading {
    pub batch: Batch,
    pub format: Format,
    /// Where the source will have been read to, once the rows are loaded.
    pub next: SourceMark,
    /// Rows may have left other units, which only the warehouse knows: ask for `changes` before `rows`.
    pub lists_changes: bool,
    /// When each captured state arose that is left out because it can no longer be decoded.
    pub undecodable: Vec<DateTime<Utc>>,
    /// The highest value of the column that rises with each change, if the method goes by one.
    pub highest: Option<String>,
    pub parcel: Option<Parcel>,
}

/// What is known of a batch of files before it is read.
#[derive(Clone, Copy)]
pub struct Parcel {
    /// It has files, or the ledger lacks some.
    pub has_news: bool,
    /// Everything was asked for, and no file is left to tell of it.
    pub is_wanting: bool,
}

/// Which of `COPY`'s formats the rows come in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Binary,
    Text,
}

pub struct RowStream<'a> {
    /// For the run's record. It shows no row's values.
    pub statement: Statement,
    /// `COPY` data. Each item holds whole rows.
    pub chunks: BoxStream<'a, Result<Bytes>>,
}
